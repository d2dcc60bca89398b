package recordpub_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/state"
)

const (
	// event-publisher's example file has these settings at the top level,
	settingsAtTheTop = `
topic:
  id: people
  project_id: p
  subject: rows
  batch_size: 100
  batch_settings: {max_messages: 300, max_bytes: 5000, max_latency: 0.05}
state: {type: datastore, kind: People, property: id}
full_load: True
top_level_attribute: rows
csv_dialect_parameters: {sep: ';', quotechar: "'"}
prefix_filter: source/directory
format:
  Id: {name: id, conversion: {type: lowercase}}
`
	// and its manual has them under topic.
	settingsUnderTopic = `
topic:
  id: people
  project_id: p
  subject: rows
  batch_size: 100
  batch_settings: {max_messages: 300, max_bytes: 5000, max_latency: 0.05}
  full_load: True
  top_level_attribute: rows
  csv_dialect_parameters: {sep: ';', quotechar: "'"}
  prefix_filter: source/directory
state: {type: datastore, kind: People, property: id}
format:
  Id: {name: id, conversion: {type: lowercase}}
`
)

func TestEventPublisherConfigs(t *testing.T) {
	for text, files := range map[string]recordpub.Files{
		settingsAtTheTop:   {OnlyPrefix: "source/directory"},
		settingsUnderTopic: {SkipPrefix: "source/directory"},
		"\ufeff---" + strings.ReplaceAll(settingsAtTheTop, "\n", "\r\n") + "---\r\n": {OnlyPrefix: "source/directory"},
	} {
		got, err := recordpub.ParseConfig([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, &recordpub.Config{
			Topic: recordpub.Topic{
				ID: "people", ProjectID: "p", Subject: "rows", BatchSize: 100,
				BatchSettings: recordpub.BatchSettings{MaxMessages: 300, MaxBytes: 5000, MaxLatency: 50 * time.Millisecond},
			},
			State:    &recordpub.State{Type: "datastore", Kind: "People", Key: []string{"id"}},
			FullLoad: true,
			Files:    files,
			Read:     reader.Options{TopLevelAttribute: "rows", CSV: reader.CSV{Sep: ";", QuoteChar: "'"}},
			Format:   format.Spec{{Source: "Id", Name: "id", Conversions: []format.Conversion{{Type: "lowercase"}}}},
		}, got, cmpopts.IgnoreUnexported(recordpub.Config{}, format.Field{}, format.Conversion{}))
		equal(t, "projects/p/topics/people", got.Topic.Name())
	}
}

func load(text []byte) error {
	cfg, err := recordpub.ParseConfig(text)
	if err != nil {
		return err
	}
	var opts recordpub.Options
	if cfg.State != nil {
		opts.Store = state.NewMemory()
	}
	_, err = recordpub.New(cfg, new(recorder), &opts)
	return err
}

// In each config, the last line is the faulty one.
var badConfigs = map[string]string{
	"files:\n  include: *.csv":                                          "in quotes",
	"files:\n  include: [a.csv, **/*.csv]":                              "in quotes",
	"format:\n  a:\n    conversion:\n      format: %Y-%m-%d":            "in quotes",
	"state:\n  type: file\n  path: ~/ledger":                            "only a shell expands",
	"topic: {}\ntopics: {}":                                             "topics",
	"topic:\n  id: a\n  id: b":                                          "id",
	"topic:\n  id: a\n  batchsize: 1":                                   "batchsize",
	"topic:\n  id: a/b":                                                 "topic.id",
	"topic:\n  id: a\n  project_id: p/topics/x":                         "topic.project_id",
	"topic:\n  subject: gobits":                                         "topic.subject",
	"topic:\n  batch_size: 0":                                           "at least 1",
	"topic:\n  batch_size: many":                                        "topic.batch_size",
	"topic:\n  batch_size: 1.5":                                         "topic.batch_size",
	"topic:\n  batch_settings:\n    max_latency: .nan":                  "max_latency",
	"topic:\n  batch_settings:\n    max_wait: 1":                        "max_wait",
	"topic:\n  attributes:\n    a: b\n    google: x":                    "reserved",
	"topic:\n  attributes:\n    runbridge_run: x":                       "reserved",
	"topic:\n  attributes:\n    a: " + strings.Repeat("x", 1025):        "1024 bytes",
	"topic:\n  ordering_key: ${id":                                      "topic.ordering_key",
	"format: {a: {}}\ntopic:\n  ordering_key: ${b}":                     `"b" is not among the output fields`,
	"state: {property: a, deletes: true}\ntopic:\n  ordering_key: ${b}": "a deletion has only",
	"full_load: true\ntopic:\n  full_load: false":                       "keep one",
	"topic: {}\nfull_load: perhaps":                                     "full_load",
	"topic: {}\nstate: {type: memory}":                                  "state.property",
	"state:\n  property: id\n  type: redis":                             "state.type",
	"topic: {}\nstate: {type: datastore, property: id}":                 "state.kind",
	"state:\n  type: gcs\n  property: id\n  bucket: gs://b":             "state.bucket",
	"topic: {}\nstate: {type: file, property: id}":                      "state.path",
	"state:\n  property: [a, a]":                                        "twice",
	"state:\n  property: a\n  ignore: [a]":                              "state.ignore",
	"state:\n  property: a\n  duplicate_keys: both":                     "state.duplicate_keys",
	"state:\n  property: a\n  max_delete_fraction: 50":                  "from 0 to 1",
	"state:\n  property: a\n  dataset: '*.csv'":                         "regular expression",
	"format: {Id: {name: id}}\nstate:\n  property: Id":                  `"Id" is not among the output fields of format, which are ["id"]`,
	"files:\n  exclude: ['[']":                                          "glob",
	"csv_dialect_parameters:\n  sep: ','\n  engine: python":             "engine",
	"format:\n  a:\n    conversion: {type: shout}":                      "shout",
	"topic: {}\n---":                                                    "",
	"topic:\n\tid: a":                                                   "tabs",
	"topic:\n  id: a\n\tsubject: b":                                     "tabs",
	"topic:\n  id: a\n  subject:\u00a0b":                                "no-break space",
	"```yaml":                                                           "Markdown fence",
	"topic:\n  id: *nothing":                                            "anchor",
	"topic:\n  id: \xff":                                                "UTF-8",
	"csv_dialect_parameters:\n  sep: ,":                                 "in quotes",
	"a: b: c":                                                           "",
	"just text":                                                         "",
}

func TestConfigErrorsGiveTheirLine(t *testing.T) {
	for text, words := range badConfigs {
		line := strings.Count(text, "\n") + 1
		if strings.HasSuffix(text, "---") {
			text += "\ntopic: {}"
		}
		err := load([]byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("line %d: ", line)) || !strings.Contains(err.Error(), words) {
			t.Errorf("%.80q: got %v, want an error at line %d with %q", text, err, line, words)
		}
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte(settingsAtTheTop))
	f.Add([]byte(settingsUnderTopic))
	f.Add([]byte("topic: &t {<<: *t}\nformat: &f {a: {subfields: *f}}"))
	for text := range badConfigs {
		f.Add([]byte(text))
	}
	hasLine := regexp.MustCompile(`^line [1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := load(text); err != nil && !hasLine.MatchString(err.Error()) {
			t.Errorf("the error has no line: %v", err)
		}
	})
}

func TestExampleConfig(t *testing.T) {
	text, err := os.ReadFile("../examples/function/config.yaml.example")
	if err != nil {
		t.Fatal(err)
	}
	uncommented := regexp.MustCompile(`(?m)^( *)# (\w+: )`).ReplaceAll(text, []byte("$1$2"))
	for _, text := range [][]byte{text, uncommented} {
		if err := load(text); err != nil {
			t.Error(err)
		}
	}
}

func TestStateURL(t *testing.T) {
	for want, s := range map[string]*recordpub.State{
		"":                     nil,
		"mem:":                 {Type: "memory"},
		"my state":             {Type: "file", Path: "my state"},
		"gs://b/":              {Type: "gcs", Bucket: "b"},
		"gs://b/my é/c":        {Type: "gcs", Bucket: "b", Path: "my é/c"},
		"datastore:///My Kind": {Type: "datastore", Kind: "My Kind"},
		"datastore://p/People": {Type: "datastore", Kind: "People", ProjectID: "p"},
	} {
		equal(t, want, s.URL())
	}
}

func TestFileRules(t *testing.T) {
	for _, c := range []struct{ config, name, reason string }{
		{"prefix_filter: in/", "in/a.csv", ""},
		{"prefix_filter: in/", "out/a.csv", `its name does not begin with prefix_filter "in/"`},
		{"topic: {prefix_filter: in/}", "in/a.csv", `its name begins with topic.prefix_filter "in/"`},
		{"topic: {prefix_filter: in/}", "out/a.csv", ""},
		{"files: {include: '*.csv'}", "deep/in/a.csv", ""},
		{"files: {include: '*.csv'}", "A.CSV", ""},
		{"files: {include: ['in/*.csv']}", "in/deep/a.csv", `its name matches none of files.include ["in/*.csv"]`},
		{"files: {include: ['in/**'], exclude: ['~*']}", "in/deep/a.csv", ""},
		{"files: {include: ['in/**'], exclude: ['~*']}", "in/~$a.csv", `its name matches files.exclude "~*"`},
		{"", "in/", "it is a folder marker"},
		{"", "state/runbridge-ledger/0a/0/0/head", "it is part of a ledger"},
	} {
		res, err := newRig(t, c.config).Run(t.Context(), file(c.name, "id\n1\n"))
		if err != nil || res.Skipped != c.reason || (res.Published == 1) != (c.reason == "") {
			t.Errorf("%s with %q: got %+v, %v", c.name, c.config, res, err)
		}
	}
}
