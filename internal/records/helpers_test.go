package records_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/records"
	"github.com/runbridge/runbridge/internal/yamlconf"
)

// options reads the parts of a config that concern a file.
func options(t testing.TB, name, config string) *records.Options {
	t.Helper()
	opts := &records.Options{Name: name}
	var (
		node yaml.Node
		spec format.Spec
	)
	err := yaml.Unmarshal([]byte(config), &node)
	if err == nil {
		err = yamlconf.Decode(&node, "", yamlconf.Fields{
			"format": &spec, "csv_dialect_parameters": &opts.CSV, "csv": &opts.CSV, "key": &opts.Key,
			"top_level_attribute": &opts.TopLevelAttribute, "infer_numbers": &opts.InferNumbers,
		})
	}
	if err == nil {
		opts.Mapping, err = format.Compile(spec, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return opts
}

// A result is a record, good or bad.
type result struct {
	Line int
	JSON string // for a bad record, what did convert
	Bad  string // "field: reason"
}

// scan reads a file, checking what every chunk must promise.
func scan(t testing.TB, r io.Reader, opts *records.Options) ([]result, error) {
	t.Helper()
	var all []result
	err := records.Scan(t.Context(), r, opts, func(c *records.Chunk, results *[]result) {
		*results = (*results)[:0]
		bad := c.Bad
		for i := 0; i <= c.Len(); i++ {
			for ; len(bad) > 0 && bad[0].Index == i; bad = bad[1:] {
				if bad[0].Partial != nil {
					checkRecord(t, bad[0].Partial, bad[0].Ends)
				}
				*results = append(*results, result{bad[0].Line, string(bad[0].Partial), bad[0].Field + ": " + bad[0].Reason})
			}
			if i < c.Len() {
				checkRecord(t, c.Record(i), c.Ends(i))
				*results = append(*results, result{Line: c.Line(i), JSON: string(c.Record(i))})
			}
		}
	}, func(_ *records.Chunk, results *[]result) error {
		all = append(all, *results...)
		return nil
	})
	return all, err
}

func checkRecord(t testing.TB, record []byte, ends []uint32) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(record, &members); err != nil || !utf8.Valid(record) || len(members) != len(ends) {
		t.Errorf("record %q with %d members is not a UTF-8 object with distinct names: %v", record, len(ends), err)
		return
	}
	start := uint32(1)
	for _, end := range ends {
		if member := "{" + string(record[start:end]) + "}"; !json.Valid([]byte(member)) {
			t.Errorf("record %s: the ends %v give the member %s", record, ends, member)
		}
		start = end + 1
	}
}

// A fileCase is a file and what it must give.
type fileCase struct {
	name, file, config string
	data               string
	// want has a line for each record: its JSON with ' for ", or for a bad one
	// "bad LINE " and part of its field and reason.
	want string
	// err is part of the permanent error that the file must give instead.
	err string
}

// run checks each case, as a file of the given name unless it has its own.
func run(t *testing.T, file string, cases []fileCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if c.file == "" {
				c.file = file
			}
			c.check(t, options(t, c.file, c.config))
		})
	}
}

func (c fileCase) check(t *testing.T, opts *records.Options) {
	t.Helper()
	got, err := scan(t, strings.NewReader(c.data), opts)
	if c.err != "" {
		if err == nil || !strings.Contains(err.Error(), c.err) || !permanent.Is(err) {
			t.Fatalf("got %v and error %v, want a permanent error with %q", got, err, c.err)
		}
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	var want, lines []string
	for line := range strings.Lines(strings.TrimSpace(c.want)) {
		if line = strings.TrimSpace(line); line[0] == '{' {
			line = strings.ReplaceAll(line, "'", `"`)
		}
		want = append(want, line)
	}
	for i, r := range got {
		line := r.JSON
		if prefix := fmt.Sprintf("bad %d ", r.Line); r.Bad != "" {
			line = prefix + r.Bad
			if i < len(want) && strings.HasPrefix(want[i], prefix) && strings.Contains(r.Bad, want[i][len(prefix):]) {
				line = want[i]
			}
		}
		lines = append(lines, line)
	}
	if diff := cmp.Diff(want, lines); diff != "" {
		t.Errorf("records (-want +got):\n%s", diff)
	}
}
