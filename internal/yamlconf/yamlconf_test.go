package yamlconf_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/internal/yamlconf"
)

type settings struct {
	Name   string
	Size   int
	Rate   float64
	On     *bool
	List   []string
	Labels map[string]string
}

func decode(t *testing.T, text string) (s settings, err error) {
	t.Helper()
	var n yaml.Node
	if err := yaml.Unmarshal([]byte(text), &n); err != nil {
		t.Fatal(err)
	}
	err = yamlconf.Decode(&n, "top", yamlconf.Fields{
		"name": &s.Name, "size": &s.Size, "rate": &s.Rate, "on": &s.On, "list": &s.List, "labels": &s.Labels,
	})
	return s, err
}

func TestDecode(t *testing.T) {
	for text, want := range map[string]settings{
		"":                                      {},
		"{name: 007, size: '5', rate: 1, on: }": {Name: "007", Size: 5, Rate: 1},
		"{on: false, list: x, labels: {a: 1}}":  {On: new(false), List: []string{"x"}, Labels: map[string]string{"a": "1"}},
		"{name: &n x, list: [*n, y]}":           {Name: "x", List: []string{"x", "y"}},
		"{<<: [{size: 1, name: a}, {size: 2, rate: 3}], name: b}": {Name: "b", Size: 1, Rate: 3},
	} {
		got, err := decode(t, text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nsiz: 1":            `line 2: top: unknown key "siz" (the keys are labels, list, name, on, rate, size)`,
		"name: a\nname: b":           `line 2: top: key "name" is already set on line 1`,
		"\nsize: 1.5":                `line 2: top.size: want a whole number, got "1.5"`,
		"size: ''":                   "want a whole number",
		"size: 99999999999999999999": "want a whole number",
		"list:\n- a\n- {b: c}":       "line 3: top.list: want text, got keys and values",
		"labels: [a]":                "want keys and values, got a list",
		"[a]: b":                     "want a name as key",
		"&a {<<: *a}":                "merges",
	} {
		if _, err := decode(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
