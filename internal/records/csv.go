package records

import (
	"bytes"
	"fmt"

	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/recordpub/reader"
)

const unclosedHint = "; a quote may never be closed (see csv_dialect_parameters.quotechar)"

// readCSV reads delimited text.
func (f *feed) readCSV(in *input, ext string) error {
	opts := &f.opts.CSV
	seps, declared := separators(in, opts, ext)
	if opts.SkipRows > 0 || len(opts.SkipRowsAt) > 0 {
		// Skipping needs a dialect too, to know where quoted cells start.
		rough, _ := chooseDialect(in, seps, &Options{Options: reader.Options{CSV: syntaxOnly(opts)}})
		skipper := &rowSkipper{in: in, split: splitter{dialect: rough.dialect}, skip: newRowSet(opts)}
		if declared {
			skipper.row = 1
		}
		in = &input{r: skipper, line: in.line, eol: in.eol}
	}
	t, err := f.readHeader(in, seps)
	if err != nil {
		return err
	}
	s := splitter{dialect: t.dialect}
	for err = in.fill(blockSize); err == nil; {
		n := s.cut(in.buf, in.eof, f.opts.footer())
		f.table, f.last = t, in.eof
		switch {
		case in.eof:
			return f.sendText(in, n, parseRows)
		case n == 0 && f.opts.footer() > 0:
			err = in.grow(" on the footer too" + unclosedHint)
		case n == 0:
			err = in.grow(unclosedHint)
		default:
			if err = f.sendText(in, n, parseRows); err == nil {
				err = in.fill(blockSize)
			}
		}
	}
	return err
}

func syntaxOnly(opts *reader.CSV) reader.CSV {
	return reader.CSV{
		QuoteChar: opts.QuoteChar, NoQuotes: opts.NoQuotes, EscapeChar: opts.EscapeChar,
		Comment: opts.Comment, SkipInitialSpace: opts.SkipInitialSpace,
	}
}

// readHeader consumes the text up to the first record.
func (f *feed) readHeader(in *input, seps []string) (*table, error) {
	for err := in.fill(headSize); ; err = in.grow(unclosedHint) {
		if err != nil {
			return nil, err
		}
		best, err := chooseDialect(in, seps, f.opts)
		if !in.eof && best.broken == nil && len(best.rows) < best.header+3 && (len(best.rows) <= max(best.header, 0) || len(in.buf) < maxRecordSize) {
			continue // too little to judge by
		}
		if err != nil {
			return nil, err
		}
		end := 0
		if best.header >= 0 && best.header < len(best.rows) {
			end = best.rows[best.header].end
		}
		if err := checkUTF8(in.buf[:end], in.line, in.eol); err != nil {
			return nil, err
		}
		if best.broken != nil && len(best.rows) <= max(best.header, 0) {
			return nil, best.broken
		}
		t, err := newTable(f.opts, best.sample)
		if err != nil {
			return nil, err
		}
		t.dialect, t.open, t.shift = best.dialect, t.open && best.header < 0, best.shiftRisk(len(t.names))
		in.drop(end)
		return t, nil
	}
}

// quoteError returns the fault in the latest row, which started on line, that
// makes the rest of the file unreadable.
func (s *splitter) quoteError(e ending, line int) error {
	const cure = "if quotes are escaped or are ordinary text, set csv_dialect_parameters.escapechar or quotechar"
	switch {
	case e == inQuotes:
		return errorAt(line, "a quote opens here and is never closed, so the file is cut off or damaged; %s", cure)
	case s.runaway:
		return errorAt(line, "a quote opens here and is closed in the middle of a cell on a later line; %s", cure)
	}
	return nil
}

