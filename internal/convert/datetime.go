package convert

import (
	"fmt"
	"strings"
	"time"
	"unsafe"

	"github.com/itchyny/timefmt-go"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// Datetime reads a date and time, and writes it as text.
type Datetime struct {
	Layout      string // strftime; empty for ISO 8601
	InputLayout string // strptime, or one of the named inputs; empty for any
	DayFirst    *bool
	Zone        *time.Location // in which to write
	InputZone   *time.Location // of times that state none
	Habit       int            // the index of the column's habit
}

// The named inputs.
const (
	epochSeconds      = "epoch_seconds"
	epochMilliseconds = "epoch_milliseconds"
	spreadsheetDays   = "spreadsheet"
)

const (
	utcLayout   = "%Y-%m-%dT%H:%M:%SZ"
	zonedLayout = "%Y-%m-%dT%H:%M:%S%:z" // a Z after local time would be false
)

// Step checks the layouts and returns the conversion.
func (d Datetime) Step() (Step, error) {
	if d.Layout == "" && d.Zone == time.UTC {
		d.Layout = utcLayout
	} else if d.Layout == "" {
		d.Layout = zonedLayout
	}
	// The library copies out a directive that it does not know.
	probe := time.Date(2021, 11, 25, 14, 15, 16, 0, time.UTC)
	bare := strings.ReplaceAll(d.Layout, "%%", "")
	if out := timefmt.Format(probe, bare); out == bare || strings.Contains(out, "%") {
		return nil, fmt.Errorf("format %q is not a strftime layout such as %%Y-%%m-%%d", d.Layout)
	}
	switch d.InputLayout {
	case "", epochSeconds, epochMilliseconds, spreadsheetDays:
	default:
		// Reading needs no flag for a missing leading zero.
		d.InputLayout = strings.NewReplacer("%%", "%%", "%-", "%", "%#", "%").Replace(d.InputLayout)
		_, err := timefmt.Parse(timefmt.Format(probe, d.InputLayout), d.InputLayout)
		if err != nil || !strings.Contains(d.InputLayout, "%") {
			return nil, fmt.Errorf("input_format %q is not a strptime layout such as %%d/%%m/%%Y, or %s, %s or %s",
				d.InputLayout, epochSeconds, epochMilliseconds, spreadsheetDays)
		}
	}
	return d.convert, nil
}

func (d *Datetime) convert(c *Context, v Value) Value {
	if v.Kind == rawjson.Number {
		v = c.exact(v)
	}
	text := trim(v.Bytes)
	if len(text) == 0 {
		return null
	}
	start := len(c.Arena)
	free := d.InputLayout == "" || v.Kind == rawjson.Date
	if free && d.Layout == utcLayout && d.Zone == time.UTC && d.InputZone == time.UTC && isPlainISO(text) {
		c.Arena = append(append(c.Arena, text[:19]...), 'Z')
		c.Arena[start+10] = 'T'
		return c.since(start, rawjson.Plain)
	}
	t, why := d.read(c, text, free)
	if why != "" {
		return refuse(v, "%s", why)
	}
	t = t.In(d.Zone)
	if d.Layout != utcLayout {
		c.Arena = timefmt.AppendFormat(c.Arena, t, d.Layout)
		return c.since(start, rawjson.Text)
	}
	c.Arena = t.AppendFormat(c.Arena, time.RFC3339)
	if d.Zone != time.UTC {
		c.Arena = append(c.Arena[:start+19], 'Z')
	}
	return c.since(start, rawjson.Plain)
}

const notADate = "is not a date in a known form: set input_format"

// read returns the time that text stands for, or else why it has none.
func (d *Datetime) read(c *Context, text []byte, free bool) (t time.Time, why string) {
	layout := d.InputLayout
	if free {
		layout = ""
	}
	switch n, isCount := parseCount(text); layout {
	case "":
		if isCount {
			t, why = d.guessCount(n)
		} else if ms, ok := odataDate(text); ok {
			t = ms.since1970(time.Millisecond)
		} else {
			t, why = d.readWritten(c, text)
		}
	case epochSeconds, epochMilliseconds, spreadsheetDays:
		if !isCount || n.whole > 1e15 {
			return t, "is not a count of time, as input_format " + layout + " requires"
		}
		t = d.readCount(n, layout)
	default:
		t, why = d.readLayout(c, text)
	}
	if year := t.Year(); why == "" && (year < 1 || year > 9999) {
		why = "is outside the years 1 to 9999"
	}
	return t, why
}

func (d *Datetime) readLayout(c *Context, text []byte) (time.Time, string) {
	// The library keeps no reference to its input.
	t, err := timefmt.ParseInLocation(unsafe.String(&text[0], len(text)), d.InputLayout, d.InputZone) //nolint:gosec // see above
	if err != nil {
		return t, fmt.Sprintf("does not match input_format %q", d.InputLayout)
	}
	// It reads 30 February as 2 March, which then prints with other digits.
	if _, month, day := t.Date(); day <= 3 && daysIn(int(month)-1, 1) < 31 {
		c.scratch = timefmt.AppendFormat(c.scratch[:0], t, d.InputLayout)
		if significantDigits(c.scratch) != significantDigits(text) {
			return t, "is not a day of the calendar"
		}
	}
	// It takes a zone name that it does not know as UTC.
	if strings.Contains(d.InputLayout, "%Z") && !strings.Contains(d.InputLayout, "%z") {
		if name, offset := t.Zone(); offset == 0 {
			w := dateWords()[strings.ToLower(name)]
			if w.kind != zoneWord {
				return t, "has a zone name that could mean several offsets: spell the name out in input_format, and set input_timezone"
			}
			t = t.Add(-time.Duration(w.value) * time.Hour)
		}
	}
	return t, ""
}

// significantDigits sums up the sequence of digits in b, leaving out zeros.
func significantDigits(b []byte) (sum uint64) {
	for _, c := range b {
		if '1' <= c && c <= '9' {
			sum = sum*11 + uint64(c-'0')
		}
	}
	return sum
}

// isPlainISO reports whether b is a valid time like 2021-03-04 10:15:00, with
// or without T and Z.
func isPlainISO(b []byte) bool {
	if len(b) < 19 || len(b) > 20 || len(b) == 20 && b[19] != 'Z' ||
		b[4] != '-' || b[7] != '-' || b[10] != 'T' && b[10] != ' ' || b[13] != ':' || b[16] != ':' {
		return false
	}
	century, year := twoDigits(b[0], b[1]), twoDigits(b[2], b[3])
	return century > 0 && century < 100 && year < 100 &&
		validDate(century*100+year, twoDigits(b[5], b[6]), twoDigits(b[8], b[9])) &&
		twoDigits(b[11], b[12]) < 24 && twoDigits(b[14], b[15]) < 60 && twoDigits(b[17], b[18]) < 60
}

// twoDigits returns 100 unless both bytes are digits.
func twoDigits(a, b byte) int {
	if a-'0' > 9 || b-'0' > 9 {
		return 100
	}
	return int(a-'0')*10 + int(b-'0')
}

func validDate(year, month, day int) bool {
	return month >= 1 && month <= 12 && day >= 1 && day <= daysIn(month, year)
}

// daysIn takes month 0 as December.
func daysIn(month, year int) int {
	if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return monthDays[month]
}

var monthDays = [...]int{31, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}
