package xmlscan

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// A trace spells a document's tokens, with adjacent texts joined.
type trace []string

func (t *trace) text(s string) {
	if last := len(*t) - 1; strings.HasPrefix((*t)[last], "text ") {
		(*t)[last] += s
	} else if s != "" {
		*t = append(*t, "text "+s)
	}
}

func ours(s *Scanner) (t trace, err error) {
	for {
		switch s.Next() {
		case Done:
			return t, s.Err()
		case Start:
			t = append(t, "start "+string(s.Name()))
			for _, a := range s.attrs {
				t = append(t, fmt.Sprintf("attr %s=%s", a.name, a.value))
			}
		case End:
			t = append(t, "end")
		case Text:
			t.text(string(s.Text()))
		}
	}
}

func standard(doc string) (t trace, err error) {
	local := func(n xml.Name) string { return n.Local[strings.LastIndexByte(n.Local, ':')+1:] }
	for d, depth := xml.NewDecoder(strings.NewReader(doc)), 0; ; {
		token, err := d.Token()
		switch token := token.(type) {
		case nil:
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return t, err
		case xml.StartElement:
			depth++
			t = append(t, "start "+local(token.Name))
			for _, a := range token.Attr {
				if a.Name.Space != "xmlns" {
					t = append(t, fmt.Sprintf("attr %s=%s", local(a.Name), a.Value))
				}
			}
		case xml.EndElement:
			depth--
			t = append(t, "end")
		case xml.CharData:
			if depth > 0 {
				t.text(string(token))
			}
		}
	}
}

var samples = []string{
	`<a/>`,
	"\ufeff<?xml version=\"1.0\"?>\r\n<!-- <b> --><!DOCTYPE a SYSTEM 'x'>\n<a>x\r\ny\rz</a >\n<?pi?>",
	`<x:a xmlns:x="u" x:b = 'c>"' d="&lt;&#65;&#x1F600;é"><e/>t<![CDATA[<&]]]]><![CDATA[]]>&amp;&quot;&apos;&gt;<f g=""></f></x:a>`,
}

var (
	// What encoding/xml refuses although it loses nothing.
	harmless = regexp.MustCompile(`illegal character code|invalid XML name|expected (element|attribute|target) name|unescaped \]\]>|"--" not allowed|unsupported version`)
	// What encoding/xml accepts although it is not one well-formed document.
	stricter = regexp.MustCompile(`outside any element|no XML element|follows the end|not valid XML here|DOCTYPE|limit of|"&#x?[0-9a-fA-F]+.* is not an XML entity`)
	// Where the two differ by design: declarations, surrogate pairs and unusual names.
	incomparable = regexp.MustCompile(`(?i)encoding|&#(x0*d[89ab]..|0*5[56]...);&#|<!doctype[^>]*["'][^>]*>|:[\s/>=]|xmlns:[^\s=]*:|["']xmlns["']`)
)

func FuzzAgainstEncodingXML(f *testing.F) {
	for _, doc := range samples {
		f.Add(strings.Replace(doc, " SYSTEM 'x'", "", 1), uint8(3))
	}
	f.Fuzz(func(t *testing.T, doc string, split uint8) {
		got, err := ours(New(t.Context(), strings.NewReader(doc), ""))
		if incomparable.MatchString(doc) || strings.HasPrefix(doc, "\xff\xfe") || strings.HasPrefix(doc, "\xfe\xff") {
			return
		}
		switch want, wantErr := standard(doc); {
		case err == nil && wantErr != nil && !harmless.MatchString(wantErr.Error()):
			t.Fatalf("accepted, but encoding/xml says: %v", wantErr)
		case err != nil && wantErr == nil && !stricter.MatchString(err.Error()):
			t.Fatalf("encoding/xml accepts it, but: %v", err)
		case err == nil && wantErr == nil && !cmp.Equal(want, got):
			t.Fatal(cmp.Diff(want, got))
		}
		// Where a bufferful ends must make no difference.
		small := &Scanner{ctx: t.Context(), r: strings.NewReader(strings.TrimPrefix(doc, "\ufeff")), buf: make([]byte, 0, 1+int(split))}
		if again, againErr := ours(small); (err == nil) != (againErr == nil) || !cmp.Equal(got, again) {
			t.Fatalf("with a small buffer: %q, %v; want %q, %v", again, againErr, got, err)
		}
	})
}

