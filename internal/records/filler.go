package records

import (
	"bytes"
	"slices"
	"strings"

	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// This file tells which rows of a table are not records.

// isBlank reports whether a row has only white space.
func isBlank(cells []rawjson.Value) bool {
	for _, c := range cells {
		if len(c.Bytes) > 0 && (c.Bytes[0]-'!' <= '~'-'!' || len(bytes.TrimSpace(c.Bytes)) > 0) {
			return false
		}
	}
	return true
}

// isFiller reports whether a row is blank, an end mark, or the fence around a
// table copied from Markdown.
func isFiller(cells []rawjson.Value) bool {
	return isBlank(cells) || isEndMark(cells) || len(cells) == 1 && string(cells[0].Bytes) == "```"
}

// isEndMark reports whether a row is only the mark with which DOS ended a file.
func isEndMark(cells []rawjson.Value) bool {
	return len(cells) == 1 && string(cells[0].Bytes) == "\x1a"
}

// isRule reports whether a row is a line such as SQL tools and Markdown draw
// under a header. Dashes that stand for missing values are shorter.
func isRule(cells []rawjson.Value) bool {
	long, least := false, 3
	if len(cells) == 1 {
		least = 4
	}
	for _, c := range cells {
		// The first test is the quicker, and settles nearly every row.
		if first := rawjson.At(c.Bytes, 0); first|0x20-'a' < 26 || first-'0' < 10 || len(bytes.TrimLeft(c.Bytes, "-=+:| ")) > 0 {
			return false
		}
		long = long || bytes.Count(c.Bytes, []byte("-"))+bytes.Count(c.Bytes, []byte("=")) >= least
	}
	return long
}

// A headerMatcher recognises the header where joined files repeat it.
type headerMatcher struct {
	names, sorted []string // folded
	// sizes has, for each first byte in either case, a bit for the size of each
	// name. One look at it rules out nearly every row.
	sizes [256]uint64
}

func newHeaderMatcher(header []string) *headerMatcher {
	m := new(headerMatcher)
	for _, name := range header {
		if m.names = append(m.names, mapping.Fold(name)); name != "" {
			m.sizes[name[0]|0x20] |= 1 << (len(name) % 64)
		}
	}
	m.sorted = slices.Sorted(slices.Values(m.names))
	return m
}

// match reports whether a row has the header's names, whatever their case, and
// whether it has them in the header's order.
func (m *headerMatcher) match(cells []rawjson.Value) (isHeader, inOrder bool) {
	if len(cells) != len(m.names) || len(cells) < 2 {
		return false, false
	}
	for _, c := range cells[1:] {
		text := c.Bytes
		if len(text) > 0 && (text[0] <= ' ' || text[len(text)-1]-'!' > '~'-'!') {
			text = bytes.TrimSpace(text)
		}
		if len(text) > 0 && m.sizes[text[0]|0x20]>>(len(text)%64)&1 == 0 || len(text) == 0 && m.sorted[0] != "" {
			return false, false
		}
	}
	names := make([]string, len(cells))
	for i, c := range cells {
		name := mapping.Tidy(string(c.Bytes))
		if i == 0 { // After a byte-order mark, quotes were read as text.
			name = strings.Trim(name, `"`)
		}
		names[i] = mapping.Fold(name)
		if _, known := slices.BinarySearch(m.sorted, names[i]); !known {
			return false, false
		}
	}
	inOrder = slices.Equal(names, m.names)
	slices.Sort(names)
	return slices.Equal(names, m.sorted), inOrder
}

// isTotals reports whether a row is a word for a total, and then only numbers.
func isTotals(cells []rawjson.Value) bool {
	words := []string{"total", "totals", "grand total", "total general", "total général", "totaal", "eindtotaal", "totale", "sum", "summe", "gesamt", "gesamtergebnis"}
	labelled, numbers := false, 0
	for _, c := range cells {
		switch class := classify(c); {
		case class == classBlank:
		case !labelled && slices.Contains(words, mapping.Fold(strings.TrimRight(string(c.Bytes), ": "))):
			labelled = true
		case labelled && class != classText: // Grouped digits can pass for a date.
			numbers++
		default:
			return false
		}
	}
	return numbers > 0
}

// isUnits reports whether row i has only short texts with no digits, each above a
// column of nothing but numbers or dates.
func (s *sample) isUnits(i int) bool {
	const longest = 16
	if i+2 >= len(s.rows) || s.rows[s.header].filled < 2 {
		return false
	}
	for k, c := range s.rows[i].cells {
		if classify(c) == classBlank {
			continue
		}
		if len(c.Bytes) > longest || classify(c) != classText || bytes.ContainsAny(c.Bytes, "0123456789") || slices.Contains(pandasNulls, string(c.Bytes)) {
			return false
		}
		var under [classDate + 1]int
		for _, row := range s.rows[i+1:] {
			if k < row.extent {
				under[classify(row.cells[k])]++
			}
		}
		if under[classText] > 0 || under[classNumber]+under[classDate] < 2 {
			return false
		}
	}
	return true
}
