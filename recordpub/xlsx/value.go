package xlsx

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/runbridge/runbridge/recordpub/reader"
)

// precision is the number of digits that a spreadsheet shows. Files hold 17, of
// which the last are the noise of binary fractions: 4.3 is 4.2999999999999998.
const precision = 15

func errorValue(text string) reader.Cell { return reader.Cell{Kind: reader.Error, Value: text} }

// convert makes a cell of a value that is not empty.
func (b *workbook) convert(typ cellType, s style, value []byte) reader.Cell {
	switch typ {
	case textCell:
		return reader.Cell{Kind: reader.Text, Value: string(value)}
	case errorCell:
		return errorValue(string(value))
	case dateCell:
		return isoCell(string(value), s)
	case boolCell:
		if truth, err := strconv.ParseBool(string(value)); err == nil {
			return reader.Cell{Kind: reader.Bool, Value: strconv.FormatBool(truth)}
		}
	case numberCell:
		if s == plainNumber {
			if digits, ok := plainDecimal(value); ok {
				return reader.Cell{Kind: reader.Number, Value: string(digits)}
			}
		}
		if f, err := strconv.ParseFloat(string(value), 64); err == nil && math.Abs(f) < 1e308 {
			if cell, ok := b.serialCell(f, s); ok {
				return cell
			}
			return reader.Cell{Kind: reader.Number, Value: formatNumber(f)}
		}
	}
	return errorValue(fmt.Sprintf("#INVALID (%.40q is not of the cell's type)", value))
}

// plainDecimal returns value without zeros at the end of its fraction, if it is
// a JSON number that needs no rounding. An integer that is written out in full
// keeps all its digits: it is likely an identifier, written by a program.
func plainDecimal(value []byte) ([]byte, bool) {
	digits := bytes.TrimPrefix(value, []byte("-"))
	point := -1
	for i, c := range digits {
		if c == '.' && point < 0 {
			point = i
		} else if c < '0' || c > '9' {
			return nil, false
		}
	}
	leadingZero := len(digits) > 1 && digits[0] == '0' && point != 1
	if len(digits) == 0 || point == 0 || leadingZero || point > 0 && len(digits) > precision+1 {
		return nil, false
	}
	if point > 0 {
		value = bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
	}
	return value, string(value) != "-0"
}

func formatNumber(f float64) string {
	if f == 0 {
		return "0"
	}
	var buf [32]byte
	f, _ = strconv.ParseFloat(string(strconv.AppendFloat(buf[:0], f, 'e', precision-1, 64)), 64) // It is in range.
	if math.Abs(f) < 1e-9 {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

const (
	dayMillis = 24 * 60 * 60 * 1000
	// maxDays is a little past the year 9999.
	maxDays = 3_000_000
)

var (
	epoch1900 = time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC).UnixMilli()
	epoch1904 = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
)

// serialCell reads a number of days as what its style says it is, to the
// millisecond. It reports false for a plain number, and for one that no date has.
func (b *workbook) serialCell(days float64, s style) (reader.Cell, bool) {
	if s == plainNumber || math.Abs(days) > maxDays {
		return reader.Cell{}, false
	}
	ms := int64(math.Round(days * dayMillis))
	day, epoch := ms/dayMillis, epoch1900
	switch {
	case s == elapsedTime, s == timeOfDay && day <= 0, !b.date1904 && day == 0 && ms >= 0:
		return clockCell(ms), true
	case b.date1904:
		epoch = epoch1904
	case day == 60:
		return errorValue("#INVALID (1900-02-29, a day that exists only in Excel)"), true
	case 0 < day && day < 60: // Excel counts that day, so earlier ones are out by one.
		epoch += dayMillis
	}
	t := time.UnixMilli(epoch + ms).UTC()
	return dateTimeCell(t), 1 <= t.Year() && t.Year() <= 9999
}

// clockCell writes a time of day, or an elapsed time, whose hours may pass 24.
func clockCell(ms int64) reader.Cell {
	var text []byte
	if ms < 0 {
		text, ms = append(text, '-'), -ms
	}
	text = fmt.Appendf(text, "%02d", ms/time.Hour.Milliseconds())
	return reader.Cell{Kind: reader.Text, Value: string(time.UnixMilli(ms).UTC().AppendFormat(text, ":04:05.999"))}
}

func dateTimeCell(t time.Time) reader.Cell {
	layout := "2006-01-02T15:04:05.999"
	if t.UnixMilli()%dayMillis == 0 {
		layout = time.DateOnly
	}
	return reader.Cell{Kind: reader.Date, Value: t.Format(layout)}
}

// isoCell reads a date that is stored as text, as in strict workbooks, and spells
// it like one stored as a number.
func isoCell(value string, s style) reader.Cell {
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z", "2006-01-02T15:04", time.TimeOnly, "T15:04:05"} {
		t, err := time.Parse(layout, value)
		if err != nil {
			continue
		}
		t = t.Round(time.Millisecond)
		switch ms := t.UnixMilli() - epoch1900; {
		case s == elapsedTime && t.Year() > 0:
			return clockCell(ms)
		case t.Year() == 0 || s == timeOfDay && t.Year() < 1900:
			return clockCell((ms%dayMillis + dayMillis) % dayMillis)
		}
		return dateTimeCell(t)
	}
	return reader.Cell{Kind: reader.Text, Value: value} // a duration, or a time with a zone
}
