package ledger

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/zeebo/xxh3"
)

// A Key is 96 bits of the hash of a record's key. Among a billion keys, the
// chance that any two collide is below one in a hundred billion.
type Key struct {
	hi uint64 // picks the shard by its top bits, and the slot by its bottom ones
	lo uint32 // picks the share
}

// With returns the key that has k's parts and one more. The zero Key has none.
func (k Key) With(part []byte) Key {
	if k == (Key{}) { // Hash128 is Hash128Seed with 0, but quicker.
		h := xxh3.Hash128(part)
		return Key{h.Hi, uint32(h.Lo)}
	}
	h := xxh3.Hash128Seed(part, k.hi)
	return Key{h.Hi, uint32(h.Lo) + 31*k.lo}
}

// Share returns which of n shares owns the key.
func (k Key) Share(n int) int { return int(k.lo % uint32(n)) }

// Values of entry.sent that no fingerprint takes.
const (
	maybeAbsent  = 0 // The consumer may not have the key at all.
	maybeChanged = 1 // The consumer has the key, with one value or another.
)

// Values of entry.row that no row takes.
const (
	unseen = 0              // The file has not had the key.
	kept   = math.MaxUint32 // The file had it only in a bad record.
	maxRow = kept - 1
)

// An entry is what is known of one key.
type entry struct {
	hi uint64
	lo uint32
	// row is where the file being planned has the key, or its place among the
	// deletions, which follow the rows.
	row uint32
	// sent is the fingerprint of the record that the consumer has.
	sent uint64
	// next is the fingerprint that row has, or 0 for a deletion.
	next uint64
	// time is that of the newest file that had the key. A ledger of snapshots
	// leaves it 0, for there the newest file has them all.
	time int64
}

func (e *entry) is(k Key) bool { return e.hi == k.hi && e.lo == k.lo }

// pending reports whether the run has something to publish for the key.
func (e *entry) pending() bool {
	return e.row != unseen && e.row != kept && (e.next != e.sent || e.next == 0)
}

// A shard holds the keys whose top bits equal its prefix.
type shard struct {
	shardRef
	prefix uint64
	loaded bool
	dirty  bool

	// entries are in the order in which files first had them. An export tends
	// to keep its order, so the next key asked for is usually the one at cursor.
	entries []entry
	cursor  int
	ahead   int // how far entries are prefetched
	// slots is an open-addressed index of entries, counted from 1. It is built
	// when the cursor first misses.
	slots []uint16
	// In a ledger of snapshots, textAt says where in texts each entry's key is.
	textAt []uint32
	texts  []byte

	// The first base entries are those of the stored shard, in its order.
	// patched lists the ones among them that its patch replaces.
	base    int
	patched []int
	patch   []byte
}

// remove drops the entries at the given ascending places. The shard is then
// rewritten, so that their keys leave the store too.
func (s *shard) remove(gone []int) {
	if len(gone) == 0 {
		return
	}
	s.entries, s.base, s.patched, s.dirty = without(s.entries, gone), 0, nil, true
	s.textAt = without(s.textAt, gone)
}

func without[T any](list []T, gone []int) []T {
	kept := list[:0]
	for i, item := range list {
		if len(gone) > 0 && gone[0] == i {
			gone = gone[1:]
		} else {
			kept = append(kept, item)
		}
	}
	return kept
}

// atCursor reports whether k is the entry at the cursor.
func (s *shard) atCursor(k Key) bool {
	return s.cursor < len(s.entries) && s.entries[s.cursor].is(k)
}

// find returns the slot for k, first building an index for up to maxKeys.
func (s *shard) find(k Key, maxKeys int) *uint16 {
	if s.slots == nil {
		n := max(maxKeys, len(s.entries)) + 1
		s.slots = make([]uint16, 1<<bits.Len(uint(n+n/2)))
		for i := range s.entries {
			e := &s.entries[i]
			*s.slot(Key{e.hi, e.lo}) = uint16(i + 1)
		}
	}
	return s.slot(k)
}

// slot returns the slot that holds k, or else the empty one where it belongs.
func (s *shard) slot(k Key) *uint16 {
	mask := uint64(len(s.slots) - 1)
	for i := k.hi; ; i++ {
		slot := &s.slots[i&mask]
		if *slot == 0 || s.entries[*slot-1].is(k) {
			return slot
		}
	}
}

// text returns the key of entry i.
func (s *shard) text(i int) []byte {
	b := s.texts[s.textAt[i]:]
	return b[2:][:binary.LittleEndian.Uint16(b)]
}

// setText sets the key of entry i, which is the next one or has a key already.
func (s *shard) setText(i int, text []byte) {
	if i == len(s.textAt) {
		s.textAt = append(s.textAt, 0)
	} else if string(s.text(i)) == string(text) {
		return
	}
	s.textAt[i] = uint32(len(s.texts))
	s.texts = append(binary.LittleEndian.AppendUint16(s.texts, uint16(len(text))), text...)
}

// split divides the shard by the next bit of its keys. The lower half takes
// over its memory.
func (s *shard) split() [2]*shard {
	var halves [2]*shard
	for bit := range halves {
		halves[bit] = &shard{shardRef: shardRef{Bits: s.Bits + 1}, prefix: s.prefix<<1 | uint64(bit), loaded: true, dirty: true}
	}
	halves[0].entries, halves[1].entries = s.entries[:0], make([]entry, 0, len(s.entries))
	for i, e := range s.entries {
		half := halves[e.hi>>(63-s.Bits)&1]
		if s.textAt != nil {
			half.setText(len(half.entries), s.text(i))
		}
		half.entries = append(half.entries, e)
	}
	return halves
}
