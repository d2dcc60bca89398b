package convert

import (
	"bytes"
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

	// Worked out from those:
	stencil            *stencil // nil if the library must write the layout
	zone, inputZone    *zone
	sameZone           bool
	copiesISO          bool // a plain ISO 8601 time is its own result
	counts             bool // InputLayout is a named input
	namesZone, isEpoch bool // it has %Z alone, or %s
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
	if strings.HasSuffix(bare, "Z") && !strings.HasSuffix(bare, "%Z") && !isUTC(d.Zone, probe) {
		return nil, fmt.Errorf("format %q ends in Z, which says UTC, but timezone is %s: write %%:z in place of Z, or if that is the zone of the input, set input_timezone instead", d.Layout, d.Zone)
	}
	switch d.InputLayout {
	case "":
	case epochSeconds, epochMilliseconds, spreadsheetDays:
		d.counts = true
	default:
		// Reading needs no flag for a missing leading zero.
		d.InputLayout = strings.NewReplacer("%%", "%%", "%-", "%", "%#", "%").Replace(d.InputLayout)
		_, err := timefmt.Parse(timefmt.Format(probe, d.InputLayout), d.InputLayout)
		if err != nil || !strings.Contains(d.InputLayout, "%") {
			return nil, fmt.Errorf("input_format %q is not a strptime layout such as %%d/%%m/%%Y, or %s, %s or %s",
				d.InputLayout, epochSeconds, epochMilliseconds, spreadsheetDays)
		}
	}
	d.stencil, d.zone, d.inputZone = newStencil(d.Layout), newZone(d.Zone), newZone(d.InputZone)
	d.sameZone = d.Zone.String() == d.InputZone.String()
	d.copiesISO = d.Layout == utcLayout && d.sameZone
	d.namesZone = strings.Contains(d.InputLayout, "%Z") && !strings.Contains(d.InputLayout, "%z")
	d.isEpoch = strings.Contains(d.InputLayout, "%s")
	return d.convert, nil
}

// isUTC reports whether a zone keeps UTC in the year from t.
func isUTC(zone *time.Location, t time.Time) bool {
	_, now := t.In(zone).Zone()
	_, later := t.AddDate(0, 6, 0).In(zone).Zone()
	return now == 0 && later == 0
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
	var m moment
	if free && m.readISO(text) && d.copiesISO && (len(text) == isoSize || d.zone == nil && string(text[isoSize:]) == "Z") {
		c.Arena = append(append(c.Arena, text[:isoSize]...), 'Z')
		c.Arena[start+10] = 'T'
		return c.since(start, rawjson.Plain)
	}
	if why := d.read(c, &m, text, free); why != "" {
		return refuse(v, "%s", why)
	}
	// A clock time needs no arithmetic if it stays in its zone and the layout
	// shows only its numbers.
	var t time.Time
	if d.stencil == nil || m.zoned && (m.offset != 0 || d.zone != nil) || !m.zoned && !d.sameZone {
		t = d.zone.at(m.instant(d.inputZone))
		m.set(t)
	}
	switch {
	case m.year < 1 || m.year > 9999:
		return refuse(v, "is outside the years 1 to 9999")
	case d.stencil != nil:
		c.Arena = d.stencil.append(c.Arena, &m)
		return c.since(start, rawjson.Plain)
	}
	c.Arena = timefmt.AppendFormat(c.Arena, t, d.Layout)
	return c.since(start, rawjson.Text)
}

const notADate = "is not a date in a known form: set input_format"

// read sets m to what text stands for, or says why it cannot. m may hold the
// ISO 8601 time that text starts with.
func (d *Datetime) read(c *Context, m *moment, text []byte, free bool) (why string) {
	if !free && !d.counts {
		return d.readLayout(c, m, text)
	}
	if m.month != 0 {
		return m.readISORest(c, text)
	}
	n, isCount := parseCount(text)
	switch {
	case !free && (!isCount || n.whole > 1e15):
		return "is not a count of time, as input_format " + d.InputLayout + " requires"
	case !free:
		m.setCount(n, d.InputLayout)
		return ""
	case isCount:
		return m.guessCount(c, n, d.Habit)
	}
	if ms, ok := odataDate(text); ok {
		m.setEpoch(ms, time.Millisecond)
		return ""
	}
	return d.readWritten(c, m, text)
}

// unstated is the zone in which the library leaves a time that states none.
var unstated = time.FixedZone("unstated", 0)

func (d *Datetime) readLayout(c *Context, m *moment, text []byte) string {
	// The library keeps no reference to its input.
	t, err := timefmt.ParseInLocation(unsafe.String(&text[0], len(text)), d.InputLayout, unstated) //nolint:gosec // see above
	if err != nil {
		return fmt.Sprintf("does not match input_format %q", d.InputLayout)
	}
	m.set(t)
	// It lets %Y take fewer digits, and so reads 21 as the year 0021.
	if m.year < 1000 && !bytes.Contains(text, fmt.Appendf(nil, "%04d", m.year)) {
		return fmt.Sprintf("has no year of four digits, as input_format %q requires (%%y reads two)", d.InputLayout)
	}
	// It reads 30 February as 2 March, which then prints with other digits.
	if m.day <= 3 && m.day <= 31-daysIn(m.month-1, m.year) {
		c.scratch = timefmt.AppendFormat(c.scratch[:0], t, d.InputLayout)
		if significantDigits(c.scratch) != significantDigits(text) {
			return "is not a day of the calendar"
		}
	}
	if m.zoned = t.Location() != unstated || d.isEpoch; !m.zoned {
		return ""
	}
	var name string
	name, m.offset = t.Zone()
	// It takes a zone name that it does not know as UTC.
	if d.namesZone && m.offset == 0 {
		w := dateWords()[strings.ToLower(name)]
		if w.kind != zoneWord {
			return "has a zone name that could mean several offsets: spell the name out in input_format, and set input_timezone"
		}
		m.offset = w.value * 3600
	}
	return ""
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
