package format_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/itchyny/timefmt-go"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/runbridge/runbridge/format"
)

// conversions checks lines of the form "JSON => JSON" or "JSON => !error".
// Several inputs may share a line, with | between them.
func conversions(t *testing.T, conversion, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		inputs, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if want[0] != '!' {
			want = `{"v":` + want + "}"
		}
		for in := range strings.SplitSeq(inputs, " | ") {
			check(t, compile(t, "v: {conversion: "+conversion+"}"), `{"v":`+in+"}", want)
		}
	}
	check(t, compile(t, "v: {conversion: "+conversion+"}"), `{"v":null}`, `{"v":null}`)
}

func TestText(t *testing.T) {
	conversions(t, "lowercase", `
		"ÀB@[Z]ABCDEFGH\"É" => "àb@[z]abcdefgh\"é"
		"ΟΔΟΣ ΣΑΣ" => "οδος σας"
		1E5 => 1E5
		["A"] => !is not text`)
	conversions(t, "uppercase", `"straße {az} ﬁn" => "STRASSE {AZ} FIN"`)
	conversions(t, "capitalize", `
		"éLAN vITAL" => "Élan vital"
		"" => ""`)
	conversions(t, "trim", `"\u00a0 a b\t\n" => "a b"`)
	conversions(t, "no_conversion", `{"a": 1.0} => {"a":1.0}`)
	conversions(t, `{type: prefix_value, format: 'a"'}`, `7 | "7" => "a\"7"`)
	conversions(t, "[trim, lowercase, hash]", `" ABC" => "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"`)
	conversions(t, "boolean", `
		"TRUE" | " Yes" | "1" | 1 | 1.0 | true => true
		"False" | "nO" | "0" | 0 | false => false
		"" => null
		"maybe" | 2 | [] => !is not true`)
}

func TestCaseMatchesUnicode(t *testing.T) {
	var all []rune
	for r := range rune(0x20000) {
		if unicode.IsLetter(r) || r > ' ' && r < 0x7f {
			all = append(all, r, ' ')
		}
	}
	for name, caser := range map[string]cases.Caser{"uppercase": cases.Upper(language.Und), "lowercase": cases.Lower(language.Und)} {
		got, err := compile(t, "v: {conversion: "+name+"}").ApplyMap(map[string]any{"v": string(all)})
		if err != nil {
			t.Fatal(err)
		}
		want := strings.Fields(caser.String(string(all)))
		for i, word := range strings.Fields(got["v"].(string)) {
			if word != want[i] {
				t.Fatalf("%s of %q is %q, want %q", name, all[2*i], word, want[i])
			}
		}
	}
}

func TestNumeric(t *testing.T) {
	conversions(t, "numeric", `
		"12" | "12.0" | 12.000 | " 012 " | "+12" | "12." | "1.2E+01" | 120e-1 | "１２．０" => 12
		"0" | "-0" | "-0.0" | "0e9" | "00" => 0
		"1299,-" | "1.299,-" | "€ 1.299,--" | "1'299.–" | "1 299,— €" => 1299
		"-12,-" | "12,00-" => -12
		"100" | "100.00" | 1e2 => 100
		"0.5" | ".5" | "0,5" | "0.500" | "0,500" => 0.5
		"123456789012345678901234567890.123456789" => 123456789012345678901234567890.123456789
		"1,234.5" | "1.234,50" | "1 234,5" | "1\u00a0234.5" | "1'234.5" | "1234,500" | "$1,234.50" | "1.234,5 €" => 1234.5
		"1,234,567" | "1.234.567" | "1 234 567" | "12,34,567" => 1234567
		"-5" | "−5" | "(5)" | "5-" | "-$5" | "$-5" | "($5.00)" => -5
		"1.234" | 1.234 | "1,234e0" => 1.234
		1.5e300 | "15E299" => 1.5e300
		"" | " " => null
		"1,234" | "-12,345" => !set decimal
		"NaN" | "Infinity" | "n/a" | "12 kg" | "5%" | "0x1F" | "1e" | "-" | "." | "--5" | "1_000" | true | [1] => !is not a number
		"1,23,4" | "1.2.3" | "1,2.5" | "12 34" | "1234,567.8" | "1,234,5" | "1..2" | "2021-03-04" | "10.0.0.1" | "0,123,456" => !is not a number`)
	conversions(t, "{type: numeric, decimal: ','}", `
		"1,234" | 1.234 => 1.234
		"1.234" => 1234
		"1.5" | "1,234.5" => !when decimal is ","`)
	conversions(t, "{type: numeric, decimal: .}", `
		"1,234" => 1234
		"1,5" => !when decimal is "."`)
}

