package recordpub

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/internal/yamlconf"
)

// LoadConfig reads the YAML file at path with [ParseConfig].
func LoadConfig(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	cfg, err := ParseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

// ParseConfig reads a config in YAML, which may be one of event-publisher's. An
// unknown key or a bad value is an error that gives its line. What depends on
// the conversions in use is checked by [New], whose errors give lines too.
func ParseConfig(data []byte) (*Config, error) {
	cfg := &Config{root: new(yaml.Node)}
	dec := yaml.NewDecoder(bytes.NewReader(data))
	if err := dec.Decode(cfg.root); errors.Is(err, io.EOF) {
		return &Config{}, nil
	} else if err != nil {
		return nil, syntaxError(data, err)
	}
	for {
		var extra yaml.Node
		if err := dec.Decode(&extra); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxError(data, err)
		} else if !yamlconf.IsNull(&extra) {
			return nil, yamlconf.Errorf(extra.Line, "a second document begins here, and a config is only one")
		}
	}
	if err := cfg.decode(); err != nil {
		return nil, err
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// syntaxError gives an error of the YAML parser a line, and names the usual
// causes, which its own words do not.
func syntaxError(data []byte, err error) error {
	message, lines := strings.TrimPrefix(err.Error(), "yaml: "), bytes.SplitAfter(data, []byte("\n"))
	var line int
	if _, noLine := fmt.Sscanf(message, "line %d:", &line); noLine == nil {
		_, message, _ = strings.Cut(message, ": ")
	} else {
		// The parser gives none for its first line, a bad character or an unknown
		// anchor. It is the one at which the text so far first fails in that way.
		line = 1 + sort.Search(len(lines)-1, func(i int) bool {
			got := yaml.Unmarshal(bytes.Join(lines[:i+1], nil), new(yaml.Node))
			return got != nil && got.Error() == err.Error()
		})
	}
	needsQuotes := regexp.MustCompile(`(^- +|: +|[\[,] *)(%|\*[.*/]|@)`)
	// It may notice a fault a line early or late.
	for i := max(line-2, 0); i <= line && i < len(lines); i++ {
		switch text := bytes.TrimLeft(lines[i], " "); {
		case bytes.HasPrefix(text, []byte("\t")):
			return yamlconf.Errorf(i+1, "%s: indent with spaces, not tabs", message)
		case bytes.ContainsRune(text, '\u00a0'):
			return yamlconf.Errorf(i+1, "%s: this line has a no-break space; use an ordinary one", message)
		case bytes.HasPrefix(text, []byte("```")):
			return yamlconf.Errorf(i+1, "%s: remove the Markdown fence", message)
		case bytes.HasSuffix(bytes.TrimSpace(text), []byte(": ,")):
			return yamlconf.Errorf(i+1, "%s: put the comma in quotes", message)
		case needsQuotes.Match(text):
			return yamlconf.Errorf(i+1, "%s: put a value that starts with %%, *. or @ in quotes", message)
		}
	}
	return yamlconf.Errorf(line, "%s", message)
}

func (c *Config) decode() error {
	// event-publisher's manual has these under topic, and its example file at
	// the top level.
	eitherPlace := yamlconf.Fields{
		"csv_dialect_parameters": &c.Read.CSV,
		"full_load":              &c.FullLoad,
		"top_level_attribute":    &c.Read.TopLevelAttribute,
	}
	for key := range eitherPlace {
		if top, under := c.find(key), c.find("topic."+key); top != nil && under != nil && !sameValue(top.Value, under.Value) {
			return yamlconf.Errorf(max(top.Line, under.Line), "%s has one value at the top level and another under topic: keep one", key)
		}
	}

	t := &c.Topic
	topic := yamlconf.Fields{
		"id":            &t.ID,
		"project_id":    &t.ProjectID,
		"subject":       &t.Subject,
		"batch_size":    positive("topic.batch_size", &t.BatchSize),
		"attributes":    &t.Attributes,
		"ordering_key":  &t.OrderingKey,
		"prefix_filter": &c.Files.SkipPrefix,
		"gobits": func(n *yaml.Node) error {
			gobits := true
			err := yamlconf.Value(n, "topic.gobits", &gobits)
			t.NoGobits = !gobits
			return err
		},
		"batch_settings": section("topic.batch_settings", yamlconf.Fields{
			"max_messages": positive("topic.batch_settings.max_messages", &t.BatchSettings.MaxMessages),
			"max_bytes":    positive("topic.batch_settings.max_bytes", &t.BatchSettings.MaxBytes),
			"max_latency":  seconds("topic.batch_settings.max_latency", &t.BatchSettings.MaxLatency),
		}),
	}
	top := yamlconf.Fields{
		"topic":         section("topic", topic),
		"state":         c.decodeState,
		"format":        &c.Format,
		"sheet":         &c.Read.Sheet,
		"infer_numbers": &c.Read.InferNumbers,
		"prefix_filter": &c.Files.OnlyPrefix,
		"files":         section("files", yamlconf.Fields{"include": &c.Files.Include, "exclude": &c.Files.Exclude}),
	}
	maps.Copy(topic, eitherPlace)
	maps.Copy(top, eitherPlace)
	err := yamlconf.Decode(c.root, "", top)
	if parts := strings.Split(t.ID, "/"); len(parts) == 4 && parts[0] == "projects" && parts[2] == "topics" && !slices.Contains(parts, "") {
		t.ProjectID, t.ID = parts[1], parts[3]
	}
	return err
}

func (c *Config) decodeState(n *yaml.Node) error {
	if yamlconf.IsNull(n) {
		return nil
	}
	s := new(State)
	c.State = s
	return yamlconf.Decode(n, "state", yamlconf.Fields{
		"type":                &s.Type,
		"kind":                &s.Kind,
		"project_id":          &s.ProjectID,
		"bucket":              &s.Bucket,
		"path":                &s.Path,
		"name":                &s.Name,
		"rebuild":             &s.Rebuild,
		"property":            &s.Key,
		"ignore":              &s.Ignore,
		"duplicate_keys":      &s.DuplicateKeys,
		"deletes":             &s.Deletes,
		"max_delete_fraction": &s.MaxDeleteFraction,
		"dataset":             &s.Dataset,
	})
}

func section(what string, fields yamlconf.Fields) func(*yaml.Node) error {
	return func(n *yaml.Node) error { return yamlconf.Decode(n, what, fields) }
}

// positive refuses a written zero, which in the struct means the default.
func positive(what string, dst *int) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		err := yamlconf.Value(n, what, dst)
		if err == nil && *dst < 1 && !yamlconf.IsNull(n) {
			return yamlconf.Errorf(n.Line, "%s: must be at least 1", what)
		}
		return err
	}
}

