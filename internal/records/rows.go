package records

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// A rowMapper turns a table's rows into records, on one goroutine.
type rowMapper struct {
	*mapping.Mapper
	table     *table
	columns   []column
	special   []column // those that have a rule or no name
	subfields bool
	width     int // of the rows that columns covers

	// A sheet can have thousands of empty columns between two values. Unnamed
	// ones are left out of columns until a value is seen in their span.
	spans [mapping.MaxFields / spanWidth]bool
}

const spanWidth = 256

// A column says where a cell goes, and what happens to it on the way.
type column struct {
	index, slot int
	empty       rawjson.Kind // what an empty cell is, or one past the end of a short row
	rule        *cellRule
}

// A cellRule is the na_values, dtype and infer_numbers of a column.
type cellRule struct {
	nulls   map[string]bool
	longest int // of nulls
	steps   []convert.Step
}

func (w *worker) rowMapper() *rowMapper {
	if w.rows == nil {
		w.rows = &rowMapper{table: w.table}
		w.rows.bind(w, len(w.table.names))
	}
	return w.rows
}

// bind prepares for rows of up to width cells. With no mapping, the header
// makes one.
func (m *rowMapper) bind(w *worker, width int) {
	t, plan := m.table, w.opts.plan()
	m.width, m.columns, m.special = width, nil, nil
	if plan != nil {
		_, slots := plan.Sources()
		for i, slot := range slots {
			m.columns = append(m.columns, column{index: t.wanted[i], slot: slot})
		}
		m.width = mapping.MaxFields
	} else {
		plan = new(mapping.Plan)
		for i := range width {
			if t.dialect == nil && t.isUnnamed(i) && !m.spans[i/spanWidth] {
				continue
			}
			slot := plan.Slot(mapping.Top, t.label(i))
			plan.Add(mapping.Output{Name: t.label(i), Input: mapping.Input{Slot: slot}})
			m.columns = append(m.columns, column{index: i, slot: slot})
		}
	}
	m.Mapper, m.subfields = mapping.NewMapper(plan, &w.conv), plan.HasSubfields()

	csv := &w.opts.CSV
	nulls, types := byIndex(t, csv.NAValues), byIndex(t, csv.DType)
	for i := range m.columns {
		c := &m.columns[i]
		c.empty = rawjson.Null
		dtype, ok := types[c.index]
		if !ok {
			dtype = csv.DType[""]
		}
		c.rule = newCellRule(w.opts, slices.Concat(csv.NAValues[""], nulls[c.index]), dtype, plan.Habits()+1+c.index)
		if w.opts.Mapping == nil && t.isUnnamed(c.index) {
			c.empty = rawjson.Missing
		} else if keep := csv.KeepDefaultNA; keep != nil && !*keep && (dtype == "" || dtype == "str") && (c.rule == nil || !c.rule.nulls[""]) {
			c.empty = rawjson.Plain
		}
		if c.rule != nil || c.empty == rawjson.Missing {
			m.special = append(m.special, *c)
		}
	}
}

// expect prepares for a value in a sheet's column.
func (m *rowMapper) expect(w *worker, index int) {
	if span := &m.spans[index/spanWidth]; !*span && w.opts.Mapping == nil {
		*span = true
		m.bind(w, m.width)
	}
}

// byIndex finds the columns of a setting. As in pandas, it may name columns
// that this file lacks.
func byIndex[T any](t *table, setting map[string]T) map[int]T {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(setting)), func(name string) bool { return name == "" })
	values := map[int]T{}
	for i, col := range t.find(names) {
		values[col] = setting[names[i]]
	}
	return values
}

// pandasNulls are the texts that pandas reads as missing by default.
var pandasNulls = []string{
	"#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
	"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null",
}

