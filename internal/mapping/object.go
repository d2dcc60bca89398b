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
	loose  map[string]int // the group's slots by [Loose] name
}

const maxShapeSize = 2 << 20

type member struct {
	slot    int  // unused if the plan does not take it
	inexact bool // it matches its source only loosely
	key     *key // when there is no plan

	// What last followed this member's value: the text up to the next value,
	// comma and white space included, and the member that it names.
	gap  text
	next *member
}

// A text is bytes that are quick to recognise.
type text struct {
	bytes      []byte
	head, mask [2]uint64 // the first 16
}

func (t *text) set(b []byte) {
	var head, mask [16]byte
	for i := range copy(head[:], b) {
		mask[i] = 0xff
	}
	t.bytes = append(t.bytes[:0], b...)
	for i := range t.head {
		t.head[i], t.mask[i] = rawjson.Word(head[:], 8*i), rawjson.Word(mask[:], 8*i)
	}
}

// startsIn reports whether b, which has at least 16 bytes, starts with t's first 16.
func (t *text) startsIn(b []byte) bool {
	return rawjson.Word(b, 0)&t.mask[0] == t.head[0] && rawjson.Word(b, 8)&t.mask[1] == t.head[1]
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
	m.Clear()
	return m.readMembers(&m.plan.top, b, i, 1)
}

// readMembers reads an object into the slots of g, or with no plan into new ones.
func (m *Mapper) readMembers(g *group, b []byte, i, depth int) (int, *rawjson.SyntaxError) {
	s := &m.shapes[0]
	if g != nil {
		s = &m.shapes[g.id]
	}
	if s.size > maxShapeSize {
		*s = shape{loose: s.loose}
	}
	i++
	var err *rawjson.SyntaxError
	for mem, n := &s.start, 0; n <= MaxFields; n++ {
		rest, size := b[i:], len(mem.gap.bytes)
		if mem.next != nil && (size <= 16 && len(rest) >= 16 && mem.gap.startsIn(rest) || bytes.HasPrefix(rest, mem.gap.bytes)) {
			mem, i = mem.next, rawjson.SkipSpace(b, i+size)
		} else if end := rawjson.SkipSpace(b, i); rawjson.At(b, end) == '}' {
			return end + 1, nil
		} else if mem, i, err = m.readGap(s, g, mem, b, i); err != nil {
			return 0, err
		}

		v, end := rawjson.Value{Kind: rawjson.Plain}, len(b)
		if rawjson.At(b, i) == '"' {
			end = rawjson.PlainEnd(b, i+1)
		}
		if rawjson.At(b, end) == '"' {
			v.Bytes, i = b[i+1:end], end+1
		} else if v, i, err = m.readValue(g, mem, b, i, depth); err != nil {
			return 0, err
		}
		switch {
		case g == nil:
			m.pass(mem.key, v)
		case mem.slot == unused:
		case m.Values[mem.slot].Kind == rawjson.Missing:
			m.Values[mem.slot], m.inexact[mem.slot] = v, mem.inexact
		default:
			m.setAgain(mem, v)
		}
	}
	reason := fmt.Sprintf("a record has more than %d fields, which is the limit", MaxFields)
	return 0, &rawjson.SyntaxError{Offset: i, Reason: reason, Limit: true}
}

func (m *Mapper) readValue(g *group, mem *member, b []byte, i, depth int) (v rawjson.Value, end int, err *rawjson.SyntaxError) {
	switch {
	case g != nil && mem.slot == unused:
		end, _, err = rawjson.Skip(b, i, depth)
	case rawjson.At(b, i) == '{' && g != nil && m.onlyLifted(mem):
		// Reading the subfields now saves a second pass over them.
		v.Kind = rawjson.Null
		end, err = m.readMembers(m.plan.sources[mem.slot].members, b, i, depth+1)
	default:
		return rawjson.Parse(b, i, depth, &m.ctx.Arena)
	}
	return v, end, err
}

// readGap reads from the end of prev's value to the start of the next.
func (m *Mapper) readGap(s *shape, g *group, prev *member, b []byte, start int) (*member, int, *rawjson.SyntaxError) {
	i := rawjson.SkipSpace(b, start)
	if prev != &s.start {
		if rawjson.At(b, i) != ',' {
			return nil, 0, rawjson.Unexpected(b, i, "a comma or }")
		}
		i = rawjson.SkipSpace(b, i+1)
	}
	mem, i, err := m.readName(s, g, b, i)
	if err != nil {
		return nil, 0, err
	}
	if i = rawjson.SkipSpace(b, i); i-start <= longestGap {
		prev.gap.set(b[start:i])
		prev.next = mem
	}
	return mem, i, nil
}

const longestGap = 256

func (m *Mapper) onlyLifted(mem *member) bool {
	return !m.plan.sources[mem.slot].written && !mem.inexact
}

// setAgain handles a second member for one slot. An exact name beats one that
// matches loosely.
func (m *Mapper) setAgain(mem *member, v rawjson.Value) {
	old, wasInexact := &m.Values[mem.slot], &m.inexact[mem.slot]
	if *wasInexact == mem.inexact {
		repeat(old, v)
	} else if *wasInexact {
		*old, *wasInexact = v, false
	}
}

// pass stores a member's value when there is no plan. Its key's slot is then
// its place in the last record that had it.
func (m *Mapper) pass(k *key, v rawjson.Value) {
	if k.slot < len(m.passed) && m.passed[k.slot] == k {
		repeat(&m.Values[k.slot], v)
		return
	}
	k.slot = len(m.passed)
	m.passed, m.Values = append(m.passed, k), append(m.Values, v)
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
	mem := s.byName[string(name.Bytes)]
	if mem == nil {
		mem = &member{slot: unused}
		if g == nil {
			mem.key = newKey(string(name.Bytes), 0)
		} else {
			m.match(s, g, mem, string(name.Bytes))
		}
		if s.byName == nil {
			s.byName = map[string]*member{}
		}
		s.byName[string(name.Bytes)] = mem
		s.size += 256 + 4*len(name.Bytes)
	}
	return mem, i + 1, nil
}

// match finds the slot for a name that is new to s.
func (m *Mapper) match(s *shape, g *group, mem *member, name string) {
	if slot, ok := g.byName[name]; ok {
		mem.slot = slot
		return
	}
	if s.loose == nil {
		s.loose = map[string]int{}
		for _, slot := range g.slots {
			loose := Loose(m.plan.sources[slot].name)
			if _, taken := s.loose[loose]; taken {
				slot = unused // the plan itself tells such names apart
			}
			s.loose[loose] = slot
		}
	}
	if slot, ok := s.loose[Loose(name)]; ok {
		mem.slot, mem.inexact = slot, true
	}
}
