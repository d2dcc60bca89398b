package recordpub_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/recordpub"
)

func TestMessageShapes(t *testing.T) {
	for _, name := range []string{"X_GOOGLE_GCP_PROJECT", "X_GOOGLE_FUNCTION_NAME", "X_GOOGLE_FUNCTION_VERSION", "FUNCTION_TRIGGER_TYPE", "BUILDER_OUTPUT"} {
		t.Setenv(name, "")
	}
	const (
		gobits  = `{"gobits":[{"processed":"2000-01-01T00:00:00.000Z","event_id":"e1"}],`
		a, b, c = `{"id":"a"}`, `{"id":"b"}`, `{"id":"c"}`
	)
	src := file("rows.csv", "id\na\nb\nc\n")
	src.EventID = "e1"
	synctest.Test(t, func(t *testing.T) {
		for topic, want := range map[string][]string{
			"{}":              {a, b, c},
			"{subject: rows}": {gobits + `"rows":[` + a + `]}`, gobits + `"rows":[` + b + `]}`, gobits + `"rows":[` + c + `]}`},
			"{batch_size: 2}": {gobits + `"data":[` + a + "," + b + `]}`, gobits + `"data":[` + c + `]}`},
			`{batch_size: 9, subject: 'a"b', gobits: no}`: {`{"a\"b":[` + a + "," + b + "," + c + `]}`},
		} {
			r := newRig(t, "topic: "+topic)
			if _, err := r.Run(t.Context(), src); err != nil {
				t.Fatal(err)
			}
			var ids string
			for _, m := range r.sink.messages {
				batch, err := recordpub.Decode[struct{ ID string }](m)
				if err != nil {
					t.Fatal(err)
				}
				for _, record := range batch.Records {
					ids += record.ID
				}
			}
			equal(t, "abc", ids)
			equal(t, want, r.sink.take())
		}
	})

	t.Setenv("X_GOOGLE_FUNCTION_NAME", "fn")
	t.Setenv("X_GOOGLE_GCP_PROJECT", "p")
	synctest.Test(t, func(t *testing.T) {
		newRig(t, "topic: {batch_size: 1}").expect(file("a.csv", "id\na\n"),
			`{"gobits":[{"processed":"2000-01-01T00:00:00.000Z","gcp_project":"p","execution_type":"cloud_function","function_name":"fn"}],"data":[`+a+`]}`)
	})
}

func TestDecodeOtherMessages(t *testing.T) {
	type record struct{ ID int }
	ours := map[string]string{"runbridge_run": "5"}
	for _, c := range []struct {
		m    envelope.Message
		want *recordpub.Batch[record]
	}{
		{envelope.Message{Data: []byte(`{"gobits":[{}],"rows":[{"id":1},{"id":2}]}`)}, &recordpub.Batch[record]{Records: []record{{1}, {2}}}},
		{envelope.Message{Data: []byte(`{"id":1,"rows":[]}`)}, &recordpub.Batch[record]{Records: []record{{1}}}},
		{envelope.Message{Data: []byte(`{"gobits":[],"id":1}`), Attributes: ours}, &recordpub.Batch[record]{Records: []record{{1}}, Run: 5}},
		{envelope.Message{Data: []byte(`{"id":"x"}`)}, nil},
		{envelope.Message{Data: []byte(`[`)}, nil},
		{envelope.Message{Data: []byte(`{}`), Attributes: map[string]string{"runbridge_run": "x"}}, nil},
		{envelope.Message{Data: []byte(`{}`), Attributes: map[string]string{"runbridge_subject": "rows"}}, nil},
	} {
		got, err := recordpub.Decode[record](&c.m)
		if equal(t, c.want, got); permanent.Is(err) != (c.want == nil) {
			t.Errorf("%s: got the error %v", c.m.Data, err)
		}
	}
}

func TestMessagesFitPubSub(t *testing.T) {
	record := func(size int) string { return `{"v":"` + strings.Repeat("x", size) + `"}` + "\n" }
	r := newRig(t, "topic: {batch_size: 100}")
	res, err := r.Run(t.Context(), file("big.jsonl", record(4e6)+record(4e6)+record(4e6)+record(10e6)+record(9.98e6)+record(1)))
	wantError(t, err, "line 4: the record has 10000008 bytes")
	equal(t, 5, res.Published)
	var counts []int
	for _, m := range r.sink.messages {
		batch, err := recordpub.Decode[struct{}](m)
		if err != nil || len(m.Data) > 9_990_000 {
			t.Fatalf("a message of %d bytes: %v", len(m.Data), err)
		}
		counts = append(counts, len(batch.Records))
	}
	equal(t, []int{2, 1, 2}, counts)
}

