package records

import (
	"bytes"
	"io"
	"unicode/utf8"
)

// maxRecordSize is the most bytes that one row or JSON record may take.
const maxRecordSize = 32 << 20

// blockSize is how much text a worker takes at a time: enough to make taking
// turns cheap, and little enough to stay in its core's cache. Tests lower it.
var blockSize = 256 << 10

// An input is a window on a file's text.
type input struct {
	r     io.Reader
	buf   []byte // read and not yet consumed
	store []byte // the allocation that buf is part of
	eof   bool   // nothing follows buf
	line  int    // on which buf starts
	eol   byte   // the byte by which lines are counted
}

// headSize is how much text the choices of dialect and header can draw on.
var headSize = 64 << 10

func newInput(r io.Reader) (*input, error) {
	in := &input{r: r, line: 1, eol: '\n'}
	err := in.fill(headSize)
	if bytes.Count(in.buf, []byte{'\r'}) > 2*bytes.Count(in.buf, []byte{'\n'}) {
		in.eol = '\r'
	}
	return in, err
}

// fill reads until buf has n bytes or the file ends.
func (in *input) fill(n int) error {
	have := len(in.buf)
	if have >= n || in.eof {
		return nil
	}
	if len(in.store) < n {
		in.store = make([]byte, n)
	}
	copy(in.store, in.buf)
	got, err := readFull(in.r, in.store[have:n])
	in.buf = in.store[:have+got]
	if in.eof = err == io.EOF; in.eof { //nolint:errorlint // as io.Reader has it
		return nil
	}
	return err
}

// grow reads more, because buf holds no whole record. hint names a likely cause
// of reaching the limit.
func (in *input) grow(hint string) error {
	if len(in.buf) > maxRecordSize {
		return errorAt(in.line, "a record is larger than %d MiB, which is the limit%s", maxRecordSize>>20, hint)
	}
	return in.fill(min(max(2*len(in.buf), blockSize), maxRecordSize+1))
}

// drop consumes n bytes.
func (in *input) drop(n int) {
	in.line += countLines(in.buf[:n], in.eol)
	in.buf = in.buf[n:]
}

// sendText moves the first n bytes of in to a worker.
func (f *feed) sendText(in *input, n int, parse parser) error {
	f.data, f.line, f.parse = in.buf[:n], in.line, parse
	in.drop(n)
	spare := f.store
	if len(spare) < len(in.buf) || len(spare) > 4*max(blockSize, len(in.buf)) {
		spare = make([]byte, max(blockSize, len(in.buf)))
	}
	f.store, in.store, in.buf = in.store, spare, spare[:copy(spare, in.buf)]
	return f.send()
}

func countLines(b []byte, eol byte) int { return bytes.Count(b, []byte{eol}) }

// checkUTF8 checks text that starts on the given line.
func checkUTF8(b []byte, line int, eol byte) error {
	if utf8.Valid(b) {
		return nil
	}
	i := 0
	for {
		r, size := utf8.DecodeRune(b[i:])
		if r == utf8.RuneError && size == 1 {
			return errorAt(line+countLines(b[:i], eol),
				"the text is not valid in its encoding, which is UTF-8 unless csv_dialect_parameters.encoding names another, such as cp1252 or latin-1")
		}
		i += size
	}
}
