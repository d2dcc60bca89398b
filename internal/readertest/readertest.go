// Package readertest helps to test a [reader.Func].
package readertest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/internal/records"
	"github.com/runbridge/runbridge/internal/testenv"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// Output is a [reader.Output] that keeps a line of text for each call.
type Output struct {
	Lines []string
	// Err is what every call returns.
	Err error
}

// Row notes the line and then the cells: text quoted, null as "-", dates after
// "@", errors after "!", and the rest bare.
func (o *Output) Row(line int, cells []reader.Cell) error {
	formats := [...]string{reader.Null: "-%s", reader.Text: "%q", reader.Number: "%s", reader.Bool: "%s", reader.Date: "@%s", reader.Error: "!%s"}
	texts := make([]string, len(cells))
	for i, c := range cells {
		texts[i] = fmt.Sprintf(formats[c.Kind], c.Value)
	}
	return o.add(line, strings.Join(texts, " "))
}

// Object notes the line and the object.
func (o *Output) Object(line int, object []byte) error { return o.add(line, string(object)) }

// Bad notes the line, "bad", the field and the reason.
func (o *Output) Bad(line int, field, reason string) error {
	return o.add(line, "bad "+field+": "+reason)
}

func (o *Output) add(line int, text string) error {
	o.Lines = append(o.Lines, fmt.Sprint(line, " ", text))
	return o.Err
}

// Discard is a [reader.Output] that keeps nothing.
type Discard struct{}

// Row does nothing.
func (Discard) Row(int, []reader.Cell) error { return nil }

// Object does nothing.
func (Discard) Object(int, []byte) error { return nil }

// Bad does nothing.
func (Discard) Bad(int, string, string) error { return nil }

// Corpus checks that each corpus file with the extension ext gives the records in
// its .expect.json, when read through the publisher's engine. It passes over a
// file whose expectation has no config.
func Corpus(t *testing.T, ext string, read reader.Func) {
	files, _ := filepath.Glob(filepath.Join(testenv.Corpus(t, ""), "*", "*"+ext))
	if len(files) == 0 {
		t.Fatalf("the corpus has no %s file", ext)
	}
	for _, file := range files {
		var want struct {
			Records     int
			First, Last any
			All         []any
			Config      json.RawMessage
		}
		check(t, json.Unmarshal(load(t, strings.TrimSuffix(file, ext)+".expect.json"), &want))
		if want.Config == nil {
			continue
		}
		t.Run(filepath.Base(file), func(t *testing.T) {
			got := scan(t, file, want.Config, read)
			if len(got) != want.Records {
				t.Fatalf("got %d records, want %d: %v", len(got), want.Records, got)
			}
			if want.All == nil {
				want.All, got = []any{want.First, want.Last}, []any{got[0], got[len(got)-1]}
			}
			if diff := cmp.Diff(want.All, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func scan(t *testing.T, file string, config []byte, read reader.Func) (got []any) {
	var settings struct {
		Sheet string
		CSV   reader.CSV `yaml:"csv_dialect_parameters"`
	}
	check(t, yaml.Unmarshal(config, &settings))
	opts := &records.Options{
		Name:    file,
		Options: reader.Options{Sheet: settings.Sheet, CSV: settings.CSV},
		Readers: map[string]reader.Func{filepath.Ext(file): read},
	}
	check(t, records.Scan(t.Context(), bytes.NewReader(load(t, file)), opts, nil, func(c *records.Chunk, _ *struct{}) error {
		if len(c.Bad) > 0 {
			return fmt.Errorf("line %d: %s", c.Bad[0].Line, c.Bad[0].Reason)
		}
		for i := range c.Len() {
			got = append(got, nil)
			if err := json.Unmarshal(c.Record(i), &got[len(got)-1]); err != nil {
				return err
			}
		}
		return nil
	}))
	return got
}

func load(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(file)
	check(t, err)
	return data
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
