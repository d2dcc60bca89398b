package recordpub

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/pubsublimit"
	"github.com/runbridge/runbridge/internal/records"
)

// A template is text in which ${name} stands for a field's value. It has one
// more literal than fields.
type template struct {
	literals []string
	fields   []field
}

func parseTemplate(s string) (template, error) {
	if len(s) > pubsublimit.ValueSize || !utf8.ValidString(s) {
		return template{}, fmt.Errorf("must be at most %d bytes of text", pubsublimit.ValueSize)
	}
	var literals, names []string
	for {
		literal, rest, found := strings.Cut(s, "${")
		literals = append(literals, literal)
		if !found {
			return template{literals, newFields(names)}, nil
		}
		name, rest, closed := strings.Cut(rest, "}")
		if !closed || name == "" {
			return template{}, errors.New("${ must be followed by a field's name and }")
		}
		names, s = append(names, name), rest
	}
}

// append renders t for r. A missing or null field is empty.
func (t *template) append(b []byte, r record) []byte {
	for i := range t.fields {
		b = append(b, t.literals[i]...)
		if value := t.fields[i].value(r); bytes.HasPrefix(value, []byte(`"`)) {
			b, _ = jsontext.AppendUnquote(b, value) // A record is valid JSON.
		} else {
			b = append(b, value...)
		}
	}
	return append(b, t.literals[len(t.fields)]...)
}

// A label is the ordering key, or an attribute, of a message.
type label struct {
	template
	setting   string
	attribute string // empty for the ordering key
}

// labels are all that a config puts on messages.
type labels struct {
	fixed   []label
	varying []label // those that depend on the record; the ordering key is first
}

// newLabels takes a validated topic.
func newLabels(t *Topic) *labels {
	l := new(labels)
	add := func(setting, attribute, text string) {
		tmpl, _ := parseTemplate(text)
		list := &l.fixed
		if len(tmpl.fields) > 0 {
			list = &l.varying
		}
		*list = append(*list, label{tmpl, setting, attribute})
	}
	add("topic.ordering_key", "", t.OrderingKey)
	for _, key := range slices.Sorted(maps.Keys(t.Attributes)) {
		add("topic.attributes."+key, key, t.Attributes[key])
	}
	return l
}

// columns returns the fields that the labels use.
func (l *labels) columns() (named []records.Column) {
	for _, label := range l.varying {
		for _, f := range label.fields {
			named = append(named, records.Column{Name: f.name, Setting: label.setting})
		}
	}
	return named
}

// maxSize bounds the bytes that the labels add to a message.
func (l *labels) maxSize() int {
	const framing = 16
	size := 0
	for _, label := range l.fixed {
		size += framing + len(label.attribute) + len(label.literals[0])
	}
	for _, label := range l.varying {
		size += framing + len(label.attribute) + pubsublimit.ValueSize
	}
	return size
}

// appendValues appends the varying labels' values for r, each after its length.
// Records with equal values can share a message. On error it names a field.
func (l *labels) appendValues(b []byte, r record) (_ []byte, field string, _ error) {
	for i := range l.varying {
		label, start := &l.varying[i], len(b)
		b = label.append(append(b, 0, 0), r)
		size := len(b) - start - 2
		if size > pubsublimit.ValueSize {
			return b, label.fields[0].name, fmt.Errorf("%s would have %d bytes, over Pub/Sub's limit of %d", label.setting, size, pubsublimit.ValueSize)
		}
		binary.LittleEndian.PutUint16(b[start:], uint16(size))
	}
	return b, "", nil
}

// apply sets the labels on m, given the values that appendValues wrote.
func (l *labels) apply(m *envelope.Message, values []byte) {
	set := func(label label, value string) {
		if label.attribute == "" {
			m.OrderingKey = value
		} else {
			m.Attributes[label.attribute] = value
		}
	}
	for _, label := range l.fixed {
		set(label, label.literals[0])
	}
	for _, label := range l.varying {
		size := binary.LittleEndian.Uint16(values)
		set(label, string(values[2:][:size]))
		values = values[2+size:]
	}
}

// orderingValue returns the ordering key among the values that appendValues
// wrote, or nil if it is the same for all records.
func (l *labels) orderingValue(values []byte) []byte {
	if len(l.varying) == 0 || l.varying[0].attribute != "" {
		return nil
	}
	return values[2:][:binary.LittleEndian.Uint16(values)]
}
