package mapping

import (
	"slices"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// A Buffer collects JSON objects.
type Buffer struct {
	Data []byte
	// Ends has the offset at which each member ends, from its object's start.
	Ends []uint32
}

// A key is a member's name, and the slot of its value.
type key struct {
	name string
	slot int
	text []byte         // ,"name":
	head [shortKey]byte // the start of text
}

func newKey(name string, slot int) *key {
	k := &key{name: name, slot: slot, text: append(rawjson.AppendString([]byte{','}, []byte(name)), ':')}
	copy(k.head[:], k.text)
	return k
}

// Most names and values are short, and moving a fixed number of bytes, then
// keeping only some, is much faster than an exact copy.
const (
	shortKey   = 32
	shortValue = 64
	shortRoom  = shortKey + shortValue + 2
)

// object appends an object of the values that are not missing or invalid. It
// returns the index in keys of the first that is invalid, or -1.
func (b *Buffer) object(keys []*key, values []rawjson.Value) (invalid int) {
	invalid = -1
	start := len(b.Data)
	b.Ends = slices.Grow(b.Ends, len(keys))
	for i := b.shortMembers(keys, values, start); i < len(keys); i += b.shortMembers(keys[i:], values, start) {
		if v := values[keys[i].slot]; v.Kind > rawjson.Invalid {
			b.Data = v.Append(append(b.Data, keys[i].text...))
			b.Ends = append(b.Ends, uint32(len(b.Data)-start))
		} else if v.Kind == rawjson.Invalid && invalid < 0 {
			invalid = i
		}
		i++
	}
	if len(b.Data) == start {
		b.Data = append(b.Data, 0)
	}
	b.Data[start] = '{' // in place of the first comma
	b.Data = append(b.Data, '}')
	return invalid
}

// shortMembers appends members while they are short and need no escapes, and
// counts them. It makes no calls, which keeps its variables in registers.
func (b *Buffer) shortMembers(keys []*key, values []rawjson.Value, start int) (count int) {
	data, n := b.Data[:cap(b.Data)], len(b.Data)
	ends := b.Ends[len(b.Ends):][:len(keys)]
	for ; count < len(keys); count++ {
		k := keys[count]
		v := &values[k.slot]
		at, size := uint(len(k.text)), uint(len(v.Bytes))
		if !v.IsVerbatim() || at > shortKey || size > shortValue || cap(v.Bytes) < shortValue || len(data)-n < shortRoom {
			break
		}
		room, from := (*[shortRoom]byte)(data[n:]), (*[shortValue]byte)(v.Bytes[:shortValue])
		move16(room[:], k.head[:])
		move16(room[16:], k.head[16:])
		quote := uint(0)
		if v.Kind == rawjson.Plain {
			quote = 1
		}
		room[at] = '"'
		to := (*[shortValue + 1]byte)(room[at+quote:])
		move16(to[:], from[:])
		move16(to[16:], from[16:])
		move16(to[32:], from[32:])
		move16(to[48:], from[48:])
		to[size] = '"'
		n += int(at + size + 2*quote)
		ends[count] = uint32(n - start)
	}
	b.Data, b.Ends = b.Data[:n], b.Ends[:len(b.Ends)+count]
	return count
}

func move16(dst, src []byte) { *(*[16]byte)(dst) = [16]byte(src) }
