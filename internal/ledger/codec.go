package ledger

import (
	"encoding/binary"
	"math"
	"slices"
)

// A shard's stored form is a count of entries and then items, each of which
// begins with a tag. A patch has the same form, and is read over its shard.
const (
	tagSettled = iota // An entry whose value is entry.sent.
	tagAdd            // Pending: the fingerprint is sent, or the key maybe absent.
	tagChange         // Pending: the fingerprint is sent, or the key maybe changed.
	tagDelete         // Pending: the key is gone, or maybe absent.
	tagKeep           // In a patch: some entries stay, but for their time.
)

const (
	// fixedSize is the part that every entry has: tag, key hash and value.
	fixedSize = 1 + 12 + 8
	// maxEntrySize adds the longest row and time, but not the key's text.
	maxEntrySize = fixedSize + binary.MaxVarintLen32 + binary.MaxVarintLen64
)

// maxSize returns a bound on the shard's stored size.
func (s *shard) maxSize() int {
	return len(formatLine) + binary.MaxVarintLen32 + len(s.entries)*maxEntrySize + len(s.texts) + checksumSize
}

// appendBody appends the shard's stored form, with this run's changes pending,
// as a patch over its first base entries. It stops once b is over limit.
func (s *shard) appendBody(b []byte, snapshots bool, base, limit int) []byte {
	b = binary.AppendUvarint(b, uint64(len(s.entries)))
	var time int64
	for i, patched := 0, s.patched; i < len(s.entries) && len(b) <= limit; {
		for len(patched) > 0 && patched[0] < i {
			patched = patched[1:]
		}
		keepable := base
		if len(patched) > 0 {
			keepable = min(base, patched[0])
		}
		first, e := i, &s.entries[i]
		for i < keepable && s.entries[i].time == e.time && !s.entries[i].pending() {
			i++
		}
		if i > first {
			b = binary.AppendUvarint(append(b, tagKeep), uint64(i-first))
		} else if b, i = e.append(b), i+1; snapshots {
			text := s.text(first)
			b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
		}
		if !snapshots {
			b, time = binary.AppendVarint(b, e.time-time), e.time
		}
	}
	return b
}

func (e *entry) append(b []byte) []byte {
	tag, value := byte(tagChange), e.next
	switch {
	case !e.pending():
		tag, value = tagSettled, e.sent
	case e.next == 0:
		tag = tagDelete
	case e.sent == maybeAbsent:
		tag = tagAdd
	}
	b = binary.LittleEndian.AppendUint64(append(b, tag), e.hi)
	b = binary.LittleEndian.AppendUint32(b, e.lo)
	b = binary.LittleEndian.AppendUint64(b, value)
	if tag != tagSettled {
		b = binary.AppendUvarint(b, uint64(e.row))
	}
	return b
}

// decodeBody reads a stored form over the shard's entries. It settles each
// pending change: as made if its row was confirmed, and otherwise as in doubt.
func (s *shard) decodeBody(body []byte, snapshots bool, confirmed uint32) error {
	d, base := decoder{rest: body}, len(s.entries)
	count := int(d.uvarint(math.MaxUint16 / 2))
	if count < base {
		return errMalformed
	} else if base == 0 {
		s.entries = make([]entry, 0, count+count/32) // Some room for new keys.
	}
	s.entries = slices.Grow(s.entries, count-base)[:count]

	var gone []int
	var time int64
	for i := 0; i < count && !d.failed; {
		first := i
		if tag := d.take(1)[0]; tag == tagKeep {
			i += int(d.uvarint(uint64(max(base-i, 0))))
		} else {
			if !d.entry(&s.entries[i], tag, confirmed) {
				gone = append(gone, i)
			}
			if snapshots {
				s.setText(i, d.take(int(d.uvarint(MaxKeyText))))
			}
			if i < base {
				s.patched = append(s.patched, i)
			}
			i++
		}
		if !snapshots {
			time += d.varint()
			for j := first; j < i; j++ {
				s.entries[j].time = time
			}
		}
	}
	if d.failed || len(d.rest) > 0 {
		return errMalformed
	}
	if base == 0 {
		s.base = count
	}
	s.remove(gone)
	return nil
}

// A decoder gives zeros once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

// entry reads what follows tag into e, and reports false for a key that is gone.
func (d *decoder) entry(e *entry, tag byte, confirmed uint32) bool {
	b := d.take(fixedSize - 1)
	*e = entry{hi: binary.LittleEndian.Uint64(b), lo: binary.LittleEndian.Uint32(b[8:]), sent: binary.LittleEndian.Uint64(b[12:])}
	switch {
	case tag == tagSettled:
	case tag > tagDelete:
		d.failed = true
	case d.uvarint(maxRow) <= uint64(confirmed):
		return tag != tagDelete
	case tag == tagChange:
		e.sent = maybeChanged
	default:
		e.sent = maybeAbsent
	}
	return true
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.failed = true
		return make([]byte, n)
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) uvarint(most uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > most {
		d.failed = true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) varint() int64 {
	if len(d.rest) > 0 && d.rest[0] == 0 { // Neighbours nearly always share their time.
		d.rest = d.rest[1:]
		return 0
	}
	v := d.uvarint(math.MaxUint64)
	return int64(v>>1) ^ -int64(v&1)
}
