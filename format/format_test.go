package format_test

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/format"
)

func tryCompile(text string, opts *format.Options) (*format.Mapping, error) {
	var spec format.Spec
	if err := yaml.Unmarshal([]byte(text), &spec); err != nil {
		return nil, err
	}
	return format.Compile(spec, opts)
}

func compile(t testing.TB, text string) *format.Mapping {
	t.Helper()
	m, err := tryCompile(text, nil)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// check applies a mapping. A want that starts with ! is part of the error.
func check(t *testing.T, m *format.Mapping, record, want string) {
	t.Helper()
	got, err := m.Apply([]byte(record))
	if part, ok := strings.CutPrefix(want, "!"); ok {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%s: got %s and error %v, want an error with %q", record, got, err, part)
		}
	} else if err != nil || string(got) != want {
		t.Errorf("%s: got %s and error %v, want %s", record, got, err, want)
	}
}

func TestStructure(t *testing.T) {
	const point = "{x: {name: p, conversion: {type: geojson, format: longitude}}, n: , y: {name: p, conversion: {type: geojson, format: latitude}}}"
	for _, c := range [][3]string{
		{"{b: x, a: }", `{"a":1, "b":[ 2 ], "c":3}`, `{"x":[2],"a":1}`},
		{"{}", `{ "b" : 1.0, "a" : "\u0041" }`, `{"b":1.0,"a":"A"}`},
		{"a: [{name: x}, {name: y, conversion: uppercase}]", `{"a":"q"}`, `{"x":"q","y":"Q"}`},
		{"a: {subfields: {b: {subfields: {c: }}, d: }}", `{"a":{"d":1,"b":{"c":2}}}`, `{"c":2,"d":1}`},
		{"a: [{name: whole}, {subfields: {b: }}]", `{"a":{ "b":1 }}`, `{"whole":{"b":1},"b":1}`},
		{"a: {subfields: {b: }}", `{"A":{"B":1}}`, `{"b":1}`},
		{"a: {subfields: {b: }}", `{"a":null}`, `{}`},
		{"a: {subfields: {b: }}", `{"a":[1]}`, `!field "a.b": "[1]" is not an object`},
		{"{a: &up {conversion: uppercase}, b: {<<: *up, name: c}}", `{"a":"x","b":"y"}`, `{"a":"X","c":"Y"}`},
		{`a: "q\"\n"`, `{"a":1}`, `{"q\"\n":1}`},
		{point, `{"y":"52,123","n":1,"x":4.50}`, `{"p":{"type":"Point","coordinates":[4.5,52.123]},"n":1}`},
		{point, `{"x":-180,"y":"9e1"}`, `{"p":{"type":"Point","coordinates":[-180,90]}}`},
		{point, `{"x":1e-50,"y":0}`, `{"p":{"type":"Point","coordinates":[1e-50,0]}}`},
		{point, `{"x":"","y":null}`, `{"p":null}`},
		{point, `{"x":1}`, `{"p":null}`},
		{point, `{}`, `{}`},
		{point, `{"x":1,"y":90.000001}`, `!field "y": "90.000001" is not a latitude`},
		{point, `{"x":1,"y":-95}`, `!not a latitude`},
		{point, `{"x":1,"y":91}`, `!not a latitude`},
		{point, `{"x":1e50,"y":1}`, `!field "x"`},
		{"a:", `[1]`, "!want an object"},
		{"a:", `{"a":1} x`, "!byte 8"},
		{"a:", "{\"a\":\"\xff\"}", "!UTF-8"},
	} {
		check(t, compile(t, c[0]), c[1], c[2])
	}
}

func TestSpecErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a: hash":               "line 1: format.a: write {conversion: hash} to convert the field, or {name: hash}",
		"a: [trim, numeric]":    "write {conversion: trim}",
		"a:\n  conversion:hash": "a space must follow the colon",
		"a: {conversion: {type: datetime, format: '%FT%TZ', timezone: Europe/London}}": "ends in Z, which says UTC",
		"a:\n  nam: x":                    `line 2: format.a: unknown key "nam"`,
		"a:\nb:\na:":                      "line 3",
		"- a":                             "line 1: format: want keys and values",
		"a:\n  name: [x]":                 "line 2: format.a.name: want text",
		"a: x\nb: x":                      `line 2: format.b: the name "x" is already taken by format.a`,
		"a:\n  conversion:\n    type: up": `line 3: format.a.conversion: unknown type "up"`,
		"a:\n  subfields:\n    b: {conversion: {}}":                   "line 3: format.a.subfields.b.conversion: unknown type",
		"a: {name: x, subfields: {b: }}":                              "list of two mappings",
		"a: {subfields: {}}":                                          "no fields",
		"a: &a {subfields: {b: *a}}":                                  "levels of subfields",
		"a: {conversion: {type: geojson, format: longitude}}":         "format: latitude",
		"a: {conversion: {type: geojson}}":                            "needs format",
		"a: {conversion: [{type: geojson, format: latitude}, hash]}":  "last conversion",
		"a: {conversion: {type: geojson_point, format: xy}}":          "lat,lon",
		"a: {conversion: prefix_value}":                               "needs the prefix",
		"a: {conversion: {type: numeric, decimal: ';'}}":              "decimal must be",
		"a: {conversion: {type: numeric, day_first: true}}":           "belong to type datetime",
		"a: {conversion: {type: datetime, day_first: perhaps}}":       "want true or false",
		"a: {conversion: {type: datetime, timezone: Mars/Olympus}}":   "not a zone",
		"a: {conversion: {type: datetime, timezone: Local}}":          "not a zone",
		"a: {conversion: {type: datetime, format: yyyy-MM-dd}}":       "not a strftime layout",
		"a: {conversion: {type: datetime, format: '%Y %Q'}}":          "not a strftime layout",
		"a: {conversion: {type: datetime, input_format: dd/mm/yyyy}}": "not a strptime layout",
	} {
		if _, err := tryCompile(text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestCustomConversions(t *testing.T) {
	m, err := tryCompile("a: {conversion: [trim, {type: wrap, format: k}]}\nb: {conversion: [fail, hash]}", &format.Options{
		Conversions: map[string]format.Func{
			"wrap": func(v any, key string) (any, error) { return map[string]any{key: []any{v, "<"}}, nil },
			"fail": func(v any, _ string) (any, error) {
				if _, ok := v.([]any); ok {
					return make(chan int), nil
				} else if v == true {
					return nil, nil
				}
				return nil, errors.New("no good")
			},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	check(t, m, `{"a":" x ","b":null}`, `{"a":{"k":["x","<"]},"b":null}`)
	check(t, m, `{"a":1.10,"b":true}`, `{"a":{"k":[1.10,"<"]},"b":null}`)
	check(t, m, `{"b":[]}`, "!not JSON")
	_, err = m.Apply([]byte(`{"b":1}`))
	if got, _ := errors.AsType[*format.FieldError](err); !cmp.Equal(got, &format.FieldError{Field: "b", Reason: "no good"}) {
		t.Errorf("got %v", err)
	}
}

func TestApplyMap(t *testing.T) {
	m := compile(t, "{a: {conversion: numeric}, b: , c: {subfields: {d: }}}")
	got, err := m.ApplyMap(map[string]any{"a": "1.50", "b": []int{1}, "c": map[string]any{"d": nil}, "e": 2.5})
	want := map[string]any{"a": json.Number("1.5"), "b": []any{json.Number("1")}, "d": nil}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	loop := map[string]any{}
	loop["b"] = loop
	for _, record := range []map[string]any{loop, {"b": "\xff"}} {
		if _, err := m.ApplyMap(record); err == nil {
			t.Error("a record that JSON cannot hold was accepted")
		}
	}
}

func TestOneOrderAcrossCalls(t *testing.T) {
	m := compile(t, "d: {conversion: datetime}")
	var (
		wg   sync.WaitGroup
		errs [2]error
	)
	for i, date := range []string{"25/12/2021", "12/25/2021"} {
		wg.Go(func() { _, errs[i] = m.Apply([]byte(`{"d":"` + date + `"}`)) })
	}
	if wg.Wait(); (errs[0] == nil) == (errs[1] == nil) {
		t.Errorf("want one order refused, got %v", errs)
	}
}

func FuzzSpec(f *testing.F) {
	f.Add("a: [{name: x, conversion: [trim, {type: datetime, format: '%Y'}]}, {subfields: {b: &x {conversion: numeric}, c: *x}}]", `{"a":{"b":"1,5"}}`)
	f.Add("a: {conversion: {type: datetime, input_format: '%d %b %Y %Z'}}", `{"a":"1 Mar 2021 EST"}`)
	f.Fuzz(func(t *testing.T, text, record string) {
		m, err := tryCompile(text, nil)
		if err != nil {
			return
		}
		if got, err := m.Apply([]byte(record)); err == nil && (!json.Valid(got) || !json.Valid([]byte(record))) {
			t.Fatalf("got %q", got)
		}
	})
}

func BenchmarkApply(b *testing.B) {
	m := compile(b, "{Id: id, Name: name, Email: {conversion: lowercase}, HiredAt: {conversion: datetime}, Amount: {conversion: numeric}, At: {conversion: geojson_point}}")
	record := []byte(`{"Id":"E0416179","Name":"Olivia Müller","Email":"Olivia.Muller90@Example.com","HiredAt":"2021-10-12 06:43:43","Amount":"29777.76","At":[6.058096,51.576773],"Notes":"lead pending, shift tablet"}`)
	var decoded map[string]any
	if err := json.Unmarshal(record, &decoded); err != nil {
		b.Fatal(err)
	}
	for name, apply := range map[string]func() error{
		"bytes": func() error { _, err := m.Apply(record); return err },
		"map":   func() error { _, err := m.ApplyMap(decoded); return err },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := apply(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
