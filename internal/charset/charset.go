// Package charset turns a file's bytes into UTF-8, given the encoding's name
// as Python, IANA or a browser spells it.
package charset

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// pythonNames are the spellings that neither index knows.
var pythonNames = map[string]string{
	"": "utf-8", "utf-8-sig": "utf-8", "utf8-sig": "utf-8", "ascii": "utf-8",
	"latin-1": "latin1", "latin": "latin1", "iso8859-1": "latin1", "latin-2": "latin2", "latin9": "iso-8859-15",
	"utf16": "utf-16le", "utf-16": "utf-16le", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be",
	"mac-roman": "macintosh", "macroman": "macintosh", "ansi": "windows-1252",
	"cp932": "shift_jis", "cp949": "euc-kr", "cp950": "big5", "cp874": "windows-874",
}

// Lookup returns the named encoding. The empty name is UTF-8.
func Lookup(name string) (encoding.Encoding, error) {
	key := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
	if known, ok := pythonNames[key]; ok {
		key = known
	}
	switch key {
	case "utf-32", "utf-32le", "utf-32-le":
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), nil
	case "utf-32be", "utf-32-be":
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM), nil
	}
	if enc, _ := ianaindex.IANA.Encoding(key); enc != nil {
		return enc, nil
	}
	if enc, _ := htmlindex.Get(key); enc != nil && enc != encoding.Replacement {
		return enc, nil
	}
	return nil, fmt.Errorf("unknown encoding %q; common ones are utf-8, cp1252, latin-1 and utf-16", name)
}

// NewReader returns r as UTF-8, without its byte-order mark. head is the start
// of r: a mark there overrides enc. UTF-8 is not checked, and what is invalid
// in another encoding comes out as invalid UTF-8, so that the caller finds both
// with one check, at a known line.
func NewReader(r io.Reader, head []byte, enc encoding.Encoding) (io.Reader, error) {
	switch {
	case bytes.HasPrefix(head, []byte("\ufeff")):
		_, err := io.CopyN(io.Discard, r, 3)
		return r, err
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff")):
		enc = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		enc = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case enc == unicode.UTF8:
		return r, nil
	}
	// The decoder asks for only 4 KiB at a time.
	return transform.NewReader(bufio.NewReaderSize(r, 64<<10), strict{enc.NewDecoder()}), nil
}

// strict spoils the U+FFFD that a decoder writes for invalid bytes, unless the
// source spells out that character itself, as UTF-16 can.
type strict struct{ transform.Transformer }

func (s strict) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = s.Transformer.Transform(dst, src, atEOF)
	i := bytes.Index(dst[:nDst], []byte("\ufffd"))
	if i >= 0 && !bytes.Contains(src[:nSrc], []byte("\xfd\xff")) && !bytes.Contains(src[:nSrc], []byte("\xff\xfd")) {
		dst[i] = 0xff
	}
	return nDst, nSrc, err
}
