package records_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"

	"github.com/runbridge/runbridge/internal/records"
)

const benchRows = 100_000

const benchFormat = `
format:
  Id: id
  FirstName: first_name
  LastName: last_name
  Email: {name: email, conversion: lowercase}
  HiredAt: {name: hired_at, conversion: datetime}
  Amount: {name: amount, conversion: numeric}
  Lon: {name: geometry, conversion: {type: geojson, format: longitude}}
  Lat: {name: geometry, conversion: {type: geojson, format: latitude}}
  Notes: notes
  Status: status
`

var benchHeader = strings.Fields("Id FirstName LastName Email HiredAt Amount Lon Lat Notes Status")

// people returns a seeded export. edit, if not nil, changes each row.
func people(edit func(row []string, hired time.Time) []string) [][]string {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(list string) func() string {
		words := strings.Fields(list)
		return func() string { return words[r.IntN(len(words))] }
	}
	first, last := pick("Anna Jan Pieter Fatima Mohamed Olivia Daan Thomas Eva José"), pick("Jansen Bos Hendriks Smith Nguyen Dijkstra Kaya Müller")
	word, status := pick("laptop badge van tablet returned pending north depot night keys"), pick("active active leave contractor")
	rows := make([][]string, benchRows)
	for i := range rows {
		hired := time.Unix(946684800+r.Int64N(8e8), 0).UTC()
		rows[i] = []string{
			fmt.Sprintf("E%07d", i), first(), last(), fmt.Sprintf("%s.%s%d@Example.com", word(), word(), r.IntN(100)),
			hired.Format(time.DateTime), fmt.Sprintf("%.2f", r.Float64()*1e5),
			fmt.Sprintf("%.6f", 3+r.Float64()*4), fmt.Sprintf("%.6f", 50+r.Float64()*3),
			fmt.Sprintf("%s %s, %s %s, %s", word(), word(), word(), word(), word()), status(),
		}
		if edit != nil {
			rows[i] = edit(rows[i], hired)
		}
	}
	return rows
}

func delimited(header []string, rows [][]string, sep, eol string, quoteAll bool) []byte {
	var b bytes.Buffer
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			if i > 0 {
				b.WriteString(sep)
			}
			if quoteAll || strings.ContainsAny(cell, sep[:1]+"\"\r\n") {
				cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
			}
			b.WriteString(cell)
		}
		b.WriteString(eol)
	}
	return b.Bytes()
}

func objects(layout, open, between, end string) []byte {
	var items []string
	for _, r := range people(nil) {
		items = append(items, fmt.Sprintf(layout, r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9]))
	}
	return []byte(open + strings.Join(items, between) + end)
}

