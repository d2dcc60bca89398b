package convert

import (
	"encoding/binary"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// Case follows Unicode's full mappings, as Python does: ß becomes SS, and a
// sigma that ends a word becomes ς. Only the few characters that need it go
// through x/text, which is many times slower than the simple mappings.

const tops = 0x80 * rawjson.Ones

// flipASCII appends s[i:] up to its first byte that is not ASCII, changing the
// case of the 26 letters from first on, and returns where it stopped.
func flipASCII(dst, s []byte, i int, first byte) ([]byte, int) {
	// Reading on into s's spare capacity saves a loop over the last few bytes.
	for ; i+8 <= cap(s); i += 8 {
		w := rawjson.Word(s[:cap(s)], i)
		from := w&^tops + uint64(0x80-first)*rawjson.Ones // sets the top bit from the first letter on
		past := from - 26*rawjson.Ones                    // and past the last
		dst = binary.LittleEndian.AppendUint64(dst, w^(from&^past&tops)>>2)
		if n := min(rawjson.First(w&tops), len(s)-i); n < 8 {
			return dst[:len(dst)-8+n], i + n
		}
	}
	for ; i < len(s) && s[i] < utf8.RuneSelf; i++ {
		c := s[i]
		if c-first < 26 {
			c ^= 0x20
		}
		dst = append(dst, c)
	}
	return dst, i
}

// A caseTable has the simple mappings of the alphabets that take two bytes,
// which unicode would have to search for. It has 0 for a character that needs
// more care.
type caseTable [0x800]uint16

var (
	lowerTable = sync.OnceValue(func() *caseTable { return newCaseTable(unicode.ToLower) })
	upperTable = sync.OnceValue(func() *caseTable { return newCaseTable(unicode.ToUpper) })
)

func newCaseTable(to func(rune) rune) *caseTable {
	t := new(caseTable)
	for r := rune(utf8.RuneSelf); int(r) < len(t); r++ {
		if mapped := to(r); utf8.RuneLen(mapped) == 2 && r != 'Σ' && !mayExpand(r) {
			t[r] = uint16(mapped)
		}
	}
	return t
}

// flipCommon appends s[i:] up to its first character that is neither ASCII, nor
// in the table, nor Chinese, Japanese or Korean, and returns where it stopped.
func flipCommon(dst, s []byte, i int, first byte, table func() *caseTable) ([]byte, int) {
	if dst, i = flipASCII(dst, s, i, first); i == len(s) {
		return dst, i
	}
	for t := table(); i < len(s); {
		switch c := s[i]; {
		case c < utf8.RuneSelf:
			dst, i = flipASCII(dst, s, i, first)
		case c < 0xe0:
			r := t[uint(c&0x1f)<<6|uint(s[i+1]&0x3f)]
			if r == 0 {
				return dst, i
			}
			dst, i = append(dst, 0xc0|byte(r>>6), 0x80|byte(r&0x3f)), i+2
		case 0xe3 <= c && c <= 0xee && c != 0xea: // no character there has case
			dst, i = append(dst, c, s[i+1], s[i+2]), i+3
		default:
			return dst, i
		}
	}
	return dst, i
}

// appendLower appends s[i:], which is UTF-8, in lower case.
func appendLower(dst, s []byte, i int) []byte {
	for {
		if dst, i = flipCommon(dst, s, i, 'A', lowerTable); i == len(s) {
			return dst
		}
		r, size := utf8.DecodeRune(s[i:])
		switch {
		case r == 'İ':
			dst = append(dst, "i\u0307"...)
		case r == 'Σ' && casedNext(s[:i], true) && !casedNext(s[i+size:], false):
			dst = append(dst, "ς"...)
		default:
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		}
		i += size
	}
}

// casedNext reports whether s starts, or going backward ends, with a letter
// that has case, passing over accents and apostrophes.
func casedNext(s []byte, backward bool) bool {
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		if backward {
			r, size = utf8.DecodeLastRune(s)
			s = s[:len(s)-size]
		} else {
			s = s[size:]
		}
		if r != '\'' && r != '’' && r != '.' && r != ':' && !unicode.In(r, unicode.Mn, unicode.Cf, unicode.Lm, unicode.Sk) {
			return unicode.In(r, unicode.Ll, unicode.Lu, unicode.Lt)
		}
	}
	return false
}

func appendUpper(dst, s []byte) []byte {
	for i := 0; ; {
		if dst, i = flipCommon(dst, s, i, 'a', upperTable); i == len(s) {
			return dst
		}
		r, size := utf8.DecodeRune(s[i:])
		switch {
		case r == 'ß':
			dst = append(dst, "SS"...)
		case mayExpand(r):
			dst = append(dst, cases.Upper(language.Und).String(string(r))...)
		default:
			dst = utf8.AppendRune(dst, unicode.ToUpper(r))
		}
		i += size
	}
}

func appendTitle(dst []byte, r rune) []byte {
	if mayExpand(r) {
		return append(dst, cases.Title(language.Und).String(string(r))...)
	}
	return utf8.AppendRune(dst, unicode.ToTitle(r))
}

// mayExpand covers the characters whose upper case is several characters.
func mayExpand(r rune) bool {
	switch r {
	case 'ß', 'ŉ', 'ǰ', 'ΐ', 'ΰ', 'և':
		return true
	}
	return r >= 0x1e96 && (r <= 0x1e9a || 0x1f50 <= r && r <= 0x1ffc || 0xfb00 <= r && r <= 0xfb17)
}
