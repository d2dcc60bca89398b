package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

// expected holds the digest of each record that must come out, with its row.
type expected map[uint64]int

// anywhere is the row of a deletion, which has no place in the file.
const anywhere = -1

// expect works out what a program must write for the workload.
func expect(w workload) (expected, error) {
	outputs := w.columns.outputs("")
	want := expected{}
	var d digester
	var buf []byte
	for i := range w.rows {
		gone := w.deletes && leaves(i)
		if w.state == secondDay && !changes(i) && !gone {
			continue
		}
		a, row := newAccount(i, w.state == secondDay), i
		record := make(object, len(outputs))
		for k, c := range outputs {
			record[k] = member{c.to, c.want(a)}
		}
		if gone {
			record, row = object{record[0], {"_deleted", raw("true")}}, anywhere
		}
		buf = record.appendJSON(buf[:0])
		sum, err := d.digest(buf)
		if err != nil {
			return nil, err
		}
		want[sum] = row
	}
	return want, nil
}

// check reads lines that each hold a record, or a batch of them under "rows",
// and reports unless they are exactly the expected ones.
func (want expected) check(r io.Reader, ordered bool) error {
	seen := make(map[uint64]bool, len(want))
	last := anywhere
	var d digester
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		var batch struct {
			Rows []jsontext.Value `json:"rows"`
		}
		if err := json.Unmarshal(lines.Bytes(), &batch); err != nil {
			return fmt.Errorf("after %d records: %w", len(seen), err)
		}
		if batch.Rows == nil {
			batch.Rows = []jsontext.Value{lines.Bytes()}
		}
		for _, record := range batch.Rows {
			sum, err := d.digest(record)
			if err != nil {
				return err
			}
			row, ok := want[sum]
			switch {
			case !ok:
				return fmt.Errorf("unexpected record %.1000s", record)
			case seen[sum]:
				return fmt.Errorf("repeated record %.1000s", record)
			case ordered && row != anywhere && row < last:
				return fmt.Errorf("out of order: row %d follows row %d", row, last)
			}
			seen[sum], last = true, max(last, row)
		}
	}
	if lines.Err() == nil && len(seen) < len(want) {
		return fmt.Errorf("missing %d of %d records", len(want)-len(seen), len(want))
	}
	return lines.Err()
}

// A digester hashes JSON so that the order of members, the escaping of strings
// and the spelling of numbers make no difference, and everything else does.
type digester struct {
	in  bytes.Buffer
	dec jsontext.Decoder
}

func (d *digester) digest(data []byte) (uint64, error) {
	d.in.Reset()
	d.in.Write(data)
	d.dec.Reset(&d.in)
	return d.next(0)
}

// next hashes the next value, given the hash of the path to it.
func (d *digester) next(path uint64) (uint64, error) {
	token, err := d.dec.ReadToken()
	if err != nil {
		return 0, err
	}
	kind := token.Kind()
	path += uint64(kind)
	switch kind {
	case '0':
		n, err := strconv.ParseFloat(token.String(), 64)
		return xxh3.HashSeed(nil, xxh3.HashSeed(nil, path)^math.Float64bits(n)), err
	case '{', '[':
		sum := xxh3.HashSeed(nil, path)
		for i := uint64(1); d.dec.PeekKind() != '}' && d.dec.PeekKind() != ']'; i++ {
			child := xxh3.HashSeed(nil, path+i<<8)
			if kind == '{' {
				if child, err = d.next(path); err != nil {
					return 0, err
				}
			}
			if child, err = d.next(child); err != nil {
				return 0, err
			}
			sum += child
		}
		_, err := d.dec.ReadToken()
		return sum, err
	default:
		return xxh3.HashStringSeed(token.String(), path), nil
	}
}