func BenchmarkScan(b *testing.B) {
	const flat = `{"Id":%q,"FirstName":%q,"LastName":%q,"Email":%q,"HiredAt":%q,"Amount":%q,"Lon":%s,"Lat":%s,"Notes":%q,"Status":%q}`
	const nested = `{"Id":%q,"Who":{"FirstName":%q,"LastName":%q,"Email":%q},"HiredAt":%q,"Amount":%q,"At":[%s,%s],"More":{"Notes":[%q],"Status":%q}}`
	pretty := strings.NewReplacer("{", "{\n      ", ",", ",\n      ", ":", ": ", "}", "\n    }").Replace
	edited := func(edit func([]string, time.Time) []string) func() []byte {
		return func() []byte { return delimited(benchHeader, people(edit), ",", "\n", false) }
	}
	column := func(i int, f func(cell string, hired time.Time) string) func() []byte {
		return edited(func(row []string, hired time.Time) []string { row[i] = f(row[i], hired); return row })
	}
	dates := func(layout string) func() []byte {
		return column(4, func(_ string, t time.Time) string { return t.Format(layout) })
	}
	with := func(old, conversion string) string {
		return strings.Replace(benchFormat, "conversion: "+old, "conversion: "+conversion, 1)
	}
	plain := edited(nil)
	const nestedFormat = "format: {Id: id, Who: {subfields: {FirstName: f, LastName: l, Email: {conversion: lowercase}}}, " +
		"HiredAt: {conversion: datetime}, Amount: {conversion: numeric}, At: {conversion: geojson_point}, More: more}"

	for _, c := range []struct {
		name, config string
		data         func() []byte
	}{
		{"plain.csv", benchFormat, plain},
		{"unmapped.csv", "", plain},
		{"infer.csv", "infer_numbers: true", plain},
		{"footer.csv", benchFormat + "csv_dialect_parameters: {skiprows: [5], skipfooter: 3, comment: '#', escapechar: '\\'}", plain},
		{"semicolons.csv", benchFormat, func() []byte {
			return bytes.ReplaceAll(delimited(benchHeader, people(nil), ";", "\r\n", false), []byte("."), []byte(","))
		}},
		{"quoted.csv", benchFormat, func() []byte { return delimited(benchHeader, people(nil), ",", "\n", true) }},
		{"spaced.csv", benchFormat, func() []byte { return delimited(benchHeader, people(nil), ", ", "\n", false) }},
		{"long-text.csv", benchFormat, column(8, func(s string, _ time.Time) string { return strings.Repeat(s+s+" \"so\"\n", 10) })},
		{"non-ascii.csv", benchFormat, edited(func(row []string, _ time.Time) []string {
			row[1], row[2], row[3], row[8] = "Александра", "山田太郎", "Ελένη.Παπά@Παράδειγμα.gr", "ноутбук выдан, 修理中です, ночная смена"
			return row
		})},
		{"wide.csv", "format: {Id: id, Email: email, c50: a, c120: b, c199: c}", func() []byte {
			header := append([]string(nil), benchHeader...)
			for len(header) < 200 {
				header = append(header, fmt.Sprint("c", len(header)))
			}
			return delimited(header, people(func(row []string, t time.Time) []string {
				for len(row) < 200 {
					row = append(row, row[5][:1+(t.Second()*len(row)/7)%4])
				}
				return row
			}), ",", "\n", false)
		}},
		{"input-format.csv", with("datetime", "{type: datetime, input_format: '%d/%m/%Y %H:%M'}"), dates("02/01/2006 15:04")},
		{"day-first.csv", with("datetime", "{type: datetime, day_first: true}"), dates("02/01/2006 15:04")},
		{"written-dates.csv", benchFormat, dates("Jan 2, 2006 3:04 PM")},
		{"offsets.csv", benchFormat, dates("2006-01-02T15:04:05.000+01:00")},
		{"epoch.csv", benchFormat, column(4, func(_ string, t time.Time) string { return fmt.Sprint(t.UnixMilli()) })},
		{"zone.csv", with("datetime", "{type: datetime, timezone: Europe/Amsterdam, input_timezone: UTC, format: '%d %b %Y %H:%M'}"), plain},
		{"hash.csv", with("lowercase", "hash"), plain},
		{"chain.csv", with("lowercase", "[trim, uppercase, capitalize, {type: prefix_value, format: x}]"), plain},
		{"wkt.csv", with("lowercase", "geojson_point"), column(3, func(string, time.Time) string { return "POINT(4.895168 52.370216)" })},
		{"zipped.csv.gz", benchFormat, func() []byte {
			var buf bytes.Buffer
			w := gzip.NewWriter(&buf)
			_, _ = w.Write(plain())
			_ = w.Close()
			return buf.Bytes()
		}},
		{"utf16.csv", benchFormat, func() []byte {
			data, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(plain())
			return data
		}},
		{"plain.jsonl", benchFormat, func() []byte { return objects(flat, "", "\n", "\n") }},
		{"unmapped.jsonl", "", func() []byte { return objects(flat, "", "\n", "\n") }},
		{"nested.jsonl", nestedFormat, func() []byte { return objects(nested, "", "\n", "\n") }},
		{"plain.json", benchFormat + "top_level_attribute: rows", func() []byte { return objects(flat, `{"rows":[`, ",", "]}") }},
		{"pretty.json", benchFormat, func() []byte { return objects(pretty(flat), "[\n", ",\n    ", "\n]\n") }},
		{"pretty-nested.json", nestedFormat, func() []byte { return objects(pretty(nested), "[\n", ",\n    ", "\n]\n") }},
	} {
		b.Run(c.name, func(b *testing.B) { benchmarkScan(b, c.data(), options(b, c.name, c.config)) })
	}
	b.Run("ten-rows.csv", func(b *testing.B) {
		benchmarkScan(b, delimited(benchHeader, people(nil)[:10], ",", "\n", false), options(b, "a.csv", benchFormat))
	})
}

func benchmarkScan(b *testing.B, data []byte, opts *records.Options) {
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	n := 0
	for b.Loop() {
		err := records.Scan(b.Context(), bytes.NewReader(data), opts, nil, func(c *records.Chunk, _ *struct{}) error {
			if n += c.Len(); len(c.Bad) > 0 {
				return fmt.Errorf("bad record: %+v", c.Bad[0])
			}
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(n), "ns/record")
}
