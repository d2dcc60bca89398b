package xmlscan

import (
	"bytes"
	"unicode/utf8"
)

// The methods here read the token at the start of b and return its size. A size
// of 0 asks for more input, and Done with a size is something to pass over.

func (s *Scanner) scan(b []byte) (Token, int) {
	s.unescape = s.unescape[:0]
	switch {
	case len(b) > 0 && b[0] != '<':
		return s.scanText(b)
	case len(b) < 2:
		return Done, 0
	case b[1] == '/':
		return s.scanEnd(b)
	case b[1] == '?':
		return Done, past(b, len("<?"), "?>")
	case b[1] == '!':
		return s.scanDeclaration(b)
	}
	return s.scanStart(b)
}

// past returns the offset after the first mark in b[from:], or 0 if there is none.
func past(b []byte, from int, mark string) int {
	if i := bytes.Index(b[from:], []byte(mark)); i >= 0 {
		return from + i + len(mark)
	}
	return 0
}

func (s *Scanner) scanText(b []byte) (Token, int) {
	size := bytes.IndexByte(b, '<')
	if s.Depth() == 0 {
		if size < 0 {
			size = len(b)
		}
		// Some programs end a file with NULs or a DOS end-of-file mark.
		if stray := bytes.TrimLeft(b[:size], " \t\r\n\x00\x1a"); len(stray) > 0 {
			s.start += size - len(stray)
			s.Failf("this is not XML: %.20q stands outside any element", stray)
		}
		return Done, size
	}
	if size < 0 {
		return Done, 0
	}
	s.text = s.resolve(b[:size], true)
	return Text, size
}

func (s *Scanner) scanDeclaration(b []byte) (Token, int) {
	const comment, cdata, doctype = "<!--", "<![CDATA[", "<!DOCTYPE"
	switch {
	case bytes.HasPrefix(b, []byte(comment)):
		return Done, past(b, len(comment), "-->")
	case len(b) < len(cdata) && !s.eof:
		return Done, 0
	case bytes.HasPrefix(b, []byte(cdata)) && s.Depth() > 0:
		size := past(b, len(cdata), "]]>")
		if size == 0 {
			return Done, 0
		}
		s.text = s.resolve(b[len(cdata):size-len("]]>")], false)
		return Text, size
	case bytes.EqualFold(b[:min(len(b), len(doctype))], []byte(doctype)) && !s.rooted:
		size := past(b, len(doctype), ">")
		if bytes.ContainsAny(b[min(size, 1):size], "[<") {
			s.Failf("a DOCTYPE with definitions of its own is not supported")
		}
		return Done, size
	}
	s.Failf("%.9q is not valid XML here", b)
	return Done, 0
}

func (s *Scanner) scanEnd(b []byte) (Token, int) {
	end, _ := scanName(b, len("</"))
	i := skipSpace(b, end)
	switch name := b[len("</"):end]; {
	case i == len(b):
		return Done, 0
	case b[i] != '>' || s.Depth() == 0:
		s.Failf("the end tag </%.40s> is malformed or closes nothing", name)
	case string(name) != string(s.innermost()):
		s.Failf("<%.40s> is closed by </%.40s>", s.innermost(), name)
	default:
		s.pop()
	}
	return End, i + 1
}

func (s *Scanner) scanStart(b []byte) (Token, int) {
	end, local := scanName(b, len("<"))
	s.attrs = s.attrs[:0]
	i := skipSpace(b, end)
	for end > local && i < len(b) && nameByte[b[i]] {
		i = skipSpace(b, s.scanAttr(b, i))
	}
	empty := i < len(b) && b[i] == '/'
	if empty {
		i++
	}
	switch {
	case i == len(b):
		return Done, 0
	case end == local:
		s.Failf(`a "<" begins no tag; in text it must be written &lt;`)
	case b[i] != '>':
		s.Failf("the tag <%.40s> is malformed", b[1:end])
	case s.Depth() == MaxDepth:
		s.Failf("elements are nested deeper than the limit of %d", MaxDepth)
	case s.Depth() == 0 && s.rooted:
		s.Failf("<%.40s> follows the end of the document; a file can hold only one", b[1:end])
	case len(s.open)+end > MaxTokenSize:
		s.Failf("the names of the open elements are over the limit of %d MiB", MaxTokenSize>>20)
	}
	s.name, s.empty, s.rooted = b[local:end], empty, true
	s.offsets, s.open = append(s.offsets, len(s.open)), append(s.open, b[1:end]...)
	return Start, i + 1
}

// scanAttr reads the attribute at b[start], and returns the offset after it, or
// len(b) if it is incomplete or wrong.
func (s *Scanner) scanAttr(b []byte, start int) int {
	end, local := scanName(b, start)
	equals := skipSpace(b, end)
	quote := skipSpace(b, min(equals+1, len(b)))
	switch {
	case quote == len(b):
		return len(b)
	case b[equals] != '=' || b[quote] != '"' && b[quote] != '\'':
		s.Failf("the attribute %.40q has no quoted value", b[start:end])
		return len(b)
	case len(s.attrs) == maxAttrs:
		s.Failf("a tag has more attributes than the limit of %d", maxAttrs)
		return len(b)
	}
	i, mark := quote+1, b[quote]
	for i < len(b) && b[i] != mark && b[i] != '<' {
		i++
	}
	if i == len(b) {
		return i
	}
	if b[i] == '<' {
		s.Failf(`the attribute %.40q lacks its closing quote, or holds a "<"`, b[start:end])
		return len(b)
	}
	value := s.resolve(b[quote+1:i], true)
	if string(b[start:local]) != "xmlns:" {
		s.attrs = append(s.attrs, attr{b[local:end], value})
	}
	return i + 1
}

// scanName returns where the name at b[start] ends, and where it begins without
// its prefix.
func scanName(b []byte, start int) (end, local int) {
	local = start
	for end = start; end < len(b) && nameByte[b[end]]; end++ {
		if b[end] == ':' {
			local = end + 1
		}
	}
	return end, local
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

var nameByte = func() (table [256]bool) {
	for c := range table {
		letter := 'a' <= c|0x20 && c|0x20 <= 'z'
		table[c] = letter || '0' <= c && c <= ':' || c == '-' || c == '.' || c == '_' || c >= utf8.RuneSelf
	}
	return table
}()
