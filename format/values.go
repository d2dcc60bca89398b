package format

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// custom makes a step of a user's conversion.
func custom(f Func, format string) convert.Step {
	return func(c *convert.Context, v rawjson.Value) rawjson.Value {
		result, err := f(decode(v, &c.Arena), format)
		if err != nil {
			return rawjson.Fault(err.Error())
		}
		start := len(c.Arena)
		data, err := appendJSON(c.Arena, result, 0)
		if err != nil {
			return rawjson.Fault("the conversion's result is not JSON: " + err.Error())
		}
		c.Arena = data
		v, _, syntax := rawjson.Parse(data, start, 1, &c.Arena)
		if syntax != nil {
			return rawjson.Fault("the conversion's result is not JSON: " + syntax.Reason)
		}
		return v
	}
}

// decode gives the Go value that encoding/json would, with UseNumber.
func decode(v rawjson.Value, arena *[]byte) any {
	switch {
	case v.IsString():
		return string(v.Bytes)
	case v.Kind == rawjson.Number:
		return json.Number(v.Bytes)
	case v.Kind == rawjson.Bool:
		return v.Bytes[0] == 't'
	case v.Kind != rawjson.Compound:
		return nil
	case v.Bytes[0] == '[':
		items := []any{}
		for _, item := range rawjson.Members(v.Bytes, arena) {
			items = append(items, decode(item, arena))
		}
		return items
	}
	members := map[string]any{}
	for name, member := range rawjson.Members(v.Bytes, arena) {
		members[string(name)] = decode(member, arena)
	}
	return members
}

// appendJSON writes v as encoding/json would, without its cost for the common
// types, and refuses text that it would alter for not being UTF-8.
func appendJSON(dst []byte, v any, depth int) ([]byte, error) {
	switch v := v.(type) {
	case string:
		if !utf8.ValidString(v) {
			return nil, fmt.Errorf("%s is not UTF-8", convert.Excerpt([]byte(v)))
		}
		return rawjson.AppendString(dst, []byte(v)), nil
	case bool:
		return strconv.AppendBool(dst, v), nil
	case int:
		return strconv.AppendInt(dst, int64(v), 10), nil
	case map[string]any:
		if v != nil || depth == 0 {
			return appendObject(dst, v, depth+1)
		}
	}
	data, err := json.Marshal(v)
	if err == nil && !utf8.Valid(data) {
		err = fmt.Errorf("%s is not UTF-8", convert.Excerpt(data))
	}
	return append(dst, data...), err
}

func appendObject(dst []byte, object map[string]any, depth int) (_ []byte, err error) {
	if depth > rawjson.MaxDepth {
		return nil, rawjson.TooDeep(0)
	}
	names := slices.AppendSeq(make([]string, 0, len(object)), maps.Keys(object))
	slices.Sort(names)
	dst = append(dst, '{')
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = appendJSON(dst, name, depth); err != nil {
			return nil, err
		}
		if dst, err = appendJSON(append(dst, ':'), object[name], depth); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}
