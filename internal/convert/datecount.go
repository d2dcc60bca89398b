package convert

import (
	"bytes"
	"time"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// A count is a date written as one number.
type count struct {
	negative  bool
	whole     int64
	digits    int   // in whole
	billionth int64 // the fraction
}

func parseCount(b []byte) (n count, ok bool) {
	if n.negative = rawjson.At(b, 0) == '-'; n.negative {
		b = b[1:]
	}
	for _, c := range b {
		if c-'0' > 9 {
			break
		}
		n.whole, n.digits = n.whole*10+int64(c-'0'), n.digits+1
	}
	if n.digits == 0 || n.digits > 19 || n.whole < 0 {
		return n, false
	}
	if fraction := b[n.digits:]; len(fraction) > 0 {
		if fraction[0] != '.' && fraction[0] != ',' || rawjson.DigitsEnd(fraction, 1) != len(fraction) {
			return n, false
		}
		n.billionth = billionths(fraction[1:])
	}
	return n, true
}

func atoi(digits []byte) (n int64) {
	for _, c := range digits {
		n = n*10 + int64(c-'0')
	}
	return n
}

// billionths reads the digits after a decimal mark.
func billionths(digits []byte) int64 {
	n := atoi(digits[:min(len(digits), 9)])
	for range 9 - len(digits) {
		n *= 10
	}
	return n
}

// odataDate reads /Date(1614852900000)/. An offset after the number only says
// where the time was taken.
func odataDate(b []byte) (count, bool) {
	if b[0] != '/' {
		return count{}, false
	}
	b, opened := bytes.CutPrefix(b, []byte("/Date("))
	b, closed := bytes.CutSuffix(b, []byte(")/"))
	if !opened || !closed {
		return count{}, false
	}
	if i := len(b) - 5; i > 0 && (b[i] == '+' || b[i] == '-') {
		b = b[:i]
	}
	n, ok := parseCount(b)
	return n, ok && n.digits <= 15
}

func (m *moment) setEpoch(n count, unit time.Duration) {
	seconds, nanos := n.whole, n.billionth
	switch unit { // dividing by a constant is far quicker
	case time.Millisecond:
		seconds, nanos = n.whole/1e3, n.whole%1e3*1e6+n.billionth/1e3
	case time.Microsecond:
		seconds, nanos = n.whole/1e6, n.whole%1e6*1e3
	case time.Nanosecond:
		seconds, nanos = n.whole/1e9, n.whole%1e9
	}
	if n.negative {
		seconds, nanos = -seconds, -nanos
	}
	m.set(time.Unix(seconds, nanos).UTC())
	m.zoned = true
}

func (m *moment) setCount(n count, unit string) {
	switch {
	case unit == epochSeconds:
		m.setEpoch(n, time.Second)
	case unit == epochMilliseconds:
		m.setEpoch(n, time.Millisecond)
	case n.negative || n.whole > 3e6:
		*m = moment{year: -1, month: 1, day: 1} // out of range
	default:
		if n.whole < 60 {
			n.whole++ // spreadsheets count a 29 February 1900
		}
		seconds := (n.billionth*86400 + 5e8) / 1e9
		m.set(time.Date(1899, 12, 30+int(n.whole), 0, 0, int(seconds), 0, time.UTC))
	}
}

// guessCount tells what a number counts from its size. Each reading gets the
// range in which the others would be absurd. Seconds are not, in a column whose
// milliseconds reach back towards 1970, as dates of birth do.
func (m *moment) guessCount(c *Context, n count, habit int) (why string) {
	const ambiguous = "could be a date in several ways: set input_format to a layout, " +
		epochSeconds + ", " + epochMilliseconds + " or " + spreadsheetDays
	switch {
	case m.setCompact(n):
		if n.digits == 12 { // also milliseconds in 1976
			return ambiguous
		}
	case n.digits == 5 && !n.negative && n.whole >= 10000 && n.whole <= 73050: // 1927 to 2099
		m.setCount(n, spreadsheetDays)
	case n.digits == 1 && n.whole == 0 && n.billionth == 0:
		m.setEpoch(n, time.Second)
	case n.digits <= 10 && (n.whole >= 1e8 || n.negative):
		if c.Unsure = true; *c.habit(habit)&earlyMillis != 0 {
			return ambiguous
		}
		m.setEpoch(n, time.Second)
	case n.digits <= 13 && n.whole >= 1e10:
		if n.whole < 1e12 || n.negative {
			*c.habit(habit) |= earlyMillis
		}
		m.setEpoch(n, time.Millisecond)
	case n.digits == 16:
		m.setEpoch(n, time.Microsecond)
	case n.digits == 19:
		m.setEpoch(n, time.Nanosecond)
	default:
		return ambiguous
	}
	return ""
}

// setCompact reads 20210304, followed or not by 1015 or 101500.
func (m *moment) setCompact(n count) bool {
	if n.negative || n.digits != 8 && n.digits != 12 && n.digits != 14 || n.billionth != 0 && n.digits != 14 {
		return false
	}
	w := n.whole
	for range 14 - n.digits {
		w *= 10
	}
	date, clock := int(w/1e6), int(w%1e6)
	c := moment{
		year: date / 1e4, month: date / 100 % 100, day: date % 100,
		hour: clock / 1e4, minute: clock / 100 % 100, second: clock % 100, nanos: int(n.billionth),
	}
	plausible := c.year >= 1800 && c.year < 2200 || c.year == 9999 && n.digits != 12
	if !plausible || !validDate(c.year, c.month, c.day) || c.hour > 23 || c.minute > 59 || c.second > 59 {
		return false
	}
	*m = c
	return true
}
