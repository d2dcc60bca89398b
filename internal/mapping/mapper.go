package mapping

import (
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

	shapes  []shape   // by group
	inexact []bool    // by slot: the value's name matched only when folded
	passed  []*member // with no plan: the name of each value
}

// NewMapper returns a mapper for plan, which may be nil.
func NewMapper(plan *Plan, ctx *convert.Context) *Mapper {
	m := &Mapper{plan: plan, ctx: ctx, shapes: make([]shape, 1)}
	if plan != nil {
		m.Values = make([]rawjson.Value, len(plan.sources))
		m.inexact = make([]bool, len(plan.sources))
		m.shapes = make([]shape, plan.groups+1)
	}
	return m
}

// A Buffer collects JSON objects.
type Buffer struct {
	Data []byte
	// Ends has the offset at which each member ends, from its object's start.
	Ends []uint32
}

// A Fault is the first field of a record that could not be written.
type Fault struct{ Field, Reason string }

// Write appends the record to out. If there is a fault, the object has the
// fields that had none.
func (m *Mapper) Write(out *Buffer) (fault *Fault) {
	if m.plan == nil {
		return m.writePassed(out)
	}
	if m.plan.groups > 0 {
		m.lift(&m.plan.top)
	}
	data, ends, start := out.Data, out.Ends, len(out.Data)
	opener := byte('{')
	for i := range m.plan.outputs {
		o := &m.plan.outputs[i]
		v, slot := m.Values[o.Slot], o.Slot
		if o.Steps != nil {
			v = m.ctx.Run(o.Steps, v)
			if lat := o.Latitude; lat != nil && v.Kind != rawjson.Invalid {
				v, slot = m.ctx.Point(v, m.ctx.Run(lat.Steps, m.Values[lat.Slot])), lat.Slot
			}
		}
		if v.Kind <= rawjson.Invalid {
			fault = firstFault(fault, m.plan.sources[slot].path, v)
			continue
		}
		data, opener = v.Append(append(append(data, opener), o.key...)), ','
		ends = append(ends, uint32(len(data)-start))
	}
	out.Data, out.Ends = closeObject(data, opener), ends
	return fault
}

func (m *Mapper) writePassed(out *Buffer) (fault *Fault) {
	data, ends, start := out.Data, out.Ends, len(out.Data)
	opener := byte('{')
	for i, v := range m.Values {
		if v.Kind == rawjson.Invalid {
			fault = firstFault(fault, m.passed[i].name, v)
			continue
		}
		data, opener = v.Append(append(append(data, opener), m.passed[i].key...)), ','
		ends = append(ends, uint32(len(data)-start))
	}
	out.Data, out.Ends = closeObject(data, opener), ends
	return fault
}

func firstFault(fault *Fault, field string, v rawjson.Value) *Fault {
	if fault == nil && v.Kind == rawjson.Invalid {
		return &Fault{field, string(v.Bytes)}
	}
	return fault
}

func closeObject(data []byte, opener byte) []byte {
	if opener == '{' {
		data = append(data, '{')
	}
	return append(data, '}')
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
