package records

import (
	"bufio"
	"bytes"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/runbridge/runbridge/internal/atom"
	"github.com/runbridge/runbridge/internal/charset"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/rawjson"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// readFile is the producer: it unwraps the file and reads it by its format.
func (f *feed) readFile(r io.Reader) error {
	name := strings.ToLower(strings.TrimSpace(f.opts.Name))
	file, err := decompress(r, name, f.opts.ContentEncoding)
	defer file.close()
	if err != nil {
		return err
	}
	if err := f.readFormat(file.Reader, extension(file.name)); err != nil {
		return err
	}
	return file.finish()
}

// extension returns name's extension, unless that is a date or the like.
func extension(name string) string {
	ext := path.Ext(strings.ReplaceAll(name, `\`, "/"))
	if len(ext) < 2 || len(ext) > 9 || ext[1] < 'a' || ext[1] > 'z' || strings.ContainsAny(ext, " -_") {
		return ""
	}
	return ext
}

func (f *feed) plugin(ext string) reader.Func {
	for name, read := range f.opts.Readers {
		if ext != "" && strings.EqualFold(strings.TrimPrefix(name, "."), ext[1:]) {
			return read
		}
	}
	if ext == ".atom" || ext == ".xml" {
		return atom.Read
	}
	return nil
}

func (f *feed) readFormat(r *bufio.Reader, ext string) error {
	head, err := peek(r)
	if err != nil {
		return err
	}
	if len(head) == 0 {
		return ErrEmpty
	}
	read := f.plugin(ext)
	if read == nil {
		if actual := sniff(head); actual != "" {
			if read = f.plugin(actual); read == nil || actual == ".xml" && !anyFormat(ext) {
				return unknownFormat(actual, "the file's content is")
			}
		}
	}
	if read != nil {
		return f.readPlugin(read, r)
	}

	return f.readText(r, head, ext)
}

// readText reads the formats that are built in and come in any encoding.
func (f *feed) readText(r io.Reader, head []byte, ext string) error {
	isJSON, isLines := ext == ".json" || ext == ".geojson", ext == ".jsonl" || ext == ".ndjson"
	if !isJSON && !isLines && !anyFormat(ext) && !slices.Contains([]string{".csv", ".tsv", ".tab", ".psv"}, ext) {
		return unknownFormat(ext, "the file's name ends in")
	}
	enc, _ := charset.Lookup(f.opts.CSV.Encoding) // Scan has checked it
	text, err := charset.NewReader(r, head, enc)
	if err != nil {
		return err
	}
	in, err := newInput(text)
	if err != nil {
		return err
	}
	switch start := rawjson.SkipSpace(in.buf, 0); {
	case start == len(in.buf) && in.eof:
		return ErrEmpty
	case bytes.IndexByte(in.buf[:min(len(in.buf), 4)], 0) >= 0:
		return errorAt(1, "the file is not UTF-8 text; if it is UTF-16 with no byte-order mark, set csv_dialect_parameters.encoding to utf-16-le or utf-16-be")
	case isLines:
		return f.readJSONLines(in)
	case isJSON || anyFormat(ext) && looksLikeJSON(in.buf, start):
		return f.readJSON(in, f.opts.TopLevelAttribute)
	case ext == ".csv" && f.opts.CSV.Sep == "" && startsJSONObject(in.buf, start):
		return errorAt(1, "the file's name ends in .csv, but its content is JSON: rename it, or if it is a table, set csv_dialect_parameters.sep")
	}
	return f.readCSV(in, ext)
}

// peek returns the first bytes of r.
func peek(r *bufio.Reader) ([]byte, error) {
	head, err := r.Peek(64)
	if err == io.EOF {
		err = nil
	}
	return head, err
}

// anyFormat reports whether an extension says nothing about the format.
func anyFormat(ext string) bool { return ext == "" || ext == ".txt" || ext == ".dat" }

// sniff recognises content that must not be read as delimited text, whatever
// the file is called.
func sniff(head []byte) string {
	// In UTF-16 and UTF-32, these starts are the same letters between zeros.
	// Their byte-order marks are trimmed as invalid UTF-8.
	text := strings.ToLower(strings.TrimLeft(strings.ReplaceAll(string(head), "\x00", ""), "\ufeff\ufffd \t\r\n"))
	for _, known := range []struct{ start, ext string }{
		{"<!doctype html", ".html"}, {"<?xml", ".xml"}, {"<!--", ".xml"}, {"%pdf-", ".pdf"}, {"pk\x03\x04", ".xlsx"},
	} {
		if strings.HasPrefix(text, known.start) {
			return known.ext
		}
	}
	// Other tags may be a header, such as <TICKER>,<DATE>.
	if end := strings.IndexAny(text, "/> \t\r\n"); end > 0 && text[0] == '<' {
		switch tag := text[1:end]; tag[strings.IndexByte(tag, ':')+1:] {
		case "html", "head", "body", "table", "div", "br":
			return ".html"
		case "feed", "entry":
			return ".xml"
		}
	}
	if bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")) {
		return ".xls"
	}
	return ""
}

func unknownFormat(ext, evidence string) error {
	if ext == ".xlsx" {
		return permanent.Errorf("%s .xlsx, which needs the reader in package recordpub/xlsx", evidence)
	}
	return permanent.Errorf("unknown format: %s %s; the built-in formats are named .csv, .tsv, .json, .jsonl, .atom and .xml, and others need a reader", evidence, ext)
}

// looksLikeJSON tells JSON from a table whose first header is like [id].
func looksLikeJSON(b []byte, start int) bool {
	if c := rawjson.At(b, start); c != '[' {
		return c == '{'
	}
	c := rawjson.At(b, rawjson.SkipSpace(b, start+1))
	return c == 0 || strings.IndexByte(`{[]"-0123456789`, c) >= 0
}

// startsJSONObject reports whether b[i] starts {" or [{", as no header does.
func startsJSONObject(b []byte, i int) bool {
	if rawjson.At(b, i) == '[' {
		i = rawjson.SkipSpace(b, i+1)
	}
	return rawjson.At(b, i) == '{' && rawjson.At(b, rawjson.SkipSpace(b, i+1)) == '"'
}
