package records

import (
	"bytes"
	"unicode"

	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/rawjson"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// A sample is the first rows of a table that are not blank, from any format.
type sample struct {
	rows   []sampleRow
	size   int   // roughly, in bytes
	sheet  bool  // rows have no width of their own, as delimited ones do
	header int   // an index in rows, past its end if there is none there, or -1 for no header
	doubt  error // why the header that was found cannot be relied on
}

type sampleRow struct {
	cells          []rawjson.Value
	line, lastLine int
	index          int // as the header setting counts rows
	filled         int // cells that are not blank
	extent         int // cells up to the last of them

	// For delimited text:
	end                  int
	stray, spaced, tight bool // as in splitter
}

// The most that a sample holds once it has the header.
const (
	sampleRows = 100
	sampleSize = 1 << 20
)

func (s *sample) add(row sampleRow, cells []rawjson.Value) {
	row.cells = cloneCells(cells)
	for i, c := range cells {
		if s.size += 32 + len(c.Bytes); !isBlank(cells[i : i+1]) {
			row.filled, row.extent = row.filled+1, i+1
		}
	}
	s.rows = append(s.rows, row)
}

func (s *sample) full(opts *reader.CSV) bool {
	n := len(s.rows)
	if n < 3 || opts.Header != nil && s.rows[n-3].index < *opts.Header {
		return false
	}
	return n >= sampleRows || s.size >= sampleSize
}

// findHeader sets header: by the settings, else by the names that the caller
// wants, else by the shape of the rows.
func (s *sample) findHeader(opts *Options) {
	switch csv := &opts.CSV; {
	case csv.Header != nil:
		for s.header < len(s.rows) && s.rows[s.header].index < *csv.Header {
			s.header++
		}
	case csv.NoHeader || len(csv.Names) > 0:
		s.header = -1
	case len(s.rows) > 0:
		s.header = s.afterTitles()
		wanted := looseSet(opts.wanted())
		best := s.rows[s.header].matches(wanted)
		for i := 0; i < len(s.rows) && best < len(wanted); i++ {
			// A record that happens to hold a wanted name is not a header.
			if n := s.rows[i].matches(wanted); n > best && (i < s.header || s.canBeHeader(i, n)) {
				s.header, best = i, n
			}
		}
		s.doubt = s.doubtHeader(wanted, best)
	}
}

func (s *sample) canBeHeader(i, matches int) bool {
	return matches > 1 || s.rows[i].isLabels() && (s.rows[i].filled > s.rows[s.header].filled || s.contrast(i))
}

func looseSet(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[mapping.Loose(name)] = true
	}
	return set
}

// matches counts the wanted names that the row has.
func (r *sampleRow) matches(wanted map[string]bool) int {
	if len(wanted) == 0 {
		return 0
	}
	found := map[string]bool{}
	for _, c := range r.cells {
		if name := mapping.Loose(string(c.Bytes)); wanted[name] {
			found[name] = true
		}
	}
	return len(found)
}

const (
	// mostTitleCells is how many cells the titles may have, beyond one a row.
	mostTitleCells = 20
	// mostPreambleRows is how many titles as wide as the table are looked for.
	mostPreambleRows = 6
)

// afterTitles returns the first row that is not a title. Mistaking the header
// for a title would lose a record in silence, so a row is a title only on good
// evidence; otherwise it is the header, and wider rows are reported.
func (s *sample) afterTitles() int {
	width := s.usualWidth()
	header := 0
	narrow := true         // every row so far is too narrow to head the usual rows
	preamble := true       // they start with a word, and are pairs or captions but for the first
	var filled, extent int // the most so far
	for h, busy := 1, 0; h < len(s.rows); h++ {
		above, row := &s.rows[h-1], &s.rows[h]
		if busy += above.filled - 1; busy > mostTitleCells {
			break // that is a table of its own
		}
		filled, extent = max(filled, above.filled), max(extent, above.extent)
		narrow = narrow && s.isNarrow(above, width)
		preamble = preamble && classify(above.cells[0]) <= classText && (h == 1 || above.filled <= 2 || above.isCaption())
		switch {
		case preamble && s.startsAfresh(h) &&
			(row.filled > filled || row.filled == filled && !s.rows[header].isLabels() || row.filled > 1 && s.rows[header].isCaption()):
		case row.filled <= filled || !row.isLabels():
			continue
		case s.followsGap(h) && (row.extent > extent || narrow) && (filled == 1 || h+1 < len(s.rows)):
		case narrow && s.contrast(h):
		case (narrow || h == 1) && s.followsTitle(h):
		default:
			continue
		}
		if header = h; !s.isNarrow(row, width) {
			break
		}
	}
	return header
}

// startsAfresh reports whether row h has a blank line above it, and is labels
// above numbers or dates.
func (s *sample) startsAfresh(h int) bool {
	return s.rows[h].isLabels() && s.contrast(h) && s.followsGap(h)
}

