package xlsx

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/xmlscan"
)

// maxTableSize bounds the memory that a workbook's distinct texts take.
const maxTableSize = 1 << 30

// A textTable holds the texts that cells refer to by number, end to end.
type textTable struct {
	all  strings.Builder
	ends []uint32
}

func (t *textTable) read(xml *xmlscan.Scanner) {
	var text []byte
	for xml.Child(1) {
		if string(xml.Name()) == "si" {
			text = appendRichText(text[:0], xml)
			t.all.Grow(len(text)) // This doubles, where Write would copy far more often.
			t.all.Write(text)
			t.ends = append(t.ends, uint32(t.all.Len()))
			limit(xml, t.all.Len()+4*len(t.ends), maxTableSize, "bytes of text")
		}
	}
}

func (t *textTable) at(i int) (string, bool) {
	if i < 0 || i >= len(t.ends) {
		return "", false
	}
	var start uint32
	if i > 0 {
		start = t.ends[i-1]
	}
	return t.all.String()[start:t.ends[i]], true
}

// appendRichText joins the runs of the element that has just started, leaving
// out the guides to pronunciation that Japanese workbooks add.
func appendRichText(dst []byte, xml *xmlscan.Scanner) []byte {
	for depth := xml.Depth(); xml.Child(depth); {
		switch string(xml.Name()) {
		case "t":
			start := len(dst)
			dst = xml.AppendText(dst)
			dst = dst[:start+len(unescape(dst[start:]))]
		case "r":
			dst = appendRichText(dst, xml)
		}
	}
	return dst
}

const escapeSize = len("_x000D_")

// unescape replaces, in place, each _xHHHH_ by which a workbook spells a
// character that XML cannot hold.
func unescape(text []byte) []byte {
	i := bytes.Index(text, []byte("_x"))
	if i < 0 {
		return text
	}
	out := text[:i]
	for i < len(text) {
		r, size := escaped(text[i:]), escapeSize
		if utf16.IsSurrogate(r) {
			r, size = utf16.DecodeRune(r, escaped(text[i+size:])), 2*size
			if r == utf8.RuneError {
				r = -1
			}
		}
		if r < 0 {
			out, size = append(out, text[i]), 1
		} else {
			out = utf8.AppendRune(out, r)
		}
		i += size
	}
	return out
}

// escaped returns the code of the escape that b begins with, or -1.
func escaped(b []byte) rune {
	if len(b) >= escapeSize && b[0] == '_' && b[1] == 'x' && b[escapeSize-1] == '_' {
		if code, err := strconv.ParseUint(string(b[2:escapeSize-1]), 16, 16); err == nil {
			return rune(code)
		}
	}
	return -1
}
