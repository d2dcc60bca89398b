package ledger

// The ledger's behaviour is tested through package recordpub. These tests are
// of its two parsers.

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
)

func hash(value []byte) uint64 {
	member := append([]byte(`"v":`), value...)
	return Fingerprint(member, 0, []uint32{uint32(len(member))})
}

// Two values have one hash exactly when they are equal but for members' order.
func FuzzFingerprint(f *testing.F) {
	for _, pair := range [][2]string{
		{`{"a":1,"b":[{"c":"}\"","d":{}},[]]}`, `{"b":[{"d":{},"c":"}\""},[]],"a":1}`},
		{`[{"a":1},{"b":2}]`, `[{"b":2},{"a":1}]`},
		{`[{"a":1,"b":2},{}]`, `[{"a":1},{"b":2}]`},
		{`{"a":{"x":1},"b":{"x":2}}`, `{"a":{"x":2},"b":{"x":1}}`},
		{`{"a":{"b":1}}`, `{"a":{},"b":1}`},
		{`{"type":"Point","coordinates":[4.9,52]}`, `{"type":"Point","coordinates":[{}],"a":[]}`},
		{`[[1],2]`, `[[1,2]]`},
		{`{}`, `[]`},
	} {
		f.Add([]byte(pair[0]), []byte(pair[1]))
	}
	f.Fuzz(func(t *testing.T, a, b []byte) {
		var hashes [2]uint64
		var sorted [2]jsontext.Value
		for i, text := range [][]byte{a, b} {
			v := jsontext.Value(bytes.Clone(text))
			if v.Format() != nil {
				return
			}
			hashes[i], sorted[i] = hash(v), v.Clone()
			if err := sorted[i].Format(jsontext.ReorderRawObjects(true)); err != nil {
				t.Fatal(err)
			}
			if hash(sorted[i]) != hashes[i] {
				t.Errorf("%s and %s differ", v, sorted[i])
			}
		}
		if hashes[0] == hashes[1] && !bytes.Equal(sorted[0], sorted[1]) {
			t.Errorf("%s and %s collide", a, b)
		}
	})
}

// A shard and patch that decode at all are stored again as they were read.
func FuzzShard(f *testing.F) {
	s := &shard{entries: []entry{{hi: 1, sent: 5, time: 7}, {hi: 2, row: 1, next: 9}, {hi: 3, row: 2, sent: 4, next: 9}, {hi: 4, row: 3, sent: 4}}}
	for i := range s.entries {
		s.setText(i, []byte(`"key"`))
	}
	f.Add(s.appendBody(nil, false, 0, math.MaxInt), s.appendBody(nil, false, 4, math.MaxInt), false, uint32(1))
	f.Add(s.appendBody(nil, true, 0, math.MaxInt), s.appendBody(nil, true, 2, math.MaxInt), true, uint32(3))
	f.Fuzz(func(t *testing.T, body, patch []byte, snapshots bool, confirmed uint32) {
		var first, second shard
		if first.decodeBody(body, snapshots, confirmed) != nil || first.decodeBody(patch, snapshots, confirmed) != nil {
			return
		}
		stored := first.appendBody([]byte(formatLine), snapshots, 0, math.MaxInt)
		if len(seal("key", stored)) > first.maxSize() {
			t.Errorf("%d bytes are over the bound of %d", len(stored), first.maxSize())
		}
		if err := second.decodeBody(stored[len(formatLine):], snapshots, 0); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(first.entries, second.entries, cmp.AllowUnexported(entry{})); diff != "" {
			t.Error(diff)
		}
		for i := range first.textAt {
			if !bytes.Equal(first.text(i), second.text(i)) {
				t.Errorf("key %d was %q, and is %q", i, first.text(i), second.text(i))
			}
		}
	})
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	_, err := unseal("key", seal("key", []byte(formatName+"2\n{}")))
	if err = new(Ledger).damaged("key", err); !errors.Is(err, errNewerFormat) || errors.Is(err, errUnusable) {
		t.Errorf("got %v", err)
	}
}
