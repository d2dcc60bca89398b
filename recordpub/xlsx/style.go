package xlsx

import (
	"regexp"
	"strings"

	"github.com/runbridge/runbridge/internal/xmlscan"
)

// A style says what a cell's number stands for. A workbook has no other record
// of that than the format that the number is shown in.
type style uint8

const (
	plainNumber style = iota
	calendarDate
	timeOfDay
	elapsedTime
)

func (b *workbook) readStyles(xml *xmlscan.Scanner) {
	var ids []int
	custom := map[int]style{}
	for xml.Child(1) {
		for list := string(xml.Name()); (list == "numFmts" || list == "cellXfs") && xml.Child(2); {
			if id := parseIndex(xml.Attr("numFmtId")); list == "numFmts" {
				custom[id] = styleOfCode(string(xml.Attr("formatCode")))
			} else {
				ids = append(ids, id)
			}
			limit(xml, len(ids)+len(custom), maxItems, "formats")
		}
	}
	for _, id := range ids {
		s, ok := custom[id]
		if !ok {
			s = builtInStyle(id)
		}
		b.styles = append(b.styles, s)
	}
}

// builtInStyle covers the formats that a workbook need not spell out. Those
// from 27 to 36 and from 50 are East Asian and Thai.
func builtInStyle(id int) style {
	switch {
	case id == 46 || id == 79:
		return elapsedTime
	case 18 <= id && id <= 21, id == 32, id == 33, id == 45, id == 47, id == 75, id == 76, id == 78, id == 80:
		return timeOfDay
	case 14 <= id && id <= 22, 27 <= id && id <= 36, 50 <= id && id <= 58, 71 <= id && id <= 81:
		return calendarDate
	}
	return plainNumber
}

var (
	// literals are quoted text, an escaped character, and padding.
	literals = regexp.MustCompile(`"[^"]*"|[\\_*].`)
	elapsed  = regexp.MustCompile(`\[(h+|m+|s+)\]`)
	// decoration is a colour, locale or condition, or a fraction of a second.
	decoration = regexp.MustCompile(`\[[^\]]*\]|[.,]0+`)
	numeric    = regexp.MustCompile(`[0#?@]|general|standard`)
	surelyTime = regexp.MustCompile(`yy|h:m|m:s`)
)

func styleOfCode(code string) style {
	code = literals.ReplaceAllString(strings.ToLower(code), "")
	if elapsed.MatchString(code) {
		return elapsedTime
	}
	// Later sections are for negative numbers, zero and text.
	code, _, _ = strings.Cut(decoration.ReplaceAllString(code, ""), ";")
	switch {
	case numeric.MatchString(code) && !surelyTime.MatchString(code):
		return plainNumber // Any letters are a unit that nobody quoted.
	case strings.ContainsAny(code, "yd"):
		return calendarDate
	case strings.ContainsAny(code, "hs"):
		return timeOfDay
	case strings.Contains(code, "m"):
		return calendarDate
	}
	return plainNumber
}
