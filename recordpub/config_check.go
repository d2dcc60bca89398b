package recordpub

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/runbridge/runbridge/internal/pubsublimit"
	"github.com/runbridge/runbridge/internal/records"
)

// validate checks what does not depend on the mapping.
func (c *Config) validate() error {
	return cmp.Or(c.validateTopic(), c.validateAttributes(), c.validateFiles(), c.validateState(), c.Read.CSV.Validate())
}

func (c *Config) validateTopic() error {
	t := &c.Topic
	switch batch := t.BatchSettings; {
	case strings.Contains(t.ID, "/"):
		return c.errorf("topic.id", "%q is not a topic's id", t.ID)
	case strings.Contains(t.ProjectID, "/"):
		return c.errorf("topic.project_id", "%q is not a project's id", t.ProjectID)
	case t.Subject == "gobits" || len(t.Subject) > pubsublimit.ValueSize || !utf8.ValidString(t.Subject):
		return c.errorf("topic.subject", "%q cannot be the key that holds the records", t.Subject)
	case t.BatchSize < 0:
		return c.errorf("topic.batch_size", "must not be negative")
	case batch.MaxMessages < 0 || batch.MaxBytes < 0 || batch.MaxLatency < 0:
		return c.errorf("topic.batch_settings", "must not be negative")
	}
	if _, err := parseTemplate(t.OrderingKey); err != nil {
		return c.errorf("topic.ordering_key", "%v", err)
	}
	return nil
}

func (c *Config) validateAttributes() error {
	attributes := c.Topic.Attributes
	if most := pubsublimit.Attributes - ownAttributes; len(attributes) > most {
		return c.errorf("topic.attributes", "there are %d, and a message has room for %d", len(attributes), most)
	}
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		setting := "topic.attributes." + key
		switch lower := strings.ToLower(key); {
		case key == "" || len(key) > pubsublimit.KeySize || !utf8.ValidString(key):
			return c.errorf(setting, "a key must be 1 to %d bytes of text", pubsublimit.KeySize)
		case strings.HasPrefix(lower, "goog") || strings.HasPrefix(lower, attributePrefix):
			return c.errorf(setting, "keys that begin with goog or %s are reserved", attributePrefix)
		}
		if _, err := parseTemplate(attributes[key]); err != nil {
			return c.errorf(setting, "%v", err)
		}
	}
	return nil
}

func (c *Config) validateFiles() error {
	check := func(setting string, globs []string) error {
		if i := slices.IndexFunc(globs, func(g string) bool { return !doublestar.ValidatePattern(g) }); i >= 0 {
			return c.errorf(setting, "%q is not a valid glob", globs[i])
		}
		return nil
	}
	return cmp.Or(check("files.include", c.Files.Include), check("files.exclude", c.Files.Exclude))
}

func (c *Config) validateState() error {
	s := c.State
	if s == nil {
		return nil
	}
	switch {
	case !slices.Contains([]string{"", "datastore", "gcs", "file", "memory"}, s.Type):
		return c.errorf("state.type", "%q is not datastore, gcs, file or memory", s.Type)
	case s.Type == "datastore" && (s.Kind == "" || strings.Contains(s.Kind, "?")):
		return c.errorf("state.kind", "is required with type datastore, and cannot have a question mark")
	case s.Type == "gcs" && (s.Bucket == "" || strings.ContainsAny(s.Bucket, "/:")):
		return c.errorf("state.bucket", "must be a bucket's name with type gcs; a folder in it goes in state.path")
	case s.Type == "file" && s.Path == "":
		return c.errorf("state.path", "is required with type file")
	case s.Type == "file" && strings.HasPrefix(s.Path, "~"):
		return c.errorf("state.path", "only a shell expands ~: give the whole path")
	case len(s.Key) == 0 || slices.Contains(s.Key, ""):
		return c.errorf("state.property", "must name the field or fields that identify a record")
	case len(slices.Compact(slices.Sorted(slices.Values(s.Key)))) < len(s.Key):
		return c.errorf("state.property", "names a field twice")
	case s.Deletes && slices.Contains(s.Key, deletedField):
		return c.errorf("state.property", "%s marks a deletion, and cannot be part of the key", deletedField)
	case slices.ContainsFunc(s.Ignore, func(field string) bool { return slices.Contains(s.Key, field) }):
		return c.errorf("state.ignore", "a field of the key cannot be ignored")
	case !slices.Contains([]string{"", "last", "first", "error"}, s.DuplicateKeys):
		return c.errorf("state.duplicate_keys", "%q is not last, first or error", s.DuplicateKeys)
	case s.MaxDeleteFraction != nil && !(*s.MaxDeleteFraction >= 0 && *s.MaxDeleteFraction <= 1):
		return c.errorf("state.max_delete_fraction", "must be from 0 to 1")
	case s.Rebuild < 0:
		return c.errorf("state.rebuild", "must not be negative")
	}
	if _, err := regexp.Compile(s.Dataset); err != nil {
		return c.errorf("state.dataset", "%v; it is a regular expression, such as ^(north|south)-", err)
	}
	return nil
}

// namedFields checks the output fields that settings name, and returns those
// outside the key, each once. With no mapping, outputs is nil and any field may exist.
func (c *Config) namedFields(outputs []string, l *labels) (others []records.Column, _ error) {
	var all []records.Column
	s := cmp.Or(c.State, new(State))
	for _, name := range s.Key {
		all = append(all, records.Column{Name: name, Setting: "state.property"})
	}
	for _, field := range l.columns() {
		if s.Deletes && !slices.Contains(s.Key, field.Name) {
			return nil, c.errorf(field.Setting, "a deletion has only the fields of state.property, and %q is not one", field.Name)
		}
		all = append(all, field)
	}
	for _, name := range s.Ignore {
		all = append(all, records.Column{Name: name, Setting: "state.ignore", Optional: true})
	}
	seen := map[string]bool{}
	for _, field := range all {
		if outputs != nil && !slices.Contains(outputs, field.Name) {
			return nil, c.errorf(field.Setting, "%q is not among the output fields of format, which are %q", field.Name, outputs)
		}
		if !seen[field.Name] && !slices.Contains(s.Key, field.Name) {
			seen[field.Name], others = true, append(others, field)
		}
	}
	return others, nil
}
