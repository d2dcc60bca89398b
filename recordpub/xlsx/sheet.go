package xlsx

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/runbridge/runbridge/internal/xmlscan"
	"github.com/runbridge/runbridge/recordpub/reader"
)

const (
	maxColumns = 16384 // Excel's own limit
	// maxRowSize matters because any number of cells can refer to one long text.
	maxRowSize = 16 << 20
)

// A rowReader streams a worksheet. It never looks at the dimensions that the
// sheet declares, which are often wrong.
type rowReader struct {
	book   *workbook
	out    reader.Output
	outErr error
	shape  shape

	row   int // the number of the last row
	cells []reader.Cell
	value []byte
}

func (b *workbook) readRows(ctx context.Context, a *archive, s sheet, out reader.Output) (shape, error) {
	r := rowReader{book: b, out: out}
	if err := a.scan(ctx, s.part, r.readSheet); err != nil && r.outErr == nil {
		return r.shape, fmt.Errorf("sheet %q, after row %d: %w", s.name, r.row, err)
	}
	return r.shape, r.outErr
}

func (r *rowReader) readSheet(xml *xmlscan.Scanner) {
	found := false
	for xml.Child(1) {
		if string(xml.Name()) != "sheetData" {
			continue
		}
		for found = true; xml.Child(2); {
			if string(xml.Name()) != "row" {
				continue
			}
			if r.outErr = r.readRow(xml); r.outErr != nil {
				xml.Failf("%w", r.outErr) // This stops the scanner.
			}
		}
	}
	if !found {
		xml.Failf("there is no sheetData")
	}
}

// readRow returns only the output's errors, and leaves the sheet's in xml. A row
// or cell with no reference follows the one before it.
func (r *rowReader) readRow(xml *xmlscan.Scanner) error {
	row, numbered := r.row+1, xml.Attr("r") != nil
	if numbered {
		row = parseIndex(xml.Attr("r"))
	}
	r.cells = r.cells[:0]
	size := 0
	for column := 0; xml.Child(3); {
		if string(xml.Name()) != "c" {
			continue
		}
		column++
		if ref := xml.Attr("r"); len(ref) > 0 {
			var digits []byte
			if column, digits = parseColumn(ref); !numbered && len(digits) > 0 {
				row = parseIndex(digits)
			}
		}
		if column < 1 || column > maxColumns {
			xml.Failf("a cell of row %d is not in columns A to XFD", row)
			break
		}
		cell := r.readCell(xml)
		if size += len(cell.Value); size > maxRowSize {
			xml.Failf("row %d is over the limit of %d MiB", row, maxRowSize>>20)
		} else if cell.Kind != reader.Null && !r.set(column, cell) {
			xml.Failf("row %d has two values in column %d", row, column)
		}
	}
	if row <= r.row && len(r.cells) > 0 {
		xml.Failf("row %d is out of order", row)
	}
	if xml.Err() != nil {
		return nil
	}
	if r.row = max(r.row, row); len(r.cells) == 0 {
		return nil
	}
	r.shape.add(r.cells)
	return r.out.Row(row, r.cells)
}

// set puts cell in a column, counted from 1, and reports whether that was free.
func (r *rowReader) set(column int, cell reader.Cell) bool {
	if n := len(r.cells); column > n {
		r.cells = slices.Grow(r.cells, column-n)[:column]
		clear(r.cells[n:])
	}
	free := r.cells[column-1].Kind == reader.Null
	r.cells[column-1] = cell
	return free
}

// The values of a cell's t attribute.
type cellType uint8

const (
	unknownCell cellType = iota
	numberCell
	sharedTextCell
	textCell
	boolCell
	dateCell
	errorCell
)

func parseCellType(t []byte) cellType {
	switch string(t) {
	case "", "n":
		return numberCell
	case "s":
		return sharedTextCell
	case "str", "inlineStr":
		return textCell
	case "b":
		return boolCell
	case "d":
		return dateCell
	case "e":
		return errorCell
	}
	return unknownCell
}

func (r *rowReader) readCell(xml *xmlscan.Scanner) reader.Cell {
	typ, style := parseCellType(xml.Attr("t")), plainNumber
	if i := parseIndex(xml.Attr("s")); 0 <= i && i < len(r.book.styles) {
		style = r.book.styles[i]
	}
	value, saved, formula := r.value[:0], false, false
	for xml.Child(4) {
		switch string(xml.Name()) {
		case "v":
			value, saved = unescape(xml.AppendText(value[:0])), true
		case "is":
			value, saved, typ = appendRichText(value[:0], xml), true, textCell
		case "f":
			formula = true
		}
	}
	if r.value = value; typ != textCell {
		value = bytes.TrimSpace(value)
	}
	if len(value) == 0 {
		if formula && (!saved || typ != textCell) { // A formula may well give empty text.
			return errorValue("#UNCALCULATED (a formula with no saved value; open the workbook in a spreadsheet program and save it)")
		}
		return reader.Cell{}
	}
	if typ != sharedTextCell {
		return r.book.convert(typ, style, value)
	}
	text, ok := r.book.texts.at(parseIndex(value))
	if !ok {
		xml.Failf("a cell refers to text number %.20q, which the workbook lacks", value)
	}
	if text == "" {
		return reader.Cell{}
	}
	return reader.Cell{Kind: reader.Text, Value: text}
}

// parseColumn splits a reference such as AB12 into its column, counted from 1,
// and its row's digits.
func parseColumn(ref []byte) (column int, digits []byte) {
	for len(ref) > 0 && column <= maxColumns {
		if letter := ref[0] | 0x20; 'a' <= letter && letter <= 'z' {
			column = column*26 + int(letter-'a') + 1
		} else if ref[0] != '$' {
			break
		}
		ref = ref[1:]
	}
	return column, ref
}

// parseIndex returns the number that b spells, 0 if b is empty, or else -1.
func parseIndex(b []byte) int {
	n := 0
	for i, c := range b {
		if c < '0' || c > '9' || i == 9 {
			return -1
		}
		n = n*10 + int(c-'0')
	}
	return n
}
