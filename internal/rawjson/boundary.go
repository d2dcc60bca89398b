package rawjson

import "math/bits"

// Extent says how far a run of values reaches.
type Extent struct {
	End    int  // just after the last whole object or array, or at the bracket if Closed
	Count  int  // of whole objects and arrays
	Closed bool // a bracket closes something that opened before the run
	Deep   bool // the scan stopped at nesting past MaxDepth
}

// Measure follows only the brackets and strings of a run of values, which is
// several times faster than checking them. For valid JSON it is exact.
func Measure(b []byte) Extent {
	var (
		e      Extent
		depth  int
		quotes uint64 // has an odd number of bits inside a string
	)
	for i := 0; i < len(b); i++ {
		for ; i+8 <= len(b); i += 8 {
			w := Word(b, i)
			x := w ^ ('"' * Ones)
			q := ^(x&^tops + 0x7f*Ones | x) & tops // unlike Equal, right in every byte
			w |= 0x20 * Ones                       // makes [ \ ] into { | }
			if m := Equal(w, '{'*Ones) | Equal(w, '|'*Ones) | Equal(w, '}'*Ones); m != 0 {
				quotes ^= q & (m&-m - 1)
				i += First(m)
				break
			}
			quotes ^= q
		}
		switch c := At(b, i); {
		case c == '"':
			quotes ^= 1
		case c == '\\':
			i++
		case bits.OnesCount64(quotes)&1 != 0:
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				e.Deep = true
				return e
			}
		case c == '}' || c == ']':
			if depth--; depth < 0 {
				e.End, e.Closed = i, true
				return e
			}
			if depth == 0 {
				e.End = i + 1
				e.Count++
			}
		}
	}
	return e
}