func TestAttributesAndOrderingKeys(t *testing.T) {
	r := newRig(t, `
topic:
  batch_size: 10
  gobits: false
  ordering_key: shop-${shop}
  attributes: {job_name: import, job_args: '["--shop","${shop}"]'}
state: {property: [shop, id], deletes: true}`)
	run := func(rows string) (res *recordpub.Result, err error) {
		r.sink.take()
		return r.Run(t.Context(), file("in.csv", "shop,id\n"+rows))
	}
	message := func(res *recordpub.Result, change, shop, records string) *envelope.Message {
		return &envelope.Message{Data: []byte(`{"data":[` + records + `]}`), OrderingKey: "shop-" + shop, Attributes: map[string]string{
			"job_name": "import", "job_args": `["--shop","` + shop + `"]`,
			"runbridge_source": "in.csv", "runbridge_run": strconv.FormatInt(res.Run, 10), "runbridge_change": change, "runbridge_subject": "data",
		}}
	}
	res, err := run("a,1\na,2\n" + strings.Repeat("x", 1020) + ",3\nb\\é,1\n")
	wantError(t, err, `line 4, field "shop": topic.ordering_key would have 1025 bytes`)
	equal(t, []*envelope.Message{
		message(res, "upsert", "a", `{"shop":"a","id":"1"},{"shop":"a","id":"2"}`),
		message(res, "upsert", `b\é`, `{"shop":"b\\é","id":"1"}`),
	}, r.sink.messages)

	if res, err = run("a,1\nb\\é,1\na,3\n"); err != nil {
		t.Fatal(err)
	}
	equal(t, []*envelope.Message{
		message(res, "upsert", "a", `{"shop":"a","id":"3"}`),
		message(res, "delete", "a", `{"shop":"a","id":"2","_deleted":true}`),
	}, r.sink.messages)
}

func TestEveryBadRecordIsReported(t *testing.T) {
	var lines []int
	p := newPublisher(t, "format: {v: {conversion: {type: numeric}}}", new(recorder), recordpub.Options{
		OnBadRecord: func(_ recordpub.Source, bad recordpub.BadRecord) { lines = append(lines, bad.Line) },
	})
	const rows = 100_000
	res, err := p.Run(t.Context(), numbered(rows, func(id int) string { return []string{"1", "oops"}[id%2] }))
	wantError(t, err, "50000 bad records, the first at line 3")
	equal(t, [4]int64{rows, rows / 2, rows / 2, 100}, [4]int64{res.Read, res.Bad, res.Published, int64(len(res.BadRecords))})
	equal(t, rows/2, len(lines))
	for i, line := range lines {
		if line != 3+2*i {
			t.Fatalf("bad record %d is at line %d", i, line)
		}
	}
}

// stalledSink never confirms.
type stalledSink struct{ bytes, messages int }

func (*stalledSink) Destination() string { return "test" }

func (s *stalledSink) Publish(ctx context.Context, m *envelope.Message) (func() error, error) {
	s.bytes, s.messages = s.bytes+len(m.Data), s.messages+1
	return func() error {
		<-ctx.Done()
		return ctx.Err()
	}, nil
}

func TestStalledSinkStopsTheReading(t *testing.T) {
	for _, size := range []int{1, 4000} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			sink := new(stalledSink)
			res, err := newPublisher(t, "", sink, recordpub.Options{}).Run(ctx, numbered(10_000, always(strings.Repeat("x", size))))
			wantError(t, err, "deadline exceeded")
			if res.Published > 0 || sink.bytes > 16<<20 || sink.messages > 8192 {
				t.Errorf("%d records count as published, with %+v in flight", res.Published, sink)
			}
		})
	}
}

// fullWriter takes so many writes, and refuses the rest.
type fullWriter struct {
	io.Writer
	room int
}

func (w *fullWriter) Write(p []byte) (int, error) {
	if w.room--; w.room < 0 {
		return 0, errInjected
	}
	return w.Writer.Write(p)
}

func TestWriterSinkConfirmsOnlyWhatWasWritten(t *testing.T) {
	const rows = 10_000
	var want, got bytes.Buffer
	for id := range rows {
		fmt.Fprintf(&want, `{"id":"k%d","v":"1"}`+"\n", id)
	}
	store := newRig(t, keyed).store
	for _, room := range []int{0, 1, 2, rows} {
		sink := recordpub.WriterSink("lines", &fullWriter{&got, room})
		_, err := newPublisher(t, keyed, sink, recordpub.Options{Store: store}).Run(t.Context(), numbered(rows, always("1")))
		if (err == nil) != (room == rows) {
			t.Fatalf("with room for %d writes: %v", room, err)
		}
	}
	equal(t, want.String(), got.String())
}

// With no mapping, every setting that names a field finds its column as a
// mapping would.
func TestSettingsMatchHeadersAsPeopleSaveThem(t *testing.T) {
	const config = `
topic: {ordering_key: '${shop_name}', attributes: {where: '${region}/${id}'}}
state: {property: id, ignore: [exported_at, not_there]}`
	for _, header := range []string{"id,shop_name,region,exported_at", "ID,SHOP_NAME,REGION,EXPORTED_AT", " Id ,Shop Name,Region ,Exported-At"} {
		r := newRig(t, config)
		if _, err := r.Run(t.Context(), file("in.csv", header+"\n1,a,north,monday\n")); err != nil {
			t.Fatal(err)
		}
		equal(t, []string{"a", "north/1"}, []string{r.sink.messages[0].OrderingKey, r.sink.messages[0].Attributes["where"]})
		equal(t, []string{`{"id":"1","shop_name":"a","region":"north","exported_at":"monday"}`}, r.sink.take())
		r.expect(file("in.csv", header+"\n1,a,north,tuesday\n"))
	}
	r := newRig(t, config)
	r.refuse(file("in.csv", "id,shop,region\n1,a,north\n"), true, `line 1: topic.ordering_key names the column "shop_name"…"id", "shop", "region"`)
	r.refuse(file("in.csv", "id,shop_name,Region,REGION\n1,a,north,south\n"), true, `topic.attributes.where names the column "region", and several`)
}
