package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strconv"

	"github.com/xuri/excelize/v2"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An encoding is a way to save rows. Its write need not check each write to
// w, which keeps its first error.
type encoding struct {
	suffix string
	write  func(w *bufio.Writer, rows iter.Seq[object]) error
	duckdb string // the call that reads it, with verbs for the file and its columns
}

const duckCSV = "read_csv(%s, columns = %s, header = true, auto_detect = false, escape = '\"'"

var (
	asCSV       = encoding{"csv", writeCSV(',', "\n"), duckCSV + ")"}
	asSemicolon = encoding{"semicolon.csv", writeCSV(';', "\r\n"), duckCSV + ", delim = ';')"}
	asGzip      = encoding{"csv.gz", csvThrough(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), duckCSV + ")"}
	asUTF16     = encoding{"utf16.csv", csvThrough(toUTF16), duckCSV + ", encoding = 'utf-16')"}
	asJSONLines = encoding{"jsonl", writeJSON("", "\n", "\n"), "read_json(%s, columns = %s, format = 'newline_delimited')"}
	asJSON      = encoding{suffix: "json", write: writeJSON(`{"rows":[`, ",", "]}")}
	asXLSX      = encoding{suffix: "xlsx", write: writeXLSX}
	asAtom      = encoding{suffix: "atom", write: writeAtom}
)

// file returns the path of a day's input, which it writes unless it exists.
func (b *bench) file(w workload, secondDay bool) (string, error) {
	rows := func(n int) iter.Seq[object] {
		return func(yield func(object) bool) {
			for i := range n {
				gone := secondDay && w.deletes && leaves(i)
				if !gone && !yield(w.columns.row(newAccount(i, secondDay))) {
					return
				}
			}
		}
	}
	// Naming a file after its first rows lets cases share it, and keeps a file
	// of an older generator from being used.
	var head []byte
	for row := range rows(500) {
		head = row.appendJSON(head)
	}
	path := filepath.Join(b.data, fmt.Sprintf("%08x-%d.%s", uint32(xxh3.Hash(head)), w.rows, w.encoding.suffix))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	f, err := os.CreateTemp(b.data, "partial")
	if err != nil {
		return "", err
	}
	out := bufio.NewWriterSize(f, 1<<20)
	if err := errors.Join(w.encoding.write(out, rows(w.rows)), out.Flush(), f.Sync(), f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(f.Name()))
	}
	return path, os.Rename(f.Name(), path)
}

// table yields the header and then each row, with every member made a cell by f.
func table[T any](rows iter.Seq[object], f func(member) T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var cells []T
		for row := range rows {
			if cells == nil {
				for _, m := range row {
					cells = append(cells, f(member{value: text(m.name)}))
				}
				if !yield(cells) {
					return
				}
			}
			for i, m := range row {
				cells[i] = f(m)
			}
			if !yield(cells) {
				return
			}
		}
	}
}

// writeCSV ends rows with eol. As in a spreadsheet's export, a line break
// inside a cell stays a bare LF, which csv.Writer's UseCRLF would not allow.
func writeCSV(comma rune, eol string) func(*bufio.Writer, iter.Seq[object]) error {
	return func(w *bufio.Writer, rows iter.Seq[object]) error {
		var line bytes.Buffer
		enc := csv.NewWriter(&line)
		enc.Comma = comma
		for cells := range table(rows, member.cell) {
			line.Reset()
			if err := enc.WriteAll([][]string{cells}); err != nil {
				return err
			}
			fmt.Fprintf(w, "%s%s", line.Bytes()[:line.Len()-1], eol)
		}
		return nil
	}
}

func toUTF16(w io.Writer) io.WriteCloser {
	return transform.NewWriter(w, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder())
}

func csvThrough(wrap func(io.Writer) io.WriteCloser) func(*bufio.Writer, iter.Seq[object]) error {
	return func(w *bufio.Writer, rows iter.Seq[object]) error {
		wrapped := wrap(w)
		buffered := bufio.NewWriter(wrapped)
		return errors.Join(asCSV.write(buffered, rows), buffered.Flush(), wrapped.Close())
	}
}

func writeJSON(opening, between, closing string) func(*bufio.Writer, iter.Seq[object]) error {
	return func(w *bufio.Writer, rows iter.Seq[object]) error {
		before := opening
		for row := range rows {
			fmt.Fprint(w, before, string(row.appendJSON(nil)))
			before = between
		}
		fmt.Fprint(w, closing)
		return nil
	}
}

// writeXLSX avoids excelize's stream writer, which would not share strings as Excel does.
func writeXLSX(w *bufio.Writer, rows iter.Seq[object]) error {
	book := excelize.NewFile()
	defer book.Close()
	n := 0
	for cells := range table(rows, func(m member) any {
		if _, ok := m.value.(number); ok {
			f, _ := strconv.ParseFloat(m.cell(), 64)
			return f
		}
		return m.cell()
	}) {
		n++
		if err := book.SetSheetRow("Sheet1", fmt.Sprint("A", n), &cells); err != nil {
			return err
		}
	}
	return book.Write(w)
}

func writeAtom(w *bufio.Writer, rows iter.Seq[object]) error {
	const odata = "http://schemas.microsoft.com/ado/2007/08/dataservices"
	fmt.Fprintf(w, `%s<feed xmlns="http://www.w3.org/2005/Atom" xmlns:d="%s" xmlns:m="%[2]s/metadata">`, xml.Header, odata)
	for row := range rows {
		fmt.Fprintf(w, "\n"+`<entry><id>urn:account:%s</id><title/><content type="application/xml"><m:properties>`, row[0].cell())
		for _, m := range row {
			kind := ""
			if _, ok := m.value.(number); ok {
				kind = ` m:type="Edm.Double"`
			}
			fmt.Fprintf(w, "<d:%s%s>", m.name, kind)
			if err := xml.EscapeText(w, []byte(m.cell())); err != nil {
				return err
			}
			fmt.Fprintf(w, "</d:%s>", m.name)
		}
		fmt.Fprint(w, "</m:properties></content></entry>")
	}
	fmt.Fprint(w, "</feed>")
	return nil
}
