package convert

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// A moment is a valid date and time as a clock showed it. Most pass from text
// to text in this form, without the cost of a [time.Time].
type moment struct {
	year, month, day     int
	hour, minute, second int
	nanos                int
	zoned                bool
	offset               int // seconds east of UTC, if zoned
}

func (m *moment) set(t time.Time) {
	year, month, day := t.Date()
	m.year, m.month, m.day, m.nanos = year, int(month), day, t.Nanosecond()
	m.hour, m.minute, m.second = t.Clock()
}

// instant takes a moment that states no zone as being in z.
func (m *moment) instant(z *zone) time.Time {
	in := time.UTC
	if !m.zoned && z != nil {
		in = z.location
	}
	return time.Date(m.year, time.Month(m.month), m.day, m.hour, m.minute, m.second-m.offset, m.nanos, in)
}

const isoSize = len("2021-03-04T10:15:00")

// readISO sets m if b starts with such a time, with a T or a space.
func (m *moment) readISO(b []byte) bool {
	if len(b) < isoSize || b[4] != '-' || b[7] != '-' || b[10] != 'T' && b[10] != ' ' || b[13] != ':' || b[16] != ':' {
		return false
	}
	century, year := twoDigits(b[0], b[1]), twoDigits(b[2], b[3])
	month, day := twoDigits(b[5], b[6]), twoDigits(b[8], b[9])
	hour, minute, second := twoDigits(b[11], b[12]), twoDigits(b[14], b[15]), twoDigits(b[17], b[18])
	if century == 0 || century > 99 || year > 99 || !validDate(century*100+year, month, day) || hour > 23 || minute > 59 || second > 59 {
		return false
	}
	m.year, m.month, m.day, m.hour, m.minute, m.second = century*100+year, month, day, hour, minute, second
	return true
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

// A zone is a time zone with its periods laid out, since package time works
// out the rules of recent years anew for every call. Nil is UTC.
type zone struct {
	location *time.Location
	once     sync.Once
	starts   []int64          // of the periods, and the end of the last
	periods  []*time.Location // each with a fixed offset
}

func newZone(location *time.Location) *zone {
	if location == time.UTC {
		return nil
	}
	return &zone{location: location}
}

func (z *zone) layOut() {
	t := time.Date(1970, 1, 1, 0, 0, 0, 0, z.location)
	for t.Year() < 2070 {
		z.starts, z.periods = append(z.starts, t.Unix()), append(z.periods, time.FixedZone(t.Zone()))
		_, end := t.ZoneBounds()
		if !end.After(t) { // the period has no end, or is the tail of a leap year
			end = t.AddDate(0, 0, 1)
			if _, next := end.ZoneBounds(); next.IsZero() {
				end = t.AddDate(100, 0, 0)
			}
		}
		t = end
	}
	z.starts = append(z.starts, t.Unix())
}

// at returns t in the zone.
func (z *zone) at(t time.Time) time.Time {
	if z == nil {
		return t.UTC()
	}
	z.once.Do(z.layOut)
	if i, _ := slices.BinarySearch(z.starts, t.Unix()+1); i > 0 && i < len(z.starts) {
		return t.In(z.periods[i-1])
	}
	return t.In(z.location)
}

// A stencil is a layout that has only fixed text and two-digit numbers.
type stencil struct {
	text  []byte
	holes []hole
}

// A hole is where two digits go.
type hole struct{ at, part int }

// stencilParts are the directives of the parts that [stencil.append] lists.
const stencilParts = "CymdHMS"

// newStencil returns nil for a layout with anything else.
func newStencil(layout string) *stencil {
	layout = strings.NewReplacer("%%", "%%", "%Y", "%C%y", "%F", "%C%y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M").Replace(layout)
	s := new(stencil)
	for i := 0; i < len(layout); i++ {
		if layout[i] != '%' {
			s.text = append(s.text, layout[i])
			continue
		}
		i++
		part := strings.IndexByte(stencilParts, rawjson.At([]byte(layout), i))
		if part < 0 {
			return nil
		}
		s.holes, s.text = append(s.holes, hole{len(s.text), part}), append(s.text, "00"...)
	}
	if rawjson.PlainEnd(s.text, 0) < len(s.text) {
		return nil
	}
	return s
}

func (s *stencil) append(dst []byte, m *moment) []byte {
	parts := [...]uint8{uint8(m.year / 100), uint8(m.year % 100), uint8(m.month), uint8(m.day), uint8(m.hour), uint8(m.minute), uint8(m.second)}
	start := len(dst)
	dst = append(dst, s.text...)
	text := dst[start:]
	for _, h := range s.holes {
		n := parts[h.part]
		text[h.at+1], text[h.at] = '0'+n%10, '0'+n/10
	}
	return dst
}
