package xlsx_test

import (
	"bytes"
	"fmt"
	"html"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/runbridge/runbridge/internal/readertest"
	"github.com/runbridge/runbridge/recordpub/xlsx"
)

const uncalculated = "!#UNCALCULATED (a formula with no saved value; open the workbook in a spreadsheet program and save it)"

var cells = []struct{ xml, want string }{
	{`<c><v>4.2999999999999998</v></c>`, `4.3`},
	{`<c><v>0.30000000000000004</v></c>`, `0.3`},
	{`<c><v>52.885870</v></c><c><v>100.0</v></c><c><v>100</v></c>`, `52.88587 100 100`},
	{`<c><v>1.23456789012345E+17</v></c><c><v>1E+21</v></c>`, `123456789012345000 1000000000000000000000`},
	{`<c><v>9007199254740993</v></c>`, `9007199254740993`},
	{`<c><v>1.2E-3</v></c><c><v>-1.5E-20</v></c>`, `0.0012 -1.5e-20`},
	{`<c t="n"><v> +007 </v></c><c><v>.5</v></c><c><v>5.</v></c><c><v>-0.0</v></c>`, `7 0.5 5 0`},
	{`<c><v>NaN</v></c><c t="x"><v>1</v></c>`, `!#INVALID ("NaN" is not of the cell's type) !#INVALID ("1" is not of the cell's type)`},
	{`<c t="b"><v>1</v></c><c t="b" s="1"><v>false</v></c>`, `true false`},
	{`<c t="e"><f>1/0</f><v>#DIV/0!</v></c>`, `!#DIV/0!`},

	{`<c t="s" s="1"><v>0</v></c><c t="s"><v>1</v></c><c t="s"><v>2</v></c>`, `"007" - "東京 "`},
	{`<c t="inlineStr"><is><r><t>1</t></r><r><t>2&amp;</t></r></is></c><c t="inlineStr"><v>3</v></c>`, `"12&" "3"`},
	{`<c t="str"><v>a_x000D_&#10;_x005F_x000D__xD83D__xDE00_ _xD83D_ _x12_</v></c>`, `"a\r\n_x000D_😀 _xD83D_ _x12_"`},

	{`<c><f>1+1</f><v>2</v></c><c t="str"><f>""</f><v/></c><c t="str"><f t="shared" si="0"/><v>12</v></c>`, `2 - "12"`},
	{`<c><f>1+1</f></c>`, uncalculated},
	{`<c><f>1+1</f><v/></c>`, uncalculated},
	{`<c t="str"><f>A1</f></c>`, uncalculated},

	{`<c s="1"><v>44259</v></c><c s="1"><v>44259.427083333336</v></c>`, `@2021-03-04 @2021-03-04T10:15:00`},
	{`<c s="1"><v>44259.999999999</v></c><c s="1"><v>44259.000001423614</v></c>`, `@2021-03-05 @2021-03-04T00:00:00.123`},
	{`<c s="1"><v>1</v></c><c s="1"><v>59</v></c><c s="1"><v>61</v></c><c s="1"><v>-363.5</v></c>`, `@1900-01-01 @1900-02-28 @1900-03-01 @1898-12-31T12:00:00`},
	{`<c s="1"><v>60</v></c>`, `!#INVALID (1900-02-29, a day that exists only in Excel)`},
	{`<c s="1"><v>2958465</v></c><c s="1"><v>2958466</v></c><c s="1"><v>20210304</v></c>`, `@9999-12-31 2958466 20210304`},
	{`<c s="2"><v>0</v></c><c s="1"><v>0.5</v></c><c s="2"><v>44259.5</v></c><c s="2"><v>-0.25</v></c>`, `"00:00:00" "12:00:00" @2021-03-04T12:00:00 "-06:00:00"`},
	{`<c s="3"><v>10.6320601851852</v></c><c s="3"><v>-1.5</v></c>`, `"255:10:10" "-36:00:00"`},
	{`<c t="d"><v>2021-03-04T00:00:00Z</v></c><c t="d"><v>2021-03-04T10:14:59.9999997</v></c>`, `@2021-03-04 @2021-03-04T10:15:00`},
	{`<c t="d"><v>10:15:00.000</v></c><c t="d" s="2"><v>1899-12-31T10:15:00</v></c><c t="d"><v>PT1H</v></c>`, `"10:15:00" "10:15:00" "PT1H"`},
	{`<c s="99"><v>1</v></c>`, `1`},
}

func TestCells(t *testing.T) {
	for _, tc := range cells {
		wantRows(t, book("<row>"+tc.xml+"</row>").file(), "", "1 "+tc.want)
	}
}

func TestDatesFrom1904(t *testing.T) {
	p := book(`<row><c s="1"><v>0</v></c><c s="1"><v>60</v></c><c s="1"><v>42797.5</v></c><c s="2"><v>0.5</v></c></row>`)
	wantRows(t, p.edit(bookPart, "<workbookPr", `<workbookPr date1904="true"`).file(), "", `1 @1904-01-01 @1904-03-01 @2021-03-04T12:00:00 "12:00:00"`)
}

