// Package records reads a file's records and maps them to JSON, on all cores
// and in flat memory.
//
// A producer, one for each kind of file, cuts the bytes into blocks of whole
// records. Workers take turns to run it, parse and map their blocks side by
// side, and take turns again to hand the chunks over in file order.
package records

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/rawjson"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// Options say how a file is read.
type Options struct {
	// Name is the file's name, whose extensions give its format. Without one,
	// the first bytes do.
	Name string
	// ContentEncoding is that of a bucket object. Only "br" matters: the other
	// compressions are known by their first bytes.
	ContentEncoding string
	// Mapping is applied to each record. Nil passes every field through.
	Mapping *format.Mapping
	// Key names columns that a table must have when there is no Mapping. They
	// are matched to the header as mapped columns are, and written as spelled here.
	Key []string
	// Named is like Key for the columns of other settings, except that they play
	// no part in finding the header. No name is in either twice.
	Named []Column
	reader.Options
	// Readers adds or replaces formats, by extension, such as ".xlsx".
	Readers map[string]reader.Func
}

// A Column is one that a setting names.
type Column struct {
	Name, Setting string
	// Optional lets a table lack it.
	Optional bool
}

func (o *Options) plan() *mapping.Plan {
	if o.Mapping == nil {
		return nil
	}
	return mapping.PlanOf(o.Mapping)
}

func (o *Options) footer() int { return *cmp.Or(o.CSV.SkipFooter, new(0)) }

// wanted returns the source fields that the caller has named.
func (o *Options) wanted() []string {
	if o.Mapping == nil {
		return o.Key
	}
	names, _ := o.plan().Sources()
	return names
}

// columns returns those to find in a table's header. The wanted ones are first.
func (o *Options) columns() (columns []Column) {
	setting, more := "format", []Column(nil)
	if o.Mapping == nil {
		setting, more = "state.property", o.Named
	}
	for _, name := range o.wanted() {
		columns = append(columns, Column{Name: name, Setting: setting})
	}
	return append(columns, more...)
}

// ErrEmpty is the permanent error for a file that holds nothing but blanks.
// A failed export leaves one, so it is not taken as a file with no records.
var ErrEmpty = permanent.Errorf("the file is empty")

// Scan reads r to its end and passes its records on in chunks. The same bytes
// always give the same records and the same bad records.
//
// work, which may be nil, is called on several goroutines at once, and emit on
// one at a time, in file order. Both get the same scratch value, which is
// reused. work can be called more than once before emit, so it must start
// afresh and touch nothing else. Scan returns when no call is running, and
// repeats any panic on the caller's goroutine.
//
// A fault in the file's content is a permanent error, and can follow chunks
// that were emitted. An error from r is returned wrapped, and one from emit as
// it is.
func Scan[T any](ctx context.Context, r io.Reader, opts *Options, work func(*Chunk, *T), emit func(*Chunk, *T) error) error {
	if opts == nil {
		opts = new(Options)
	}
	if err := opts.CSV.Validate(); err != nil {
		return err
	}
	p := &pipeline{ctx: ctx, opts: opts, source: &source{ctx: ctx, r: r}}
	p.newConsumer = func() consumer {
		scratch := new(T)
		c := consumer{work: func(*Chunk) {}, emit: func(c *Chunk) error { return emit(c, scratch) }}
		if work != nil {
			c.work = func(c *Chunk) { work(c, scratch) }
		}
		return c
	}
	return p.run()
}

// AppendString appends s as a JSON string, escaped as in records.
func AppendString(dst []byte, s string) []byte { return rawjson.AppendString(dst, []byte(s)) }

// errorAt returns a fault in the file's content.
func errorAt(line int, format string, args ...any) error {
	return permanent.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}
