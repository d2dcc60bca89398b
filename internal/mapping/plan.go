// Package mapping turns one record's values into a JSON object, by a plan that
// is worked out once.
package mapping

import "github.com/runbridge/runbridge/internal/convert"

// A Plan says which values to take from a record and what to write. Each value
// has a slot, a small number. A finished plan is only read.
type Plan struct {
	sources []source // by slot
	top     group
	groups  int // of nested ones
	read    int // slots up to the last that is filled from the record
	steps   []step
	points  []point
	keys    []*key // by output
	habits  int
}

// Compiled holds a plan. A public type embeds it, under an unexported name, to
// carry a plan that only [PlanOf] can reach.
type Compiled struct{ compiledPlan *Plan }

// Wrap returns a Compiled that holds p.
func Wrap(p *Plan) Compiled { return Compiled{p} }

func (c Compiled) plan() *Plan { return c.compiledPlan }

// PlanOf returns the plan of a value that embeds [Compiled].
func PlanOf(holder interface{ plan() *Plan }) *Plan { return holder.plan() }

// A source is a column, or a member of an object.
type source struct {
	name    string
	path    string // with the names of its parents, for messages
	members *group // those that are taken from it, if any
	written bool   // an output takes it whole
}

// A group is the sources that one object holds.
type group struct {
	id     int
	slots  []int
	byName map[string]int
}

// Top is the parent of a record's own fields.
const Top = -1

// Slot returns the slot of the member name of the value in slot parent.
func (p *Plan) Slot(parent int, name string) int {
	g, path := &p.top, name
	if parent != Top {
		from := &p.sources[parent]
		if from.members == nil {
			p.groups++
			from.members = &group{id: p.groups}
		}
		g, path = from.members, from.path+"."+name
	}
	slot, ok := g.byName[name]
	if !ok {
		if g.byName == nil {
			g.byName = map[string]int{}
		}
		slot = len(p.sources)
		g.byName[name], g.slots = slot, append(g.slots, slot)
		p.sources = append(p.sources, source{name: name, path: path})
		p.read = len(p.sources)
	}
	return slot
}

// Sources returns the names of the record's own fields that the plan takes,
// and their slots.
func (p *Plan) Sources() (names []string, slots []int) {
	for _, slot := range p.top.slots {
		names = append(names, p.sources[slot].name)
	}
	return names, p.top.slots
}

// An Input is a value and the conversions that it goes through.
type Input struct {
	Slot  int
	Steps []convert.Step
}

// An Output is one field of the result.
type Output struct {
	Name string
	Input
	// Latitude, if set, makes the field a point, with Input as its longitude.
	Latitude *Input
}

// A step converts the value in one slot into another.
type step struct {
	from, to int
	convert  convert.Step
}

type point struct{ lon, lat, to int }

// Add appends an output. Its name must be new.
func (p *Plan) Add(o Output) {
	slot := p.converted(o.Input)
	if o.Latitude != nil {
		pt := point{lon: slot, lat: p.converted(*o.Latitude), to: p.derive(slot)}
		p.points, slot = append(p.points, pt), pt.to
	}
	p.keys = append(p.keys, newKey(o.Name, slot))
}

// converted returns the slot that holds an input after its conversions.
func (p *Plan) converted(in Input) int {
	slot := in.Slot
	p.sources[slot].written = true
	for _, f := range in.Steps {
		s := step{slot, p.derive(slot), f}
		p.steps, slot = append(p.steps, s), s.to
	}
	return slot
}

// derive adds a slot for a value that is made from another.
func (p *Plan) derive(from int) int {
	p.sources = append(p.sources, source{path: p.sources[from].path})
	return len(p.sources) - 1
}

// Names returns the names of the outputs, in order.
func (p *Plan) Names() []string {
	if p == nil {
		return nil
	}
	names := make([]string, len(p.keys))
	for i, k := range p.keys {
		names[i] = k.name
	}
	return names
}

// HasSubfields reports whether any value is taken from inside another.
func (p *Plan) HasSubfields() bool { return p.groups > 0 }

// NewHabit reserves an index in [convert.Context.Habits].
func (p *Plan) NewHabit() int {
	p.habits++
	return p.habits
}

// Habits returns the highest index that is reserved.
func (p *Plan) Habits() int { return p.habits }
