package convert

import (
	"bytes"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// A numeral is a number as written: digits, with marks between them whose
// meaning is not yet settled.
type numeral struct {
	digits     []byte
	negative   bool
	exponent   int
	scientific bool // it has an exponent, if only 0
	point      int  // digits before the decimal mark, once setDecimal has succeeded

	marks  int
	first  rune // every mark but the last is this one
	last   rune
	lastAt int  // digits before the last mark
	prevAt int  // and before the mark before it
	ragged bool // the marks before the last cannot be grouping
}

// scan reads text into n, and reports whether it looks like a number.
func (c *Context) scan(n *numeral, text []byte, thousands rune) bool {
	text, n.negative = stripAffixes(text)
	digits := c.scratch[:0]
	for i := 0; i < len(text); {
		if end := rawjson.DigitsEnd(text, i); end > i {
			digits, i = append(digits, text[i:end]...), end
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		i += size
		switch {
		case r == '.' || r == ',' || r == '\'' || r == '’' || r == thousands && r != 0:
			n.addMark(r, digits)
		case isSpace(r):
			n.addMark(' ', digits)
		case '０' <= r && r <= '９':
			digits = append(digits, byte(r-'０')+'0')
		case r == '．' || r == '，':
			n.addMark(r-'０'+'0', digits)
		case r == 'e' || r == 'E':
			exponent, err := strconv.ParseInt(string(text[i:]), 10, 24)
			if err != nil {
				return false
			}
			n.exponent, n.scientific, i = int(exponent), true, len(text)
		default:
			return false
		}
	}
	c.scratch, n.digits = digits, digits
	return len(digits) > 0
}

func (n *numeral) addMark(r rune, digits []byte) {
	switch group := n.lastAt - n.prevAt; n.marks {
	case 0:
		n.first = r
	case 1:
		n.ragged = group < 1 || group > 3 || digits[0] == '0'
	default:
		n.ragged = n.ragged || n.last != n.first || group != 3 && group != 2 // India groups by two
	}
	n.marks++
	n.last, n.prevAt, n.lastAt = r, n.lastAt, len(digits)
}

// stripAffixes removes a sign, written in any of the ways that spreadsheets
// and ledgers do, and a currency symbol.
func stripAffixes(text []byte) (rest []byte, negative bool) {
	signed, priced := false, false
	for len(text) > 1 && (text[0]-'0' > 9 || text[len(text)-1]-'0' > 9) {
		head, headSize := utf8.DecodeRune(text)
		tail, tailSize := utf8.DecodeLastRune(text)
		switch {
		case !signed && head == '(' && tail == ')':
			text, signed, negative = text[1:len(text)-1], true, true
		case !signed && (head == '-' || head == '−' || head == '+'):
			text, signed, negative = text[headSize:], true, head != '+'
		case isDash(tail) && endsInMark(bytes.TrimRightFunc(text, isDash)): // 12,- has no cents
			text = bytes.TrimRightFunc(text, isDash)
		case !signed && tail == '-':
			text, signed, negative = text[:len(text)-1], true, true
		case !priced && unicode.Is(unicode.Sc, head):
			text, priced = text[headSize:], true
		case !priced && unicode.Is(unicode.Sc, tail):
			text, priced = text[:len(text)-tailSize], true
		default:
			return text, negative
		}
		text = trim(text)
	}
	return text, negative
}

func isDash(r rune) bool { return r == '-' || r == '–' || r == '—' }

func endsInMark(b []byte) bool {
	return bytes.HasSuffix(b, []byte(",")) || bytes.HasSuffix(b, []byte("."))
}

// twoReadings reports whether n is like 1,234 or 1.234.
func (n *numeral) twoReadings() bool {
	return n.marks == 1 && (n.last == '.' || n.last == ',') && !n.scientific && n.endsInGroup()
}

// endsInGroup reports whether the last mark can be grouping.
func (n *numeral) endsInGroup() bool {
	whole := *n
	whole.addMark(0, n.digits)
	return !whole.ragged && len(n.digits)-n.lastAt == 3
}

// likelyDecimal returns the only decimal mark under which n could be a number.
func (n *numeral) likelyDecimal() rune {
	repeated := n.marks > 1 && n.last == n.first
	if n.last == ',' && !repeated || n.last == '.' && repeated {
		return ','
	}
	return '.'
}

// setDecimal takes mark as the decimal mark, and reports whether the other
// marks then group the digits properly.
func (n *numeral) setDecimal(mark rune) bool {
	n.point = len(n.digits)
	switch {
	case n.marks == 0:
		return true
	case n.last != mark:
		return n.endsInGroup()
	}
	n.point = n.lastAt
	return n.marks == 1 || n.first != mark && !n.ragged && n.lastAt-n.prevAt == 3
}

// write gives n as a JSON number, with an exponent only if it had one that
// would take many zeros to spell out.
func (c *Context) write(n *numeral) Value {
	const mostZeros = 30
	digits := bytes.TrimLeft(n.digits, "0")
	point := n.point + n.exponent - (len(n.digits) - len(digits))
	digits = bytes.TrimRight(digits, "0")

	start, out := len(c.Arena), c.Arena
	if n.negative && len(digits) > 0 {
		out = append(out, '-')
	}
	switch {
	case len(digits) == 0:
		out = append(out, '0')
	case n.exponent != 0 && (point < -mostZeros || point > len(digits)+mostZeros):
		if out = append(out, digits[0]); len(digits) > 1 {
			out = append(append(out, '.'), digits[1:]...)
		}
		out = strconv.AppendInt(append(out, 'e'), int64(point-1), 10)
	case point <= 0:
		out = append(appendZeros(append(out, "0."...), -point), digits...)
	case point >= len(digits):
		out = appendZeros(append(out, digits...), point-len(digits))
	default:
		out = append(append(append(out, digits[:point]...), '.'), digits[point:]...)
	}
	c.Arena = out
	return c.since(start, rawjson.Number)
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}
