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
	b, n.negative = bytes.CutPrefix(b, []byte{'-'})
	n.digits = rawjson.DigitsEnd(b, 0)
	fraction := b[n.digits:]
	if len(fraction) > 0 && (fraction[0] != '.' && fraction[0] != ',' || rawjson.DigitsEnd(fraction, 1) != len(fraction)) {
		return n, false
	}
	if n.digits == 0 || n.digits > 19 || n.digits == 19 && b[0] == '9' {
		return n, false
	}
	n.whole = atoi(b[:n.digits])
	if len(fraction) > 0 {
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

func (n count) since1970(unit time.Duration) time.Time {
	perSecond := int64(time.Second / unit)
	seconds, nanos := n.whole/perSecond, n.whole%perSecond*int64(unit)+n.billionth/perSecond
	if n.negative {
		seconds, nanos = -seconds, -nanos
	}
	return time.Unix(seconds, nanos).UTC()
}

func (d *Datetime) readCount(n count, unit string) time.Time {
	switch {
	case unit == epochSeconds:
		return n.since1970(time.Second)
	case unit == epochMilliseconds:
		return n.since1970(time.Millisecond)
	case n.negative || n.whole > 3e6:
		return time.Time{}.AddDate(-1, 0, 0) // out of range
	case n.whole < 60:
		n.whole++ // spreadsheets count a 29 February 1900
	}
	seconds := (n.billionth*86400 + 5e8) / 1e9
	return time.Date(1899, 12, 30+int(n.whole), 0, 0, int(seconds), 0, d.InputZone)
}

// guessCount tells what a number counts from its size. Each reading gets the
// range in which the others would be absurd.
func (d *Datetime) guessCount(n count) (time.Time, string) {
	compact, isCompact := d.compactDate(n)
	switch {
	case isCompact && n.digits != 12: // which could be milliseconds in 1976
		return compact, ""
	case isCompact:
	case n.digits == 5 && !n.negative && n.whole >= 10000 && n.whole <= 73050: // 1927 to 2099
		return d.readCount(n, spreadsheetDays), ""
	case n.digits <= 10 && (n.whole >= 1e8 || n.negative || n.whole == 0 && n.digits == 1 && n.billionth == 0):
		return n.since1970(time.Second), ""
	case n.digits >= 11 && n.digits <= 13:
		return n.since1970(time.Millisecond), ""
	case n.digits == 16:
		return n.since1970(time.Microsecond), ""
	case n.digits == 19:
		return n.since1970(time.Nanosecond), ""
	}
	return time.Time{}, "could be a date in several ways: set input_format to a layout, " +
		epochSeconds + ", " + epochMilliseconds + " or " + spreadsheetDays
}

// compactDate reads 20210304, followed or not by 1015 or 101500.
func (d *Datetime) compactDate(n count) (time.Time, bool) {
	if n.negative || n.digits != 8 && n.digits != 12 && n.digits != 14 || n.billionth != 0 && n.digits != 14 {
		return time.Time{}, false
	}
	w := n.whole
	for range 14 - n.digits {
		w *= 10
	}
	part := func(unit int64) int { return int(w / unit % 100) }
	year, month, day := int(w/1e10), part(1e8), part(1e6)
	hour, minute, second := part(1e4), part(1e2), part(1)
	plausible := year >= 1800 && year < 2200 || year == 9999 && n.digits != 12
	if !plausible || !validDate(year, month, day) || hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, false
	}
	return time.Date(year, time.Month(month), day, hour, minute, second, int(n.billionth), d.InputZone), true
}
