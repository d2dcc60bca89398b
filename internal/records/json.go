package records

import (
	"bytes"
	"slices"
	"strings"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// A document walks a JSON file down to its records, checking what it passes
// over without holding it.
type document struct {
	*feed
	in    *input
	found bool     // the attribute
	seen  []string // paths that might have been meant instead
}

// readJSON reads an array of records, records one after another, or a document
// that has them under attribute.
func (f *feed) readJSON(in *input, attribute string) error {
	d := &document{feed: f, in: in}
	c, err := d.peek()
	switch {
	case err != nil:
		return err
	case len(in.buf) == 0:
		return ErrEmpty
	case c == '[' && attribute != "":
		return errorAt(in.line, "top_level_attribute is %q, but the document is an array, not an object: remove the setting", attribute)
	case c == '[':
		err = d.array()
	case c != '{':
		return d.unexpected("an array or an object")
	case attribute == "":
		return d.sequence()
	default:
		err = d.object("", attribute, 1)
	}
	if err != nil {
		return err
	}
	if attribute != "" && !d.found {
		return permanent.Errorf("top_level_attribute %q is not in the document, which has %s", attribute, listNames(d.seen))
	}
	if _, err := d.peek(); err != nil || len(in.buf) == 0 {
		return err
	}
	return d.unexpected("nothing after the document")
}

// peek skips white space and returns the next byte, or 0 at the end.
func (d *document) peek() (byte, error) {
	for in := d.in; ; {
		if n := rawjson.SkipSpace(in.buf, 0); n > 0 {
			in.drop(n)
		}
		if len(in.buf) > 0 || in.eof {
			return rawjson.At(in.buf, 0), nil
		}
		if err := in.fill(blockSize); err != nil {
			return 0, err
		}
	}
}

// expect consumes the next byte, which must be one of those in set.
func (d *document) expect(set, want string) (byte, error) {
	c, err := d.peek()
	if err != nil {
		return 0, err
	}
	if strings.IndexByte(set, c) < 0 {
		return 0, d.unexpected(want)
	}
	d.in.buf = d.in.buf[1:]
	return c, nil
}

func (d *document) unexpected(want string) error {
	return syntaxError(rawjson.Unexpected(d.in.buf, 0, want), d.in.buf, d.in.line, d.in.eol)
}

// syntaxError places err in text that starts on the given line.
func syntaxError(err *rawjson.SyntaxError, b []byte, line int, eol byte) error {
	line += countLines(b[:err.Offset], eol)
	if err.Truncated {
		return errorAt(line, "the file is cut off: %s", err.Reason)
	}
	return errorAt(line, "%s", err.Reason)
}

// measure buffers and checks the next value, and returns its size.
func (d *document) measure() (int, error) {
	for in := d.in; ; {
		end, _, err := rawjson.Skip(in.buf, 0, 0)
		switch {
		case err == nil && (end < len(in.buf) || in.eof): // a number may go on
			return end, checkUTF8(in.buf[:end], in.line, in.eol)
		case err != nil && (!err.Truncated || in.eof):
			return 0, syntaxError(err, in.buf, in.line, in.eol)
		}
		if err := in.grow(largeJSONHint); err != nil {
			return 0, err
		}
	}
}

const largeJSONHint = "; if this object holds the records, set top_level_attribute"

// each calls item for every member or item of the object or array that comes next.
func (d *document) each(depth int, item func() error) error {
	if depth > rawjson.MaxDepth {
		return errorAt(d.in.line, "%s", rawjson.TooDeep(0))
	}
	closer := d.in.buf[0] + 2
	set, want := ",]", "a comma or ]"
	if closer == '}' {
		set, want = ",}", "a comma or }"
	}
	d.in.drop(1)
	c, err := d.peek()
	if c == closer {
		d.in.drop(1)
	}
	for err == nil && c != closer {
		if err = item(); err == nil {
			c, err = d.expect(set, want)
		}
	}
	return err
}

// object walks an object, which is at the path prefix, looking for the path
// rest. With no rest, it only checks the object.
func (d *document) object(prefix, rest string, depth int) error {
	return d.each(depth, func() error {
		name, err := d.name(rest != "")
		if err != nil {
			return err
		}
		if rest == "" {
			return d.skip(depth)
		}
		c, err := d.peek()
		if err != nil {
			return err
		}
		if name == rest {
			return d.records(c)
		}
		if len(d.seen) <= mostListed {
			d.seen = append(d.seen, prefix+name)
		}
		if inner, ok := strings.CutPrefix(rest, name+"."); ok && c == '{' {
			return d.object(prefix+name+".", inner, depth+1)
		}
		return d.skip(depth)
	})
}

// name consumes a member's name and colon.
func (d *document) name(decode bool) (name string, err error) {
	if c, err := d.peek(); err != nil {
		return "", err
	} else if c != '"' {
		return "", d.unexpected("a name in double quotes")
	}
	n, err := d.measure()
	if err != nil {
		return "", err
	}
	if decode {
		v, _, _ := rawjson.Parse(d.in.buf, 0, 0, new([]byte))
		name = string(v.Bytes)
	}
	d.in.buf = d.in.buf[n:]
	_, err = d.expect(":", "a colon")
	return name, err
}

// skip checks and consumes a value of any size.
func (d *document) skip(depth int) error {
	c, err := d.peek()
	switch {
	case err != nil:
		return err
	case c == '{':
		return d.object("", "", depth+1)
	case c == '[':
		return d.each(depth+1, func() error { return d.skip(depth + 1) })
	}
	n, err := d.measure()
	d.in.buf = d.in.buf[n:]
	return err
}

// records reads the value of the attribute, which starts with c.
func (d *document) records(c byte) error {
	attribute := d.opts.TopLevelAttribute
	if d.found {
		return errorAt(d.in.line, "top_level_attribute %q is in the document twice", attribute)
	}
	if d.found = true; c == '[' {
		return d.array()
	}
	n, err := d.measure()
	if err != nil {
		return err
	}
	if c != '{' {
		return errorAt(d.in.line, "top_level_attribute %q holds %s, not an array of records", attribute, convert.Excerpt(d.in.buf[:n]))
	}
	if err := d.checkLone(d.in.buf[:n], attribute+"."); err != nil {
		return err
	}
	return d.sendText(d.in, n, jsonParser{eol: d.in.eol}.parseValues)
}

// array sends the items of the array that comes next.
func (d *document) array() error {
	in, parse := d.in, jsonParser{eol: d.in.eol, inArray: true}.parseValues
	in.drop(1)
	for first := true; ; first = false {
		e, err := d.extent("")
		if err != nil {
			return err
		}
		d.first = first
		if err := d.sendText(in, e.End, parse); err != nil {
			return err
		}
		if e.Closed || in.eof && len(in.buf) == 0 {
			_, err := d.expect("]", "a comma or ]")
			return err
		}
	}
}

// sequence sends objects that follow each other to the end of the file.
func (d *document) sequence() error {
	in, parse := d.in, jsonParser{eol: d.in.eol}.parseValues
	for first := true; len(in.buf) > 0; first = false {
		e, err := d.extent(largeJSONHint)
		if err != nil {
			return err
		}
		if e.Closed {
			e.End++ // for the parser to refuse
		}
		if first && e.Count == 1 && rawjson.SkipSpace(in.buf, e.End) == len(in.buf) {
			if err := d.checkLone(in.buf[:e.End], ""); err != nil {
				return err
			}
		}
		if err := d.sendText(in, e.End, parse); err != nil {
			return err
		}
		if _, err := d.peek(); err != nil {
			return err
		}
	}
	return nil
}

// extent buffers at least one whole record, or else the rest of the file.
func (d *document) extent(hint string) (rawjson.Extent, error) {
	in := d.in
	for err := in.fill(blockSize); ; err = in.grow(hint) {
		e := rawjson.Measure(in.buf)
		switch {
		case err != nil && len(in.buf) > maxRecordSize, e.Deep && e.End == 0:
			// A missing quote or bracket also looks like this, so say which it is.
			start := max(0, bytes.IndexAny(in.buf, "{["))
			if _, _, syntax := rawjson.Skip(in.buf, start, 0); syntax != nil && (!syntax.Truncated || err == nil) {
				err = syntaxError(syntax, in.buf, in.line, in.eol)
			} else if err == nil {
				err = errorAt(in.line, "%s", rawjson.TooDeep(0))
			}
			return e, err
		case err != nil || e.End > 0 || e.Closed:
			return e, err
		case in.eof:
			return rawjson.Extent{End: len(in.buf)}, nil
		}
	}
}

// checkLone refuses to take an object as the file's one record when it wraps
// records that have more of the wanted fields than it has itself, or has none
// of them, as a service's error message does.
func (d *document) checkLone(object []byte, prefix string) error {
	wanted := slices.Clone(d.opts.wanted())
	if len(wanted) == 0 {
		return nil
	}
	for i := range wanted {
		wanted[i] = mapping.Loose(wanted[i])
	}
	v, _, err := rawjson.Parse(object, 0, 0, new([]byte))
	if err != nil || v.Kind != rawjson.Compound {
		return nil //nolint:nilerr // the parser reports it
	}
	own := countWanted(v.Bytes, wanted)
	if path := findRecords(v.Bytes, wanted, own, 3); path != "" {
		return errorAt(d.in.line, "the records seem to be inside this object: set top_level_attribute to %q", prefix+path)
	}
	if own == 0 {
		return errorAt(d.in.line, "the file's one object has none of the fields %s, so it is not a record: check the file, format and top_level_attribute", listNames(d.opts.wanted()))
	}
	return nil
}

func countWanted(object []byte, wanted []string) (n int) {
	for name := range rawjson.Members(object, new([]byte)) {
		if slices.Contains(wanted, mapping.Loose(string(name))) {
			n++
		}
	}
	return n
}

// findRecords returns the path of an array whose first object has more than
// atLeast of the wanted names, and that is not itself wanted.
func findRecords(object []byte, wanted []string, atLeast, levels int) string {
	for name, v := range rawjson.Members(object, new([]byte)) {
		switch {
		case v.Kind != rawjson.Compound || slices.Contains(wanted, mapping.Loose(string(name))):
		case v.Bytes[0] == '[':
			first, _, err := rawjson.Parse(v.Bytes, 1, 0, new([]byte))
			empty := err != nil
			if empty && atLeast == 0 || v.Bytes[1] == '{' && countWanted(first.Bytes, wanted) > atLeast {
				return string(name)
			}
		case levels > 1:
			if path := findRecords(v.Bytes, wanted, atLeast, levels-1); path != "" {
				return string(name) + "." + path
			}
		}
	}
	return ""
}
