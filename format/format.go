// Package format maps records to JSON.
package format

import "errors"

// Options are the optional settings of [Compile].
type Options struct {
	// Conversions adds conversions of your own, by type name.
	Conversions map[string]Func
}

// A Func is a conversion of your own.
type Func func(value any, format string) (any, error)

// A Mapping is a compiled [Spec].
type Mapping struct{ fields []string }

// Compile checks spec and prepares it for use.
func Compile(spec Spec, opts *Options) (*Mapping, error) {
	return nil, errors.ErrUnsupported
}

// Fields returns the names of the output fields, in order.
func (m *Mapping) Fields() []string { return m.fields }
