package ledger

import (
	"cmp"
	"errors"
	"iter"

	"github.com/runbridge/runbridge/state"
)

const (
	// defaultShardKeys gives a million keys 64 shards of about 350 KB.
	defaultShardKeys = 20_000
	// maxBits bounds the directory far above what fits in memory.
	maxBits = 24
)

// A table finds the shard for a key. A shard that fills up splits in two, and
// leaves the others as they are (extendible hashing).
type table struct {
	maxKeys int
	bits    uint8
	// dir is indexed by a key's top bits. A shard with fewer bits than the
	// table fills several places.
	dir []*shard
}

func newTable(refs []shardRef, maxKeys int) *table {
	t := &table{maxKeys: cmp.Or(maxKeys, defaultShardKeys)}
	for _, ref := range refs {
		t.bits = max(t.bits, ref.Bits)
	}
	t.dir = make([]*shard, 1<<t.bits)
	next := 0
	for _, ref := range refs {
		next += t.place(&shard{shardRef: ref, prefix: uint64(next >> (t.bits - ref.Bits))})
	}
	return t
}

// place enters s in the directory and returns how many places it fills.
func (t *table) place(s *shard) int {
	width := 1 << (t.bits - s.Bits)
	for i := range width {
		t.dir[int(s.prefix)*width+i] = s
	}
	return width
}

func (t *table) shard(k Key) *shard { return t.dir[k.hi>>(64-t.bits)] }

// all yields each shard once, in key order.
func (t *table) all() iter.Seq[*shard] {
	return func(yield func(*shard) bool) {
		for i := 0; i < len(t.dir); i += 1 << (t.bits - t.dir[i].Bits) {
			if !yield(t.dir[i]) {
				return
			}
		}
	}
}

// fit splits s until its parts are small enough to store.
func (t *table) fit(s *shard) error {
	if len(s.entries) <= t.maxKeys && s.maxSize() <= state.MaxValueSize {
		return nil
	}
	if s.Bits == maxBits {
		return errors.New("the ledger is full: run the publisher with more tasks")
	}
	if s.Bits == t.bits {
		dir := make([]*shard, 0, 2*len(t.dir))
		for _, s := range t.dir {
			dir = append(dir, s, s)
		}
		t.dir, t.bits = dir, t.bits+1
	}
	halves := s.split()
	t.place(halves[0])
	t.place(halves[1])
	return errors.Join(t.fit(halves[0]), t.fit(halves[1]))
}
