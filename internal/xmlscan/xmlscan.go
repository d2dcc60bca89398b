// Package xmlscan reads XML as a stream of elements without allocating, several
// times faster than encoding/xml, which it is fuzzed against.
//
// It is strict wherever data could be lost or misread: unbalanced tags, a
// document that is cut short, unknown entities and invalid text are errors. It
// lets pass what is harmless, such as control characters. Names are matched
// without their prefix, and no DTD or external entity is ever read.
package xmlscan

import (
	"bytes"
	"context"
	"fmt"
	"io"
)

// Limits on a document.
const (
	// MaxDepth is how deeply elements may nest.
	MaxDepth = 256
	// MaxTokenSize is the size of the largest tag, comment or element's text.
	MaxTokenSize = 32 << 20

	maxAttrs   = 1024
	bufferSize = 64 << 10
)

// A Token is a kind of thing that [Scanner.Next] finds.
type Token uint8

// The kinds of token. An empty element is a Start and an End.
const (
	Done  Token = iota // the end of the document, or an error
	Start              // a start tag
	End                // an end tag
	Text               // a piece of an element's text
)

// A Scanner reads one document. The slices that it returns last until it moves
// on. After an error it finds nothing more, so callers need to check only once.
type Scanner struct {
	ctx context.Context
	r   io.Reader
	err error

	encoding string // as errors name it
	legacy   bool   // whether U+FFFD can only be a decoder's mark for a bad byte

	buf   []byte
	start int // of the current token in buf
	pos   int // of the next
	eof   bool

	line    int // that buf[counted] is on
	counted int

	open     []byte // the names of the open elements, end to end
	offsets  []int  // of each in open
	rooted   bool   // whether the root has begun
	empty    bool   // whether the current start tag closed itself
	name     []byte
	attrs    []attr
	text     []byte
	unescape []byte // backs the text and attributes that differ from their source
}

type attr struct{ name, value []byte }

// New returns a scanner of r. The encoding is that of the document's byte-order
// mark, or else of its declaration, or else the named one, or else UTF-8.
func New(ctx context.Context, r io.Reader, encoding string) *Scanner {
	s := &Scanner{ctx: ctx, r: r, line: 1, buf: make([]byte, 0, bufferSize)}
	s.fill()
	s.decode(encoding)
	return s
}

// Err returns the first error.
func (s *Scanner) Err() error { return s.err }

// Failf records an error at the current line, unless there is one already.
func (s *Scanner) Failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("line %d: %w", s.Line(), fmt.Errorf(format, args...))
	}
}

// Line returns the line on which the current token begins.
func (s *Scanner) Line() int {
	// Lines end in LF, CRLF or CR, and no token ends between a CR and its LF.
	passed := s.buf[s.counted:s.start]
	s.line += max(bytes.Count(passed, []byte("\n")), bytes.Count(passed, []byte("\r")))
	s.counted = s.start
	return s.line
}

// Depth returns the number of open elements, which after a Start includes it.
func (s *Scanner) Depth() int { return len(s.offsets) }

// Name returns the name in the current start tag.
func (s *Scanner) Name() []byte { return s.name }

// Attr returns the value of an attribute of the current start tag, or nil.
func (s *Scanner) Attr(name string) []byte {
	for i := range s.attrs {
		if string(s.attrs[i].name) == name {
			return s.attrs[i].value
		}
	}
	return nil
}

// Text returns the current piece of text.
func (s *Scanner) Text() []byte { return s.text }

// Child moves to the start of the next child of the element that is open at
// depth, passing over whatever is unread of the last one. It reports false at
// that element's end. The root is the child at depth 0.
func (s *Scanner) Child(depth int) bool {
	for s.Depth() >= depth {
		switch s.Next() {
		case Done:
			return false
		case Start:
			if s.Depth() == depth+1 {
				return true
			}
		}
	}
	return false
}

// AppendText reads to the end of the element that has just started, and appends
// all the text within it.
func (s *Scanner) AppendText(dst []byte) []byte {
	for depth := s.Depth(); s.Depth() >= depth; {
		switch s.Next() {
		case Done:
			return dst
		case Text:
			if dst = append(dst, s.text...); len(dst) > MaxTokenSize {
				s.Failf("a text is over the limit of %d MiB", MaxTokenSize>>20)
			}
		}
	}
	return dst
}

// Finish reads what is left of the document, and returns the first error.
func (s *Scanner) Finish() error {
	for {
		if s.Next() == Done {
			return s.err
		}
	}
}

// Next moves to the next token.
func (s *Scanner) Next() Token {
	if s.empty && s.err == nil {
		s.empty = false
		s.pop()
		return End
	}
	for s.err == nil {
		s.start = s.pos
		token, size := s.scan(s.buf[s.pos:])
		s.pos += size
		switch {
		case s.err != nil:
		case token != Done:
			return token
		case size > 0:
		case !s.eof:
			s.fill()
		case s.Depth() > 0:
			s.Failf("the XML ends inside <%.40s>: the file is cut short", s.innermost())
		case s.pos < len(s.buf):
			s.Failf("the XML ends inside a tag: the file is cut short")
		case !s.rooted:
			s.Failf("there is no XML element")
		default:
			return Done
		}
	}
	return Done
}

// fill drops what has been read and tops the buffer up. It at least doubles what
// is left, so a long token is scanned only a few times.
func (s *Scanner) fill() {
	s.Line()
	rest := s.buf[s.start:]
	if len(rest) >= MaxTokenSize {
		s.Failf("a tag or text is over the limit of %d MiB", MaxTokenSize>>20)
		return
	}
	if len(rest) > cap(s.buf)/2 {
		s.buf = make([]byte, 0, min(2*cap(s.buf), MaxTokenSize))
	}
	s.buf = append(s.buf[:0], rest...)
	s.start, s.pos, s.counted = 0, 0, 0
	err := s.ctx.Err()
	for err == nil && len(s.buf) < cap(s.buf) {
		var n int
		n, err = s.r.Read(s.buf[len(s.buf):cap(s.buf)])
		s.buf = s.buf[:len(s.buf)+n]
	}
	if s.eof = err == io.EOF; !s.eof { //nolint:errorlint // A wrapped EOF is a failure, not the end.
		s.err = err
	}
}

func (s *Scanner) innermost() []byte { return s.open[s.offsets[len(s.offsets)-1]:] }

func (s *Scanner) pop() {
	last := len(s.offsets) - 1
	s.open, s.offsets = s.open[:s.offsets[last]], s.offsets[:last]
}
