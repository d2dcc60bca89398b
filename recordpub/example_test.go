package recordpub_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// The second day's file publishes only what changed.
func Example() {
	cfg, err := recordpub.ParseConfig([]byte(`
state: {type: memory, property: id, deletes: true}
format:
  Id: {name: id}
  Price: {name: price, conversion: {type: numeric}}
`))
	if err != nil {
		log.Fatal(err)
	}
	publisher, err := recordpub.New(cfg, recordpub.WriterSink("stdout", os.Stdout), nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, day := range []string{"Id,Price\nnut,0.10\nbolt,0.25\nrivet,0.05\n", "Id,Price\nnut,0.10\nbolt,0.30\n"} {
		result, err := publisher.Run(context.Background(), recordpub.Reader("parts.csv", strings.NewReader(day)))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("new %d, changed %d, deleted %d\n", result.New, result.Changed, result.Deleted)
	}
	// Output:
	// {"id":"nut","price":0.1}
	// {"id":"bolt","price":0.25}
	// {"id":"rivet","price":0.05}
	// new 3, changed 0, deleted 0
	// {"id":"bolt","price":0.3}
	// {"id":"rivet","_deleted":true}
	// new 0, changed 1, deleted 1
}

// A sink of your own, here one that decodes each message as a consumer would.
func ExampleSinkFunc() {
	type Part struct{ ID, Bin string }
	sink := recordpub.SinkFunc("warehouse", func(_ context.Context, m *envelope.Message) error {
		batch, err := recordpub.Decode[Part](m)
		if err != nil {
			return err
		}
		fmt.Println(m.Attributes["bin"], batch.Records)
		return nil
	})
	cfg := &recordpub.Config{Topic: recordpub.Topic{BatchSize: 100, Attributes: map[string]string{"bin": "${bin}"}}}
	publisher, err := recordpub.New(cfg, sink, nil)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := publisher.Run(context.Background(), recordpub.Reader("parts.csv", strings.NewReader("id,bin\nnut,A\nbolt,A\nrivet,B\n"))); err != nil {
		log.Fatal(err)
	}
	// Output:
	// A [{nut A} {bolt A}]
	// B [{rivet B}]
}

// A consumer converges by keeping, for each key, the highest run that it has seen.
func ExampleDecode() {
	type Part struct{ ID, Bin string }
	parts, runs := map[string]Part{}, map[string]int64{}
	consume := func(m *envelope.Message) error {
		batch, err := recordpub.Decode[Part](m)
		if err != nil {
			return err
		}
		for _, part := range batch.Records {
			if batch.Run < runs[part.ID] {
				continue // A newer version came first.
			}
			runs[part.ID], parts[part.ID] = batch.Run, part
			if batch.Deleted {
				delete(parts, part.ID)
			}
		}
		return nil
	}

	for _, m := range []*envelope.Message{
		{Data: []byte(`{"id":"nut","bin":"B"}`), Attributes: map[string]string{"runbridge_run": "2"}},
		{Data: []byte(`{"id":"nut","bin":"A"}`), Attributes: map[string]string{"runbridge_run": "1"}},
	} {
		if err := consume(m); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(parts)
	// Output: map[nut:{nut B}]
}

// A baseline starts the ledger without publishing, and a dry run looks ahead.
func ExamplePublisher_DryRun() {
	ctx := context.Background()
	publisher, err := recordpub.New(&recordpub.Config{
		Topic: recordpub.Topic{ProjectID: "my-project", ID: "parts"},
		State: &recordpub.State{Type: "memory", Key: []string{"id"}},
	}, nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := publisher.Baseline(ctx, recordpub.Reader("parts.csv", strings.NewReader("id,bin\nnut,A\nbolt,A\n"))); err != nil {
		log.Fatal(err)
	}
	result, err := publisher.DryRun(ctx, recordpub.Reader("parts.csv", strings.NewReader("id,bin\nnut,A\nbolt,C\n")))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d unchanged; would send %s\n", result.Unchanged, result.Sample[0].Data)
	// Output: 1 unchanged; would send {"id":"bolt","bin":"C"}
}

// Bad records are reported, and the good ones still go.
func ExampleBadRecordsError() {
	cfg := &recordpub.Config{State: &recordpub.State{Type: "memory", Key: []string{"id"}}}
	publisher, err := recordpub.New(cfg, recordpub.WriterSink("stdout", os.Stdout), nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = publisher.Run(context.Background(), recordpub.Reader("parts.csv", strings.NewReader("id,bin\n,A\nbolt,B\n")))
	if bad, ok := errors.AsType[*recordpub.BadRecordsError](err); ok {
		fmt.Println(bad.First)
	}
	// Output:
	// {"id":"bolt","bin":"B"}
	// line 2, field "id": the record has no key: the field is missing or empty
}

// A file format and a conversion of your own.
func ExampleOptions() {
	fixedWidth := func(_ context.Context, r io.Reader, _ *reader.Options, out reader.Output) error {
		lines := bufio.NewScanner(r)
		for n := 1; lines.Scan(); n++ {
			text := fmt.Sprintf("%-6s", lines.Text())
			cells := []reader.Cell{{Kind: reader.Text, Value: strings.TrimSpace(text[:6])}, {Kind: reader.Text, Value: text[6:]}}
			if err := out.Row(n, cells); err != nil {
				return err
			}
		}
		return lines.Err()
	}
	count := func(value any, _ string) (any, error) { return len(fmt.Sprint(value)), nil }

	cfg, err := recordpub.ParseConfig([]byte("format: {id: {}, tally: {conversion: {type: count}}}"))
	if err != nil {
		log.Fatal(err)
	}
	publisher, err := recordpub.New(cfg, recordpub.WriterSink("stdout", os.Stdout), &recordpub.Options{
		Readers:     map[string]reader.Func{".prn": fixedWidth},
		Conversions: map[string]format.Func{"count": count},
	})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := publisher.Run(context.Background(), recordpub.Reader("parts.prn", strings.NewReader("id    tally\nnut   ||||\n"))); err != nil {
		log.Fatal(err)
	}
	// Output: {"id":"nut","tally":4}
}

// Tasks that read the same file publish each record once between them.
func ExampleShare() {
	cfg := &recordpub.Config{State: &recordpub.State{Type: "memory", Key: []string{"id"}}}
	for task := range 2 {
		publisher, err := recordpub.New(cfg, recordpub.WriterSink("stdout", os.Stdout), &recordpub.Options{Share: recordpub.Share{Index: task, Count: 2}})
		if err != nil {
			log.Fatal(err)
		}
		if _, err := publisher.Run(context.Background(), recordpub.Reader("parts.csv", strings.NewReader("id\nnut\nbolt\nrivet\n"))); err != nil {
			log.Fatal(err)
		}
	}
	// Unordered output:
	// {"id":"nut"}
	// {"id":"bolt"}
	// {"id":"rivet"}
}
