package records

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/rawjson"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// An item is one call that a plug-in made. Its cells are the row's, the
// object, or a bad record's field and reason.
type item struct {
	kind     itemKind
	line     int
	from, to int // in the block's cells
	width    int // with the empty cells, which are not kept
}

type itemKind uint8

const (
	rowItem itemKind = iota
	objectItem
	badItem
)

// A cell is a value in a block's data.
type cell struct {
	from, to uint32
	column   uint16
	kind     rawjson.Kind
}

// A collector is the [reader.Output] that packs a plug-in's items into blocks.
type collector struct {
	*feed
	err error // the first; a plug-in may drop it

	sawRow bool
	skip   rowSet
	sample sample
	found  *table
	held   []sampleRow // rows that may yet turn out to be the footer
	row    []rawjson.Value
	text   []byte
}

func (f *feed) readPlugin(read reader.Func, r io.Reader) error {
	c := &collector{feed: f, skip: newRowSet(&f.opts.CSV), sample: sample{sheet: true}}
	opts := f.opts.Options
	err := read(f.ctx, r, &opts, c)
	if c.err != nil {
		return c.err
	}
	if err != nil {
		return classifyError(f.ctx.Err(), err)
	}
	if c.found == nil && c.sawRow {
		if err := c.startTable(); err != nil {
			return err
		}
	}
	c.last = true
	return c.flush()
}

// classifyError makes a plug-in's error permanent unless it is known not to be.
func classifyError(ctxErr, err error) error {
	var declared interface{ Permanent() bool }
	if _, fromFS := errors.AsType[*fs.PathError](err); fromFS || ctxErr != nil || errors.As(err, &declared) {
		return err
	}
	return permanent.Wrap(err)
}

// try runs f unless an earlier call has failed.
func (c *collector) try(f func() error) error {
	if c.err == nil {
		c.err = f()
	}
	return c.err
}

// Object implements [reader.Output].
func (c *collector) Object(line int, object []byte) error {
	return c.try(func() error { return c.add(objectItem, line, rawjson.Value{Bytes: object}) })
}

// Bad implements [reader.Output].
func (c *collector) Bad(line int, field, reason string) error {
	return c.try(func() error {
		return c.add(badItem, line, rawjson.Value{Bytes: []byte(field)}, rawjson.Value{Bytes: []byte(reason)})
	})
}

// Row implements [reader.Output].
func (c *collector) Row(line int, cells []reader.Cell) error {
	return c.try(func() error {
		if line < 1 {
			return permanent.Errorf("the reader gave a row the line %d, but lines count from 1", line)
		}
		if len(cells) > mapping.MaxFields {
			return errorAt(line, "the row has more than %d cells, which is the limit", mapping.MaxFields)
		}
		c.row, c.text = zeroed(c.row, len(cells)), c.text[:0]
		for i := range cells {
			if cell, start := &cells[i], len(c.text); cell.Kind != reader.Null {
				c.text = append(c.text, cell.Value...)
				c.row[i] = rawjson.Value{Bytes: c.text[start:], Kind: kindOf(cell.Kind)}
			}
		}
		if c.sawRow = true; c.skip.has(line-1) || isBlank(c.row) {
			return nil
		}
		if c.found != nil {
			return c.addRow(line, c.row)
		}
		if c.sample.add(sampleRow{line: line, lastLine: line, index: line - 1 - c.skip.before(line-1)}, c.row); !c.sample.full(&c.opts.CSV) {
			return nil
		}
		return c.startTable()
	})
}

// zeroed returns n values with no bytes, in the memory of values if they fit.
func zeroed(values []rawjson.Value, n int) []rawjson.Value {
	values = slices.Grow(values[:0], n)[:n]
	clear(values)
	return values
}

func kindOf(k reader.Kind) rawjson.Kind {
	switch k {
	case reader.Number:
		return rawjson.Number
	case reader.Bool:
		return rawjson.Bool
	case reader.Date:
		return rawjson.Date
	case reader.Error:
		return rawjson.Invalid
	default:
		return rawjson.Text
	}
}

