package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/yamlconf"
)

// Compile checks spec and prepares it for use. An empty spec gives a nil
// Mapping, which passes every field through.
func Compile(spec Spec, opts *Options) (*Mapping, error) {
	if len(spec) == 0 {
		return nil, nil
	}
	c := compiler{plan: new(mapping.Plan), byName: map[string]*output{}}
	if opts != nil {
		c.custom = opts.Conversions
	}
	if err := c.spec(spec, mapping.Top, "format", 0); err != nil {
		return nil, err
	}
	for _, o := range c.outputs {
		if o.lacks != "" {
			return nil, yamlconf.Errorf(o.line, "%s: geojson needs a second field named %q, with format: %s", o.path, o.Name, o.lacks)
		}
		c.plan.Add(o.Output)
	}
	return &Mapping{compiled: mapping.Wrap(c.plan)}, nil
}

type compiler struct {
	plan    *mapping.Plan
	custom  map[string]Func
	outputs []*output
	byName  map[string]*output
}

type output struct {
	mapping.Output
	path  string // in the config
	line  int
	lacks string // the coordinate that a geojson field still waits for
}

const longitude, latitude = "longitude", "latitude"

func (c *compiler) spec(spec Spec, parent int, path string, depth int) error {
	for _, f := range spec {
		var err error
		path := path + "." + f.Source
		switch slot := c.plan.Slot(parent, f.Source); {
		case f.Source == "":
			err = yamlconf.Errorf(f.line, "%s: a field has no source", strings.TrimSuffix(path, "."))
		case depth > maxDepth:
			err = yamlconf.Errorf(f.line, "format: more than %d levels of subfields", maxDepth)
		case len(f.Subfields) == 0:
			err = c.field(f, slot, path)
		case f.Name != "" || len(f.Conversions) > 0:
			err = yamlconf.Errorf(f.line, "%s: subfields cannot stand beside name or conversion; to keep the field as well, give it a list of two mappings", path)
		default:
			err = c.spec(f.Subfields, slot, path+".subfields", depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *compiler) field(f Field, slot int, path string) error {
	in, axis := mapping.Input{Slot: slot}, ""
	for _, conv := range f.Conversions {
		step, err := c.step(conv)
		if axis != "" {
			err = errors.New("geojson must be the last conversion")
		}
		if err != nil {
			return yamlconf.Errorf(conv.line, "%s.conversion: %w", path, err)
		}
		if step != nil {
			in.Steps = append(in.Steps, step)
		}
		if conv.Type == "geojson" && c.custom[conv.Type] == nil {
			axis = strings.ToLower(conv.Format)
		}
	}

	name := cmp.Or(f.Name, f.Source)
	o := c.byName[name]
	switch {
	case !utf8.ValidString(name):
		return yamlconf.Errorf(f.line, "%s: the name %q is not UTF-8", path, name)
	case f.shorthand && name != f.Source && slices.Contains(c.types(), name):
		return yamlconf.Errorf(f.line, "%s: write {conversion: %s} to convert the field, or {name: %[2]s} to rename it", path, name)
	case f.shorthand && (strings.HasPrefix(f.Name, "name:") || strings.HasPrefix(f.Name, "conversion:")):
		return yamlconf.Errorf(f.line, "%s: in %q, a space must follow the colon", path, name)
	case o == nil:
		o = &output{Output: mapping.Output{Name: name}, path: path, line: f.line}
		o.lacks = map[string]string{longitude: latitude, latitude: longitude}[axis]
		c.byName[name], c.outputs = o, append(c.outputs, o)
	case axis != "" && axis == o.lacks:
		o.lacks = ""
	default:
		return yamlconf.Errorf(f.line, "%s: the name %q is already taken by %s", path, name, o.path)
	}
	if axis == latitude {
		o.Latitude = &in
	} else {
		o.Input = in
	}
	return nil
}

// simpleSteps are the conversions that take no settings.
var simpleSteps = map[string]convert.Step{
	"no_conversion": nil,
	"lowercase":     convert.Lowercase,
	"uppercase":     convert.Uppercase,
	"capitalize":    convert.Capitalize,
	"trim":          convert.Trim,
	"boolean":       convert.Boolean,
	"hash":          convert.Hash,
}

func (c *compiler) step(conv Conversion) (convert.Step, error) {
	if err := checkSettings(conv); err != nil {
		return nil, err
	}
	if f := c.custom[conv.Type]; f != nil {
		return custom(f, conv.Format), nil
	}
	if step, ok := simpleSteps[conv.Type]; ok {
		return step, nil
	}
	switch conv.Type {
	case "numeric":
		mark, ok := map[string]rune{"": 0, ".": '.', ",": ','}[conv.Decimal]
		if !ok {
			return nil, fmt.Errorf(`decimal must be "." or ",", not %q`, conv.Decimal)
		}
		return convert.Numeric(c.plan.NewHabit(), mark), nil
	case "datetime":
		return c.datetime(conv)
	case "prefix_value":
		if conv.Format == "" {
			return nil, errors.New("prefix_value needs the prefix as its format")
		}
		return convert.Prefix(conv.Format), nil
	case "geojson":
		step, ok := map[string]convert.Step{longitude: convert.Longitude, latitude: convert.Latitude}[strings.ToLower(conv.Format)]
		if !ok {
			return nil, fmt.Errorf("geojson needs format: longitude or format: latitude, not %q", conv.Format)
		}
		return step, nil
	case "geojson_point":
		order := strings.NewReplacer(" ", "", longitude, "lon", latitude, "lat", "lng", "lon").Replace(strings.ToLower(conv.Format))
		if order != "" && order != "lon,lat" && order != "lat,lon" {
			return nil, fmt.Errorf(`geojson_point takes format "lon,lat" or "lat,lon", not %q`, conv.Format)
		}
		return convert.GeoPoint(order == "lat,lon"), nil
	}
	return nil, fmt.Errorf("unknown type %q (the types are %s)", conv.Type, strings.Join(c.types(), ", "))
}

// types returns the names of the conversions.
func (c *compiler) types() []string {
	types := []string{"numeric", "datetime", "prefix_value", "geojson", "geojson_point"}
	types = slices.AppendSeq(slices.AppendSeq(types, maps.Keys(simpleSteps)), maps.Keys(c.custom))
	slices.Sort(types)
	return types
}

// checkSettings refuses a setting that the conversion would ignore.
func checkSettings(conv Conversion) error {
	switch {
	case !utf8.ValidString(conv.Format):
		return fmt.Errorf("format %q is not UTF-8", conv.Format)
	case conv.Type != "numeric" && conv.Decimal != "":
		return fmt.Errorf("decimal belongs to type numeric, not %q", conv.Type)
	case conv.Type != "datetime" && (conv.InputFormat+conv.Timezone+conv.InputTimezone != "" || conv.DayFirst != nil):
		return fmt.Errorf("input_format, day_first and the time zones belong to type datetime, not %q", conv.Type)
	}
	return nil
}

func (c *compiler) datetime(conv Conversion) (convert.Step, error) {
	zone, err := loadZone("timezone", conv.Timezone)
	if err != nil {
		return nil, err
	}
	inputZone, err := loadZone("input_timezone", cmp.Or(conv.InputTimezone, conv.Timezone))
	if err != nil {
		return nil, err
	}
	d := convert.Datetime{
		Layout: conv.Format, InputLayout: conv.InputFormat,
		Zone: zone, InputZone: inputZone, Habit: c.plan.NewHabit(),
	}
	if conv.DayFirst != nil {
		d.DayFirst = new(*conv.DayFirst)
	}
	return d.Step()
}

func loadZone(key, name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%s %q is not a zone such as Europe/Amsterdam (on a machine with no zone database, import time/tzdata)", key, name)
	}
	return zone, nil
}
