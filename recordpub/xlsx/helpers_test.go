package xlsx_test

import (
	"archive/zip"
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/internal/readertest"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/recordpub/xlsx"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	sheetPart  = "xl/worksheets/sheet1.xml"
	bookPart   = "xl/workbook.xml"
	linksPart  = "xl/_rels/workbook.xml.rels"
	stylesPart = "xl/styles.xml"
	textsPart  = "xl/sharedStrings.xml"
)

// parts are the files in a workbook's zip.
type parts map[string]string

func link(id, kind, target string) string {
	return `<Relationship Id="` + id + `" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/` + kind + `" Target="` + target + `"/>`
}

func sheetXML(rows string) string {
	return `<worksheet><dimension ref="A1:XFD1048576"/><sheetData>` + rows + `</sheetData></worksheet>`
}

// book returns a workbook of one sheet. Its styles 1 to 3 are a date, a time of
// day and an elapsed time.
func book(rows string) parts {
	return parts{
		"_rels/.rels": `<Relationships>` + link("1", "officeDocument", bookPart) + `</Relationships>`,
		bookPart:      `<workbook><workbookPr/><sheets><sheet name="Data" sheetId="9" r:id="s1"/></sheets></workbook>`,
		linksPart: `<Relationships>` + link("s1", "worksheet", "worksheets/sheet1.xml") +
			link("st", "styles", "styles.xml") + link("ss", "sharedStrings", "sharedStrings.xml") + `</Relationships>`,
		stylesPart: `<styleSheet><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs>` +
			`<cellXfs><xf/><xf numFmtId="14"/><xf numFmtId="21"/><xf numFmtId="46"/></cellXfs></styleSheet>`,
		textsPart: `<sst><si><t>007</t></si><si/><si><t>東</t><r><rPr><b/></rPr><t xml:space="preserve">京 </t></r><rPh><t>トウ</t></rPh></si></sst>`,
		sheetPart: sheetXML(rows),
	}
}

func (p parts) with(name, content string) parts {
	p[name] = content
	return p
}

func (p parts) without(name string) parts {
	delete(p, name)
	return p
}

func (p parts) edit(name, old, replacement string) parts {
	return p.with(name, strings.ReplaceAll(p[name], old, replacement))
}

func (p parts) zip(method uint16) []byte {
	var b bytes.Buffer
	z := zip.NewWriter(&b) // It cannot fail on a buffer.
	for _, name := range slices.Sorted(maps.Keys(p)) {
		w, _ := z.CreateHeader(&zip.FileHeader{Name: name, Method: method})
		_, _ = io.WriteString(w, p[name])
	}
	_ = z.Close()
	return b.Bytes()
}

func (p parts) file() []byte { return p.zip(zip.Store) }

func read(file []byte, sheet string) ([]string, error) {
	var out readertest.Output
	err := xlsx.Read(context.Background(), bytes.NewReader(file), &reader.Options{Sheet: sheet}, &out)
	return out.Lines, err
}

func wantRows(t *testing.T, file []byte, sheet string, want ...string) {
	t.Helper()
	got, err := read(file, sheet)
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}

func wantError(t *testing.T, file []byte, sheet, want string) {
	t.Helper()
	if _, err := read(file, sheet); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