// followsGap reports whether a blank line sets row h apart from those above, in
// a file that does not have one after every row.
func (s *sample) followsGap(h int) bool {
	gap := func(i int) int { return s.rows[i].line - s.rows[i-1].lastLine }
	for i := h + 1; i < len(s.rows); i++ {
		if gap(h) > 1 && gap(i) < gap(h) {
			return true
		}
	}
	return gap(h) > 1 && h+1 == len(s.rows)
}

// followsTitle reports whether the row above h is too sparse to be its header.
func (s *sample) followsTitle(h int) bool {
	above, row, below := &s.rows[h-1], &s.rows[h], s.rows[h+1:]
	padded := s.sheet || len(above.cells) >= row.extent
	fitting := 0
	for _, next := range below {
		for k, c := range next.cells[:min(len(next.cells), row.extent)] {
			if len(c.Bytes) > 0 && bytes.Equal(c.Bytes, row.cells[k].Bytes) {
				return false // values recur, and labels do not
			}
		}
		if len(next.cells) > 1 && next.extent <= len(row.cells) {
			fitting++
		}
	}
	if !padded && 2*fitting <= len(below) {
		return false
	}
	prose := above.filled == 1 && bytes.ContainsAny(bytes.TrimSpace(above.cells[above.extent-1].Bytes), " :#")
	return 3*above.filled <= row.filled || 2*above.filled <= row.filled && (prose || !padded && row.filled > 2)
}

// usualWidth returns the commonest extent among rows that have several cells,
// or 1 if such rows are the exception.
func (s *sample) usualWidth() int {
	// Unless all rows are padded alike, those of one length belong together,
	// whether or not their last cells are filled.
	byLength := map[int]int{}
	for _, row := range s.rows {
		byLength[len(row.cells)] = max(byLength[len(row.cells)], row.extent)
	}
	votes, width, wide, narrow := map[int]int{}, 1, 0, 0
	for _, row := range s.rows {
		extent := row.extent
		if len(byLength) > 1 && !s.sheet {
			extent = byLength[len(row.cells)]
		}
		if row.filled > 1 {
			if votes[extent]++; votes[extent] > votes[width] || votes[extent] == votes[width] && extent > width && row.isLabels() {
				width = extent
			}
		}
		if len(row.cells) > 1 {
			wide++
		} else if wide > 0 && !s.sheet {
			narrow++
		}
	}
	if narrow >= wide {
		return 1
	}
	return width
}

// isNarrow reports whether a row has too little in it to be the header of a
// table of the given width.
func (s *sample) isNarrow(row *sampleRow, width int) bool {
	switch {
	case row.filled >= width:
		return false
	case row.filled == width-1 && row.extent == width: // such as pandas' unnamed index column
		return false
	case !s.sheet && len(row.cells) < width:
		return true
	}
	return 2*row.filled <= width
}

// The classes of cell.
const (
	classBlank = iota
	classText
	classNumber
	classDate
)

func classify(v rawjson.Value) int {
	text := bytes.TrimSpace(v.Bytes)
	switch {
	case len(text) == 0:
		return classBlank
	case v.Kind == rawjson.Date:
		return classDate
	case v.Kind == rawjson.Number || v.Kind == rawjson.Bool:
		return classNumber
	case !bytes.ContainsAny(text, "0123456789") || bytes.ContainsFunc(text, func(r rune) bool { return unicode.IsLetter(r) && r != 'T' && r != 'Z' }):
		return classText
	case text[0] == 'T' || text[0] == 'Z':
		return classText
	case bytes.ContainsAny(text[1:], "-/:") || bytes.Count(text, []byte{'.'}) == 2:
		return classDate
	}
	return classNumber
}

func isYear(v rawjson.Value) bool {
	text := string(bytes.TrimSpace(v.Bytes))
	return len(text) == 4 && text >= "1800" && text < "2200" && rawjson.IsNumber([]byte(text))
}

// isLabels reports whether every cell is text or a year.
func (r *sampleRow) isLabels() bool {
	for _, c := range r.cells {
		if classify(c) > classText && !isYear(c) {
			return false
		}
	}
	return true
}

// isCaption reports whether the row starts like "Company:" or "# note".
func (r *sampleRow) isCaption() bool {
	first := bytes.TrimSpace(r.cells[0].Bytes)
	return bytes.HasSuffix(first, []byte(":")) || len(first) > 1 && first[0] == '#'
}

// contrast reports whether row i has text above a number or date.
func (s *sample) contrast(i int) bool {
	if i+1 == len(s.rows) {
		return false
	}
	below := s.rows[i+1].cells
	for k, c := range s.rows[i].cells {
		if k < len(below) && classify(c) == classText && classify(below[k]) > classText {
			return true
		}
	}
	return false
}
