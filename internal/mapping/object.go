package mapping

import (
	"bytes"
	"fmt"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// MaxFields is the most members or columns that a record may have.
const MaxFields = 1 << 16

// A shape remembers the names that objects at one place in a record have had.
// Records mostly repeat each other, so each name points to the one that last
// followed it, and is then recognised by a single comparison.
type shape struct {
	byName map[string]*member
	size   int            // roughly, in bytes
	start  member         // points to the first name
	folded map[string]int // the group's slots by folded name
}

const maxShapeSize = 1 << 20

type member struct {
	spelling string // as first seen, from the opening quote through the colon
	next     *member
	slot     int  // unused if the plan does not take it
	inexact  bool // it matches its source only when folded
	name     string
	key      []byte // "name":
}

const unused = -1

// ReadRecord fills Values from b, which must be one JSON object.
func (m *Mapper) ReadRecord(b []byte) *rawjson.SyntaxError {
	i := rawjson.SkipSpace(b, 0)
	if rawjson.At(b, i) != '{' {
		return rawjson.Unexpected(b, i, "an object")
	}
	end, err := m.ReadObject(b, i)
	if end = rawjson.SkipSpace(b, end); err == nil && end < len(b) {
		return rawjson.Unexpected(b, end, "nothing after the object")
	}
	return err
}

// ReadObject fills Values from the JSON object that starts at b[i], and
// returns the index of its end.
func (m *Mapper) ReadObject(b []byte, i int) (int, *rawjson.SyntaxError) {
	if m.plan == nil {
		m.Values, m.passed = m.Values[:0], m.passed[:0]
		return m.readMembers(nil, b, i, 1)
	}
	clear(m.Values)
	return m.readMembers(&m.plan.top, b, i, 1)
}

// readMembers reads an object into the slots of g, or with no plan into new ones.
func (m *Mapper) readMembers(g *group, b []byte, i, depth int) (int, *rawjson.SyntaxError) {
	s := &m.shapes[0]
	if g != nil {
		s = &m.shapes[g.id]
	}
	if s.size > maxShapeSize {
		*s = shape{folded: s.folded}
	}
	if i = rawjson.SkipSpace(b, i+1); rawjson.At(b, i) == '}' {
		return i + 1, nil
	}
	var err *rawjson.SyntaxError
	for prev, n := &s.start, 0; n < MaxFields; n++ {
		mem := prev.next
		if mem != nil && len(b)-i >= len(mem.spelling) && string(b[i:i+len(mem.spelling)]) == mem.spelling {
			i += len(mem.spelling)
		} else if mem, i, err = m.readName(s, g, b, i); err != nil {
			return 0, err
		} else {
			prev.next = mem
		}
		prev = mem

		i = rawjson.SkipSpace(b, i)
		var v rawjson.Value
		switch c := rawjson.At(b, i); {
		case g != nil && mem.slot == unused:
			i, _, err = rawjson.Skip(b, i, depth)
		case c == '{' && g != nil && m.onlyLifted(mem):
			// Reading the subfields now saves a second pass over them.
			v.Kind = rawjson.Null
			i, err = m.readMembers(m.plan.sources[mem.slot].members, b, i, depth+1)
		case c == '"':
			if end := rawjson.PlainEnd(b, i+1); rawjson.At(b, end) == '"' {
				v, i = rawjson.Value{Bytes: b[i+1 : end], Kind: rawjson.Plain}, end+1
				break
			}
			fallthrough
		default:
			v, i, err = rawjson.Parse(b, i, depth, &m.ctx.Arena)
		}
		switch {
		case err != nil:
			return 0, err
		case g == nil:
			m.pass(mem, v)
		case mem.slot != unused:
			m.set(mem, v)
		}

		switch i = rawjson.SkipSpace(b, i); rawjson.At(b, i) {
		case ',':
			i = rawjson.SkipSpace(b, i+1)
		case '}':
			return i + 1, nil
		default:
			return 0, rawjson.Unexpected(b, i, "a comma or }")
		}
	}
	reason := fmt.Sprintf("a record has more than %d fields, which is the limit", MaxFields)
	return 0, &rawjson.SyntaxError{Offset: i, Reason: reason, Limit: true}
}

func (m *Mapper) onlyLifted(mem *member) bool {
	return !m.plan.sources[mem.slot].written && !mem.inexact
}

// set stores a member's value. An exact name beats one that matches when folded.
func (m *Mapper) set(mem *member, v rawjson.Value) {
	old, wasInexact := &m.Values[mem.slot], &m.inexact[mem.slot]
	switch {
	case old.Kind == rawjson.Missing || *wasInexact && !mem.inexact:
		*old, *wasInexact = v, mem.inexact
	case *wasInexact == mem.inexact:
		repeat(old, v)
	}
}

// pass stores a member's value when there is no plan. Its slot is then its
// place in the last record that had it.
func (m *Mapper) pass(mem *member, v rawjson.Value) {
	if uint(mem.slot) < uint(len(m.passed)) && m.passed[mem.slot] == mem {
		repeat(&m.Values[mem.slot], v)
		return
	}
	mem.slot = len(m.passed)
	m.passed, m.Values = append(m.passed, mem), append(m.Values, v)
}

// repeat handles a second value for one field.
func repeat(old *rawjson.Value, v rawjson.Value) {
	if old.IsString() != v.IsString() || !v.IsString() && old.Kind != v.Kind || !bytes.Equal(old.Bytes, v.Bytes) {
		*old = rawjson.Fault("the record has this field twice, with different values")
	}
}

// readName reads a member's name and colon.
func (m *Mapper) readName(s *shape, g *group, b []byte, start int) (*member, int, *rawjson.SyntaxError) {
	if rawjson.At(b, start) != '"' {
		return nil, 0, rawjson.Unexpected(b, start, "a name in double quotes")
	}
	name, i, err := rawjson.Parse(b, start, 0, &m.ctx.Arena)
	if err != nil {
		return nil, 0, err
	}
	if name.Kind == rawjson.Invalid {
		return nil, 0, &rawjson.SyntaxError{Offset: start, Reason: "invalid JSON: in a name, " + string(name.Bytes)}
	}
	if i = rawjson.SkipSpace(b, i); rawjson.At(b, i) != ':' {
		return nil, 0, rawjson.Unexpected(b, i, "a colon")
	}
	i++
	mem := s.byName[string(name.Bytes)]
	if mem == nil {
		mem = &member{spelling: string(b[start:i]), name: string(name.Bytes), slot: unused}
		if g == nil {
			mem.key = appendKey(nil, name.Bytes)
		} else {
			m.match(s, g, mem)
		}
		if s.byName == nil {
			s.byName = map[string]*member{}
		}
		s.byName[mem.name] = mem
		s.size += 128 + 3*len(mem.spelling)
	}
	return mem, i, nil
}

// match finds the slot for a name that is new to s.
func (m *Mapper) match(s *shape, g *group, mem *member) {
	if slot, ok := g.byName[mem.name]; ok {
		mem.slot = slot
		return
	}
	if s.folded == nil {
		s.folded = map[string]int{}
		for _, slot := range g.slots {
			name := Fold(m.plan.sources[slot].name)
			if _, taken := s.folded[name]; taken {
				slot = unused // the plan itself tells such names apart
			}
			s.folded[name] = slot
		}
	}
	if slot, ok := s.folded[Fold(mem.name)]; ok {
		mem.slot, mem.inexact = slot, true
	}
}
