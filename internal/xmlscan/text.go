package xmlscan

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/runbridge/runbridge/internal/charset"
)

var declaredEncoding = regexp.MustCompile(`^\s*<\?xml\s[^>]*?encoding\s*=\s*["']([^"'>]*)["']`)

// decode looks at the first bufferful, and starts again through a decoder if
// the document is not in UTF-8.
func (s *Scanner) decode(name string) {
	switch declared := declaredEncoding.FindSubmatch(s.buf[:min(len(s.buf), 1024)]); {
	case bytes.HasPrefix(s.buf, []byte("\ufeff")):
		name, s.pos = "", len("\ufeff")
	case bytes.HasPrefix(s.buf, []byte("\xff\xfe")) || bytes.HasPrefix(s.buf, []byte("\xfe\xff")):
		name = "utf-16"
	case declared != nil:
		// A declaration that could be read as it stands is not in UTF-16,
		// although .NET programs often say so.
		if name = string(declared[1]); strings.EqualFold(name, "utf-16") {
			name = ""
		}
	}
	s.encoding = cmp.Or(name, "UTF-8")
	enc, err := charset.Lookup(name)
	if err != nil {
		s.Failf("%w", err)
	}
	if s.err != nil || enc == unicode.UTF8 {
		return
	}
	s.legacy = !strings.HasPrefix(strings.ToLower(name), "utf")
	source := io.Reader(bytes.NewReader(s.buf))
	if !s.eof {
		source = io.MultiReader(source, s.r)
	}
	s.r, s.buf = transform.NewReader(source, unicode.BOMOverride(enc.NewDecoder())), make([]byte, 0, bufferSize)
	s.fill()
}

// resolve checks raw, and returns it with line ends as LF and, if entities is
// set, with those replaced.
func (s *Scanner) resolve(raw []byte, entities bool) []byte {
	plain := 0
	for plain < len(raw) && raw[plain] < utf8.RuneSelf && raw[plain] != '&' && raw[plain] != '\r' {
		plain++
	}
	if plain == len(raw) {
		return raw
	}
	if !utf8.Valid(raw[plain:]) || s.legacy && bytes.ContainsRune(raw, utf8.RuneError) {
		s.Failf(`the text is not valid %s; save the file in that encoding, or name its own in the first line, as in <?xml version="1.0" encoding="windows-1252"?>`, s.encoding)
		return nil
	}
	start, out := len(s.unescape), append(s.unescape, raw[:plain]...)
	for i := plain; i < len(raw); i++ {
		switch c := raw[i]; {
		case c == '\r':
			if i+1 == len(raw) || raw[i+1] != '\n' {
				out = append(out, '\n')
			}
		case c == '&' && entities:
			r, size := reference(raw[i:])
			if size == 0 {
				s.Failf(`%.12q is not an XML entity; in text "&" must be written &amp;`, raw[i:])
				return nil
			}
			out = utf8.AppendRune(out, r)
			i += size - 1
		default:
			out = append(out, c)
		}
	}
	s.unescape = out
	return out[start:]
}

// reference reads the entity that b starts with, and returns its size or 0. Some
// Java writers spell a character as two, one for each half of a surrogate pair.
func reference(b []byte) (r rune, size int) {
	name, rest, closed := bytes.Cut(b[1:], []byte(";"))
	r, known := entity(name)
	if known && utf16.IsSurrogate(r) && bytes.HasPrefix(rest, []byte("&#")) {
		name, rest, closed = bytes.Cut(rest[1:], []byte(";"))
		low, _ := entity(name)
		r = utf16.DecodeRune(r, low)
		known = r != utf8.RuneError
	}
	if !closed || !known || !utf8.ValidRune(r) {
		return 0, 0
	}
	return r, len(b) - len(rest)
}

func entity(name []byte) (rune, bool) {
	switch string(name) {
	case "amp":
		return '&', true
	case "lt":
		return '<', true
	case "gt":
		return '>', true
	case "quot":
		return '"', true
	case "apos":
		return '\'', true
	}
	digits, numeric := bytes.CutPrefix(name, []byte("#"))
	base := 10
	if hex, ok := bytes.CutPrefix(digits, []byte("x")); ok {
		digits, base = hex, 16
	}
	code, err := strconv.ParseUint(string(digits), base, 31)
	return rune(code), numeric && err == nil
}
