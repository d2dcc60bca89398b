package rawjson

import (
	"bytes"
	"fmt"
	"iter"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is the deepest nesting of objects and arrays that is read.
const MaxDepth = 1000

// A SyntaxError says where and why bytes are not acceptable JSON.
type SyntaxError struct {
	Offset    int
	Reason    string
	Truncated bool // more bytes could have made it valid
	Limit     bool // it may be valid, but is past a limit
}

func (e *SyntaxError) Error() string { return e.Reason }

// Unexpected returns the error for finding b[i] in place of want.
func Unexpected(b []byte, i int, want string) *SyntaxError {
	if i >= len(b) {
		return &SyntaxError{Offset: len(b), Reason: "invalid JSON: it ends where " + want + " should follow", Truncated: true}
	}
	r, _ := utf8.DecodeRune(b[i:])
	return &SyntaxError{Offset: i, Reason: fmt.Sprintf("invalid JSON: want %s, got %q", want, r)}
}

// TooDeep returns the error for nesting past MaxDepth at offset i.
func TooDeep(i int) *SyntaxError {
	return &SyntaxError{Offset: i, Reason: fmt.Sprintf("JSON is nested more than %d levels deep, which is the limit", MaxDepth), Limit: true}
}

// At returns b[i], or 0 past the end.
func At(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

// SkipSpace returns the index of the first byte at or after i that is not
// white space.
func SkipSpace(b []byte, i int) int {
	const spaces = 1<<' ' | 1<<'\n' | 1<<'\r' | 1<<'\t'
	for uint(i) < uint(len(b)) && b[i] <= ' ' && uint64(spaces)>>b[i]&1 != 0 {
		i++
	}
	return i
}

// Parse reads the value that starts at b[i], inside depth objects and arrays,
// and returns it with the index of its end. The value refers to b or, where it
// had to be rewritten, to bytes appended to *arena.
func Parse(b []byte, i, depth int, arena *[]byte) (Value, int, *SyntaxError) {
	end, canonical, err := Skip(b, i, depth)
	if err != nil {
		return Value{}, 0, err
	}
	v := Value{b[i:end], Number}
	switch b[i] {
	case '"':
		v = Value{b[i+1 : end-1], Plain}
	case '{', '[':
		v.Kind = Compound
	case 't', 'f':
		v.Kind = Bool
	case 'n':
		v = Value{Kind: Null}
	}
	if !canonical {
		v = rewrite(v, arena)
	}
	return v, end, nil
}

// Members yields the names and values in a Compound value's bytes. The items
// of an array have no name.
func Members(compound []byte, arena *[]byte) iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for i := 1; i < len(compound)-1; i++ {
			var name, v Value
			if compound[0] == '{' {
				name, i, _ = Parse(compound, i, 0, arena)
				i++
			}
			if v, i, _ = Parse(compound, i, 0, arena); !yield(name.Bytes, v) {
				return
			}
		}
	}
}

func rewrite(v Value, arena *[]byte) Value {
	start, ok := len(*arena), false
	if v.Kind == Plain {
		v.Kind = Text
		*arena, ok = unescape(*arena, v.Bytes)
	} else {
		*arena, ok = compact(*arena, v.Bytes)
	}
	if !ok {
		return Fault(`a \u escape holds half of a character (a lone surrogate)`)
	}
	return Value{(*arena)[start:], v.Kind}
}

// Skip checks the value that starts at b[i], inside depth objects and arrays,
// and returns the index of its end. It is canonical if it has neither escapes
// nor white space.
func Skip(b []byte, i, depth int) (end int, canonical bool, err *SyntaxError) {
	switch At(b, i) {
	case '"':
		return skipString(b, i)
	case '{', '[':
		return skipCompound(b, i, depth+1)
	case 't':
		return skipWord(b, i, "true")
	case 'f':
		return skipWord(b, i, "false")
	case 'n':
		return skipWord(b, i, "null")
	}
	end, ok := numberEnd(b, i)
	switch {
	case ok:
		return end, true, nil
	case end == i:
		return 0, false, Unexpected(b, i, "a value")
	default:
		return 0, false, Unexpected(b, end, "a digit")
	}
}

func skipWord(b []byte, i int, word string) (int, bool, *SyntaxError) {
	for k := range len(word) {
		if At(b, i+k) != word[k] {
			return 0, false, Unexpected(b, i+k, "the rest of "+word)
		}
	}
	return i + len(word), true, nil
}

