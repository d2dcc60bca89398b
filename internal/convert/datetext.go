package convert

import (
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// A writtenDate is the parts of a date, in the order of writing. The time of
// day and the zone go straight to the moment.
type writtenDate struct {
	*moment
	numbers   [3]struct{ value, digits int }
	n         int
	monthName int

	timed       bool
	halfDay     int // 1 for AM, 2 for PM
	numericZone bool
}

// readISORest reads the fraction and zone after an ISO 8601 time that m holds.
func (m *moment) readISORest(c *Context, text []byte) string {
	w := writtenDate{moment: m, n: 3, timed: true}
	rest := text[w.scanFraction(text, isoSize):]
	if string(rest) == "Z" {
		m.zoned = true
	} else if !w.scan(c, rest) || !w.complete() {
		return notADate
	}
	return w.settleClock()
}

// readWritten reads ISO 8601 and the ways in which people write dates.
func (d *Datetime) readWritten(c *Context, m *moment, text []byte) string {
	w := writtenDate{moment: m}
	if !w.scan(c, text) || !w.complete() {
		return notADate
	}
	year, month, day, order, why := d.arrange(&w)
	if why != "" {
		return why
	}
	if !validDate(year, month, day) {
		return "is not a day of the calendar"
	}
	m.year, m.month, m.day = year, month, day
	if why := w.settleClock(); why != "" || order == 0 {
		return why
	}
	habit := c.habit(d.Habit)
	if *habit&^order != 0 {
		return "has its day and month in the other order than an earlier date in this field: set day_first or input_format"
	}
	*habit = order
	return ""
}

// arrange decides which number is which. order is the habit that the date
// shows, if it had to show one.
func (d *Datetime) arrange(w *writtenDate) (year, month, day int, order byte, why string) {
	first, second, last := w.numbers[0], w.numbers[1], w.numbers[w.n-1]
	switch {
	case first.digits == 4 && w.monthName != 0:
		return first.value, w.monthName, last.value, 0, ""
	case first.digits == 4:
		return first.value, second.value, last.value, 0, ""
	case last.digits == 4:
		year = last.value
	case last.digits == 2:
		year = 1969 + (last.value+31)%100 // as strptime has it
	default:
		return 0, 0, 0, 0, notADate
	}
	a, b := first.value, second.value
	switch {
	case w.monthName != 0:
		return year, w.monthName, a, 0, ""
	case d.DayFirst != nil && *d.DayFirst && b > 12:
		return 0, 0, 0, 0, "cannot have the day first, as day_first says"
	case d.DayFirst != nil && *d.DayFirst:
		return year, b, a, 0, ""
	case d.DayFirst != nil && a > 12:
		return 0, 0, 0, 0, "cannot have the month first, as day_first says"
	case d.DayFirst != nil:
		return year, a, b, 0, ""
	case b > 12:
		return year, a, b, monthFirst, ""
	case last.digits == 2:
		return 0, 0, 0, 0, "could start with the day, the month or the year: set day_first or input_format"
	case a > 12:
		return year, b, a, dayFirst, ""
	case a == b:
		return year, a, b, 0, ""
	}
	return 0, 0, 0, 0, "could have the day or the month first: set day_first or input_format"
}

func (w *writtenDate) complete() bool {
	return w.n == 3 && w.monthName == 0 || w.n == 2 && w.monthName != 0
}

// settleClock moves the hour to the 24-hour clock and checks the time.
func (w *writtenDate) settleClock() (why string) {
	midnight := w.hour == 24 && w.minute+w.second+w.nanos == 0
	if w.hour > 23 && !midnight || w.minute > 59 || w.second > 60 || w.halfDay != 0 && w.hour > 12 {
		return "is not a time of day"
	}
	if w.halfDay != 0 {
		w.hour = w.hour%12 + 12*(w.halfDay-1)
	}
	if midnight || w.second == 60 { // ISO 8601 allows both
		w.set(w.instant(nil).Add(time.Duration(w.offset) * time.Second))
	}
	return ""
}

func (w *writtenDate) scan(c *Context, b []byte) bool {
	for i := 0; i < len(b); {
		switch ch := b[i]; {
		case ch-'0' <= 9:
			i = w.scanNumber(b, i)
		case ch == '+' && (w.timed || w.complete()), ch == '-' && w.timed && rawjson.At(b, i+1) != ' ':
			i = w.scanOffset(b, i)
		case ch == ' ' || ch == '-' || ch == '/' || ch == '.' || ch == ',':
			i++
		case (ch == '(' || ch == '[') && w.numericZone:
			return true // the zone's name, after its offset
		case ch == 'T' && w.complete() && rawjson.At(b, i+1)-'0' <= 9:
			i = w.scanClock(b, i+1)
		default:
			i = w.scanWord(c, b, i)
		}
		if i < 0 {
			return false
		}
	}
	return true
}

// The scan methods return the index after what they read, or -1.

func (w *writtenDate) scanNumber(b []byte, i int) int {
	end := rawjson.DigitsEnd(b, i)
	switch digits := end - i; {
	case digits == 4 && w.n == 1 && rawjson.At(b, end) == ':': // 04/Mar/2021:10:15, from a web server
		w.add(b[i:end])
		return end + 1
	case rawjson.At(b, end) == ':' || w.complete() && digits != 4 && isHalfDay(b, end):
		return w.scanClock(b, i)
	case digits == 8 && w.n == 0:
		w.add(b[i : i+4])
		w.add(b[i+4 : i+6])
		w.add(b[i+6 : end])
	case w.n == len(w.numbers) || digits == 3 || digits > 4:
		return -1
	default:
		w.add(b[i:end])
	}
	return end
}

func isHalfDay(b []byte, i int) bool {
	c := rawjson.At(b, rawjson.SkipSpace(b, i)) | 0x20
	return c == 'a' || c == 'p'
}

func (w *writtenDate) add(digits []byte) {
	number := &w.numbers[w.n]
	number.value, number.digits = int(atoi(digits)), len(digits)
	w.n++
}

func (w *writtenDate) scanClock(b []byte, i int) int {
	if w.timed {
		return -1
	}
	w.timed = true
	var parts [3]int
	n, i := scanSixties(b, i, parts[:])
	w.hour, w.minute, w.second = parts[0], parts[1], parts[2]
	if n < 3 {
		return i
	}
	return w.scanFraction(b, i)
}

func (w *writtenDate) scanFraction(b []byte, i int) int {
	if c := rawjson.At(b, i); c == '.' || c == ',' {
		end := rawjson.DigitsEnd(b, i+1)
		w.nanos, i = int(billionths(b[i+1:end])), end
	}
	return i
}

func (w *writtenDate) scanOffset(b []byte, i int) int {
	var parts [2]int
	_, end := scanSixties(b, i+1, parts[:])
	if w.numericZone || w.offset != 0 || parts[0] > 14 || parts[1] > 59 {
		return -1
	}
	w.zoned, w.numericZone, w.offset = true, true, parts[0]*3600+parts[1]*60
	if b[i] == '-' {
		w.offset = -w.offset
	}
	return end
}

// scanSixties reads hours, then minutes and so on, with or without colons.
func scanSixties(b []byte, i int, parts []int) (n, end int) {
	end = rawjson.DigitsEnd(b, i)
	if digits := end - i; digits > 2 {
		if digits%2 != 0 || digits > 2*len(parts) {
			return 0, -1
		}
		for ; i < end; i, n = i+2, n+1 {
			parts[n] = twoDigits(b[i], b[i+1])
		}
		return n, end
	}
	if end == i {
		return 0, -1
	}
	parts[0] = int(atoi(b[i:end]))
	for n = 1; n < len(parts) && rawjson.At(b, end) == ':'; n, end = n+1, end+3 {
		if rawjson.DigitsEnd(b, end+1) != end+3 {
			return 0, -1
		}
		parts[n] = twoDigits(b[end+1], b[end+2])
	}
	return n, end
}

func (w *writtenDate) scanWord(c *Context, b []byte, i int) int {
	end := i
	for end < len(b) {
		r, size := utf8.DecodeRune(b[end:])
		if end == i && isSpace(r) {
			return i + size
		}
		// The dot of "a.m" is part of the word.
		if !unicode.IsLetter(r) && (r != '.' || end != i+1 || rawjson.At(b, end+1)|0x20 != 'm') {
			break
		}
		end += size
	}
	c.scratch = appendLower(c.scratch[:0], b[i:end], 0)
	switch word := dateWords()[string(c.scratch)]; {
	case word.kind == monthWord && w.monthName == 0:
		w.monthName = word.value
	case word.kind == halfDayWord && w.timed && !w.zoned && w.halfDay == 0:
		w.halfDay = word.value
	case word.kind == zoneWord && !w.zoned:
		w.zoned, w.offset = true, word.value*3600
	case word.kind == fillerWord, w.numericZone && end > i && word.kind != halfDayWord:
	default:
		return -1
	}
	return end
}

type dateWord struct {
	kind  byte
	value int
}

const (
	monthWord = iota + 1
	halfDayWord
	zoneWord
	fillerWord
)

// dateWords knows the months in English, Dutch, German, French and Spanish,
// and the zone names that have one meaning, which CST, IST and BST do not.
var dateWords = sync.OnceValue(func() map[string]dateWord {
	words := map[string]dateWord{}
	add := func(kind byte, value int, list string) {
		for word := range strings.FieldsSeq(list) {
			words[word] = dateWord{kind, value}
		}
	}
	for i, list := range []string{
		"jan january januari januar janv janvier ene enero",
		"feb february februari februar févr février febrero",
		"mar march mrt maart mär märz mars marzo",
		"apr april avr avril abr abril",
		"may mei mai mayo",
		"jun june juni juin junio",
		"jul july juli juil juillet julio",
		"aug august augustus août ago agosto",
		"sep sept september septembre septiembre",
		"oct october okt oktober octobre octubre",
		"nov november novembre noviembre",
		"dec december dez dezember déc décembre dic diciembre",
	} {
		add(monthWord, i+1, list)
	}
	add(halfDayWord, 1, "am a.m")
	add(halfDayWord, 2, "pm p.m")
	for hours, list := range map[int]string{
		0: "z utc gmt ut", 1: "cet", 2: "cest eet", 3: "eest", 9: "jst",
		-4: "edt", -5: "est", -6: "mdt", -7: "mst pdt", -8: "pst",
	} {
		add(zoneWord, hours, list)
	}
	add(fillerWord, 0, `t st nd rd th er of at de uhr 年 月 日 년 월 일
		mon monday tue tues tuesday wed wednesday thu thur thurs thursday fri friday sat saturday sun sunday`)
	return words
})
