package xlsx_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/xuri/excelize/v2"

	"github.com/runbridge/runbridge/internal/readertest"
	"github.com/runbridge/runbridge/internal/testenv"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/recordpub/xlsx"
)

const one = `<row r="1"><c r="A1"><v>1</v></c></row>`

func TestCorpus(t *testing.T) {
	readertest.Corpus(t, ".xlsx", xlsx.Read)
	file, err := os.ReadFile(testenv.Corpus(t, "calamine/errors.xlsx"))
	must(t, err)
	wantRows(t, file, "", "1 !#DIV/0!", "2 !#NAME?", "3 !#VALUE!", "4 !#NULL!", "5 !#REF!", "6 !#NUM!", "7 !#N/A")
}

func TestPlacement(t *testing.T) {
	wantRows(t, book(`
		<row><c><v>1</v></c><c/><c><v>3</v></c></row>
		<row/>
		<row hidden="1"><c r="b3"><v>2</v></c><c><v>3</v></c><c r="XFD3" s="1"/></row>
		<row r="5"><c r="C5"><v>3</v></c><c r="$A$5"><v>1</v></c><extLst><c><v>9</v></c></extLst></row>
		<row><c r="B8"><v>2</v></c></row>
		<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>`).file(), "",
		"1 1 - 3", "3 - 2 3", "5 1 - 3", "8 - 2", "1048576 "+strings.Repeat("- ", 16383)+"1")
}

