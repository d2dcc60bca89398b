package records

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/rawjson"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// sepLine is the first line by which a file tells Excel its separator.
var sepLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?i:"sep=([^\r\n"])"|sep=([^\r\n"]))[,;\t ]*(?:\r\n|\r|\n|$)`)
})

// separators returns those that the file may have, the likeliest first. It
// consumes a line that declares one.
func separators(in *input, opts *reader.CSV, ext string) (seps []string, declared bool) {
	if bytes.IndexByte(in.buf[:min(len(in.buf), 5)], '=') >= 0 {
		if m := sepLine().FindSubmatch(in.buf); m != nil && utf8.Valid(m[0]) {
			in.drop(len(m[0]))
			return []string{string(m[1]) + string(m[2])}, true
		}
	}
	if opts.Sep != "" {
		return []string{opts.Sep}, false
	}
	seps = []string{",", ";", "\t", "|"}
	if named := map[string]string{".tsv": "\t", ".tab": "\t", ".psv": "|"}[ext]; named != "" {
		seps = slices.Insert(slices.DeleteFunc(seps, func(s string) bool { return s == named }), 0, named)
	}
	return slices.DeleteFunc(seps, func(s string) bool {
		return strings.Contains(opts.QuoteChar+opts.EscapeChar+opts.Comment, s)
	}), false
}

// A reading is the top of a file under one dialect.
type reading struct {
	sample
	dialect *dialect
	broken  error // what stopped the sample short

	// The evidence for it, strongest first.
	matches int  // wanted columns that the header has
	splits  bool // the header has several cells
	prose   bool // but only where a space follows, as in a sentence
	faults  int  // the rows that do not fit it, weighted by how badly
	width   int

	fitting int // rows that have several cells, and not too many
}

// chooseDialect reads the top of the file with each separator, and returns the
// reading that makes most sense. The error says that two are equally good.
func chooseDialect(in *input, seps []string, opts *Options) (*reading, error) {
	var readings []*reading
	for i, sep := range seps {
		if i == 0 || bytes.Contains(in.buf, []byte(sep)) {
			readings = append(readings, readTop(in, sep, opts))
		}
	}
	// A name that promises tabs is believed if the header has any.
	if first := readings[0]; first.splits && first.dialect.sep != "," {
		return first, nil
	}
	slices.SortStableFunc(readings, compareReadings)
	best := readings[0]
	for _, other := range readings[1:] {
		if best.splits && other.rivals(best) {
			return best, errorAt(best.rows[0].line, "the separator could be %q or %q: set csv_dialect_parameters.sep", best.dialect.sep, other.dialect.sep)
		}
	}
	if len(seps) > 1 && opts.CSV.Header == nil {
		return best, best.doubtTitle(in.buf)
	}
	return best, nil
}

// rivals reports whether r is as good as the best reading, or finds more columns
// in as many rows and is worse only in that those rows are short.
func (r *reading) rivals(best *reading) bool {
	return compareReadings(r, best) == 0 || r.matches == best.matches && r.splits && r.prose == best.prose &&
		r.width > best.width && r.header == best.header && r.fitting >= best.fitting
}

// compareReadings puts the better reading first.
func compareReadings(a, b *reading) int {
	switch {
	case a.matches != b.matches:
		return b.matches - a.matches
	case a.splits != b.splits && a.splits:
		return -1
	case a.splits != b.splits:
		return 1
	case !a.splits:
		return 0 // one column: the likeliest separator stands
	case a.prose != b.prose && b.prose:
		return -1
	case a.prose != b.prose:
		return 1
	}
	return cmp.Or(a.faults-b.faults, b.width-a.width)
}

func readTop(in *input, sep string, opts *Options) *reading {
	trim := opts.CSV.SkipInitialSpace
	if trim != nil {
		return newReading(in, newDialect(&opts.CSV, sep, *trim, in.eol), opts)
	}
	if len(sep) == 1 && sep != " " && bytes.Contains(in.buf, []byte(sep+" ")) {
		if r := newReading(in, newDialect(&opts.CSV, sep, true, in.eol), opts); r.alwaysSpaced() {
			return r
		}
	}
	return newReading(in, newDialect(&opts.CSV, sep, false, in.eol), opts)
}

// alwaysSpaced reports whether a space follows every separator, the header's too.
func (r *reading) alwaysSpaced() bool {
	rows := r.rows[min(max(r.header, 0), len(r.rows)):]
	return len(rows) > 0 && rows[0].spaced && !slices.ContainsFunc(rows, func(r sampleRow) bool { return r.tight })
}

func newReading(in *input, d *dialect, opts *Options) *reading {
	r := &reading{dialect: d}
	s := splitter{dialect: d, counting: d.trim}
	for at, index := (cursor{0, in.line}), 0; at.pos < len(in.buf) && !r.full(&opts.CSV); {
		s.spaced, s.tight = 0, 0
		next, e := s.row(in.buf, at.pos)
		if next == len(in.buf) && !in.eof {
			break
		}
		if r.broken = s.quoteError(e, at.line); r.broken != nil {
			r.faults += 40 * sampleRows
			break
		}
		if !isFiller(s.cells) && !isRule(s.cells) {
			r.add(sampleRow{
				line: at.line, lastLine: at.line + max(s.lines-1, 0), index: index,
				end: next, stray: s.stray > 0, spaced: s.spaced > 0, tight: s.tight > 0,
			}, s.cells)
		}
		if len(s.cells) > 1 || !isBlank(s.cells) {
			index++ // pandas counts a row of separators, but not an empty line
		}
		at = cursor{next, at.line + s.lines}
	}
	r.findHeader(opts)
	r.weigh(opts)
	return r
}

func (r *reading) weigh(opts *Options) {
	first := max(r.header, 0)
	if first >= len(r.rows) {
		return
	}
	head := &r.rows[first]
	r.width = len(head.cells)
	if r.header >= 0 && len(opts.CSV.Names) == 0 {
		r.matches = head.matches(looseSet(opts.wanted()))
	} else if n := len(opts.CSV.Names); n > 0 && n == r.width {
		r.matches = n
	}
	// Each row passed over as a title counts against a reading too.
	r.faults += 20 * first
	split := 0
	for _, row := range r.rows[first:] {
		switch {
		case row.stray || row.extent > r.width:
			r.faults += 40
		case len(row.cells) == 1 && r.width > 1:
			r.faults += 30
		case 2*len(row.cells) <= r.width:
			r.faults += 10
		case len(row.cells) != r.width:
			r.faults++
		}
		if len(row.cells) > 1 {
			split++
			if !row.stray && row.extent <= r.width {
				r.fitting++
			}
		}
	}
	// With no header to go by, one row's stray semicolon does not make columns.
	r.splits = r.width > 1 && !head.stray && (r.header >= 0 || 2*split > len(r.rows))
	r.prose = r.dialect.sep == "," && r.width > 1 && (r.dialect.trim && split < len(r.rows)-first ||
		!slices.ContainsFunc(head.cells[1:], func(c rawjson.Value) bool { return rawjson.At(c.Bytes, 0) != ' ' }))
}

// cloneCells copies cells out of buffers that will be reused.
func cloneCells(cells []rawjson.Value) []rawjson.Value {
	size := 0
	for _, c := range cells {
		size += len(c.Bytes)
	}
	text, clones := make([]byte, 0, size), make([]rawjson.Value, len(cells))
	for i, c := range cells {
		text = append(text, c.Bytes...)
		clones[i] = rawjson.Value{Bytes: text[len(text)-len(c.Bytes):], Kind: c.Kind}
	}
	return clones
}
