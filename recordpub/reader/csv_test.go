package reader_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/recordpub/reader"
)

func TestCSVFromYAML(t *testing.T) {
	for text, want := range map[string]reader.CSV{
		`{sep: ',', quotechar: '"'}`:                    {Sep: ",", QuoteChar: `"`},
		`{delimiter: '\t', quotechar: '', sep: }`:       {Sep: "\t", NoQuotes: true},
		"{skiprows: 2, skipfooter: '1', header: [0]}":   {SkipRows: 2, SkipFooter: new(1), Header: new(0)},
		"{skiprows: [1, 3], header: , names: [a, 2]}":   {SkipRowsAt: []int{1, 3}, NoHeader: true, Names: []string{"a", "2"}},
		"{header: infer, encoding: ISO-8859-1}":         {Encoding: "ISO-8859-1"},
		"{header: None, skipinitialspace: True}":        {NoHeader: true, SkipInitialSpace: new(true)},
		"{na_values: [NULL, '-'], keep_default_na: no}": {NAValues: map[string][]string{"": {"NULL", "-"}}, KeepDefaultNA: new(false)},
		"{na_values: {a: -999}, dtype: object}":         {NAValues: map[string][]string{"a": {"-999"}}, DType: map[string]string{"": "str"}},
		"dtype: {a: Int64, b: float32, c: boolean}":     {DType: map[string]string{"a": "int", "b": "float", "c": "bool"}},
	} {
		var got reader.CSV
		err := yaml.Unmarshal([]byte(text), &got)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestCSVErrorsGiveTheLine(t *testing.T) {
	for second, want := range map[string]string{
		"usecols: [a]":       `unknown key "usecols"`,
		"delimiter: ','":     "disagree",
		"quotechar: ab":      "one visible ASCII character",
		"comment: ';'":       "another meaning",
		"encoding: klingon":  "unknown encoding",
		"skiprows: -1":       "negative",
		"skiprows: 1.5":      "whole number",
		"header: [0, 1]":     "whole number",
		"header: false":      "whole number",
		"names: [a, a]":      "twice",
		"decimal: x":         `want "." or ","`,
		"thousands: '1'":     "not a digit",
		"dtype: datetime64":  "want str, int, float or bool",
		"keep_default_na: 3": "true or false",
	} {
		err := yaml.Unmarshal([]byte("sep: ';'\n"+second), new(reader.CSV))
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: csv_dialect_parameters") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 2", second, err, want)
		}
	}
	if err := (&reader.CSV{Sep: `\s*,\s*`}).Validate(); err == nil {
		t.Error("a pattern was accepted as a separator")
	}
}
