// Package xlsx reads Excel workbooks (.xlsx and .xlsm) for the record publisher.
//
// A cell gives its value, not what it looks like: numbers, booleans and dates
// keep their type whatever the display format, and text stays text.
package xlsx

import (
	"context"
	"fmt"
	"io"

	"github.com/runbridge/runbridge/recordpub/reader"
)

// Read is a [reader.Func] for one worksheet: the one that opts.Sheet names, or
// else the first that is visible.
//
// The zipped file and its table of distinct texts are held in memory, and the
// rows are streamed. A workbook that is damaged anywhere in what is read is an
// error, never a shorter table.
func Read(ctx context.Context, r io.Reader, opts *reader.Options, out reader.Output) error {
	zipped, err := openArchive(r)
	if err != nil {
		return err
	}
	book, err := readWorkbook(ctx, zipped)
	if err != nil {
		return err
	}
	var name string
	if opts != nil {
		name = opts.Sheet
	}
	sheet, err := book.choose(name)
	if err != nil {
		return err
	}
	found, err := book.readRows(ctx, zipped, sheet, out)
	switch {
	case err != nil:
		return err
	case name == "" && found.rows == 0 && len(book.sheets) > 1:
		return fmt.Errorf("the first sheet, %q, is empty; set sheet to one of %s", sheet.name, book.sheetNames())
	case name == "" && found.isCover() && book.hasTable(ctx, zipped):
		return fmt.Errorf("the first sheet, %q, looks like a cover page; set sheet to one of %s", sheet.name, book.sheetNames())
	case found.rows == 0:
		return out.Row(1, nil) // An empty file, which is not a table of no records.
	}
	return ctx.Err()
}
