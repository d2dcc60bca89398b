// Package atom reads the entries of an OData Atom feed, versions 2 to 4, as
// JSON objects.
package atom

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/runbridge/runbridge/internal/xmlscan"
	"github.com/runbridge/runbridge/recordpub/reader"
)

// Read is a [reader.Func]. A record is the m:properties of a top-level entry, or
// of a document that is one entry.
func Read(ctx context.Context, r io.Reader, opts *reader.Options, out reader.Output) error {
	f := feed{xml: xmlscan.New(ctx, r, opts.CSV.Encoding), out: out}
	var err error
	if f.xml.Child(0) {
		switch root := string(f.xml.Name()); root {
		case "feed":
			err = f.readFeed()
		case "entry":
			err = f.readEntry()
		case "error":
			f.readError()
		default:
			f.xml.Failf("the document is <%.40s>, not an OData Atom <feed> or <entry>; convert other XML to JSON or CSV", root)
		}
	}
	if err == nil {
		err = f.xml.Finish()
	}
	switch {
	case err != nil || f.records > 0:
		return err
	case f.plainEntries > 0:
		return errors.New("no entry has m:properties: this is a plain Atom feed, not an OData one")
	case f.foreign != "":
		return fmt.Errorf("the feed has <%.40s> and no <entry>, so it is not OData Atom; convert other XML to JSON or CSV", f.foreign)
	}
	return nil
}

type feed struct {
	xml  *xmlscan.Scanner
	out  reader.Output
	tree tree

	records, plainEntries int
	foreign               string // the feed's first element that is not Atom's
}

func (f *feed) readFeed() (err error) {
	for err == nil && f.xml.Child(1) {
		switch string(f.xml.Name()) {
		case "entry":
			err = f.readEntry()
		case "deleted-entry":
			err = f.out.Bad(f.xml.Line(), "", "a delta feed's deleted entry has no properties to publish")
		case "error":
			f.readError()
		default:
			if f.foreign == "" && !slices.Contains(feedMetadata, string(f.xml.Name())) {
				f.foreign = string(f.xml.Name())
			}
		}
	}
	return err
}

// feedMetadata is what a feed with no entries may hold: Atom's elements, and the
// counts of OData and OpenSearch.
var feedMetadata = []string{
	"author", "category", "contributor", "generator", "icon", "id", "link", "logo", "rights", "subtitle", "title", "updated",
	"annotation", "count", "itemsPerPage", "startIndex", "totalResults",
}

// readEntry passes over links, and so over the entries expanded inside them.
func (f *feed) readEntry() error {
	line, found := f.xml.Line(), 0
	var visit func(depth int)
	visit = func(depth int) {
		for f.xml.Child(depth) {
			switch string(f.xml.Name()) {
			case "content": // A media entry has its properties beside this, not in it.
				visit(depth + 1)
			case "properties":
				found++
				f.tree.read(f.xml)
			case "error":
				f.readError()
			}
		}
	}
	visit(f.xml.Depth())
	if err := f.xml.Err(); err != nil {
		return err
	}
	if found == 0 {
		f.plainEntries++
		return f.out.Bad(line, "", "the entry has no m:properties")
	}
	f.records++
	if found > 1 {
		return f.out.Bad(line, "", "the entry has more than one m:properties")
	}
	object, bad := f.tree.json()
	if bad != nil {
		return f.out.Bad(line, bad.field, bad.reason)
	}
	return f.out.Object(line, object)
}

// readError reads the error that a service sent in place of a feed, or in place
// of the rest of one.
func (f *feed) readError() {
	var parts []string
	for depth := f.xml.Depth(); len(parts) < 2 && f.xml.Child(depth); {
		if name := string(f.xml.Name()); name == "code" || name == "message" {
			if text := strings.TrimSpace(string(f.xml.AppendText(nil))); text != "" {
				parts = append(parts, text)
			}
		}
	}
	f.xml.Failf("the OData service sent an error in place of records: %.300q", strings.Join(parts, ": "))
}
