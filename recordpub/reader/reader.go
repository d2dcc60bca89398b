// Package reader holds the settings for reading a file, and the interface
// through which the record publisher learns a new file format.
package reader

import (
	"context"
	"io"
)

// Options are the settings that say how a file is read.
type Options struct {
	// CSV describes delimited text. Its rows, header and cell settings apply
	// to every table, spreadsheets included.
	CSV CSV
	// Sheet names the worksheet to read. Empty means the first.
	Sheet string
	// TopLevelAttribute is the member of a JSON document that holds the
	// records, or a dotted path to it.
	TopLevelAttribute string
	// InferNumbers turns a table's cell into a number when its text is a
	// valid JSON number. 007 is not one, and stays text.
	InferNumbers bool
}

// A Func reads one file format. It is given the file's bytes, decompressed,
// and passes every row or object to out in file order, from one goroutine.
// When a method of out fails, it stops and returns that error.
//
// It must return an error for a file that it cannot read to its end: records
// that are missing from a file can be taken as deleted. That error counts as
// permanent, unless it comes from r, ctx or the file system, or has a method
// Permanent() bool that says otherwise.
type Func func(ctx context.Context, r io.Reader, opts *Options, out Output) error

// Output receives what a [Func] reads. Lines count from 1; in a spreadsheet
// they are row numbers. The methods copy their arguments, so the caller may
// reuse them.
type Output interface {
	// Row adds a row of a table. Pass titles and the header like any other
	// row: the header is found, and rows are skipped, as in a CSV file. Blank
	// rows and trailing null cells may be left out.
	Row(line int, cells []Cell) error
	// Object adds a record that is one JSON object.
	Object(line int, object []byte) error
	// Bad reports a record that could not be read. field may be empty.
	Bad(line int, field, reason string) error
}

// A Cell is one value in a table's row. The zero Cell is null.
type Cell struct {
	Kind  Kind
	Value string
}

// Kind says what a cell's Value holds.
type Kind uint8

// The kinds of cell.
const (
	Null   Kind = iota // no value
	Text               // UTF-8 text; empty text is an empty cell
	Number             // a JSON number
	Bool               // "true" or "false"
	Date               // ISO 8601: 2021-03-04 or 2021-03-04T10:15:00
	Error              // such as #DIV/0!; the record is bad if its column is used
)