func TestOtherWritersHabits(t *testing.T) {
	const rows = `<row><c t="s"><v>0</v></c><c s="1"><v>44259</v></c></row>`
	prefixed, renamed := book(rows), parts{}
	for name, content := range book(rows) {
		prefixed[name] = regexp.MustCompile(`</?`).ReplaceAllString(content, "\r\n${0}x:")
		renamed[strings.ToUpper(strings.ReplaceAll(name, "/", `\`))] = "\ufeff" + content
	}
	prefixed.edit(textsPart, "007\r\n", "007")
	for name, p := range map[string]parts{
		"prefixes and line ends": prefixed,
		"Windows names":          renamed,
		"strict":                 book(rows).edit(linksPart, "schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"),
		"absolute targets":       book(rows).edit(linksPart, `Target="`, `Target="/xl/`),
		"moved parts":            book(rows).without(sheetPart).with("a b.xml", sheetXML(rows)).edit(linksPart, "worksheets/sheet1", "../a%20b"),
		"few links":              book(rows).without("_rels/.rels").with(linksPart, "<R>"+link("s1", "worksheet", "/"+sheetPart)+"</R>"),
	} {
		t.Run(name, func(t *testing.T) { wantRows(t, p.zip(zip.Deflate), "", `1 "007" @2021-03-04`) })
	}
}

func TestChoosingASheet(t *testing.T) {
	p := book(one).with("xl/two.xml", sheetXML(`<row><c><v>2</v></c></row>`)).
		edit(linksPart, "<Relationships>", "<Relationships>"+link("c", "chartsheet", "chart.xml")+link("s2", "worksheet", "two.xml")).
		edit(bookPart, "<sheets>", `<sheets><sheet name="Chart" r:id="c"/><sheet name="R&amp;D " state="hidden" r:id="s2"/>`)
	wantRows(t, p.file(), "", "1 1")
	wantRows(t, p.file(), "R&D ", "1 2")
	wantRows(t, p.file(), "r&d", "1 2")
	wantError(t, p.file(), "Chart", `there is no sheet "Chart"; set sheet to one of "R&D ", "Data"`)

	const line, pair = `<row><c r="B2" t="s"><v>0</v></c></row>`, `<row><c><v>1</v></c><c><v>2</v></c></row>`
	p.with(sheetPart, sheetXML(line)).with("xl/two.xml", sheetXML(pair+pair)).
		edit(bookPart, "</sheets>", `<sheet name="Table" r:id="s2"/></sheets>`)
	wantError(t, p.file(), "", `the first sheet, "Data", looks like a cover page; set sheet`)
	wantRows(t, p.file(), "Data", `2 - "007"`)
	wantRows(t, p.with("xl/two.xml", sheetXML(line)).file(), "", `2 - "007"`)

	p.with(sheetPart, sheetXML(""))
	wantError(t, p.file(), "", `the first sheet, "Data", is empty; set sheet`)
	wantRows(t, p.file(), "Data", "1 ")
}

func TestDamagedWorkbooks(t *testing.T) {
	long := book("<row>"+strings.Repeat(`<c t="s"><v>0</v></c>`, 600)+"</row>").edit(textsPart, "007", strings.Repeat("x", 32767))
	for want, p := range map[string]parts{
		"out of order":        book(one + one),
		"two values":          book(`<row><c><v>1</v></c><c r="A1"><v>2</v></c></row>`),
		"not in columns":      book(`<row><c r="XFE1"><v>1</v></c></row>`),
		`text number "3"`:     book(`<row><c t="s"><v>3</v></c></row>`),
		`text number "0"`:     book(`<row><c t="s"><v>0</v></c></row>`).without(textsPart),
		"no sheetData":        book("").with(sheetPart, "<worksheet/>"),
		`no part "xl/works`:   book(one).without(sheetPart),
		`no part "xl/styles`:  book(one).without(stylesPart),
		"no worksheet":        book(one).with(bookPart, "<workbook/>"),
		"row 1 is over the":   long,
		"holds no XLSX":       {"notes.txt": ""},
		"OpenDocument":        {"mimetype": "", "content.xml": ""},
		"binary .xlsb format": book(one).edit("_rels/.rels", ".xml\"", ".bin\""),
	} {
		wantError(t, p.file(), "", want)
	}
}

func TestOtherFiles(t *testing.T) {
	f := excelize.NewFile()
	defer f.Close()
	var encrypted bytes.Buffer
	must(t, f.Write(&encrypted, excelize.Options{Password: "secret"}))
	wantError(t, encrypted.Bytes(), "", "encrypted")
	wantError(t, []byte("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1 and so on"), "", "old .xls format")
	wantError(t, []byte("id,name\n"), "", `not an XLSX workbook, which is a zip file: it begins "id,name\n"`)
}

func TestNoCutOrFlippedByteGoesUnnoticed(t *testing.T) {
	const rows = one + `<row r="2"><c r="A2" t="s"><v>0</v></c><c s="1"><v>44259</v></c></row>`
	for name, content := range book(rows) {
		for n := range len(content) {
			if got, err := read(book(rows).with(name, content[:n]).file(), ""); err == nil {
				t.Fatalf("%s cut to %q gave %q", name, content[:n], got)
			}
		}
	}
	file := book(rows).file()
	want, err := read(file, "")
	must(t, err)
	for n := range file {
		if got, err := read(file[:n], ""); err == nil {
			t.Fatalf("the first %d bytes gave %q", n, got)
		}
		file[n] ^= 1
		if got, err := read(file, ""); err == nil && !slices.Equal(got, want) {
			t.Fatalf("flipping byte %d gave %q", n, got)
		}
		file[n] ^= 1
	}
}

func TestZipBombIsRefusedByItsDeclaredSize(t *testing.T) {
	for declared, want := range map[uint64]string{1 << 30: "unzips to 1024 MiB, over the limit", 10: "cannot be read"} {
		honest := book(one).zip(zip.Deflate)
		source, err := zip.NewReader(bytes.NewReader(honest), int64(len(honest)))
		must(t, err)
		var b bytes.Buffer
		z := zip.NewWriter(&b)
		for _, f := range source.File {
			if f.Name == sheetPart {
				f.UncompressedSize64 = declared
			}
			must(t, z.Copy(f))
		}
		must(t, z.Close())
		wantError(t, b.Bytes(), "", want)
	}
}

func TestOutsideErrorsPassThrough(t *testing.T) {
	out := readertest.Output{Err: io.ErrClosedPipe}
	file := book(one + `<row><c><v>2</v></c></row>`).file()
	if err := xlsx.Read(t.Context(), bytes.NewReader(file), nil, &out); !errors.Is(err, out.Err) || len(out.Lines) != 1 {
		t.Errorf("a failing output: %v after %q", err, out.Lines)
	}
	if err := xlsx.Read(t.Context(), iotest.ErrReader(io.ErrNoProgress), nil, &out); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("a failing reader: %v", err)
	}
}

// checker fails the test on a row that breaks a promise of package reader.
type checker struct {
	reader.Output
	t    *testing.T
	last int
}

func (c *checker) Row(line int, cells []reader.Cell) error {
	if line <= c.last {
		c.t.Errorf("row %d follows row %d", line, c.last)
	}
	c.last = line
	for _, cell := range cells {
		if v := jsontext.Value(cell.Value); !utf8.Valid(v) || cell.Kind == reader.Number && (v.Kind() != '0' || !v.IsValid()) {
			c.t.Errorf("invalid cell %+v", cell)
		}
	}
	return nil
}

// The checksums would stop almost any change to the zip, so the parts are fuzzed.
func FuzzRead(f *testing.F) {
	names := []string{sheetPart, bookPart, linksPart, stylesPart, textsPart}
	const rows = `<row r="2"><c r="B2" t="s"><v>2</v></c><c s="1"><v>1.5</v></c></row>`
	for i, name := range names {
		f.Add(uint8(i), book(rows)[name])
	}
	for _, tc := range cells {
		f.Add(uint8(0), sheetXML("<row>"+tc.xml+"</row>"))
	}
	f.Fuzz(func(t *testing.T, part uint8, content string) {
		file := book(rows).with(names[int(part)%len(names)], content).file()
		_ = xlsx.Read(t.Context(), bytes.NewReader(file), nil, &checker{t: t}) // Most are rightly refused.
	})
}
