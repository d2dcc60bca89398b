package jobenv_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 123e6, time.UTC)

// stale is what a job's own template might hold, under the execution's variables.
var stale = []string{
	"PUBSUB_DATA=b2xk", "PUBSUB_MESSAGE=b2xk", `PUBSUB_ATTRIBUTES={"old":"1"}`, "PUBSUB_ATTR_OLD=1", "PUBSUB_MESSAGE_ID=old",
	"PUBSUB_ORDERING_KEY=old", "PUBSUB_SUBSCRIPTION=old", "PUBSUB_DELIVERY_ATTEMPT=old", "PUBSUB_PUBLISH_TIME=old",
	"PUBSUB_PAYLOAD_URL=file:///old", "PUBSUB_PAYLOAD_SHA256=old", "PUBSUB_BATCH_URL=file:///old", `PUBSUB_DELIVERY={"form":"batch"}`,
}

// sameMessage takes empty for nil, and is quick on large data.
var sameMessage = cmp.Options{cmp.Comparer(bytes.Equal), cmp.Comparer(maps.Equal[map[string]string, map[string]string])}

func load(environ ...string) (*jobenv.Task, error) {
	return jobenv.Load(context.Background(), &jobenv.Options{Environ: append([]string{}, environ...)})
}

func newFolder(t testing.TB) jobenv.PayloadStore {
	t.Helper()
	store, err := jobenv.NewFolder(filepath.Join(t.TempDir(), "a b%20#"))
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func encode(t testing.TB, e jobenv.Encoder, m *envelope.Message) []jobenv.Var {
	t.Helper()
	vars, err := e.Encode(t.Context(), m)
	if err != nil {
		t.Fatal(err)
	}
	return vars
}

func byName(vars []jobenv.Var) map[string]string {
	m := map[string]string{}
	for _, v := range vars {
		m[v.Name] = v.Value
	}
	return m
}

func isPermanent(err error) bool {
	var p interface{ Permanent() bool }
	return errors.As(err, &p) && p.Permanent()
}

// checkRoundTrip checks that Cloud Run would take m's variables, and that the
// job reads m over stale ones, even on a platform that expands references.
func checkRoundTrip(t *testing.T, e jobenv.Encoder, m *envelope.Message) {
	t.Helper()
	vars := encode(t, e, m)
	if len(byName(vars)) != len(vars) || len(vars) > 1000 {
		t.Fatalf("%d variables, %d distinct", len(vars), len(byName(vars)))
	}
	expand := strings.NewReplacer("$(", "expanded", "$$", "$")
	for i, v := range vars {
		if strings.ContainsAny(v.Name, "=\x00") || strings.Contains(v.Value, "\x00") || len(v.Value) > jobenv.MaxValueSize {
			t.Fatalf("illegal variable %.100q", v)
		}
		vars[i].Value = expand.Replace(v.Value)
	}
	task, err := load(slices.Concat(stale, jobenv.Environ(vars))...)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]*envelope.Message{m}, task.Messages, sameMessage); diff != "" {
		t.Fatalf("(-published +loaded):\n%s", diff)
	}
}

