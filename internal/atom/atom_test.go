package atom_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/internal/atom"
	"github.com/runbridge/runbridge/internal/readertest"
	"github.com/runbridge/runbridge/recordpub/reader"
)

func read(doc string) ([]string, error) {
	var out readertest.Output
	err := atom.Read(context.Background(), strings.NewReader(doc), &reader.Options{}, &out)
	return out.Lines, err
}

func entry(properties string) string {
	return `<entry><content type="application/xml"><m:properties>` + properties + `</m:properties></content></entry>`
}

func TestCorpus(t *testing.T) { readertest.Corpus(t, ".xml", atom.Read) }

var values = []struct{ properties, want string }{
	{``, `{}`},
	{`<d:a>007</d:a><d:b> x "y"&#10;</d:b><d:c/><d:d m:type="Edm.String"> </d:d>`, `{"a":"007","b":" x \"y\"\n","c":"","d":" "}`},
	{`<d:a>&#xD83D;&#xDE00;&#55357;&#56832;</d:a>`, `{"a":"😀😀"}`},
	{`<d:a>x<!-- c --><![CDATA[<y>]]></d:a>`, `{"a":"x<y>"}`},
	{`<d:a m:null="true"/><d:b m:type="Edm.Int32" m:null="1"/><d:c m:null="false">x</d:c>`, `{"a":null,"b":null,"c":"x"}`},
	{`<d:a m:type="Edm.Int64">9223372036854775807</d:a><d:b m:type="Decimal">-1.10</d:b>`, `{"a":9223372036854775807,"b":-1.10}`},
	{`<d:a m:type="Double"> +01.E+3 </d:a><d:b m:type="Single">-.5</d:b><d:c m:type="Byte">00</d:c>`, `{"a":1E+3,"b":-0.5,"c":0}`},
	{`<d:a m:type="Double">-INF</d:a><d:b m:type="Int32"/><d:c m:type="Edm.DateTime"/>`, `{"a":"-INF","b":null,"c":null}`},
	{`<d:a m:type="Edm.Boolean">1</d:a><d:b m:type="Boolean">False</d:b>`, `{"a":true,"b":false}`},
	{`<d:a m:type="Date"> 2021-03-04 </d:a><d:b m:type="#NS.Colour">Red</d:b><d:c m:type="NS.Address"> </d:c>`, `{"a":"2021-03-04","b":"Red","c":{}}`},
	{`<d:a> <d:a>1</d:a> <d:b><d:a>2</d:a></d:b> </d:a><d:b>3</d:b>`, `{"a":{"a":"1","b":{"a":"2"}},"b":"3"}`},
	{`<d:a m:type="Collection(Edm.Int32)"><d:element>1</d:element><d:element m:null="true"/></d:a>`, `{"a":[1,null]}`},
	{`<d:a m:type="#Collection(NS.T)"><m:element><d:b>1</d:b></m:element></d:a><d:c m:type="#Collection(String)"/>`, `{"a":[{"b":"1"}],"c":[]}`},
	{`<d:a><m:element m:type="Int32">1</m:element></d:a><d:b m:type="NS.T"><d:element>Fe</d:element></d:b>`, `{"a":[1],"b":{"element":"Fe"}}`},
	{`<d:element>Fe</d:element>`, `{"element":"Fe"}`},
	{`<d:a><gml:pos>1 2</gml:pos><gml:x/><gml:pos>3 4</gml:pos></d:a>`, `{"a":{"pos":["1 2","3 4"],"x":""}}`},
	{`<d:entry>1</d:entry><d:error>2</d:error><d:größe xmlns:type="u">3</d:größe>`, `{"entry":"1","error":"2","größe":"3"}`},

	{`<d:a><d:b m:type="Int32">1,5</d:b></d:a>`, `bad a.b: m:type says a number, but the value is "1,5"`},
	{`<d:a m:type="Double">1e</d:a>`, `bad a: m:type says a number, but the value is "1e"`},
	{`<d:a m:type="Boolean">maybe</d:a>`, `bad a: m:type says Boolean, but the value is "maybe"`},
	{`<d:a>x<b>y</b></d:a>`, `bad a: the value mixes text with elements; markup in text must be escaped`},
	{`<d:a><b>y</b>z</d:a>`, `bad a: the value mixes text with elements; markup in text must be escaped`},
	{`loose`, `bad : m:properties holds text outside any property`},
}

