package records

import (
	"bytes"
	"io"
	"slices"

	"github.com/runbridge/runbridge/recordpub/reader"
)

// A rowSet is the rows that skiprows names, counted from 0.
type rowSet struct {
	first int
	at    []int // sorted
}

func newRowSet(opts *reader.CSV) rowSet {
	return rowSet{opts.SkipRows, slices.Compact(slices.Sorted(slices.Values(opts.SkipRowsAt)))}
}

func (s rowSet) has(row int) bool {
	_, found := slices.BinarySearch(s.at, row)
	return found || row < s.first
}

// before counts the rows in the set that precede row.
func (s rowSet) before(row int) int {
	from, _ := slices.BinarySearch(s.at, s.first)
	to, _ := slices.BinarySearch(s.at, row)
	return min(s.first, row) + max(to-from, 0)
}

func (s rowSet) endsBefore(row int) bool {
	return row >= s.first && (len(s.at) == 0 || row > s.at[len(s.at)-1])
}

// A rowSkipper reads text with the skipped rows made into empty lines, so that
// the others keep their line numbers.
type rowSkipper struct {
	in      *input
	split   splitter
	skip    rowSet
	row     int
	pending []byte
}

func (r *rowSkipper) Read(p []byte) (int, error) {
	for in := r.in; len(r.pending) == 0; {
		if len(in.buf) == 0 && in.eof {
			return 0, io.EOF
		}
		if r.skip.endsBefore(r.row) {
			if len(in.buf) == 0 {
				return in.r.Read(p)
			}
			r.pending, in.buf = in.buf, nil
			break
		}
		next, e := r.split.row(in.buf, 0)
		if next == len(in.buf) && !in.eof {
			if err := in.grow(unclosedHint); err != nil {
				return 0, err
			}
			continue
		}
		if err := r.split.quoteError(e, in.line); err != nil {
			return 0, err
		}
		if r.pending = in.buf[:next]; r.skip.has(r.row) {
			r.pending = bytes.Repeat([]byte("\r\n"), r.split.lines)
		}
		in.drop(next)
		r.row++
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}
