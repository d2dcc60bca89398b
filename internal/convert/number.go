package convert

import (
	"bytes"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// Locale says how a file writes numbers. Zero marks are unknown.
type Locale struct {
	Decimal, Thousands rune
	// Semicolons is set for a file separated by them, as spreadsheets save
	// one where the decimal mark is a comma.
	Semicolons bool
}

// decimal returns the decimal mark that the settings give or imply.
func (l Locale) decimal() rune {
	switch {
	case l.Decimal != 0:
		return l.Decimal
	case l.Thousands == '.':
		return ','
	case l.Thousands == ',':
		return '.'
	}
	return 0
}

// Numeric returns a step that gives a JSON number with no digit lost. It keeps
// its column's habit at the given index. A decimal mark overrides the file's.
func Numeric(habit int, decimal rune) Step {
	return func(c *Context, v Value) Value {
		if v.Kind == rawjson.Number {
			return c.exact(v)
		}
		locale := c.Locale
		if decimal != 0 {
			locale = Locale{Decimal: decimal}
		}
		// Most numbers are plain, and show nothing new about their column.
		if n := plainNumber(v.Bytes); n.end > 0 {
			set := locale.decimal()
			if n.mark == 0 || set == n.mark || set == 0 && c.isUsual(n, len(v.Bytes), habit) {
				return c.shortest(v.Bytes, n)
			}
		}
		return c.written(v, locale, habit)
	}
}

// isUsual reports whether the column's habit settles a plain number of the given size.
func (c *Context) isUsual(n plain, size, habit int) bool {
	known := *c.habit(habit)
	twoReadings := n.point <= 4 && size-n.point == 4
	return !twoReadings && known&(markFlag(n.mark)|assumedPoint) == markFlag(n.mark)
}

func markFlag(mark rune) byte {
	if mark == ',' {
		return decimalComma
	}
	return decimalPoint
}

// written reads a number as people write one.
func (c *Context) written(v Value, locale Locale, habit int) Value {
	text := trim(v.Bytes)
	if len(text) == 0 {
		return null
	}
	var n numeral
	if !v.IsString() {
		return refuse(v, "is not a number")
	} else if !c.scan(&n, text, locale.Thousands) {
		return refuse(v, "is not a number; in a table, na_values lists the texts that mean null")
	}
	mark := locale.decimal()
	guess := mark == 0
	if guess && n.twoReadings() && locale.Thousands == 0 {
		if n.last == ',' || !c.trustPoint(habit) {
			return n.refuseInDoubt(v)
		}
		mark, guess = '.', false
	} else if guess {
		mark = n.likelyDecimal()
	}
	if !n.setDecimal(mark) {
		if locale.decimal() != 0 {
			return refuse(v, "is not a number when decimal is %q", string(mark))
		}
		return refuse(v, "is not a number")
	}
	if guess && !c.learnMark(&n, mark, habit) {
		return refuse(v, `has a decimal comma, but an earlier number like 1.234 was read with a decimal point: set decimal`)
	}
	return c.write(&n)
}

func (n *numeral) refuseInDoubt(v Value) Value {
	return refuse(v, `can be %s or %s.%s: set decimal to "." or ","`, n.digits, n.digits[:n.lastAt], n.digits[n.lastAt:])
}

// trustPoint reports whether the point of a number like 1.234 is its decimal
// mark. It is, as in JSON, unless the file gives reason for doubt.
func (c *Context) trustPoint(habit int) bool {
	c.Unsure = true
	own, file := *c.habit(habit), *c.habit(0)
	switch {
	case own&decimalComma != 0:
		return false
	case own&decimalPoint != 0:
		return true
	case file&decimalComma != 0 || c.Locale.Semicolons && file&decimalPoint == 0:
		return false
	}
	c.Habits[habit] |= assumedPoint
	return true
}

// learnMark notes the decimal mark that n has or implies. It reports false if
// that contradicts what was assumed for the column.
func (c *Context) learnMark(n *numeral, mark rune, habit int) bool {
	if n.last != '.' && n.last != ',' {
		return true
	}
	flag := markFlag(mark)
	*c.habit(habit) |= flag
	c.Habits[0] |= flag
	return mark == '.' || c.Habits[habit]&assumedPoint == 0
}

// Integer refuses a number that has a fraction.
func Integer(_ *Context, v Value) Value {
	if bytes.IndexByte(v.Bytes, '.') >= 0 || bytes.Contains(v.Bytes, []byte("e-")) {
		return refuse(v, "is not a whole number, as dtype requires")
	}
	return v
}

// Infer returns a step that makes a number of text that is a JSON number, once
// the file's own decimal and thousands marks are allowed for. With no marks set,
// it refuses 1.234 in a column that has a decimal comma.
func Infer(habit int) Step {
	return func(c *Context, v Value) Value {
		if v.Kind != rawjson.Plain && v.Kind != rawjson.Text {
			return v
		}
		if p := plainNumber(v.Bytes); p.mark != 0 && c.Locale.decimal() == 0 {
			var n numeral
			switch doubtful := len(v.Bytes)-p.point == 4 && c.scan(&n, v.Bytes, 0) && n.twoReadings(); {
			case !doubtful && p.mark == ',':
				*c.habit(habit) |= decimalComma
			case doubtful && p.mark == '.':
				if c.Unsure = true; *c.habit(habit)&decimalComma != 0 {
					return n.refuseInDoubt(v)
				}
			}
		}
		return c.infer(v)
	}
}

func (c *Context) infer(v Value) Value {
	mark := c.Locale.decimal()
	if rawjson.IsNumber(v.Bytes) && (mark != ',' || bytes.IndexByte(v.Bytes, '.') < 0) {
		return Value{Bytes: v.Bytes, Kind: rawjson.Number}
	}
	if mark != ',' && c.Locale.Thousands == 0 {
		return v
	}
	if mark == 0 {
		mark = '.'
	}
	start := len(c.Arena)
	for _, r := range string(v.Bytes) {
		switch r {
		case c.Locale.Thousands:
		case mark:
			c.Arena = append(c.Arena, '.')
		case '.':
			return v
		default:
			c.Arena = utf8.AppendRune(c.Arena, r)
		}
	}
	var n numeral
	if rawjson.IsNumber(c.Arena[start:]) && c.scan(&n, v.Bytes, c.Locale.Thousands) && n.setDecimal(mark) {
		return c.since(start, rawjson.Number)
	}
	return v
}

// exact gives the shortest plain spelling of a number that has no grouping, so
// that a comma can only be its decimal mark.
func (c *Context) exact(v Value) Value {
	if n := plainNumber(v.Bytes); n.end > 0 {
		return c.shortest(v.Bytes, n)
	}
	var n numeral
	if !c.scan(&n, trim(v.Bytes), 0) || n.marks > 1 || n.last != 0 && n.last != '.' && n.last != ',' || !n.setDecimal(n.last) {
		return refuse(v, "is not a number")
	}
	return c.write(&n)
}

// A plain number is a JSON number with no exponent, but for its decimal mark.
type plain struct {
	point int  // the index of the mark, or the size if there is none
	end   int  // without trailing zeros; 0 if the text is not plain
	mark  rune // 0 if there is none
}

func plainNumber(b []byte) plain {
	start := 0
	if rawjson.At(b, 0) == '-' {
		start = 1
	}
	point := rawjson.DigitsEnd(b, start)
	if point == start || point > start+1 && b[start] == '0' {
		return plain{}
	}
	n := plain{point: point, end: len(b)}
	if point < len(b) {
		if n.mark = rune(b[point]); n.mark != '.' && n.mark != ',' || point+1 == len(b) || rawjson.DigitsEnd(b, point+1) != len(b) {
			return plain{}
		}
		for b[n.end-1] == '0' {
			n.end--
		}
		if n.end == point+1 {
			n.end = point
		}
	}
	if string(b[:n.end]) == "-0" {
		return plain{}
	}
	return n
}

func (c *Context) shortest(b []byte, n plain) Value {
	if n.mark != ',' || n.end == n.point {
		return Value{Bytes: b[:n.end], Kind: rawjson.Number}
	}
	start := len(c.Arena)
	c.Arena = append(c.Arena, b[:n.end]...)
	c.Arena[start+n.point] = '.'
	return c.since(start, rawjson.Number)
}
