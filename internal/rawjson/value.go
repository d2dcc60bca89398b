// Package rawjson reads and writes JSON values as byte slices, without
// allocating. What it writes is canonical: no white space, strings with the
// fewest escapes (as in RFC 8785), and numbers with the digits that they had.
//
// It does not check that text is UTF-8; callers do so for a whole buffer.
package rawjson

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// Kind says what a [Value] holds.
type Kind uint8

// The kinds of value. Plain, Text and Date are all strings.
const (
	Missing  Kind = iota // the record has no such field
	Invalid              // the field cannot be read, for the reason in Bytes
	Null                 // Bytes is unused
	Text                 // any text, not escaped
	Date                 // ISO 8601 text from a source that typed it as a date
	Plain                // text known to need no escapes
	Number               // a JSON number
	Bool                 // true or false
	Compound             // an object or array, in canonical form
)

// A Value is one field of a record. It does not own its bytes.
type Value struct {
	Bytes []byte
	Kind  Kind
}

// Fault returns an Invalid value.
func Fault(reason string) Value { return Value{[]byte(reason), Invalid} }

// IsString reports whether v is written as a JSON string.
func (v Value) IsString() bool { return Text <= v.Kind && v.Kind <= Plain }

// IsVerbatim reports whether v's bytes are written as they are.
func (v Value) IsVerbatim() bool { return v.Kind >= Plain }

// Append appends v as JSON.
func (v Value) Append(dst []byte) []byte {
	switch v.Kind {
	case Plain:
		return append(append(append(dst, '"'), v.Bytes...), '"')
	case Text, Date:
		return AppendString(dst, v.Bytes)
	case Number, Bool, Compound:
		return append(dst, v.Bytes...)
	default:
		return append(dst, "null"...)
	}
}

// AppendString appends s as a JSON string.
func AppendString(dst, s []byte) []byte {
	dst = append(dst, '"')
	for i := 0; ; {
		end := PlainEnd(s, i)
		dst = append(dst, s[i:end]...)
		if end == len(s) {
			return append(dst, '"')
		}
		dst, i = appendRune(dst, rune(s[end])), end+1
	}
}

// appendRune appends r as it stands inside a JSON string.
func appendRune(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	switch {
	case r < utf8.RuneSelf && escapes[r] != 0:
		return append(dst, '\\', escapes[r])
	case r < ' ':
		return append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
	default:
		return utf8.AppendRune(dst, r)
	}
}

var escapes = [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

// PlainEnd returns the index of the first byte at or after i that a JSON
// string must escape, or len(b).
func PlainEnd(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		if m := NeedEscape(Word(b, i)); m != 0 {
			return i + First(m)
		}
	}
	for i < len(b) && b[i] >= ' ' && b[i] != '"' && b[i] != '\\' {
		i++
	}
	return i
}

// The functions below test eight bytes at once. A mask has the top bit set in
// each byte that matches, and may have it in bytes that follow one.

// Ones times a byte repeats that byte through a word.
const Ones = 0x0101010101010101

const tops = 0x80 * Ones

// Word returns the eight bytes at i.
func Word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+8 : i+8]) }

// First returns the index of the first byte that a mask marks.
func First(mask uint64) int { return bits.TrailingZeros64(mask) >> 3 }

// Equal marks the bytes of w that equal those of pattern.
func Equal(w, pattern uint64) uint64 {
	x := w ^ pattern
	return (x - Ones) &^ x & tops
}

// NeedEscape marks control characters, quotes and backslashes.
func NeedEscape(w uint64) uint64 { return escapeBorrows(w) &^ w & tops }

// NeedEscapeOr also marks the bytes of two ASCII patterns.
func NeedEscapeOr(w, a, b uint64) uint64 {
	return (escapeBorrows(w) | ((w ^ a) - Ones) | ((w ^ b) - Ones)) &^ w & tops
}

func escapeBorrows(w uint64) uint64 {
	// Flipping one bit moves the quote to just after the control characters.
	return ((w ^ (2 * Ones)) - 0x21*Ones) | ((w ^ ('\\' * Ones)) - Ones)
}