func randomMessage(r *rand.Rand) *envelope.Message {
	pieces := []string{"a", "A", "b", "ß", "ǆ", "İ", "=", "\x00", "\n", " ", `"`, `\`, "$", "$(HOME)", "😀", "\u2028", "\ufffd", "-", "_"}
	text := func(most int) string {
		var s string
		for n := r.IntN(1 + r.IntN(most)); n > 0 && len(s) < most-8; n-- {
			s += pieces[r.IntN(len(pieces))]
		}
		return s
	}
	m := &envelope.Message{ID: text(20), OrderingKey: text(30), Subscription: text(20), Topic: text(20),
		DeliveryAttempt: r.IntN(3), Attributes: map[string]string{}}
	if r.IntN(4) > 0 {
		m.PublishTime = time.Unix(r.Int64N(4e9), r.Int64N(1e9)).UTC()
	}
	m.Data = make([]byte, []int{0, 1, 2, 3, 100, 24_575, 24_576, 24_577}[r.IntN(8)])
	for i := range m.Data {
		m.Data[i] = byte(r.Uint32())
	}
	for range []int{0, 1, 3, 10, 100}[r.IntN(5)] {
		m.Attributes["k"+text(12)] = text([]int{12, 1024}[r.IntN(2)])
	}
	return m
}

func TestAnyLegalMessageSurvives(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	store := newFolder(t)
	for i := range 1000 {
		variables := []jobenv.Variables{jobenv.BothVariables, jobenv.NullstoneVariables}[i%2]
		checkRoundTrip(t, jobenv.Encoder{Variables: variables, Payloads: store}, randomMessage(r))
	}
}

func TestVariables(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	m := &envelope.Message{ID: "17", PublishTime: noon, Data: []byte("hi"), OrderingKey: "k", DeliveryAttempt: 2, Subscription: "s",
		Attributes: map[string]string{"my-key": "$5", "a": "1", "A": "2", "x=y": "3", "nul": "\x00", "traceparent": parent}}
	got := byName(encode(t, jobenv.Encoder{}, m))
	want := map[string]string{
		"PUBSUB_MESSAGE_ID": "17", "PUBSUB_PUBLISH_TIME": "2026-03-04T12:00:00.123Z", "PUBSUB_DATA": "aGk=", "PUBSUB_MESSAGE": "aGk=",
		"PUBSUB_SUBSCRIPTION": "s", "PUBSUB_ORDERING_KEY": "k", "PUBSUB_DELIVERY_ATTEMPT": "2",
		"PUBSUB_ATTR_MY-KEY": "$5", "PUBSUB_ATTR_TRACEPARENT": parent, "TRACEPARENT": parent,
		"PUBSUB_ATTRIBUTES": `{"A":"2","a":"1","my-key":"$5","nul":"\u0000","traceparent":"` + parent + `","x=y":"3"}`,
		"PUBSUB_DELIVERY":   `{"form":"inline","id":"17","publish_time":"2026-03-04T12:00:00.123Z","ordering_key":"k","subscription":"s","delivery_attempt":2}`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	for variables, absent := range map[jobenv.Variables][]string{
		jobenv.AdapterVariables:   {"PUBSUB_MESSAGE", "PUBSUB_ATTRIBUTES"},
		jobenv.NullstoneVariables: {"PUBSUB_DATA", "PUBSUB_ATTR_MY-KEY", "PUBSUB_ATTR_TRACEPARENT"},
	} {
		got := byName(encode(t, jobenv.Encoder{Variables: variables}, m))
		for name := range want {
			if _, set := got[name]; set == slices.Contains(absent, name) {
				t.Errorf("%s: %s is set: %t", variables, name, set)
			}
		}
	}

	empty := byName(encode(t, jobenv.Encoder{}, &envelope.Message{}))
	if data, set := empty["PUBSUB_DATA"]; !set || data != "" || empty["PUBSUB_ATTRIBUTES"] != "{}" {
		t.Errorf("an empty message gave %v", empty)
	}
}

func manyAttributes(n, size int) map[string]string {
	attrs := map[string]string{}
	for i := range n {
		attrs["k"+strconv.Itoa(i)] = strings.Repeat("v", size)
	}
	return attrs
}

func TestOverflow(t *testing.T) {
	for _, tc := range []struct {
		m              envelope.Message
		absent, intact string
	}{
		{envelope.Message{Data: make([]byte, 24_577)}, "PUBSUB_DATA", "PUBSUB_ATTRIBUTES"},
		{envelope.Message{Attributes: manyAttributes(100, 1024)}, "PUBSUB_ATTRIBUTES", "PUBSUB_ATTR_K99"},
		{envelope.Message{Attributes: manyAttributes(1000, 1)}, "PUBSUB_ATTR_", "PUBSUB_ATTRIBUTES"},
		{envelope.Message{OrderingKey: strings.Repeat("k", 40_000)}, "PUBSUB_ORDERING_KEY", "PUBSUB_DATA"},
	} {
		_, err := jobenv.Encoder{}.Encode(t.Context(), &tc.m)
		if !isPermanent(err) || !strings.Contains(err.Error(), tc.absent) || !strings.Contains(err.Error(), "limit of") {
			t.Errorf("with no store got %v, want a permanent error naming %s and the limit", err, tc.absent)
		}
		e := jobenv.Encoder{Payloads: newFolder(t)}
		vars := byName(encode(t, e, &tc.m))
		_, absent := vars[tc.absent]
		if _, intact := vars[tc.intact]; absent || !intact {
			t.Errorf("%s is set: %t; %s is set: %t", tc.absent, absent, tc.intact, intact)
		}
		checkRoundTrip(t, e, &tc.m)
	}
}

// crj-adapter has no variable for all the attributes, so it could deliver these.
func TestManyAttributesNameTheAdaptersSet(t *testing.T) {
	m := &envelope.Message{Attributes: manyAttributes(100, 1024)}
	if _, err := (jobenv.Encoder{}).Encode(t.Context(), m); err == nil || !strings.Contains(err.Error(), "variables: crj-adapter") {
		t.Errorf("got %v", err)
	}
	encode(t, jobenv.Encoder{Variables: jobenv.AdapterVariables}, m)
}

func TestFolderIsNoMistypedURL(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, location := range []string{"", "mem:", "gs:bucket", "gs:/bucket", "gs://bucket", "GS:/bucket", "file://host/dir", "file:dir"} {
		if _, err := jobenv.NewFolder(location); err == nil {
			t.Errorf("%q was taken for a folder", location)
		}
	}
	for _, location := range []string{"payloads", "./gs/bucket", "100%"} {
		if _, err := jobenv.NewFolder(location); err != nil {
			t.Error(err)
		}
	}
}

func TestTextThatIsNotUTF8IsRefused(t *testing.T) {
	for _, m := range []*envelope.Message{{ID: "\xff"}, {OrderingKey: "\xff"}, {Attributes: map[string]string{"\xff": ""}}, {Attributes: map[string]string{"k": "\xff"}}} {
		if _, err := (jobenv.Encoder{}).Encode(t.Context(), m); !isPermanent(err) {
			t.Errorf("%+v gave %v", m, err)
		}
	}
}

func TestPredecessorsVariables(t *testing.T) {
	for name, tc := range map[string]struct {
		environ []string
		want    envelope.Message
	}{
		"crj-adapter": {[]string{"PUBSUB_MESSAGE_ID=1", "PUBSUB_PUBLISH_TIME=2026-03-04T12:00:00.123Z", "PUBSUB_DATA=aGk=", "PUBSUB_ATTR_JOB_NAME=a=b"},
			envelope.Message{ID: "1", PublishTime: noon, Data: []byte("hi"), Attributes: map[string]string{"job_name": "a=b"}}},
		"crj-adapter, no data": {[]string{"PUBSUB_MESSAGE_ID=1"}, envelope.Message{ID: "1"}},
		"nullstone":            {[]string{"PUBSUB_MESSAGE=aGk=", `PUBSUB_ATTRIBUTES={"Key": "v"}`}, envelope.Message{Data: []byte("hi"), Attributes: map[string]string{"Key": "v"}}},
		"nullstone, no data":   {[]string{`PUBSUB_ATTRIBUTES={"k":"v"}`}, envelope.Message{Attributes: map[string]string{"k": "v"}}},
		"nullstone, null":      {[]string{"PUBSUB_MESSAGE=aGk=", "PUBSUB_ATTRIBUTES=null"}, envelope.Message{Data: []byte("hi")}},
	} {
		task, err := load(append(tc.environ, "CLOUD_RUN_TASK_INDEX=2", "CLOUD_RUN_TASK_COUNT=4", "CLOUD_RUN_TASK_ATTEMPT=1")...)
		if diff := cmp.Diff(&jobenv.Task{Messages: []*envelope.Message{&tc.want}, Index: 2, Count: 4, Attempt: 1}, task); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestLoadErrors(t *testing.T) {
	if _, err := load("PUBSUB_EMULATOR_HOST=x", "PUBSUB_SUBSCRIPTION=mine"); !errors.Is(err, jobenv.ErrNoMessage) {
		t.Errorf("with no message got %v", err)
	}
	for entry, want := range map[string]string{
		"PUBSUB_DATA=!":                   "PUBSUB_DATA: illegal base64",
		`PUBSUB_ATTRIBUTES={"a":1}`:       "PUBSUB_ATTRIBUTES: /a: not a string",
		`PUBSUB_DELIVERY={"form":"next"}`: "newer",
		`PUBSUB_DELIVERY={}`:              `no "form"`,
		"PUBSUB_PAYLOAD_URL=gs://b/o":     "Options.Fetch",
		"CLOUD_RUN_TASK_INDEX=-1":         "CLOUD_RUN_TASK_INDEX",
	} {
		if _, err := load(entry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", entry, err, want)
		}
	}
}

func TestChangedPayloadIsRefused(t *testing.T) {
	dir := t.TempDir()
	store, err := jobenv.NewFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	vars := encode(t, jobenv.Encoder{Payloads: store}, &envelope.Message{Data: make([]byte, 30_000)})
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if err := os.WriteFile(files[0], []byte(`{"messages":[{"data":"b2xk"}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := load(jobenv.Environ(vars)...); err == nil || !strings.Contains(err.Error(), "SHA-256") {
		t.Errorf("got %v", err)
	}
}

func TestBatch(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	tasks := [][]*envelope.Message{{randomMessage(r), randomMessage(r)}, {randomMessage(r)}}
	e := jobenv.Encoder{Payloads: newFolder(t)}
	vars, err := e.EncodeBatch(t.Context(), tasks)
	if err != nil {
		t.Fatal(err)
	}
	environ := slices.Concat(stale, jobenv.Environ(vars))
	for i, messages := range tasks {
		task, err := load(append(environ, "CLOUD_RUN_TASK_COUNT=2", fmt.Sprint("CLOUD_RUN_TASK_INDEX=", i))...)
		if diff := cmp.Diff(&jobenv.Task{Messages: messages, Batched: true, Index: i, Count: 2}, task, sameMessage); err != nil || diff != "" {
			t.Errorf("task %d: %v (-want +got):\n%s", i, err, diff)
		}
	}
	if _, err := load(environ...); err == nil {
		t.Error("one task took a batch made for two")
	}
	vars, err = e.EncodeBatch(t.Context(), slices.Repeat([][]*envelope.Message{{{ID: "1"}}}, jobenv.MaxBatchTasks))
	if size := len(byName(vars)["PUBSUB_BATCH_SHA256"]); err != nil || size > jobenv.MaxValueSize {
		t.Errorf("the widest batch has %d bytes of checksums: %v", size, err)
	}
}

func TestParseArgs(t *testing.T) {
	for text, want := range map[string][]string{`[]`: {}, ` ["a b", "", "$(X);é"] `: {"a b", "", "$(X);é"}} {
		if got, err := jobenv.ParseArgs(text); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s gave %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		`["secret"`: "gcloud", `null`: "JSON array", `"secret"`: "JSON array", `[1]`: "JSON array", "[\"secret\xff\"]": "JSON array",
		`["secret",null]`: "argument 2", `["secret\u0000"]`: "NUL", `[` + strings.Repeat(`"",`, 1000) + `""]`: "limit of 1000",
	} {
		if _, err := jobenv.ParseArgs(text); !isPermanent(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.30s gave %v, want %q and no value", text, err, want)
		}
	}
}

func TestJobIsSmall(t *testing.T) {
	bin := filepath.Join(t.TempDir(), "job")
	if out, err := exec.Command("go", "build", "-o", bin, "./testdata/smalljob").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	info, err := os.Stat(bin)
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() >= 6e6 {
		t.Errorf("a job that imports only jobenv has %d bytes with its symbols, want under 6 MB", info.Size())
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte("hi"), "1", "key\x00", "a", "$(X)", "A", "\"")
	f.Fuzz(func(t *testing.T, data []byte, id, orderingKey, key1, value1, key2, value2 string) {
		m := &envelope.Message{ID: id, Data: data, OrderingKey: orderingKey, Attributes: map[string]string{key1: value1, key2: value2}}
		if _, err := (jobenv.Encoder{}).Encode(t.Context(), m); !isPermanent(err) {
			checkRoundTrip(t, jobenv.Encoder{}, m)
		}
	})
}

// Whatever loads can be carried on unchanged.
func FuzzLoad(f *testing.F) {
	f.Add(`{"form":"inline","id":"1","publish_time":"2026-03-04T12:00:00Z"}`, "aGk=", `{"a":"b"}`, []byte(`{"messages":[{"data":"aGk=","attributes":{}}]}`))
	f.Add(`{"form":"payload"}`, "", "", []byte(`{"messages":[{"id":"1"},{"delivery_attempt":2}]}`))
	f.Fuzz(func(t *testing.T, delivery, data, attributes string, payload []byte) {
		task, err := jobenv.Load(t.Context(), &jobenv.Options{
			Fetch: func(context.Context, string) (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(payload)), nil
			},
			Environ: []string{"PUBSUB_DELIVERY=" + delivery, "PUBSUB_MESSAGE=" + data, "PUBSUB_ATTRIBUTES=" + attributes,
				"PUBSUB_PAYLOAD_URL=gs://b/o", fmt.Sprintf("PUBSUB_PAYLOAD_SHA256=%x", sha256.Sum256(payload))},
		})
		if err != nil {
			return
		}
		for _, m := range task.Messages {
			if _, err := (jobenv.Encoder{}).Encode(t.Context(), m); err == nil {
				checkRoundTrip(t, jobenv.Encoder{}, m)
			}
		}
	})
}

func Benchmark(b *testing.B) {
	for _, size := range []int{1000, 24_000} {
		m := &envelope.Message{ID: "17", PublishTime: noon, Data: make([]byte, size), Attributes: manyAttributes(5, 20)}
		b.Run(fmt.Sprint("Encode/", size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := (jobenv.Encoder{}).Encode(b.Context(), m); err != nil {
					b.Fatal(err)
				}
			}
		})
		opts := &jobenv.Options{Environ: jobenv.Environ(encode(b, jobenv.Encoder{}, m))}
		b.Run(fmt.Sprint("Load/", size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := jobenv.Load(b.Context(), opts); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