func TestDatetime(t *testing.T) {
	conversions(t, "datetime", `
		"2021-03-04 10:15:00" | "2021-03-04T10:15:00Z" | "2021-03-04t10:15z" | "2021-03-04T10:15:00.999" | "2021/3/4 10:15" => "2021-03-04T10:15:00Z"
		"2021-03-04T11:15:00+01:00" | "2021-03-04 05:15:00 -0500" | "2021-03-04T11:15+01" | "20210304T101500Z" | 20210304101500 => "2021-03-04T10:15:00Z"
		1614852900 | "1614852900" | 1614852900123 | 1614852900.5 | 1.6148529e9 | 1614852900000000 | "/Date(1614852900000+0060)/" => "2021-03-04T10:15:00Z"
		44259.427083 | "44259,427083" | "4 March 2021 10:15" | "Mar 4th, 2021 at 10:15 a.m." | "Thu, 04 Mar 2021 05:15:00 EST" => "2021-03-04T10:15:00Z"
		"Thu Mar  4 10:15:00 UTC 2021" | "Thu Mar 04 2021 11:15:00 GMT+0100 (CET)" | "2021-03-04 11:15:00 +0100 CET" | "04/Mar/2021:10:15:00 +0000" => "2021-03-04T10:15:00Z"
		"2021-03-04" | "20210304" | 44259 | "04-Mar-21" | "4. März 2021" | "2021年3月4日" | "2021.03.04" | "March 4, 2021 12:00 AM" | "2021-03-03T24:00" => "2021-03-04T00:00:00Z"
		"25/12/2021 3:04 PM" | "12/25/2021 15:04" | "25.12.2021 15:04:00" | "12/25/21 3:04\u202fpm" => "2021-12-25T15:04:00Z"
		0 => "1970-01-01T00:00:00Z"
		-86400 => "1969-12-31T00:00:00Z"
		"2020-02-29 00:00:00" => "2020-02-29T00:00:00Z"
		"" => null
		"03/04/2021" | "3.4.2021" | "01-02-03" | "25/12/21" => !set day_first or input_format
		"2021-02-29 00:00:00" | "31/04/2021" | "2021-13-01" | "13/13/2021" | "2021-03-00" => !not a day
		"2021-03-04 25:00:00" | "2021-03-04 10:60:00" | "2021-03-04 13:00 PM" => !not a time
		2021 | 210304 | 25122021 | 197603041015 | "12.2021" => !input_format
		"soon" | "March 2021" | "10:15" | "2021-03-04 10:15 CST" | "2021-03-04 10:15 x" | "1/2/3/4" | true | {} | "2021-03-04 10:00-11:00 am" => !not a date
		"0000-00-00 00:00:00" | "0000-01-01" => !is`)
	conversions(t, "{type: datetime, day_first: true}", `
		"03/04/2021" | "3-4-21" | "2021-04-03" | "Apr 3 2021" => "2021-04-03T00:00:00Z"
		"12/25/2021" => !day_first`)
	conversions(t, "{type: datetime, day_first: false}", `
		"03/04/2021" => "2021-03-04T00:00:00Z"
		"25/12/2021" => !day_first`)
	conversions(t, "{type: datetime, input_format: '%-d/%m/%Y', format: '%a %-d %B %Y'}", `
		"3/4/2021" | "03/04/2021" => "Sat 3 April 2021"
		"1/3/2021" => "Mon 1 March 2021"
		"30/02/2021" | "29/2/2021" | "31/11/2021" => !not a day
		"2021-04-03" => !does not match`)
	conversions(t, "{type: datetime, input_format: '%Y%m%d'}", `20210230 => !not a day`)
	conversions(t, "{type: datetime, input_format: '%d/%m/%Y'}", `
		"1/2/21" | "01/02/202" => !four digits
		"01/01/0001" => "0001-01-01T00:00:00Z"`)
	conversions(t, "{type: datetime, input_format: '%F %R %Z'}", `
		"2021-03-04 05:15 EST" | "2021-03-04 10:15 UTC" => "2021-03-04T10:15:00Z"
		"2021-03-04 05:15 IST" => !zone name`)
	conversions(t, "{type: datetime, input_format: epoch_seconds}", `44259 => "1970-01-01T12:17:39Z"`)
	conversions(t, "{type: datetime, input_format: epoch_milliseconds, format: '%T.%f'}", `1500 => "00:00:01.500000"`)
	conversions(t, "{type: datetime, input_format: spreadsheet}", `
		1 => "1900-01-01T00:00:00Z"
		1e9 | -1 => !outside the years`)
	conversions(t, "{type: datetime, timezone: Europe/Amsterdam}", `"2021-07-01T10:00:00Z" | "2021-07-01 12:00:00" | 1625133600 => "2021-07-01T12:00:00+02:00"`)
	conversions(t, "{type: datetime, timezone: Etc/UTC, format: '%FT%TZ'}", `1625133600 => "2021-07-01T10:00:00Z"`)
	conversions(t, "{type: datetime, timezone: Europe/Amsterdam, format: '%R %Z'}", `1625133600 => "12:00 CEST"`)
	conversions(t, "{type: datetime, input_timezone: Europe/Amsterdam}", `"2021-07-01T10:00:00Z" | "2021-07-01 12:00:00" => "2021-07-01T10:00:00Z"`)
}