// parseRows is the parser of delimited text.
func parseRows(w *worker, at cursor) (cursor, bool, error) {
	s, m := &w.split, w.rowMapper()
	s.dialect = w.table.dialect
	if err := w.checkText(at, s.eol); err != nil {
		return at, false, err
	}
	end := len(w.data) + 1 // of the file's last row
	if w.last {
		end = len(bytes.TrimRight(w.data, s.sep+" \t\r\n\x1a"))
	}
	for at.pos < len(w.data) && !w.chunk.full() {
		next, e := s.row(w.data, at.pos)
		switch {
		case e == inQuotes || s.runaway:
			return at, false, s.quoteError(e, at.line)
		case s.stray > 0:
			w.chunk.addBad(Bad{
				Line: at.line, Field: w.table.label(s.stray - 1),
				Reason: "text follows a closing quote; if quotes are escaped or are ordinary text, set csv_dialect_parameters.escapechar or quotechar",
			})
		case s.excess:
			w.chunk.addBad(Bad{Line: at.line, Reason: fmt.Sprintf("the row has more than %d cells, which is the limit", mapping.MaxFields)})
		case (s.lines > 1 || e == atEnd) && w.opts.CSV.QuoteChar == "" && w.table.holdsRows(w.data[at.pos:next]):
			return at, false, errorAt(at.line, "a quote opens here and runs over lines that look like whole rows: "+
				`set csv_dialect_parameters.quotechar to '' if quotes are ordinary text, or to '"' if that is one cell`)
		default:
			if err := m.add(w, s.cells, at.line, next >= end); err != nil {
				return at, false, err
			}
		}
		at = cursor{next, at.line + s.lines}
	}
	return at, at.pos == len(w.data), nil
}

// cut returns where the last whole row of b ends, holding back the rows that
// could be a footer of the given size. b starts at a row's start.
func (s *splitter) cut(b []byte, eof bool, footer int) int {
	if eof && footer == 0 {
		return len(b)
	}
	starts := make([]int, 0, 64)
	for window := 512; ; window *= 8 {
		from := s.rowStartBefore(b, len(b)-window)
		starts = append(starts[:0], from)
		filled := 0 // rows up to the last that is not blank
		for i := from; i < len(b); {
			next, e := s.row(b, i)
			if !eof && next == len(b) {
				break // even after a CR, an LF may follow
			}
			if e == inQuotes || s.runaway {
				return next // for the parser to refuse: as a footer it could hide many rows
			}
			if i, starts = next, append(starts, next); footer == 0 || !isBlank(s.cells) && !isEndMark(s.cells) {
				filled = len(starts) - 1
			}
		}
		if filled > footer || from == 0 {
			return starts[max(filled-footer, 0)]
		}
	}
}

// rowStartBefore returns the start of some row at or before b[at], without
// reading from the top. Whether a line end is inside quotes depends on all that
// precedes it, but not once a lone quote has followed an ordinary character:
// that either closed a quoted cell or stood in an unquoted one.
func (d *dialect) rowStartBefore(b []byte, at int) int {
	for at > 0 {
		q := none
		if d.quote != none {
			q = lastIndexByte(b[:at], byte(d.quote))
		}
		if q == none || q > 0 && d.isOrdinary(b[q-1]) {
			for i := at - 1; i > q; i-- {
				if b[i] == d.eol && (b[i] == '\n' || b[i+1] != '\n') && !d.escaped(b, i) {
					return i + 1
				}
			}
		}
		at = q
	}
	return 0
}

func (d *dialect) isOrdinary(c byte) bool {
	return !d.stops[c] && int(c) != d.quote && c != ' ' && c != d.sep[len(d.sep)-1]
}

// escaped reports whether the line end at b[i] may be escaped.
func (d *dialect) escaped(b []byte, i int) bool {
	return d.escape != none && bytes.IndexByte(b[max(i-2, 0):i], byte(d.escape)) >= 0
}

// lastIndexByte is bytes.LastIndexByte at the speed of bytes.IndexByte.
func lastIndexByte(b []byte, c byte) int {
	for end := len(b); end > 0; end -= 256 {
		start := max(end-256, 0)
		if bytes.IndexByte(b[start:end], c) >= 0 {
			return start + bytes.LastIndexByte(b[start:end], c)
		}
	}
	return none
}
