package format

import (
	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/internal/yamlconf"
)

// A Spec lists the output fields in order. It is a config's format section.
type Spec []Field

// A Field takes one value from the source record. Several fields may have the
// same Source.
type Field struct {
	// Source is the column or JSON member to read.
	Source string
	// Name is the output field's name. The default is Source.
	Name string
	// Conversions are applied in order. Null stays null through all of them.
	Conversions []Conversion
	// Subfields, in place of Name and Conversions, lifts members of a nested
	// object to the top level of the output.
	Subfields Spec

	line      int
	shorthand bool // Name was all that the YAML had
}

// A Conversion changes a value.
type Conversion struct {
	// Type is lowercase, uppercase, capitalize, trim, no_conversion, numeric,
	// boolean, datetime, geojson_point, geojson, prefix_value, hash, or a name
	// in [Options.Conversions].
	Type string
	// Format is the strftime layout that datetime writes, the prefix of
	// prefix_value, "longitude" or "latitude" for geojson, or "lat,lon" for a
	// geojson_point whose source has the latitude first.
	Format string

	// InputFormat is the strptime layout that datetime reads, or one of
	// "epoch_seconds", "epoch_milliseconds" and "spreadsheet". Empty reads
	// every form that has only one meaning.
	InputFormat string
	// DayFirst says whether 03/04/2021 is in April. Nil makes it an error.
	DayFirst *bool
	// Timezone is the IANA zone in which datetime writes. The default is UTC.
	Timezone string
	// InputTimezone is the zone of times that do not state one. The default
	// is Timezone.
	InputTimezone string

	// Decimal is the decimal mark that numeric reads, "." or ",". Empty reads
	// every number that has only one meaning.
	Decimal string

	line int
}

// These stop aliases that multiply or refer to themselves.
const (
	maxFields = 100_000
	maxDepth  = 100
)

// UnmarshalYAML reads a format section. Its errors, and those of a later
// [Compile], give the line.
func (s *Spec) UnmarshalYAML(n *yaml.Node) (err error) {
	*s, err = new(specDecoder).spec(n, "format", 0)
	return err
}

type specDecoder struct{ fields int }

func (d *specDecoder) spec(n *yaml.Node, path string, depth int) (Spec, error) {
	pairs, err := yamlconf.Pairs(n, path)
	if err != nil {
		return nil, err
	}
	var spec Spec
	for _, p := range pairs {
		items := yamlconf.Items(p.Value)
		if len(items) == 0 {
			items = []*yaml.Node{p.Value}
		}
		if d.fields += len(items); d.fields > maxFields || depth > maxDepth {
			return nil, yamlconf.Errorf(p.Line, "format: more than %d fields or %d levels of subfields", maxFields, maxDepth)
		}
		for _, item := range items {
			f := Field{Source: p.Key, line: p.Line}
			if len(items) > 1 {
				f.line = item.Line
			}
			if err := d.field(&f, item, path+"."+p.Key, depth); err != nil {
				return nil, err
			}
			spec = append(spec, f)
		}
	}
	return spec, nil
}

func (d *specDecoder) field(f *Field, n *yaml.Node, path string, depth int) error {
	if n.Kind == yaml.ScalarNode {
		f.shorthand = true
		return yamlconf.Value(n, path, &f.Name)
	}
	return yamlconf.Decode(n, path, yamlconf.Fields{
		"name": &f.Name,
		"conversion": func(n *yaml.Node) error {
			for _, item := range yamlconf.Items(n) {
				c, err := decodeConversion(item, path+".conversion")
				if err != nil {
					return err
				}
				f.Conversions = append(f.Conversions, c)
			}
			return nil
		},
		"subfields": func(n *yaml.Node) (err error) {
			f.Subfields, err = d.spec(n, path+".subfields", depth+1)
			if err == nil && len(f.Subfields) == 0 {
				return yamlconf.Errorf(n.Line, "%s.subfields: no fields are listed", path)
			}
			return err
		},
	})
}

func decodeConversion(n *yaml.Node, path string) (Conversion, error) {
	c := Conversion{line: n.Line}
	if n.Kind == yaml.ScalarNode {
		c.Type = n.Value
		return c, nil
	}
	err := yamlconf.Decode(n, path, yamlconf.Fields{
		"type":           &c.Type,
		"format":         &c.Format,
		"input_format":   &c.InputFormat,
		"day_first":      &c.DayFirst,
		"timezone":       &c.Timezone,
		"input_timezone": &c.InputTimezone,
		"decimal":        &c.Decimal,
	})
	return c, err
}
