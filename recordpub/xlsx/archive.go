package xlsx

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/runbridge/runbridge/internal/xmlscan"
)

// Limits on a workbook. Its parts declare their sizes, and archive/zip holds them
// to those, so one that is too large is refused before it is unzipped.
const (
	maxFileSize = 1 << 30
	maxPartSize = 8 << 30
	// A part over smallPart may unzip to maxRatio times the whole file. Real
	// sheets reach 10 to 30.
	maxRatio  = 200
	smallPart = 64 << 20
)

// An archive is a workbook's zip file.
type archive struct {
	size  uint64
	parts map[string]*zip.File // by partName
}

func openArchive(r io.Reader) (*archive, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("the workbook is over the limit of %d MiB; save it as CSV, which has none", maxFileSize>>20)
	}
	if bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")) { // Office's older container
		if bytes.Contains(data, []byte("E\x00n\x00c\x00r\x00y\x00p\x00t\x00e\x00d\x00P\x00")) {
			return nil, errors.New("the workbook is encrypted; save it without a password")
		}
		return nil, errors.New("the file is in the old .xls format; save it as .xlsx")
	}
	z, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	switch {
	case err == nil || errors.Is(err, zip.ErrInsecurePath): // No name is used as a path.
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return nil, fmt.Errorf("the workbook is cut short or damaged: %w", err)
	default:
		return nil, fmt.Errorf("the file is not an XLSX workbook, which is a zip file: it begins %.16q; give it the extension of its real format", data)
	}
	z.RegisterDecompressor(zip.Deflate, flate.NewReader)
	a := &archive{size: uint64(len(data)), parts: map[string]*zip.File{}}
	for _, f := range z.File {
		a.parts[partName("", f.Name)] = f
	}
	return a, nil
}

// partName resolves a reference made in dir, and spells it one way.
func partName(dir, target string) string {
	if unescaped, err := url.PathUnescape(target); err == nil {
		target = unescaped
	}
	if target = strings.ReplaceAll(target, `\`, "/"); path.IsAbs(target) {
		dir = ""
	}
	return strings.ToLower(path.Join("/", dir, target))[1:]
}

func (a *archive) has(part string) bool { return a.parts[part] != nil }

// scan calls read inside a part's root element, and then checks the rest of the
// part, and so its checksum.
func (a *archive) scan(ctx context.Context, part string, read func(*xmlscan.Scanner)) error {
	f := a.parts[part]
	switch {
	case f == nil:
		return fmt.Errorf("the workbook is damaged: it has no part %q", part)
	case f.Flags&1 != 0:
		return errors.New("the workbook is in an encrypted zip file; save it without a password")
	case f.UncompressedSize64 > min(maxPartSize, max(smallPart, maxRatio*a.size)):
		return fmt.Errorf("%q unzips to %d MiB, over the limit of %d GiB or %d times the workbook's size", part, f.UncompressedSize64>>20, maxPartSize>>30, maxRatio)
	}
	r, err := f.Open()
	if err == nil {
		defer r.Close()
		xml := xmlscan.New(ctx, r, "")
		if xml.Child(0) {
			read(xml)
		}
		err = xml.Finish()
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the workbook's part %q cannot be read: %w", part, err)
	}
	return err
}

// A relation is a link from one part to another.
type relation struct {
	id   string
	kind string // the end of its type, which strict and transitional files share
	part string
}

// relations returns the links from a part, or from the archive if part is empty.
func (a *archive) relations(ctx context.Context, part string) (all []relation, err error) {
	dir, name := path.Split(part)
	list := dir + "_rels/" + name + ".rels"
	if !a.has(list) {
		return nil, nil
	}
	err = a.scan(ctx, list, func(xml *xmlscan.Scanner) {
		for xml.Child(1) {
			all = append(all, relation{string(xml.Attr("Id")), path.Base(string(xml.Attr("Type"))), partName(dir, string(xml.Attr("Target")))})
			limit(xml, len(all), maxItems, "parts")
		}
	})
	return all, err
}

// maxItems bounds the lists that are held in memory: of parts, sheets and formats.
const maxItems = 1 << 20

func limit(xml *xmlscan.Scanner, n, most int, what string) {
	if n > most {
		xml.Failf("there are more %s than the limit of %d", what, most)
	}
}

// find returns the part of the given kind, or else its usual name.
func find(relations []relation, kind, usual string) string {
	for _, r := range relations {
		if r.kind == kind {
			return r.part
		}
	}
	return usual
}