// newCellRule returns nil if a column's cells stay as they are.
func newCellRule(opts *Options, nulls []string, dtype string, habit int) *cellRule {
	r := &cellRule{nulls: map[string]bool{}}
	if keep := opts.CSV.KeepDefaultNA; keep != nil && *keep {
		nulls = append(nulls, pandasNulls...)
	}
	for _, text := range nulls {
		r.nulls[text], r.longest = true, max(r.longest, len(text))
	}
	switch {
	case dtype == "int":
		r.steps = []convert.Step{convert.Numeric(habit, 0), convert.Integer}
	case dtype == "float":
		r.steps = []convert.Step{convert.Numeric(habit, 0)}
	case dtype == "bool":
		r.steps = []convert.Step{convert.Boolean}
	case dtype == "str":
		r.steps = []convert.Step{convert.String}
	case opts.InferNumbers:
		r.steps = []convert.Step{convert.Infer(habit)}
	case len(nulls) == 0:
		return nil
	}
	return r
}

func (r *cellRule) apply(c *convert.Context, v rawjson.Value) rawjson.Value {
	text := v.Bytes
	if v.Kind == rawjson.Invalid {
		text = bytes.TrimPrefix(text, []byte(errorCellPrefix))
	}
	if len(text) <= r.longest && r.nulls[string(text)] {
		return rawjson.Value{Kind: rawjson.Null}
	}
	return c.Run(r.steps, v)
}

// add adds a row to the worker's chunk, unless it is filler or repeats the header.
func (m *rowMapper) add(w *worker, cells []rawjson.Value, line int, last bool) error {
	t := m.table
	if isFiller(cells) || len(t.header) > 1 && isRule(cells) {
		return nil
	}
	if isHeader, inOrder := t.repeat.match(cells); inOrder {
		return nil
	} else if isHeader {
		return errorAt(line, "the header is repeated here with its columns in another order: publish joined files one at a time")
	}
	if len(cells) > len(t.names) && (!isBlank(cells[len(t.names):]) || t.shift.threatens(cells)) {
		if !t.open {
			reason := "the row has %d cells and the header %d; a cell that holds the separator must be in quotes (or see sep and header in csv_dialect_parameters)"
			w.chunk.addBad(Bad{Line: line, Reason: fmt.Sprintf(reason, len(cells), len(t.names))})
			return nil
		}
		if len(cells) > m.width {
			m.bind(w, min(max(len(cells), 2*m.width), mapping.MaxFields))
		}
	} else if len(cells) > len(t.names) {
		cells = cells[:len(t.names)]
	}
	w.conv.Arena = w.conv.Arena[:0]
	m.fill(&w.conv, cells)
	switch {
	case line == t.unitsLine:
		w.chunk.addDoubtful(m.Mapper, line, fmt.Sprintf("the row looks like units, not a record: in csv_dialect_parameters, "+
			"leave it out with skiprows, or set header: %d to keep it", t.headerIndex))
	case last && w.opts.CSV.SkipFooter == nil && isTotals(cells):
		w.chunk.addDoubtful(m.Mapper, line, "the last row looks like totals, not a record: in csv_dialect_parameters, "+
			"set skipfooter: 1 to leave it out, or skipfooter: 0 to keep it")
	default:
		w.chunk.add(m.Mapper, line)
	}
	return nil
}

func (m *rowMapper) fill(conv *convert.Context, cells []rawjson.Value) {
	values := m.Values
	if m.subfields {
		m.Clear()
	}
	place(values, cells, m.columns)
	for _, c := range m.special {
		v := &values[c.slot]
		if c.empty == rawjson.Missing && isBlank(values[c.slot:c.slot+1]) {
			v.Kind = rawjson.Missing
		} else if c.rule != nil && len(v.Bytes) > 0 {
			*v = c.rule.apply(conv, *v)
		}
	}
}

// place moves each cell to its slot.
// Inlined, its loop would run out of registers.
//
//go:noinline
func place(values, cells []rawjson.Value, columns []column) {
	for _, c := range columns {
		v := rawjson.Value{Kind: c.empty}
		if uint(c.index) < uint(len(cells)) && len(cells[c.index].Bytes) > 0 {
			v = cells[c.index]
		}
		values[c.slot] = v
	}
}
