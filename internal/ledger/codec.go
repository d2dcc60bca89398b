package ledger

import (
	"encoding/binary"
	"math"
)

// What a stored entry says of its key.
const (
	tagSettled = iota // The value is entry.sent.
	tagAdd            // Pending: the fingerprint is sent, or the key maybe absent.
	tagChange         // Pending: the fingerprint is sent, or the key maybe changed.
	tagDelete         // Pending: the key is gone, or maybe absent.
)

const (
	// fixedSize is the part that every entry has: key hash, tag and value.
	fixedSize = 12 + 1 + 8
	// maxEntrySize adds the longest row and time, but not the key's text.
	maxEntrySize = fixedSize + binary.MaxVarintLen32 + binary.MaxVarintLen64
)

// maxSize returns a bound on the shard's stored size.
func (s *shard) maxSize() int {
	return len(formatLine) + binary.MaxVarintLen32 + len(s.entries)*maxEntrySize + len(s.texts) + checksumSize
}

// appendBody appends the shard's stored form, with this run's changes pending.
func (s *shard) appendBody(b []byte, snapshots bool) []byte {
	b = binary.AppendUvarint(b, uint64(len(s.entries)))
	var time int64
	for i := range s.entries {
		e := &s.entries[i]
		tag, value := byte(tagChange), e.next
		switch {
		case !e.pending():
			tag, value = tagSettled, e.sent
		case e.next == 0:
			tag = tagDelete
		case e.sent == maybeAbsent:
			tag = tagAdd
		}
		b = binary.LittleEndian.AppendUint64(b, e.hi)
		b = binary.LittleEndian.AppendUint32(b, e.lo)
		b = binary.LittleEndian.AppendUint64(append(b, tag), value)
		if tag != tagSettled {
			b = binary.AppendUvarint(b, uint64(e.row))
		}
		if snapshots {
			text := s.text(i)
			b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
		} else {
			b = binary.AppendVarint(b, e.time-time)
			time = e.time
		}
	}
	return b
}

// decodeBody fills the shard from its stored form. It settles each pending
// change: as made if its row was confirmed, and otherwise as in doubt.
func (s *shard) decodeBody(b []byte, snapshots bool, confirmed uint32) error {
	count, n := binary.Uvarint(b)
	if n <= 0 || count >= math.MaxUint16/2 {
		return errMalformed
	}
	b = b[n:]
	s.entries = make([]entry, 0, count+count/32) // Some room for new keys.
	var time int64
	for range count {
		if len(b) < fixedSize || b[12] > tagDelete {
			return errMalformed
		}
		tag := b[12]
		e := entry{hi: binary.LittleEndian.Uint64(b), lo: binary.LittleEndian.Uint32(b[8:]), sent: binary.LittleEndian.Uint64(b[13:])}
		b = b[fixedSize:]

		var row uint64
		if tag != tagSettled {
			if row, n = binary.Uvarint(b); n <= 0 {
				return errMalformed
			}
			b = b[n:]
		}
		var text []byte
		if snapshots {
			size, n := binary.Uvarint(b)
			if n <= 0 || size > MaxKeyText || int(size) > len(b)-n {
				return errMalformed
			}
			text, b = b[n:][:size], b[n+int(size):]
		} else {
			delta, n := binary.Varint(b)
			if n <= 0 {
				return errMalformed
			}
			time, b = time+delta, b[n:]
		}
		e.time = time

		switch inDoubt := row > uint64(confirmed); {
		case inDoubt && tag == tagChange:
			e.sent = maybeChanged
		case inDoubt:
			e.sent = maybeAbsent
		case tag == tagDelete:
			s.dirty = true // So that the key leaves the store too.
			continue
		}
		if snapshots {
			s.setText(len(s.entries), text)
		}
		s.entries = append(s.entries, e)
	}
	if len(b) > 0 {
		return errMalformed
	}
	return nil
}