// Each entry is read twice, for the second reuses the memory of the first.
func TestValues(t *testing.T) {
	for _, tc := range values {
		got, err := read("<feed>\n" + entry(tc.properties) + "\n" + entry(tc.properties) + "</feed>")
		if diff := cmp.Diff([]string{"2 " + tc.want, "3 " + tc.want}, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", tc.properties, err, diff)
		}
	}
}

func TestWhichEntriesAreRecords(t *testing.T) {
	one, two := entry("<d:a>1</d:a>"), entry("<d:a>2</d:a>")
	const record = `1 {"a":"1"}`
	for doc, want := range map[string][]string{
		`<feed><title>none</title></feed>`: nil,
		one:                                {record},
		`<a:feed><a:entry><a:content src="x"/><properties><a>1</a></properties></a:entry></a:feed>`:                  {record},
		`<feed><entry><link><m:inline><feed>` + two + `</feed></m:inline></link>` + one[len("<entry>"):] + `</feed>`: {record},
		`<feed><entry/>` + one + `<at:deleted-entry/></feed>`: {
			"1 bad : the entry has no m:properties", record, "1 bad : a delta feed's deleted entry has no properties to publish",
		},
		`<feed>` + entry(strings.Repeat("<a/>", 1<<20)) + one + `</feed>`: {"1 bad : the entry is over the limit of 16 MiB", record},
	} {
		got, err := read(doc)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%.100s: %v\n%s", doc, err, diff)
		}
	}
}

func TestFileErrors(t *testing.T) {
	const failure = `<m:error><m:code>500</m:code><m:message xml:lang="en">Timed out</m:message></m:error>`
	for doc, want := range map[string]string{
		`<feed><title/><product><id>1</id></product></feed>`: "has <product> and no <entry>",
		`<rss><channel/></rss>`:                              "the document is <rss>, not an OData Atom <feed>",
		`<feed><entry><title>Blog</title></entry></feed>`:    "plain Atom feed",
		failure:                                          `sent an error in place of records: "500: Timed out"`,
		`<feed>` + entry("") + failure:                   "500: Timed out",
		`<feed>` + entry(""):                             "cut short",
		`<feed/><feed/>`:                                 "only one",
		entry("<d:caf\xe9/>"):                            "not valid in the file's encoding",
		entry(strings.Repeat("<d:a>", 100_000)):          "nested deeper",
		`<entry>` + strings.Repeat("<content>", 100_000): "nested deeper",
	} {
		if _, err := read(doc); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: %v, want %q", doc, err, want)
		}
	}
}

func TestStopsWhenTheOutputFails(t *testing.T) {
	out := readertest.Output{Err: io.ErrClosedPipe}
	err := atom.Read(t.Context(), strings.NewReader("<feed>"+entry("")+entry("")+"</feed>"), &reader.Options{}, &out)
	if !errors.Is(err, out.Err) || len(out.Lines) != 1 {
		t.Errorf("%v after %q", err, out.Lines)
	}
}

func FuzzRead(f *testing.F) {
	for _, tc := range values {
		f.Add("<feed>" + entry(tc.properties) + "</feed>")
	}
	f.Fuzz(func(t *testing.T, doc string) {
		lines, _ := read(doc)
		for _, line := range lines {
			// This also refuses repeated names and invalid UTF-8.
			if _, object, _ := strings.Cut(line, " "); object[0] == '{' && !jsontext.Value(object).IsValid() {
				t.Fatalf("not JSON: %s", object)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	var doc strings.Builder
	doc.WriteString("<feed>")
	for i := range 10_000 {
		fmt.Fprintf(&doc, `<entry><id>https://example.com/People(%[1]d)</id><title type="text"/><updated>2021-03-04T10:15:00Z</updated>
  <author><name/></author><link rel="edit" title="Person" href="People(%[1]d)"/>
  <content type="application/xml"><m:properties>
    <d:ID m:type="Edm.Int32">%[1]d</d:ID><d:Name>Zoë &amp; Co %[1]d</d:Name><d:Pay m:type="Edm.Decimal">%[1]d.50</d:Pay>
    <d:Since m:type="Edm.DateTime">2021-03-04T00:00:00</d:Since><d:Note m:null="true"/>
    <d:Home m:type="NS.Address"><d:Street>%[1]d High Street</d:Street><d:City>Leeds</d:City></d:Home>
  </m:properties></content></entry>`, i)
	}
	doc.WriteString("</feed>")
	b.SetBytes(int64(doc.Len()))
	b.ReportAllocs()
	for b.Loop() {
		if err := atom.Read(b.Context(), strings.NewReader(doc.String()), &reader.Options{}, readertest.Discard{}); err != nil {
			b.Fatal(err)
		}
	}
}
