// Package records reads a file's records and maps them to JSON.
package records

import (
	"context"
	"errors"
	"io"

	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// Options say how a file is read.
type Options struct {
	Name            string
	ContentEncoding string
	Mapping         *format.Mapping
	Key             []string
	reader.Options
	Readers map[string]reader.Func
}

// ErrEmpty is the error for a file that holds nothing but white space.
var ErrEmpty = errors.New("the file is empty")

// Scan reads r to its end.
func Scan[T any](ctx context.Context, r io.Reader, opts *Options, work func(*Chunk, *T), emit func(*Chunk, *T) error) error {
	return errors.ErrUnsupported
}

// AppendString appends s as a JSON string, escaped as in records.
func AppendString(dst []byte, s string) []byte { return dst }
