package records

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// A wrong header loses records in silence: itself, and every row above it. So a
// header that was found, not set, is refused where the file has another reading.

// doubtHeader returns an error if the header, which has so many of the wanted
// names, may be a record or may have records above it.
func (s *sample) doubtHeader(wanted map[string]bool, matches int) error {
	head := &s.rows[s.header]
	if matches == 0 && s.looksLikeRecord(s.header) {
		return errorAt(head.line, "the first row looks like a record, not a header: in csv_dialect_parameters, "+
			"set names or header: null if it is a record, and header: %d if it is the header", head.index)
	}
	if matches == 0 {
		if other := s.rivalHeader(); other >= 0 {
			return twoHeaders(&s.rows[min(other, s.header)], &s.rows[max(other, s.header)])
		}
	}
	names := map[string]bool{}
	for _, c := range head.cells {
		if name := mapping.Loose(string(c.Bytes)); name != "" {
			names[name] = true
		}
	}
	distinct := s.header > 0 && s.standsOut(s.header)
	for i := 0; i+1 < s.header; i++ {
		top, next := &s.rows[i], &s.rows[i+1]
		if !s.startsTable(top, next) {
			continue
		}
		// Pairs such as "Account,123" are a preamble, if a clear header follows.
		pairs := (top.filled == 2 || next.filled == 2) && classify(next.cells[0]) <= classText
		if top.matches(names) == top.filled || top.matches(wanted) >= matches && (!pairs || !distinct) {
			return twoHeaders(top, head)
		}
	}
	return nil
}

// rivalHeader returns a row that is as good a header as the one chosen, or -1.
func (s *sample) rivalHeader() int {
	h := s.header
	if s.standsOut(h) {
		return -1
	}
	// The title may be a header whose records have separators in their cells.
	if h > 0 && !s.sheet && !s.followsGap(h) {
		if top := &s.rows[h-1]; s.startsTable(top, top) && top.filled == len(top.cells) && rawjson.At(top.cells[1].Bytes, 0) != ' ' {
			return h - 1
		}
	}
	// The header may be a title as wide as the table.
	for i := h + 1; i < min(len(s.rows), h+mostPreambleRows); i++ {
		if s.startsAfresh(i) && s.rows[i].filled >= s.rows[h].filled {
			return i
		}
	}
	return -1
}

// doubtTitle returns an error if the title could as well be the header of one
// column, whose cells hold the separator.
func (r *reading) doubtTitle(text []byte) error {
	sep, h := r.dialect.sep, r.header
	if h <= 0 || h >= len(r.rows) || r.matches > 0 || sep == "\t" || bytes.Contains(text, []byte(sep+`"`)) {
		return nil
	}
	name := r.rows[0].cells[0].Bytes
	if len(bytes.Fields(name)) > 3 || bytes.ContainsAny(name, ":#`0123456789") ||
		slices.ContainsFunc(r.rows[:h], func(row sampleRow) bool { return len(row.cells) > 1 }) ||
		r.followsGap(h) && !r.dialect.trim || r.standsOut(h) {
		return nil
	}
	return twoHeaders(&r.rows[0], &r.rows[h])
}

func twoHeaders(upper, lower *sampleRow) error {
	return errorAt(upper.line, "the header could be this row or the one on line %d: in csv_dialect_parameters, set header: %d for this one, or header: %d for that",
		lower.line, upper.index, lower.index)
}

// startsTable reports whether two rows could be a header and its first record.
func (s *sample) startsTable(top, next *sampleRow) bool {
	return top.filled > 1 && next.filled > 1 && top.isLabels() && !top.isCaption() && (s.sheet || len(next.cells) == len(top.cells))
}

// standsOut reports whether row i has a label that is unlike the values below
// it: they are numbers or dates, or all have a digit or an @ and it has none.
// Years side by side are labels too.
func (s *sample) standsOut(i int) bool {
	const marks = "0123456789@"
	for k, label := range s.rows[i].cells {
		if k > 0 && isYear(label) && isYear(s.rows[i].cells[k-1]) {
			return true
		}
		if classify(label) != classText || bytes.ContainsAny(label.Bytes, marks) {
			continue
		}
		marked, plain := 0, 0
		for _, row := range s.rows[i+1:] {
			if k < row.extent && bytes.ContainsAny(row.cells[k].Bytes, marks) {
				marked++
			} else if k < row.extent && !isBlank(row.cells[k:k+1]) {
				plain++
			}
		}
		if marked > 0 && plain == 0 {
			return true
		}
	}
	return s.contrast(i)
}

// looksLikeRecord reports whether row i has a number or date above another, and
// either starts with that or is like the next row in every column that both fill.
func (s *sample) looksLikeRecord(i int) bool {
	row := &s.rows[i]
	if i+1 == len(s.rows) {
		return false
	}
	below := s.rows[i+1].cells
	alike, leads, counting := false, false, row.extent > 1 // 0,1,2 is what pandas writes for columns with no names
	for k, c := range row.cells[:min(row.extent, len(below))] {
		switch class, under := classify(c), classify(below[k]); {
		case class == under: // years head the columns of many tables, but not the first
			alike = alike || class > classText && (!isYear(c) || k == 0 && isYear(below[0]))
			leads = leads || alike && k == 0
		case leads, slices.Contains(pandasNulls, string(c.Bytes)):
		case class != classBlank && under != classBlank, k == 0 && class == classBlank: // or a cross table's corner
			return false
		}
		counting = counting && string(c.Bytes) == strconv.Itoa(k)
	}
	return alike && !counting
}

// A shiftRisk says whether an empty cell past the header could come from a
// separator inside a cell, rather than from one at the end of the row.
type shiftRisk struct {
	rare      bool // most rows have no such cell
	emptyLast bool // the last column is at times empty
}

func (s *sample) shiftRisk(width int) (r shiftRisk) {
	longer, rows := 0, s.rows[s.header+1:]
	for _, row := range rows {
		if len(row.cells) > width {
			longer++
		} else if row.extent < width {
			r.emptyLast = true
		}
	}
	r.rare = 2*longer < len(rows)
	return r
}

// threatens reports whether a row with such a cell may be shifted. A space after
// a separator, as in Smith, Bob, suggests that too.
func (r shiftRisk) threatens(cells []rawjson.Value) bool {
	return r.rare && (r.emptyLast || slices.ContainsFunc(cells[1:], func(c rawjson.Value) bool { return len(c.Bytes) > 1 && c.Bytes[0] == ' ' }))
}

// holdsRows reports whether the text of one row would be several full ones if
// quotes were ordinary characters. Databases write tabs and bars that way, and
// prose has too many commas and semicolons to tell.
func (t *table) holdsRows(text []byte) bool {
	d, lines := t.dialect, 0
	if d.sep != "\t" && d.sep != "|" || d.escape != none || len(t.names) < 2 {
		return false
	}
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if lines++; bytes.Count(line, []byte(d.sep)) != len(t.names)-1 {
			return false
		}
	}
	return lines > 1
}
