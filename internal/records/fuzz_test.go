package records_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/records"
)

var csvSeeds = []string{
	"a,b\n1,2\n", "\"a\"\"b\",\"c\nd\"\r\n,\r\n\"\",x", "x\"y,\"z\" \n\"p\"q,r\n", "a;b\r1,5;\"x\ry\"\r",
	"a\\,b,\"c\\\"\"\\\nd#e,\"\nf\n", "Title\n\nid, n\n1, 25/12/2021\n2, 1.234\n", "a||b|||\"c\"||\n\"", "é,ü\n\x00,\t\n", "-----\n",
}

// What encoding/csv accepts must read the same, wherever the blocks are cut.
func FuzzCSVAgainstLibrary(f *testing.F) {
	for _, seed := range csvSeeds {
		f.Add(seed, uint8(5))
	}
	opts := options(f, "a.csv", "csv: {sep: ',', header: null, skipinitialspace: false}")
	f.Fuzz(func(t *testing.T, data string, block uint8) {
		// The library drops the CR of a CRLF inside quotes, and ends no row at a CR.
		data = "start\n" + strings.ReplaceAll(data, "\r", "")
		lib := csv.NewReader(strings.NewReader(data))
		lib.FieldsPerRecord = -1
		rows, err := lib.ReadAll()
		if err != nil || !utf8.ValidString(data) || strings.ContainsAny(data, "\x1a`") {
			return
		}
		var want, got []map[string]string
		for _, row := range rows {
			record := map[string]string{}
			for i, cell := range row {
				if strings.TrimSpace(cell) != "" {
					record[fmt.Sprint("column_", i+1)] = cell
				}
			}
			if len(record) > 0 {
				want = append(want, record)
			}
		}
		records.SetBlockSize(t, 1+int(block))
		results, err := scan(t, strings.NewReader(data), opts)
		got = make([]map[string]string, len(results))
		for i, r := range results {
			_ = json.Unmarshal([]byte(r.JSON), &got[i]) // scan has checked it
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("error %v (-library +ours):\n%s", err, diff)
		}
	})
}

// In every dialect, and on any bytes, where blocks are cut must not matter.
func FuzzCSVBlocks(f *testing.F) {
	var dialects []*records.Options
	for i, d := range []string{
		"sep: ','", "sep: ';', skipfooter: 2", `sep: ',', escapechar: \, comment: '#'`, "sep: '||', skiprows: [0, 2]",
		`sep: '\s+'`, `sep: ',', quotechar: "'", escapechar: '/'`, "sep: ',', quotechar: ''", "sep: ','", "sep: ' '",
	} {
		dialects = append(dialects, options(f, "a.csv", fmt.Sprintf("csv: {%s, header: null, skipinitialspace: %t}", d, i == 5 || i > 6)))
		for _, seed := range csvSeeds {
			f.Add(seed, uint8(i), uint8(7*i))
		}
	}
	f.Fuzz(func(t *testing.T, data string, dialect, block uint8) {
		opts := dialects[int(dialect)%len(dialects)]
		// Repeating the data gives the search for a row's start something to pass over.
		data = strings.Repeat("one\n", 10) + strings.Repeat(data, 1+min(50, 2000/(len(data)+1)))
		want, wantErr := scan(t, strings.NewReader(data), opts)
		records.SetBlockSize(t, 40+4*int(block))
		got, err := scan(t, strings.NewReader(data), opts)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("error %v in small blocks, %v in one", err, wantErr)
		}
		if strings.Contains(data, "\r") { // whether CR or LF counts lines is judged from the first block
			for i := range min(len(got), len(want)) {
				got[i].Line = want[i].Line
			}
		}
		if diff := cmp.Diff(want, got); err == nil && diff != "" {
			t.Fatalf("(-one block +small blocks):\n%s", diff)
		}
	})
}

// An array is read if and only if it is valid, and its objects keep their values.
func FuzzJSONAgainstLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a":1},{"b":[1.0,{"c":null}],"a":"x\"]}"}`, ` {"\u00e9" : "\ud83d\ude00\/" } , 5 , [ ]`, `{"a":1,"a":2}`, `{"a":-}`, `{}],"x":[1e5`,
	} {
		f.Add(seed, uint8(3), true)
	}
	bare, wrapped := options(f, "a.json", ""), options(f, "a.json", "top_level_attribute: the.rows")
	f.Fuzz(func(t *testing.T, items string, block uint8, wrap bool) {
		data, opts := "["+items+"]", bare
		var raw []json.RawMessage
		itemsValid := json.Unmarshal([]byte(data), &raw) == nil
		if wrap {
			data, opts = `{"before":`+data+`,"the":{"rows":`+data+`}}`, wrapped
		}
		records.SetBlockSize(t, 1+int(block))
		got, err := scan(t, strings.NewReader(data), opts)
		if valid := json.Valid([]byte(data)) && utf8.ValidString(data); !valid {
			if err == nil {
				t.Fatal("invalid JSON was read")
			}
			return
		}
		if !itemsValid || strings.Count(items, "[")+strings.Count(items, "{") > 990 || err != nil && strings.Contains(err.Error(), "surrogate") {
			return
		}
		if err != nil || len(got) != len(raw) {
			t.Fatalf("%d records of %d, error %v", len(got), len(raw), err)
		}
		for i, item := range raw {
			// The library refuses repeated names and lone surrogates.
			want := jsontext.Value(bytes.Clone(item))
			if item[0] == '{' && want.Format(jsontext.PreserveRawStrings(false)) == nil && (got[i].JSON != string(want) || got[i].Bad != "") {
				t.Fatalf("got %+v, want %s", got[i], want)
			}
		}
	})
}

// Whatever the bytes, records are valid and faults are permanent.
func FuzzScan(f *testing.F) {
	var all []*records.Options
	for _, name := range []string{"", "a.csv", "a.json", "a.jsonl", "a.csv.br"} {
		for _, config := range []string{
			"", "key: id\ninfer_numbers: true\ncsv: {skiprows: 1, decimal: ','}",
			"format: {id: {conversion: numeric}, n: [{conversion: datetime}, {subfields: {p: {conversion: geojson_point}}}]}",
		} {
			all = append(all, options(f, name, config))
			for _, seed := range append(csvSeeds[4:6:6], `{"id":1,"n":{"p":[1,2]}}`+"\n", `[{"ID":"1,5"}]`, "\xff\xfei\x00d\x00\n\x001\x00") {
				f.Add(seed, uint8(len(all)-1))
			}
		}
	}
	f.Fuzz(func(t *testing.T, data string, which uint8) {
		records.SetBlockSize(t, 64)
		if _, err := scan(t, strings.NewReader(data), all[int(which)%len(all)]); err != nil && !permanent.Is(err) {
			t.Fatalf("%v is not permanent", err)
		}
	})
}
