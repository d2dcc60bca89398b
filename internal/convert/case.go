package convert

import (
	"encoding/binary"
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
	for ; i+8 <= len(s); i += 8 {
		w := rawjson.Word(s, i)
		if w&tops != 0 {
			break
		}
		from := w + uint64(0x80-first)*rawjson.Ones // sets the top bit from the first letter on
		past := from - 26*rawjson.Ones              // and past the last
		dst = binary.LittleEndian.AppendUint64(dst, w^(from&^past&tops)>>2)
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

// appendLower appends s[i:] in lower case.
func appendLower(dst, s []byte, i int) []byte {
	for i < len(s) {
		if s[i] < utf8.RuneSelf {
			dst, i = flipASCII(dst, s, i, 'A')
			continue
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
	return dst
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
	for i := 0; i < len(s); {
		if s[i] < utf8.RuneSelf {
			dst, i = flipASCII(dst, s, i, 'a')
			continue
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
	return dst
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