func seconds(what string, dst *time.Duration) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		var s float64
		if err := yamlconf.Value(n, what, &s); err != nil || yamlconf.IsNull(n) {
			return err
		}
		if !(s >= 0 && s <= time.Hour.Seconds()) {
			return yamlconf.Errorf(n.Line, "%s: must be from 0 to 3600 seconds", what)
		}
		*dst = max(time.Duration(s*float64(time.Second)), 1)
		return nil
	}
}

func sameValue(a, b *yaml.Node) bool {
	var x, y any
	return a.Decode(&x) == nil && b.Decode(&y) == nil && reflect.DeepEqual(x, y)
}

// find returns the YAML entry of a setting such as "state.kind", or nil.
func (c *Config) find(setting string) *yamlconf.Pair {
	if c.root == nil {
		return nil
	}
	found := &yamlconf.Pair{Value: c.root}
	for key := range strings.SplitSeq(setting, ".") {
		pairs, _ := yamlconf.Pairs(found.Value, "") // Decoding reports the error.
		i := slices.IndexFunc(pairs, func(p yamlconf.Pair) bool { return p.Key == key })
		if i < 0 {
			return nil
		}
		found = &pairs[i]
	}
	return found
}

// errorf returns an error about a setting, at its line or else its section's.
func (c *Config) errorf(setting, format string, args ...any) error {
	line := 0
	for _, name := range []string{strings.Split(setting, ".")[0], setting} {
		if p := c.find(name); p != nil {
			line = p.Line
		}
	}
	return yamlconf.Errorf(line, "%s: %s", setting, fmt.Sprintf(format, args...))
}