// Zones and numeric layouts have quick paths of their own.
func TestDatetimeMatchesLibraries(t *testing.T) {
	for _, name := range []string{"UTC", "Europe/Amsterdam", "Australia/Lord_Howe", "Asia/Kolkata", "Africa/Casablanca"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, layout := range []string{"%y%m%d %FT%T %R", "%j %T %Z%z"} {
			m := compile(t, "v: {conversion: {type: datetime, input_format: epoch_seconds, timezone: "+name+", format: '"+layout+"'}}")
			for at := time.Date(1960, 1, 1, 0, 0, 0, 0, zone); at.Year() < 2090; {
				next := at.Add(2000 * time.Hour)
				if _, change := at.ZoneBounds(); change.After(at) && change.Before(next) {
					next = change
				}
				for _, at := range []time.Time{next.Add(-time.Second), next} {
					check(t, m, fmt.Sprintf(`{"v":%d}`, at.Unix()), `{"v":"`+timefmt.Format(at, layout)+`"}`)
				}
				at = next
			}
		}
	}
}

func TestGeoJSONPoint(t *testing.T) {
	const point = `{"type":"Point","coordinates":[4.9,52.3]}`
	conversions(t, "geojson_point", `
		[4.9, 52.30] | ["4.9","52.3"] | "4.9,52.3" | "4.9 52.3" | "(4.9, 52.3)" | "[4.9,52.3]" | "4,9;52,3" | "4,9 52,3" | "4,9, 52,3" => `+point+`
		"POINT(4.9 52.3)" | "SRID=4326;point (4.9  52.3)" | {"Lat":52.3,"lng":"4.9"} | `+point+` | `+strconv.Quote(point)+` => `+point+`
		[1,2,3] | "POINT Z (1 2 3)" => {"type":"Point","coordinates":[1,2,3]}
		"" | "POINT EMPTY" | [null,null] => null
		[181,0] => !not a longitude
		[0,-91] => !not a latitude
		[1] | 5 | "here" | {"lat":1} | [1,2,3,4] | "1,2,3" => !not a point
		{"type":"LineString","coordinates":[[1,2],[3,4]]} | "a,b" | "SRID=28992;POINT(1 2)" => !not a number`)
	conversions(t, "{type: geojson_point, format: 'lat,lon'}", `
		[52.3,4.9] | "52.3, 4.9" | "POINT(4.9 52.3)" | {"lon":4.9,"lat":52.3} | `+point+` => `+point)
}

// No text makes a conversion write invalid JSON, and numbers and RFC 3339 times
// agree with the standard library.
func FuzzConversions(f *testing.F) {
	for _, seed := range []string{"1.234,5", "-12.50e3", "2021-03-04T10:15:00.5+01:00", "Mar 4, 2021 1:00 PM", "POINT(1 2)", `{"lat":1,"lon":2}`, "ΣΑΣ ß", "44259.5"} {
		f.Add(seed)
	}
	mappings := map[string]*format.Mapping{}
	for _, name := range []string{"{type: numeric, decimal: .}", "numeric", "datetime", "geojson_point", "boolean", "[capitalize, uppercase, trim]"} {
		mappings[name] = compile(f, "v: {conversion: "+name+"}")
	}
	f.Fuzz(func(t *testing.T, text string) {
		record, _ := json.Marshal(map[string]string{"v": text})
		results := map[string]string{}
		for name, m := range mappings {
			got, err := m.Apply(record)
			if err != nil {
				continue
			}
			if !json.Valid(got) || !utf8.Valid(got) {
				t.Fatalf("%s gave %q", name, got)
			}
			results[name] = strings.Trim(string(got[5:len(got)-1]), `"`)
		}
		_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
		if want, ok := new(big.Rat), json.Valid([]byte(text)) && len(exponent) < 5; ok {
			if _, ok := want.SetString(text); ok {
				if got, ok := new(big.Rat).SetString(results["{type: numeric, decimal: .}"]); !ok || got.Cmp(want) != 0 {
					t.Fatalf("numeric gave %v", got)
				}
			}
		}
		if want, err := time.Parse(time.RFC3339, text); err == nil && results["datetime"] != "" && results["datetime"] != want.UTC().Format(time.RFC3339) {
			t.Fatalf("datetime gave %s", results["datetime"])
		}
	})
}