func TestEveryBufferBoundary(t *testing.T) {
	for _, doc := range samples {
		want, err := standard(doc)
		if err != nil {
			t.Fatal(err)
		}
		doc = strings.TrimPrefix(doc, "\ufeff")
		for shift := range len(doc) {
			padded := strings.Repeat(" ", bufferSize-shift) + doc
			got, err := ours(New(t.Context(), iotest.HalfReader(strings.NewReader(padded)), ""))
			if diff := cmp.Diff(want, got); diff != "" || err != nil {
				t.Fatalf("split after %q: %v\n%s", doc[:shift], err, diff)
			}
		}
	}
}

func TestEveryCutIsAnError(t *testing.T) {
	doc := samples[2]
	for n := range len(doc) {
		if New(t.Context(), strings.NewReader(doc[:n]), "").Finish() == nil {
			t.Errorf("accepted %q", doc[:n])
		}
	}
}

func TestErrors(t *testing.T) {
	for doc, want := range map[string]string{
		"<a>\n<b>\r\n</a>":                    "line 3: <b> is closed by </a>",
		"<a>\r\r<b>":                          "line 3: the XML ends inside <b>",
		"\n\nid,name":                         `line 3: this is not XML: "id,name"`,
		"<a/><a/>":                            "follows the end",
		"<a/><!x>":                            "not valid XML here",
		"<a/></a>":                            "closes nothing",
		"<a>R&D</a>":                          "&amp;",
		"<a>&nbsp;</a>":                       "not an XML entity",
		"<a>&#xD800;</a>":                     "not an XML entity",
		"<a>&#xD83D;&#65;</a>":                "not an XML entity",
		"<a>&#xDE00;&#xD83D;</a>":             "not an XML entity",
		"<a>&#xD83D;&#xDE00</a>":              "not an XML entity",
		"<a>1 < 2</a>":                        "&lt;",
		"<a b=c/>":                            "no quoted value",
		`<a b="c><d/></a>`:                    "closing quote",
		"<a>caf\xe9</a>":                      "not valid UTF-8",
		`<!DOCTYPE a [<!ENTITY b "c">]><a/>`:  "DOCTYPE",
		`<?xml version="1.0" encoding="x"?>`:  `unknown encoding "x"`,
		"<?xml encoding='sjis'?><a>\x81 </a>": "not valid sjis",

		strings.Repeat("<a>", MaxDepth+1):                    "nested deeper",
		"<a" + strings.Repeat(" b=''", maxAttrs+1) + "/>":    "more attributes",
		"<a>" + strings.Repeat("x", MaxTokenSize+1) + "</a>": "over the limit",
		"<a>" + strings.Repeat("\n", 3*bufferSize) + "</b>":  fmt.Sprint("line ", 3*bufferSize+1, ":"),
	} {
		if err := New(t.Context(), strings.NewReader(doc), "").Finish(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v, want %q", doc, err, want)
		}
	}
}

func TestEncodings(t *testing.T) {
	utf16 := func(order unicode.Endianness, s string) string {
		s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
		return s
	}
	long := "<!--" + strings.Repeat(" ", 2*bufferSize) + "-->"
	for _, tc := range []struct{ doc, setting string }{
		{"<a>é€</a>", ""},
		{"<a>\xe9\x80</a>", "cp1252"},
		{`<?xml version="1.0" encoding="UTF-8"?><a>é€</a>`, "cp1252"},
		{"\ufeff<?xml version='1.0' encoding='latin1'?><a>é€</a>", "cp1252"},
		{`<?xml version="1.0" encoding="utf-16"?><a>é€</a>`, ""},
		{"\n<?xml version='1.0' encoding = 'ISO-8859-15'?>" + long + "<a>\xe9\xa4</a>", ""},
		{utf16(unicode.LittleEndian, `<?xml version="1.0" encoding="utf-8"?>`+long+"<a>é€</a>"), ""},
		{utf16(unicode.BigEndian, "<a>é€</a>"), ""},
	} {
		s := New(t.Context(), strings.NewReader(tc.doc), tc.setting)
		s.Child(0)
		if got, err := s.AppendText(nil), s.Finish(); string(got) != "é€" || err != nil {
			t.Errorf("%.60q: %q, %v", tc.doc, got, err)
		}
	}
}

func TestOutsideErrorsPassThrough(t *testing.T) {
	failing := io.MultiReader(strings.NewReader("<a/>"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := New(t.Context(), failing, "").Finish(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a failing reader: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	s := New(ctx, strings.NewReader("<a>"+strings.Repeat("<b/>", bufferSize)+"</a>"), "")
	cancel()
	if err := s.Finish(); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled context: %v", err)
	}
}
