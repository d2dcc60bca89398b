// Package format maps records to JSON: it picks fields, renames them, lifts
// nested ones and converts their values. A [Spec] comes from YAML or from a Go
// literal, and [Compile] turns it into a [Mapping].
//
// Nothing is guessed. A value with two readings, such as the date 03/04/2021
// or the number 1,234, is an error that names the setting that resolves it.
// Numbers never pass through floating point, so they keep their digits.
package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// Options are the optional settings of [Compile].
type Options struct {
	// Conversions adds conversions of your own, by type name. One may replace
	// a built-in conversion.
	Conversions map[string]Func
}

// A Func is a conversion of your own. It is given a string, json.Number,
// bool, []any or map[string]any, never null, and its [Conversion.Format]. It
// returns any value that encoding/json can write; an error makes the record
// bad. It is called from many goroutines, and may see a value more than once.
type Func func(value any, format string) (any, error)

// A Mapping is a compiled [Spec]. It is safe for concurrent use. A nil Mapping
// passes every field through.
//
// A Mapping treats the records given to its methods as the rows of one table:
// once a field has held 25/12/2021, it refuses 12/25/2021.
type Mapping struct {
	compiled

	habits  atomic.Pointer[[]byte]
	mappers sync.Pool
}

// compiled lets the record publisher reach the plan through [mapping.PlanOf].
type compiled = mapping.Compiled

// A FieldError says which field made a record bad.
type FieldError struct {
	Field  string // as the source names it; a subfield is parent.child
	Reason string
}

func (e *FieldError) Error() string { return fmt.Sprintf("field %q: %s", e.Field, e.Reason) }

// Permanent reports that trying the same record again cannot help.
func (e *FieldError) Permanent() bool { return true }

// Fields returns the names of the output fields, in order.
func (m *Mapping) Fields() []string {
	if m == nil {
		return nil
	}
	return mapping.PlanOf(m).Names()
}

// Apply maps a record that is one JSON object, and returns a compact one. A
// field that the record lacks is left out. A value that cannot be converted
// gives a [*FieldError].
func (m *Mapping) Apply(record []byte) ([]byte, error) {
	if m == nil {
		m = new(Mapping)
	}
	if !utf8.Valid(record) {
		return nil, errors.New("invalid JSON: the record is not UTF-8")
	}
	w, ok := m.mappers.Get().(*mapper)
	if !ok {
		w = new(mapper)
		w.Mapper = mapping.NewMapper(mapping.PlanOf(m), &w.ctx)
	}
	defer m.mappers.Put(w)
	for {
		var before []byte
		shared := m.habits.Load()
		if shared != nil {
			before = *shared
		}
		if err := w.apply(slices.Clip(record), before); err != nil {
			return nil, err
		}
		// If another call has learned something meanwhile, start again from that.
		if bytes.Equal(w.ctx.Habits, before) || m.habits.CompareAndSwap(shared, new(slices.Clone(w.ctx.Habits))) {
			return slices.Clone(w.out.Data), nil
		}
	}
}

// ApplyMap is [Mapping.Apply] for a record that is already decoded. Numbers in
// the result are json.Number values.
func (m *Mapping) ApplyMap(record map[string]any) (map[string]any, error) {
	data, err := appendJSON(make([]byte, 0, 512), record, 0)
	if err == nil {
		data, err = m.Apply(data)
	}
	if err != nil {
		return nil, err
	}
	result, _ := decode(rawjson.Value{Bytes: data, Kind: rawjson.Compound}, new([]byte)).(map[string]any)
	return result, nil
}

// A mapper is the memory that one call needs.
type mapper struct {
	*mapping.Mapper
	ctx convert.Context
	out mapping.Buffer
}

func (w *mapper) apply(record, habits []byte) error {
	w.ctx.Arena, w.ctx.Habits = w.ctx.Arena[:0], append(w.ctx.Habits[:0], habits...)
	w.out.Data, w.out.Ends = w.out.Data[:0], w.out.Ends[:0]
	if err := w.ReadRecord(record); err != nil {
		return fmt.Errorf("byte %d: %w", err.Offset, err)
	}
	if fault := w.Write(&w.out); fault != nil {
		return (*FieldError)(fault)
	}
	return nil
}
