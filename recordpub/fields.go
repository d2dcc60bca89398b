package recordpub

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/runbridge/runbridge/internal/ledger"
	"github.com/runbridge/runbridge/internal/records"
)

// deletedField marks a deletion.
const deletedField = "_deleted"

// A record is a mapped record: compact JSON, and where each member ends.
type record struct {
	json []byte
	ends []uint32
}

// A field finds one member of a record.
type field struct {
	name   string
	prefix []byte // "name":
}

func newFields(names []string) []field {
	fields := make([]field, len(names))
	for i, name := range names {
		fields[i] = field{name, append(records.AppendString(nil, name), ':')}
	}
	return fields
}

// find returns which member of r the field is, or -1, and where that begins.
func (f *field) find(r record) (member int, start uint32) {
	start = 1
	for i, end := range r.ends {
		if bytes.HasPrefix(r.json[start:end], f.prefix) {
			return i, start
		}
		start = end + 1
	}
	return -1, 0
}

// value returns the field's JSON value in r, or nil if r has none or null.
func (f *field) value(r record) []byte {
	i, start := f.find(r)
	if start += uint32(len(f.prefix)); i < 0 || r.json[start] == 'n' {
		return nil
	}
	return r.json[start:r.ends[i]]
}

// An identity tells which record a record is, and which version of it.
type identity struct {
	key, ignored []field
}

var (
	errNoKey      = errors.New("the record has no key: the field is missing or empty")
	errKeyType    = errors.New("a key must be text, a number or a boolean")
	errKeyTooLong = fmt.Errorf("the key is over the limit of %d bytes", ledger.MaxKeyText)
)

// readKey returns r's key. Its text is the key fields' JSON values with newlines,
// which no compact JSON contains, between them; if there are several, they are
// joined at the end of scratch. On error it names the field at fault.
func (id *identity) readKey(r record, scratch *[]byte) (key ledger.Key, text []byte, field string, _ error) {
	start := len(*scratch)
	for i := range id.key {
		f := &id.key[i]
		value := f.value(r)
		bare := value // so that 7 and "7" are one key
		if len(value) > 0 && value[0] == '"' {
			bare = value[1 : len(value)-1]
		}
		if i == 0 {
			text = value
		} else {
			if i == 1 {
				*scratch = append(*scratch, text...)
			}
			*scratch = append(append(*scratch, '\n'), value...)
			text = (*scratch)[start:]
		}
		switch {
		case len(bare) == 0:
			return key, nil, f.name, errNoKey
		case value[0] == '{' || value[0] == '[':
			return key, nil, f.name, errKeyType
		case len(text)-len(value)+len(bare)+len(`""`) > ledger.MaxKeyText:
			return key, nil, f.name, errKeyTooLong
		}
		key = key.With(bare)
	}
	return key, text, "", nil
}

// keyRecord turns the text of a key into a record of the key fields and,
// with deleted set, the mark of a deletion. It reuses the memory of r.
func (id *identity) keyRecord(r record, text []byte, deleted bool) record {
	r.json, r.ends = r.json[:0], r.ends[:0]
	separator := byte('{')
	for _, f := range id.key {
		var value []byte
		value, text, _ = bytes.Cut(text, []byte("\n"))
		r.json = append(append(append(r.json, separator), f.prefix...), value...)
		r.ends, separator = append(r.ends, uint32(len(r.json))), ','
	}
	if deleted {
		r.json = append(r.json, `,"`+deletedField+`":true`...)
	}
	r.json = append(r.json, '}')
	return r
}

// fingerprint covers r's values, except the ignored ones, in any order.
func (id *identity) fingerprint(r record) uint64 {
	sum := ledger.Fingerprint(r.json, 1, r.ends)
	for i := range id.ignored {
		if member, start := id.ignored[i].find(r); member >= 0 {
			sum -= ledger.Fingerprint(r.json, start, r.ends[member:member+1])
		}
	}
	return sum
}
