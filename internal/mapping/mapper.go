package mapping

import (
	"slices"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// A Mapper applies a plan to one record at a time, on one goroutine. The
// caller fills Values, itself or with [Mapper.ReadObject], then calls
// [Mapper.Write], and empties the context's arena between records.
type Mapper struct {
	// Values holds the record's values, by slot.
	Values []rawjson.Value

	plan *Plan // nil passes every member of an object through
	ctx  *convert.Context

	shapes  []shape // by group
	inexact []bool  // by slot: the value's name matched only loosely
	passed  []*key  // with no plan: the name of each value
}

// NewMapper returns a mapper for plan, which may be nil.
func NewMapper(plan *Plan, ctx *convert.Context) *Mapper {
	// Values with room after them are quicker to copy.
	ctx.Arena = slices.Grow(ctx.Arena, 4<<10)
	m := &Mapper{plan: plan, ctx: ctx, shapes: make([]shape, 1)}
	if plan != nil {
		m.Values = make([]rawjson.Value, len(plan.sources))
		m.inexact = make([]bool, len(plan.sources))
		m.shapes = make([]shape, plan.groups+1)
	}
	return m
}

// Clear makes every value missing.
func (m *Mapper) Clear() { clear(m.Values[:m.plan.read]) }

// Unrelated reports whether the record has none of the fields that the plan takes.
func (m *Mapper) Unrelated() bool {
	return m.plan != nil && !slices.ContainsFunc(m.plan.top.slots, func(slot int) bool { return m.Values[slot].Kind != rawjson.Missing })
}

// A Fault is the first field of a record that could not be written.
type Fault struct{ Field, Reason string }

// Write appends the record to out. If there is a fault, the object has the
// fields that had none.
func (m *Mapper) Write(out *Buffer) *Fault {
	if m.plan == nil {
		if i := out.object(m.passed, m.Values); i >= 0 {
			return &Fault{m.passed[i].name, string(m.Values[i].Bytes)}
		}
		return nil
	}
	if m.plan.groups > 0 {
		m.lift(&m.plan.top)
	}
	values := m.Values
	for i := range m.plan.steps {
		s := &m.plan.steps[i]
		if v := values[s.from]; v.Kind > rawjson.Null {
			values[s.to] = s.convert(m.ctx, v)
		} else {
			values[s.to] = v
		}
	}
	for _, p := range m.plan.points {
		values[p.to] = m.ctx.Point(values[p.lon], values[p.lat])
	}
	if i := out.object(m.plan.keys, values); i >= 0 {
		return m.fault(m.plan.keys[i].slot)
	}
	return nil
}

func (m *Mapper) fault(slot int) *Fault {
	for _, p := range m.plan.points {
		if p.to == slot && m.Values[p.lon].Kind == rawjson.Invalid {
			slot = p.lon
		} else if p.to == slot {
			slot = p.lat
		}
	}
	return &Fault{m.plan.sources[slot].path, string(m.Values[slot].Bytes)}
}

// lift fills the slots of subfields from the values that hold them: objects,
// or the text of one, as a table's cell may have.
func (m *Mapper) lift(g *group) {
	for _, slot := range g.slots {
		members := m.plan.sources[slot].members
		if members == nil {
			continue
		}
		v := m.Values[slot]
		start := rawjson.SkipSpace(v.Bytes, 0)
		switch {
		case v.Kind == rawjson.Invalid:
			m.fill(members, v)
		case start == len(v.Bytes): // missing, null, empty, or read already
		case !m.readWhole(members, v.Bytes, start):
			m.fill(members, rawjson.Fault(convert.Excerpt(v.Bytes)+" is not an object, so it has no subfields"))
		}
		m.lift(members)
	}
}

func (m *Mapper) readWhole(g *group, b []byte, start int) bool {
	if b[start] != '{' {
		return false
	}
	end, err := m.readMembers(g, b, start, 1)
	return err == nil && rawjson.SkipSpace(b, end) == len(b)
}

func (m *Mapper) fill(g *group, v rawjson.Value) {
	for _, slot := range g.slots {
		m.Values[slot] = v
	}
}
