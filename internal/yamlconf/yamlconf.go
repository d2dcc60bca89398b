// Package yamlconf decodes YAML nodes strictly: an unknown key, a repeated key
// or a value of the wrong kind is an [Error] that gives its line. Anchors,
// aliases and merge keys work as usual.
package yamlconf

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Error is a fault in a configuration.
type Error struct {
	Line int // 0 when the configuration was written in Go
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Permanent reports that a retry cannot mend a configuration.
func (e *Error) Permanent() bool { return true }

// Errorf returns an [Error] at the given line.
func Errorf(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// Resolve returns the node that n stands for: the target of an alias, or the
// content of a document.
func Resolve(n *yaml.Node) *yaml.Node {
	for {
		switch {
		case n.Kind == yaml.AliasNode && n.Alias != nil:
			n = n.Alias
		case n.Kind == yaml.DocumentNode && len(n.Content) == 1:
			n = n.Content[0]
		default:
			return n
		}
	}
}

// IsNull reports whether n is null, or an empty document.
func IsNull(n *yaml.Node) bool {
	n = Resolve(n)
	return n.Kind == 0 || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

// Items returns the items of a list. Null has none, and any other node is a
// list of one.
func Items(n *yaml.Node) []*yaml.Node {
	n = Resolve(n)
	if IsNull(n) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	items := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		items[i] = Resolve(item)
	}
	return items
}

// A Pair is one entry of a mapping.
type Pair struct {
	Key   string
	Line  int        // of the key
	Value *yaml.Node // never an alias
}

// Pairs returns the entries of a mapping in order, with merged entries in the
// place of their merge key. Null is an empty mapping. Errors call the mapping
// what.
func Pairs(n *yaml.Node, what string) ([]Pair, error) {
	budget := maxMerges
	return pairs(n, what, &budget)
}

// maxMerges stops a mapping that merges itself, or whose merges multiply.
const maxMerges = 200

func pairs(n *yaml.Node, what string, budget *int) ([]Pair, error) {
	n = Resolve(n)
	if IsNull(n) {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, Errorf(n.Line, "%s: want keys and values, got %s", what, describe(n))
	}
	seen := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key := Resolve(n.Content[i])
		if key.Kind != yaml.ScalarNode {
			return nil, Errorf(key.Line, "%s: want a name as key, got %s", what, describe(key))
		}
		if line, ok := seen[key.Value]; ok {
			return nil, Errorf(key.Line, "%s: key %q is already set on line %d", what, key.Value, line)
		}
		seen[key.Value] = key.Line
	}
	var all []Pair
	for i := 0; i < len(n.Content); i += 2 {
		key, value := Resolve(n.Content[i]), Resolve(n.Content[i+1])
		if key.ShortTag() != "!!merge" {
			all = append(all, Pair{key.Value, key.Line, value})
			continue
		}
		for _, source := range Items(value) {
			if *budget--; *budget < 0 {
				return nil, Errorf(key.Line, "%s: more than %d merges", what, maxMerges)
			}
			merged, err := pairs(source, what, budget)
			if err != nil {
				return nil, err
			}
			for _, p := range merged {
				if _, ok := seen[p.Key]; !ok {
					seen[p.Key] = p.Line
					all = append(all, p)
				}
			}
		}
	}
	return all, nil
}

// Fields gives, for each key that a mapping may have, a destination as
// [Value] takes it.
type Fields map[string]any

// Decode stores each entry of the mapping n in its field. Errors call the
// mapping what, which is empty for the top level.
func Decode(n *yaml.Node, what string, fields Fields) error {
	label, prefix := what, what+"."
	if what == "" {
		label, prefix = "config", ""
	}
	entries, err := Pairs(n, label)
	if err != nil {
		return err
	}
	for _, p := range entries {
		dst, ok := fields[p.Key]
		if !ok {
			known := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			return Errorf(p.Line, "%s: unknown key %q (the keys are %s)", label, p.Key, known)
		}
		if err := Value(p.Value, prefix+p.Key, dst); err != nil {
			return err
		}
	}
	return nil
}

// Value stores n in dst, which is one of:
//
//   - a func(*yaml.Node) error, which is called for null too;
//   - a [yaml.Unmarshaler];
//   - a *[]string, for a list or a single value;
//   - a *map[string]string;
//   - a pointer to a string, bool or number, or to a pointer to one.
//
// Null leaves dst as it is. An error that has no line gains n's line and the
// name what.
func Value(n *yaml.Node, what string, dst any) error {
	n = Resolve(n)
	err := store(n, what, dst)
	if _, placed := errors.AsType[*Error](err); err == nil || placed {
		return err
	}
	return Errorf(n.Line, "%s: %w", what, err)
}

func store(n *yaml.Node, what string, dst any) error {
	if f, ok := dst.(func(*yaml.Node) error); ok {
		return f(n)
	}
	if IsNull(n) {
		return nil
	}
	switch dst := dst.(type) {
	case yaml.Unmarshaler:
		return dst.UnmarshalYAML(n)
	case *[]string:
		items := Items(n)
		*dst = make([]string, len(items))
		for i, item := range items {
			(*dst)[i] = item.Value // in a list of texts, NULL is a word
			if err := Value(item, what, &(*dst)[i]); err != nil {
				return err
			}
		}
		return nil
	case *map[string]string:
		entries, err := Pairs(n, what)
		*dst = make(map[string]string, len(entries))
		for _, p := range entries {
			var s string
			if err := Value(p.Value, what+"."+p.Key, &s); err != nil {
				return err
			}
			(*dst)[p.Key] = s
		}
		return err
	}
	return storeScalar(n, dst)
}

func storeScalar(n *yaml.Node, dst any) error {
	t := reflect.TypeOf(dst)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	want, whole := "a whole number", false
	switch t.Kind() {
	case reflect.String:
		want = "text"
	case reflect.Bool:
		want = "true or false"
	case reflect.Float32, reflect.Float64:
		want = "a number"
	default:
		whole = true
	}
	value := *n
	if t.Kind() != reflect.String && value.Kind == yaml.ScalarNode {
		value.Tag, value.Style = "", 0 // templates quote numbers and booleans
	}
	// The library would cut 1.5 down to 1.
	if n.Kind != yaml.ScalarNode || IsNull(&value) || whole && value.ShortTag() != "!!int" || value.Decode(dst) != nil {
		return fmt.Errorf("want %s, got %s", want, describe(n))
	}
	return nil
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys and values"
	case yaml.SequenceNode:
		return "a list"
	default:
		return fmt.Sprintf("%q", n.Value)
	}
}
