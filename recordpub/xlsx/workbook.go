package xlsx

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/runbridge/runbridge/internal/xmlscan"
)

// A workbook is what must be known before a sheet's cells can be read.
type workbook struct {
	sheets   []sheet // without charts, dialogs and macros
	date1904 bool
	styles   []style // by a cell's s attribute
	texts    textTable
}

type sheet struct {
	name, part string
	hidden     bool
}

func readWorkbook(ctx context.Context, a *archive) (*workbook, error) {
	links, err := a.relations(ctx, "")
	if err != nil {
		return nil, err
	}
	main := find(links, "officeDocument", "xl/workbook.xml")
	switch {
	case path.Ext(main) == ".bin":
		return nil, errors.New("the file is in the binary .xlsb format; save it as .xlsx")
	case a.has("mimetype") && !a.has(main):
		return nil, errors.New("the file is in an OpenDocument format, such as .ods; save it as .xlsx")
	case !a.has(main):
		return nil, errors.New("the zip file holds no XLSX workbook")
	}
	if links, err = a.relations(ctx, main); err != nil {
		return nil, err
	}
	b := &workbook{}
	if err := a.scan(ctx, main, func(xml *xmlscan.Scanner) { b.readContents(xml, links) }); err != nil {
		return nil, err
	}
	// A part that nothing links to may be absent. Without styles that are
	// promised, dates would pass for numbers.
	if part := find(links, "styles", "xl/styles.xml"); a.has(part) || find(links, "styles", "") != "" {
		if err := a.scan(ctx, part, b.readStyles); err != nil {
			return nil, err
		}
	}
	if part := find(links, "sharedStrings", "xl/sharedstrings.xml"); a.has(part) {
		if err := a.scan(ctx, part, b.texts.read); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *workbook) readContents(xml *xmlscan.Scanner, links []relation) {
	byID := map[string]relation{}
	for _, link := range links {
		byID[link.id] = link
	}
	for xml.Child(1) {
		switch string(xml.Name()) {
		case "workbookPr":
			b.date1904 = isTrue(xml.Attr("date1904"))
		case "sheets":
			for xml.Child(2) {
				link, linked := byID[string(xml.Attr("id"))]
				if !linked || link.kind == "worksheet" {
					state := string(xml.Attr("state"))
					name := string(unescape(slices.Clone(xml.Attr("name"))))
					b.sheets = append(b.sheets, sheet{name, link.part, state == "hidden" || state == "veryHidden"})
					limit(xml, len(b.sheets), maxItems, "sheets")
				}
			}
		}
	}
}

func isTrue(value []byte) bool { return string(value) == "1" || string(value) == "true" }

// choose returns the named sheet. Excel keeps names distinct whatever their case.
func (b *workbook) choose(name string) (sheet, error) {
	if len(b.sheets) == 0 {
		return sheet{}, errors.New("the file has no worksheet")
	}
	if name == "" {
		return b.sheets[max(0, slices.IndexFunc(b.sheets, func(s sheet) bool { return !s.hidden }))], nil
	}
	i := slices.IndexFunc(b.sheets, func(s sheet) bool { return s.name == name })
	if i < 0 {
		i = slices.IndexFunc(b.sheets, func(s sheet) bool { return strings.EqualFold(strings.TrimSpace(s.name), strings.TrimSpace(name)) })
	}
	if i < 0 {
		return sheet{}, fmt.Errorf("there is no sheet %q; set sheet to one of %s", name, b.sheetNames())
	}
	return b.sheets[i], nil
}

func (b *workbook) sheetNames() string {
	const most = 50
	var names []string
	for _, s := range b.sheets[:min(len(b.sheets), most)] {
		names = append(names, fmt.Sprintf("%.40q", s.name))
	}
	if len(b.sheets) > most {
		names = append(names, fmt.Sprintf("and %d more", len(b.sheets)-most))
	}
	return strings.Join(names, ", ")
}
