package records

import (
	"bytes"
	"cmp"

	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/rawjson"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// A dialect is the syntax of delimited text.
type dialect struct {
	sep                    string
	quote, escape, comment int       // bytes, or none
	trim                   bool      // spaces at the start of a cell are dropped
	eol                    byte      // by which lines are counted; CR and LF both end a row
	stops                  [256]bool // the bytes at which an unquoted cell may end
	seps, comments         uint64    // those bytes, repeated through a word
}

const (
	none   = -1
	blanks = `\s+` // as a separator
)

func newDialect(opts *reader.CSV, sep string, trim bool, eol byte) *dialect {
	mark := func(s string) int {
		if s == "" {
			return none
		}
		return int(s[0])
	}
	d := &dialect{
		sep: sep, trim: trim || sep == blanks, eol: eol,
		quote: mark(cmp.Or(opts.QuoteChar, `"`)), escape: mark(opts.EscapeChar), comment: mark(opts.Comment),
	}
	if opts.NoQuotes {
		d.quote = none
	} else if d.escape == d.quote {
		d.escape = none
	}
	d.seps, d.comments = uint64(sep[0])*rawjson.Ones, uint64(max(d.comment, 0))*rawjson.Ones
	stops := []int{'\r', '\n', d.escape, d.comment, int(sep[0])}
	if sep == blanks {
		stops = append(stops[:4], ' ', '\t')
	}
	for _, c := range stops {
		if c != none {
			d.stops[c] = true
		}
	}
	return d
}

// simple reports whether a cell is plain text unless it has a byte that JSON
// must escape.
func (d *dialect) simple() bool {
	return len(d.sep) == 1 && (d.sep != " " || !d.trim) && (d.quote == '"' || d.quote == none) && (d.escape == '\\' || d.escape == none)
}

// How a row ended.
type ending uint8

const (
	atNewline ending = iota
	atEnd            // of the text
	inQuotes         // at the end of the text, inside quotes
)

// A splitter cuts rows into cells. Its fields describe the latest row.
type splitter struct {
	*dialect
	cells  []rawjson.Value // they refer to the text or to arena
	arena  []byte
	lines  int  // line ends in the row, its own included
	excess bool // there is text in cells past the limit, which are not kept

	// stray is the first cell, from 1, that goes on after its closing quote.
	// If that quote is on a later line than the opening one, rows may have been
	// swallowed, and runaway is set.
	stray   int
	runaway bool

	// With counting set, and when trimming, these count the unquoted cells that
	// do and do not start with a space.
	counting      bool
	spaced, tight int
}

// row splits the row that starts at b[i] and returns the start of the next.
func (s *splitter) row(b []byte, i int) (int, ending) {
	s.arena, s.lines, s.excess, s.stray, s.runaway = s.arena[:0], 0, false, 0, false
	s.cells = s.cells[:0]
	for fast := s.simple() && !s.counting; ; {
		if fast {
			var ended bool
			if i, ended = s.plainCells(b, i); ended {
				return s.endLine(b, i), atNewline
			}
		}
		v, end, closed := s.cell(b, i)
		if len(s.cells) < mapping.MaxFields {
			s.cells = append(s.cells, v)
		} else if len(v.Bytes) > 0 {
			s.excess = true
		}
		if !closed {
			return len(b), inQuotes
		}
		if end < len(b) && int(b[end]) == s.comment {
			for end < len(b) && !isNewline(b[end]) {
				end++
			}
		}
		switch {
		case end == len(b):
			return end, atEnd
		case isNewline(b[end]):
			return s.endLine(b, end), atNewline
		}
		i = end + s.sepAt(b, end)
	}
}

// plainCells takes cells that need no attention, looking at eight bytes at a
// time. It stops at the row's line end, or at the start of another kind of cell.
func (s *splitter) plainCells(b []byte, i int) (next int, ended bool) {
	for {
		end := i
		if rawjson.At(b, i) != '"' {
			first := len(s.cells)
			if i, end = s.bareCells(b, i); s.trim {
				i = s.trimCells(b, i, first)
				end = max(end, i)
			}
		}
		// That leaves the row's last cell, or a quoted one.
		start := i
		after := end
		if end == i && s.quote != none && rawjson.At(b, i) == '"' {
			start, end = i+1, rawjson.PlainEnd(b, i+1)
			if after = end + 1; rawjson.At(b, end) != '"' {
				return i, false
			}
		}
		c := rawjson.At(b, after)
		if c != s.sep[0] && !isNewline(c) || len(s.cells) >= mapping.MaxFields {
			return i, false
		}
		s.cells = append(s.cells, rawjson.Value{Bytes: b[start:end], Kind: rawjson.Plain})
		if c != s.sep[0] {
			return after, true
		}
		i = after + 1
	}
}

// bareCells takes the cells that end in a separator and hold nothing special.
// It returns the start of the next cell, and how far that is plain.
func (s *splitter) bareCells(b []byte, start int) (next, end int) {
	cells, n := s.cells[:min(cap(s.cells), mapping.MaxFields)], len(s.cells)
	sep, i := s.sep[0], start
scan:
	for ; i+8 <= len(b); i += 8 {
		w := rawjson.Word(b, i)
		for marks := rawjson.NeedEscapeOr(w, s.seps, s.comments); marks != 0; marks &= marks - 1 {
			end := i + rawjson.First(marks)
			if b[end] != sep || uint(n) >= uint(len(cells)) {
				if c := b[end]; c >= ' ' && c != '"' && c != '\\' && !s.stops[c] {
					continue // marked only for following a mark
				}
				i = end
				break scan
			}
			cells[n] = rawjson.Value{Bytes: b[start:end], Kind: rawjson.Plain}
			n, start = n+1, end+1
		}
	}
	s.cells = s.cells[:n]
	return start, i
}

// trimCells drops the spaces that start the cells from first on, and the one at b[i].
func (s *splitter) trimCells(b []byte, i, first int) int {
	for k := first; k < len(s.cells); k++ {
		for c := &s.cells[k]; rawjson.At(c.Bytes, 0) == ' '; {
			c.Bytes = c.Bytes[1:]
		}
	}
	for rawjson.At(b, i) == ' ' {
		i++
	}
	return i
}

func isNewline(c byte) bool { return c == '\n' || c == '\r' }

func (s *splitter) endLine(b []byte, i int) int {
	if b[i] == '\r' && rawjson.At(b, i+1) == '\n' {
		s.lines++
		return i + 2
	}
	if b[i] == s.eol {
		s.lines++
	}
	return i + 1
}

// sepAt returns the size of the separator at b[i], or 0.
func (d *dialect) sepAt(b []byte, i int) int {
	if d.sep != blanks {
		if len(b)-i >= len(d.sep) && string(b[i:i+len(d.sep)]) == d.sep {
			return len(d.sep)
		}
		return 0
	}
	return len(b[i:]) - len(bytes.TrimLeft(b[i:], " \t"))
}

// endsCell reports whether an unquoted cell ends at b[i].
func (d *dialect) endsCell(b []byte, i int) bool {
	return i == len(b) || isNewline(b[i]) || int(b[i]) == d.comment || d.sepAt(b, i) > 0
}

// cell reads any cell, and returns the index at which it ends.
func (s *splitter) cell(b []byte, i int) (v rawjson.Value, end int, closed bool) {
	start := i
	for s.trim && i < len(b) && (b[i] == ' ' || b[i] == '\t' && s.sep == blanks) {
		i++
	}
	if i < len(b) && int(b[i]) == s.quote {
		return s.quoted(b, i)
	}
	text, end := s.bare(b, i)
	if len(s.cells) > 0 && i > start {
		s.spaced++
	} else if len(s.cells) > 0 && len(text) > 0 {
		s.tight++
	}
	return rawjson.Value{Bytes: text, Kind: rawjson.Text}, end, true
}

// bare reads unquoted text, in which quotes are ordinary characters.
func (s *splitter) bare(b []byte, i int) (text []byte, end int) {
	mark, stops := len(s.arena), &s.stops
	for end = i; ; end++ {
		for end < len(b) && !stops[b[end]] {
			end++
		}
		if s.endsCell(b, end) {
			return s.join(mark, b[i:end]), end
		}
		if int(b[end]) == s.escape && end+1 < len(b) {
			s.arena = append(s.arena, b[i:end]...)
			end++
			if i = end; b[end] == '\r' && rawjson.At(b, end+1) == '\n' {
				end++
			}
			s.lines += countLines(b[i:end+1], s.eol)
		}
	}
}

// join returns the pieces gathered in the arena since mark, followed by last.
func (s *splitter) join(mark int, last []byte) []byte {
	if len(s.arena) == mark {
		return last
	}
	s.arena = append(s.arena, last...)
	return s.arena[mark:]
}

func (s *splitter) quoted(b []byte, open int) (v rawjson.Value, end int, closed bool) {
	mark, piece := len(s.arena), open+1 // piece starts the text not yet gathered
	q := open                           // the next quote
	for i := piece; ; {
		if q < i {
			n := bytes.IndexByte(b[i:], byte(s.quote))
			if n < 0 {
				return v, len(b), false
			}
			q = i + n
		}
		drop := q
		if s.escape != none {
			if n := bytes.IndexByte(b[i:q], byte(s.escape)); n >= 0 {
				drop = i + n
			}
		}
		if drop == q && int(rawjson.At(b, q+1)) != s.quote {
			break
		}
		s.arena = append(s.arena, b[piece:drop]...)
		piece, i = drop+1, drop+2
	}
	v = rawjson.Value{Bytes: s.join(mark, b[piece:q]), Kind: rawjson.Text}
	s.lines += countLines(b[open:q], s.eol)
	for end = q + 1; !s.endsCell(b, end); end++ {
		if b[end] != ' ' && b[end] != '\t' {
			return s.afterQuote(b, open, q)
		}
	}
	return v, end, true
}

// afterQuote handles a cell that goes on after its closing quote. Text such as
// "Big" Jim is taken as it stands. Anything else was probably quoted wrongly.
func (s *splitter) afterQuote(b []byte, open, q int) (v rawjson.Value, end int, closed bool) {
	rest, end := s.bare(b, q+1)
	inside := b[open:q]
	runaway := bytes.ContainsAny(inside, "\r\n")
	if runaway || bytes.Contains(inside, []byte(s.sep)) || bytes.IndexByte(rest, byte(s.quote)) >= 0 || b[q-1] == '\\' || int(b[q-1]) == s.quote {
		s.stray, s.runaway = cmp.Or(s.stray, len(s.cells)+1), s.runaway || runaway
	}
	return rawjson.Value{Bytes: b[open:end], Kind: rawjson.Text}, end, true
}