// In the 1904 system each kind of format reads half a day differently.
func TestFormatCodes(t *testing.T) {
	for want, codes := range map[string][]string{
		`1.5 0.5`: {
			`General`, `Standard`, `0.00`, `.00`, `#,##0 "days"`, `0.0\ \k\m`, `[Red]0.00`, `0.00 USD`, `0.00E+00`, `# ?/?`, `@`, `00000`,
			`_-* #,##0.00\ [$kr.-406]_-`, `"yes";;"no"`, `General" m"`, `[$-409]General`, ``,
		},
		`@1904-01-02T12:00:00 @1904-01-01T12:00:00`: {
			`yyyy\-mm\-dd`, `DD/MM/YYYY`, `mmm`, `d.m.yy h:mm;@`, `[$-F800]dddd\,\ mmmm\ dd\,\ yyyy`, `yyyy"年"m"月"`, `yyyy-mm-dd hh:mm:ss.000`, `yyyy-mm-dd\Thh:mm:ss+00:00`,
		},
		`@1904-01-02T12:00:00 "12:00:00"`: {`h:mm AM/PM`, `mm:ss.0`, `[$-x-systime]h:mm:ss`},
		`"36:00:00" "12:00:00"`:           {`[h]:mm`, `[HH]:MM:SS`, `[mm]:ss`, `[Red][s]`},
	} {
		for _, code := range codes {
			t.Run(code, func(t *testing.T) {
				p := book(`<row><c s="1"><v>1.5</v></c><c s="1"><v>0.5</v></c></row>`).edit(bookPart, "<workbookPr", `<workbookPr date1904="1"`)
				p.edit(stylesPart, "<styleSheet>", `<styleSheet><numFmts><numFmt numFmtId="14" formatCode="`+html.EscapeString(code)+`"/></numFmts>`)
				p.edit(stylesPart, "</styleSheet>", `<dxfs><dxf><numFmt numFmtId="14" formatCode="0"/></dxf></dxfs></styleSheet>`)
				wantRows(t, p.file(), "", "1 "+want)
			})
		}
	}
}

// randomCell returns a value for excelize to write, and what must be read back.
func randomCell(r *rand.Rand) (any, string) {
	switch r.IntN(6) {
	case 0:
		n := r.Int64() >> r.IntN(63)
		return -n, fmt.Sprint(-n)
	case 1:
		f, _ := strconv.ParseFloat(fmt.Sprintf("%de-%d", 1+r.Int64N(1e15-1), r.IntN(9)), 64)
		return f, strconv.FormatFloat(f, 'f', -1, 64)
	case 2:
		return true, "true"
	case 3:
		at := time.Date(1905+r.IntN(200), 1, 1+r.IntN(365), 0, 0, 1+r.IntN(86399), 0, time.UTC)
		return at, at.Format("@2006-01-02T15:04:05")
	}
	pieces := []string{"007", " ", "é", "😀", "<&>", "\n", "\t", `"`, "_x", "1e5"}
	var text string
	for range 1 + r.IntN(4) {
		text += pieces[r.IntN(len(pieces))]
	}
	return text, strconv.Quote(text)
}

// excelizeFile returns a workbook written by excelize, and its rows.
func excelizeFile(t testing.TB, rows int, date1904 bool) (file []byte, want []string) {
	r, f := rand.New(rand.NewPCG(1, 2)), excelize.NewFile()
	defer f.Close()
	must(t, f.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &date1904}))
	for row := 1; row <= rows; row++ {
		values, texts := make([]any, 10), make([]string, 10)
		for i := range values {
			values[i], texts[i] = randomCell(r)
		}
		must(t, f.SetSheetRow("Sheet1", fmt.Sprint("A", row), &values))
		want = append(want, fmt.Sprint(row, " ", strings.Join(texts, " ")))
	}
	b, err := f.WriteToBuffer()
	must(t, err)
	return b.Bytes(), want
}

func TestReadsWhatExcelizeWrites(t *testing.T) {
	for _, date1904 := range []bool{false, true} {
		file, want := excelizeFile(t, 500, date1904)
		wantRows(t, file, "", want...)
	}
}

func BenchmarkRead(b *testing.B) {
	file, _ := excelizeFile(b, 10_000, false)
	b.Run("xlsx", func(b *testing.B) {
		for b.Loop() {
			must(b, xlsx.Read(b.Context(), bytes.NewReader(file), nil, readertest.Discard{}))
		}
	})
	b.Run("excelize", func(b *testing.B) {
		for b.Loop() {
			f, err := excelize.OpenReader(bytes.NewReader(file), excelize.Options{RawCellValue: true})
			must(b, err)
			rows, err := f.Rows("Sheet1")
			for err == nil && rows.Next() {
				_, err = rows.Columns()
			}
			must(b, err)
			must(b, f.Close())
		}
	})
}
