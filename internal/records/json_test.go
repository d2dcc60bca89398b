package records_test

import (
	"strings"
	"testing"

	"github.com/runbridge/runbridge/internal/records"
)

func TestJSON(t *testing.T) {
	const two, rows = "{'a':1}\n{'a':2}", "top_level_attribute: rows"
	cases := []fileCase{
		{name: "array", data: `[{"a":1},{"a":2}]`, want: two},
		{name: "pretty", data: "\ufeff[\r\n  {\r\n    \"a\" : 1\r\n  } ,\r\n  { \"a\": 2 }\r\n]\r\n", want: two},
		{name: "no records", data: " [ ] "},
		{name: "one object", data: `{"a":[{"b":1}]}`, want: "{'a':[{'b':1}]}"},
		{name: "objects in a row", data: "{\"a\":1}\n{\n\"a\":2\n}", want: two},
		{name: "attribute", config: rows, data: `{"n":[1,{"rows":"]"}],"rows":[{"a":1},{"a":2}],"next":null}`, want: two},
		{name: "dotted path", config: "top_level_attribute: d.results", data: `{"results":1,"d":{"n":2,"results":[{"a":1},{"a":2}]}}`, want: two},
		{name: "dot in a name", config: "top_level_attribute: x.a.b", data: `{"x":{"a.b":[{"a":1},{"a":2}]}}`, want: two},
		{name: "attribute holds one object", config: rows, data: `{"rows":{"a":1}}`, want: "{'a':1}"},
		{name: "attribute missing", config: rows, data: `{"data":[{"a":1}],"n":1}`, err: `"rows" is not in the document, which has "data", "n"`},
		{name: "attribute null", config: rows, data: `{"rows":null}`, err: "not an array"},
		{name: "attribute twice", config: rows, data: `{"rows":[],"rows":[{"a":1}]}`, err: "twice"},
		{name: "attribute of an array", config: rows, data: `[{"rows":[]}]`, err: "top_level_attribute"},
		{name: "two documents", config: rows, data: `{"rows":[]} {"rows":[{"a":1}]}`, err: "nothing after"},
		{name: "attribute not set", config: "format: {a: }", data: `{"d":{"rows":[{"a":1}]}}`, err: `set top_level_attribute to "d.rows"`},
		{name: "attribute not set, with a key", config: "key: a", data: `{"rows":[]}`, err: `set top_level_attribute to "rows"`},
		{name: "garbage", data: "[{\"a\":1}]\nx", err: "line 2: invalid JSON"},
		{name: "garbage beside the records", config: rows, data: `{"n":tru,"rows":[]}`, err: "invalid JSON"},
		{name: "last comma", data: "[{\"a\":1},]", err: "last comma"},
		{name: "no comma", data: "[{\"a\":1}\n{\"a\":2}]", err: "line 2: invalid JSON: want a comma"},
		{name: "NaN", data: "[\n{\"a\":NaN}]", err: "line 2: invalid JSON"},
		{name: "wrong bracket", data: `[{"a":1}}`, err: "invalid JSON"},
		{name: "not UTF-8", data: "[\n{\"a\":\"\xe9\"}]", err: "line 2: the text is not valid"},
		{name: "a scalar", data: `5`, err: "an array or an object"},
		{name: "not records", data: "[1,\nnull,{\"a\":1},\n[2]]", want: "bad 1 not an object\nbad 2 not an object\n{'a':1}\nbad 3 not an object"},
		{name: "deep", data: `[{"a":` + strings.Repeat("[", 2000), err: "1000 levels"},
		{name: "deep beside the records", config: rows, data: `{"a":` + strings.Repeat("[", 2000), err: "1000 levels"},
		{
			name: "one spelling", data: `[{"\u00e9\/": "\u00e9\ud83d\ude00\u000a\/<", "n": [1.0E2, {"\u0022" : "\u001F\t"}], "big": 12345678901234567890.10}]`,
			want: `{'é/':'é😀\n/<','n':[1.0E2,{'\'':'\u001f\t'}],'big':12345678901234567890.10}`,
		},
		{name: "half a character", data: `[{"a":"\ud800"},{"a":["\udc00"]}]`, want: "bad 1 surrogate\nbad 1 surrogate"},
		{name: "repeated name", data: `[{"a":1,"\u0061":1},{"a":1,"a":"1"}]`, want: "{'a':1}\nbad 1 twice"},
		{name: "repeated name, mapped", config: "format: {a: }", data: `[{"a":1,"b":1,"b":2},{"a":1,"a":2}]`, want: "{'a':1}\nbad 1 twice"},
		{name: "missing and null", config: "format: {a: , b: {conversion: numeric}}", data: `[{"b":null},{"c":1}]`, want: "{'b':null}\n{}"},
		{name: "other case", config: "format: {id: }", data: `[{"ID":1},{"ID":1,"id":2},{"id":3,"Id":1}]`, want: "{'id':1}\n{'id':2}\n{'id':3}"},
		{name: "words joined otherwise", config: "format: {first_name: f, id: }", data: `[{"firstName":1,"_id":1},{"First Name":2},{"First_x0020_Name":3}]`, want: "{'f':1}\n{'f':2}\n{'f':3}"},
		{name: "no mapped field", config: "format: {a: }", data: `[{"message":"denied"}]`, err: `has any of the fields "a"`},
		{name: "only null to lift from", config: "format: {a: {subfields: {b: }}}", data: `[{"a":null}]`, want: "{}"},
		{name: "pages as lines", file: "a.jsonl", config: rows + "\nformat: {a: }", data: "{\"rows\":[{\"a\":1}]}\n{\"rows\":[]}\n", err: "which JSON Lines ignores"},

		{name: "first line cut off", file: "a.jsonl", data: "{\"a\":\"x\n{\"a\":1}\n{\"a\":2}\n", want: "bad 1 invalid\n" + two},
		{name: "lines", file: "a.jsonl", config: rows, data: "{\"a\":1}\r\n \r\n{\"a\":2}", want: two},
		{name: "CR lines", file: "a.ndjson", data: "{\"a\":1}\r{\"a\":2}\r", want: two},
		{name: "joined lines", file: "a.jsonl", data: "\n\ufeff{\"a\":1}{\"a\":2}\n", want: two},
		{name: "array as lines", file: "a.jsonl", data: "[\n{\"a\":1},\n{\"a\":2}\n]\n", want: two},
		{name: "pretty lines", file: "a.jsonl", data: "{\n\"a\":1\n}\n{\n\"a\":2\n}\n", want: two},
		{name: "bad lines", file: "a.jsonl", data: "{\"a\":1}\n{\"a\":\n7\n{\"a\":3} x\n{\"a\":2}\n", want: "{'a':1}\nbad 2 invalid\nbad 3 an object\nbad 4 nothing after\n{'a':2}"},
		{name: "lines cut off", file: "a.jsonl", data: "{\"a\":1}\n{\"a\":", err: "line 2: the file is cut off"},
		{name: "deep line", file: "a.jsonl", data: `{"a":` + strings.Repeat("[", 2000) + "\n", err: "1000 levels"},
	}
	run(t, "a.json", cases)
	t.Run("tiny blocks", func(t *testing.T) {
		records.SetBlockSize(t, 3)
		run(t, "a.json", cases)
	})
}

// No proper prefix of a document may pass as a file with fewer records.
func TestJSONCutOffAnywhere(t *testing.T) {
	for config, doc := range map[string]string{
		"":                            `[{"a":"x\"]"}, {"a":[1,{}]}, 12]`,
		"top_level_attribute: d.rows": `{"n":10,"d":{"rows":[{"a":1},{"a":2}],"m":[true]},"z":"y"}`,
	} {
		for n := 1; n < len(doc); n++ {
			fileCase{data: doc[:n], err: "line 1: "}.check(t, options(t, "a.json", config))
		}
	}
}