func skipString(b []byte, i int) (int, bool, *SyntaxError) {
	for canonical := true; ; canonical = false {
		i = PlainEnd(b, i+1)
		switch c := At(b, i); {
		case c == '"':
			return i + 1, canonical, nil
		case c != '\\':
			return 0, false, Unexpected(b, i, "a closing quote")
		}
		i++
		if c := At(b, i); c == 'u' {
			for range 4 {
				if i++; hexDigit(At(b, i)) < 0 {
					return 0, false, Unexpected(b, i, "a hexadecimal digit")
				}
			}
		} else if unescapes[c] == 0 {
			return 0, false, Unexpected(b, i, "an escape after the backslash")
		}
	}
}

func skipCompound(b []byte, i, depth int) (int, bool, *SyntaxError) {
	if depth > MaxDepth {
		return 0, false, TooDeep(i)
	}
	closer := b[i] + 2 // as it happens, for both kinds of bracket
	canonical := true
	space := func(i int) int {
		j := SkipSpace(b, i)
		canonical = canonical && j == i
		return j
	}
	if i = space(i + 1); At(b, i) == closer {
		return i + 1, canonical, nil
	}
	for {
		if closer == '}' {
			if At(b, i) != '"' {
				return 0, false, Unexpected(b, i, "a name in double quotes")
			}
			end, plain, err := skipString(b, i)
			if err != nil {
				return 0, false, err
			}
			if i = space(end); At(b, i) != ':' {
				return 0, false, Unexpected(b, i, "a colon")
			}
			i = space(i + 1)
			canonical = canonical && plain
		}
		end, plain, err := Skip(b, i, depth)
		if err != nil {
			return 0, false, err
		}
		canonical = canonical && plain
		switch i = space(end); At(b, i) {
		case ',':
			i = space(i + 1)
		case closer:
			return i + 1, canonical, nil
		default:
			return 0, false, Unexpected(b, i, "a comma or "+string(closer))
		}
	}
}

// IsNumber reports whether b is exactly one JSON number.
func IsNumber(b []byte) bool {
	end, ok := numberEnd(b, 0)
	return ok && end == len(b)
}

func numberEnd(b []byte, i int) (int, bool) {
	if At(b, i) == '-' {
		i++
	}
	end := i + 1
	if At(b, i) != '0' {
		end = DigitsEnd(b, i)
	}
	if end > i && At(b, end) == '.' {
		i = end + 1
		end = DigitsEnd(b, i)
	}
	if end > i && At(b, end)|0x20 == 'e' {
		i = end + 1
		if c := At(b, i); c == '+' || c == '-' {
			i++
		}
		end = DigitsEnd(b, i)
	}
	return end, end > i
}

// DigitsEnd returns the index of the first byte at or after i that is not a digit.
func DigitsEnd(b []byte, i int) int {
	for uint(i) < uint(len(b)) && b[i]-'0' <= 9 {
		i++
	}
	return i
}

var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func hexDigit(c byte) rune {
	switch {
	case c-'0' <= 9:
		return rune(c - '0')
	case c|0x20-'a' <= 5:
		return rune(c|0x20-'a') + 10
	}
	return -1
}

// escaped decodes the well-formed escape that s starts with. Its size is 0 for
// a lone surrogate.
func escaped(s []byte) (r rune, size int) {
	if s[1] != 'u' {
		return rune(unescapes[s[1]]), 2
	}
	unit := func(h []byte) rune {
		return hexDigit(h[0])<<12 | hexDigit(h[1])<<8 | hexDigit(h[2])<<4 | hexDigit(h[3])
	}
	if r = unit(s[2:]); !utf16.IsSurrogate(r) {
		return r, 6
	}
	if At(s, 6) == '\\' && At(s, 7) == 'u' {
		if r = utf16.DecodeRune(r, unit(s[8:])); r != utf8.RuneError {
			return r, 12
		}
	}
	return 0, 0
}

// unescape appends the text that the inside of a valid string stands for.
func unescape(dst, s []byte) ([]byte, bool) {
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(dst, s...), true
		}
		r, size := escaped(s[i:])
		if size == 0 {
			return dst, false
		}
		dst, s = utf8.AppendRune(append(dst, s[:i]...), r), s[i+size:]
	}
}

// compact appends the canonical form of a valid value.
func compact(dst, b []byte) ([]byte, bool) {
	for i := 0; i < len(b); {
		if b[i] != '"' {
			if b[i] > ' ' {
				dst = append(dst, b[i])
			}
			i++
			continue
		}
		end := PlainEnd(b, i+1)
		for b[end] != '"' {
			r, size := escaped(b[end:])
			if size == 0 {
				return dst, false
			}
			dst = appendRune(append(dst, b[i:end]...), r)
			i = end + size
			end = PlainEnd(b, i)
		}
		dst, i = append(dst, b[i:end+1]...), end+1
	}
	return dst, true
}
