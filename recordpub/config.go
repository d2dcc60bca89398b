package recordpub

import (
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// A Config says what to publish, and how. Write it in Go, or read it from YAML
// with [LoadConfig]. The zero Config publishes every record as a message.
type Config struct {
	Topic Topic
	// State turns on change detection. Nil publishes everything and keeps nothing.
	State *State
	// FullLoad publishes every record, changed or not, and still updates the
	// ledger.
	FullLoad bool
	// Files chooses the files to process.
	Files Files
	// Read says how to read them.
	Read reader.Options
	// Format maps source fields to output fields. Empty passes all through.
	Format format.Spec

	root *yaml.Node // where the settings' lines are, if they came from YAML
}

// Topic says where messages go and what they look like.
//
// With neither Subject nor BatchSize, a message is one bare record. Otherwise
// it is {"gobits":[{...}],"<Subject>":[records]}.
type Topic struct {
	// ID is the topic's id. YAML may give its full name, which sets ProjectID too.
	ID        string
	ProjectID string

	// Subject is the key that holds a message's records. The default is "data".
	Subject string
	// BatchSize is the most records in a message. The default is 1. A message
	// is closed sooner to fit Pub/Sub's size limit.
	BatchSize int
	// NoGobits leaves the "gobits" key out.
	NoGobits bool

	// Attributes are added to every message, and OrderingKey is set on it. In
	// both, ${name} stands for the value of that output field; records share
	// a message only while those values stay the same.
	Attributes  map[string]string
	OrderingKey string

	// BatchSettings say how Pub/Sub's client groups messages into requests.
	BatchSettings BatchSettings
}

// Name returns the topic's full name, projects/P/topics/T, or "" if the topic
// or its project is not set.
func (t *Topic) Name() string {
	if t.ID == "" || t.ProjectID == "" {
		return ""
	}
	return "projects/" + t.ProjectID + "/topics/" + t.ID
}

// BatchSettings close a request to Pub/Sub when any of them is reached. Zero
// values mean the client's defaults: 100 messages, 1,000,000 bytes and 10 ms.
type BatchSettings struct {
	MaxMessages int
	MaxBytes    int
	MaxLatency  time.Duration
}

// State says how changes are detected, and where the ledger is kept.
type State struct {
	// Type is "datastore" (with Kind, and optionally ProjectID), "gcs" (with
	// Bucket, and optionally Path), "file" (with Path) or "memory". It may be
	// empty when [Options.Store] is opened some other way than by [State.URL].
	Type      string
	Kind      string
	ProjectID string
	Bucket    string
	Path      string

	// Name tells apart ledgers that share a store and a destination. The
	// default is Kind, or else the topic's Subject.
	Name string
	// Rebuild discards the ledger, once, each time that it is raised.
	Rebuild int

	// Key (property) names the output fields that identify a record.
	Key []string
	// Ignore names, as they are published, fields that do not count as a change.
	Ignore []string
	// DuplicateKeys says which record of a repeated key counts: "last" (the
	// default) or "first". With "error", a repeated key fails the file.
	DuplicateKeys string

	// Deletes makes each file a full snapshot of its dataset: a key that is
	// missing from it is published as a deletion.
	Deletes bool
	// MaxDeleteFraction fails a file that would delete more than this part of
	// the keys, and more than ten. Nil means 0.5, and 1 allows anything.
	MaxDeleteFraction *float64
	// Dataset is a regular expression over a file's name. Files for which its
	// groups (or, with no group, its match) differ have separate ledgers.
	Dataset string
}

// URL returns the store's location in the form that package stores opens, or
// "" if s is nil or has no Type.
func (s *State) URL() string {
	if s == nil {
		return ""
	}
	switch s.Type {
	case "datastore":
		return "datastore://" + s.ProjectID + "/" + s.Kind
	case "gcs":
		return "gs://" + s.Bucket + "/" + s.Path
	case "file":
		return s.Path
	case "memory":
		return "mem:"
	}
	return ""
}

// Files chooses files by name. A file must pass every rule that is set.
type Files struct {
	// Include and Exclude are globs that ignore case, and in which ** crosses
	// folders. One with no "/" is matched against the last part of the name.
	Include []string
	Exclude []string
	// OnlyPrefix (prefix_filter) skips the names that do not begin with it,
	// and SkipPrefix (topic.prefix_filter) those that do.
	OnlyPrefix string
	SkipPrefix string
}