// startTable finds the header in the sample, and passes on the rows after it.
func (c *collector) startTable() (err error) {
	c.sample.findHeader(c.opts)
	if h := c.sample.header; h >= 0 && h < len(c.sample.rows) {
		for _, name := range c.sample.rows[h].cells {
			if !utf8.Valid(name.Bytes) {
				return errorAt(c.sample.rows[h].line, "the header is not UTF-8")
			}
		}
	}
	if c.found, err = newTable(c.opts, c.sample); err != nil {
		return err
	}
	for _, row := range c.sample.rows[c.sample.header+1:] {
		if err := c.addRow(row.line, row.cells); err != nil {
			return err
		}
	}
	c.sample = sample{}
	return nil
}

func (c *collector) addRow(line int, cells []rawjson.Value) error {
	footer := c.opts.footer()
	if footer == 0 {
		return c.add(rowItem, line, cells...)
	}
	for len(c.held) > 0 && c.held[0].line <= line-footer {
		if err := c.add(rowItem, c.held[0].line, c.held[0].cells...); err != nil {
			return err
		}
		c.held = c.held[1:]
	}
	c.held = append(c.held, sampleRow{line: line, cells: cloneCells(cells)})
	return nil
}

func (c *collector) add(kind itemKind, line int, values ...rawjson.Value) error {
	// A full block waits for the next item, so that the last block is known.
	if len(c.data)+4*len(c.cells)+len(c.items) >= blockSize {
		if err := c.flush(); err != nil {
			return err
		}
	}
	if len(c.items) == 0 {
		c.data = c.store[:0]
	}
	first, start := len(c.cells), len(c.data)
	for i := range values {
		v, from := &values[i], len(c.data)
		if len(v.Bytes) == 0 {
			continue
		}
		if from-start+len(v.Bytes) > maxRecordSize {
			return errorAt(line, "a record is larger than %d MiB, which is the limit", maxRecordSize>>20)
		}
		c.data = append(c.data, v.Bytes...)
		c.cells = append(c.cells, cell{uint32(from), uint32(len(c.data)), uint16(i), v.Kind})
	}
	c.items = append(c.items, item{kind, line, first, len(c.cells), len(values)})
	return nil
}

func (c *collector) flush() error {
	if len(c.items) == 0 {
		return nil
	}
	c.store, c.table, c.parse = c.data, c.found, parseItems
	return c.send()
}

// parseItems is the parser of a plug-in's blocks. Its cursor counts items.
func parseItems(w *worker, at cursor) (cursor, bool, error) {
	for ; at.pos < len(w.items) && !w.chunk.full(); at.pos++ {
		it := w.items[at.pos]
		values, filled := zeroed(w.split.cells, it.width), w.cells[it.from:it.to]
		for _, c := range filled {
			values[c.column] = rawjson.Value{Bytes: w.data[c.from:c.to], Kind: c.kind}
		}
		switch w.split.cells = values; it.kind {
		case rowItem:
			m := w.rowMapper()
			for _, c := range filled {
				values[c.column] = checkCell(values[c.column])
				m.expect(w, int(c.column))
			}
			if err := m.add(w, values, it.line, w.last && at.pos == len(w.items)-1); err != nil {
				return at, false, err
			}
		case objectItem:
			if !utf8.Valid(values[0].Bytes) {
				w.chunk.addBad(Bad{Line: it.line, Reason: "the record is not UTF-8"})
			} else if err := w.objectMapper().ReadRecord(values[0].Bytes); err != nil {
				w.chunk.addBad(Bad{Line: it.line, Reason: err.Reason})
			} else {
				w.chunk.add(w.objects, it.line)
			}
		case badItem:
			w.chunk.addBad(Bad{Line: it.line, Field: string(values[0].Bytes), Reason: string(values[1].Bytes)})
		}
	}
	return at, at.pos == len(w.items), nil
}

// checkCell keeps a plug-in's mistakes out of the JSON.
func checkCell(v rawjson.Value) rawjson.Value {
	var fault string
	switch {
	case v.Kind == rawjson.Invalid:
		return rawjson.Fault(errorCellPrefix + string(v.Bytes))
	case v.Kind == rawjson.Number && !rawjson.IsNumber(v.Bytes):
		fault = "a number"
	case v.Kind == rawjson.Bool && string(v.Bytes) != "true" && string(v.Bytes) != "false":
		fault = "true or false"
	case v.IsString() && !utf8.Valid(v.Bytes):
		fault = "UTF-8"
	default:
		return v
	}
	return rawjson.Fault(fmt.Sprintf("%s is not %s", convert.Excerpt(v.Bytes), fault))
}

// errorCellPrefix starts the reason for a cell such as #N/A, which na_values
// can still make null.
const errorCellPrefix = "the cell holds "
