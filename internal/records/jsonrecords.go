package records

import (
	"bytes"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/rawjson"
)

// readJSONLines reads a record from each line. A file whose first lines show
// that it is laid out otherwise is read as a document.
func (f *feed) readJSONLines(in *input) error {
	if isDocument(in.buf[rawjson.SkipSpace(in.buf, 0):], in.eol) {
		return f.readJSON(in, "")
	}
	parse := jsonParser{eol: in.eol}.parseLines
	for err := in.fill(blockSize); !in.eof || len(in.buf) > 0; {
		if err != nil {
			return err
		}
		n := len(in.buf)
		if !in.eof {
			n = bytes.LastIndexByte(in.buf, in.eol) + 1
		}
		if n == 0 {
			err = in.grow("")
		} else if err = f.sendText(in, n, parse); err == nil {
			err = in.fill(blockSize)
		}
	}
	return nil
}

// isDocument reports whether b starts with an array, or with an object that goes
// on past its line. One that a whole record follows was only cut off.
func isDocument(b []byte, eol byte) bool {
	if rawjson.At(b, 0) == '[' {
		return true
	}
	first, rest, whole := bytes.Cut(b, []byte{eol})
	if _, _, err := rawjson.Skip(first, 0, 0); !whole || err == nil || !err.Truncated {
		return false
	}
	second, _, _ := bytes.Cut(rest, []byte{eol})
	end, _, err := rawjson.Skip(second, 0, 0)
	isRecord := rawjson.At(second, 0) == '{' && err == nil && rawjson.SkipSpace(second, end) == len(second)
	return !isRecord || bytes.HasSuffix(bytes.TrimSpace(first), []byte("["))
}

type jsonParser struct {
	eol     byte
	inArray bool
}

// readObject reads the object at b[i], for the chunk to add.
func (w *worker) readObject(b []byte, i int) (int, *rawjson.SyntaxError) {
	if rawjson.At(b, i) != '{' {
		return 0, rawjson.Unexpected(b, i, "an object")
	}
	return w.objectMapper().ReadObject(b, i)
}

// objectMapper returns the mapper for JSON records, ready for a new one.
func (w *worker) objectMapper() *mapping.Mapper {
	if w.objects == nil {
		w.objects = mapping.NewMapper(w.opts.plan(), &w.conv)
	}
	w.conv.Arena = w.conv.Arena[:0]
	return w.objects
}

// checkText checks the block's encoding when its parsing starts.
func (w *worker) checkText(at cursor, eol byte) error {
	if at.pos > 0 {
		return nil
	}
	return checkUTF8(w.data, w.line, eol)
}

// parseValues parses objects in a row, or the items of an array.
func (p jsonParser) parseValues(w *worker, at cursor) (cursor, bool, error) {
	if err := w.checkText(at, p.eol); err != nil {
		return at, false, err
	}
	b := w.data
	oneLine := bytes.IndexByte(b, p.eol) < 0
	for counted := at.pos; ; {
		i := rawjson.SkipSpace(b, at.pos)
		if i == len(b) || w.chunk.full() {
			at.line += countLines(b[counted:at.pos], p.eol)
			return at, i == len(b), nil
		}
		if p.inArray && (at.pos > 0 || !w.first) {
			if b[i] != ',' {
				return at, false, syntaxError(rawjson.Unexpected(b, i, "a comma or ]"), b, w.line, p.eol)
			}
			i = rawjson.SkipSpace(b, i+1)
		}
		if !oneLine {
			at.line, counted = at.line+countLines(b[counted:i], p.eol), i
		}
		var err *rawjson.SyntaxError
		if p.inArray && rawjson.At(b, i) != '{' {
			if at.pos, _, err = rawjson.Skip(b, i, 0); err == nil {
				w.chunk.addBad(Bad{Line: at.line, Reason: convert.Excerpt(b[i:at.pos]) + " is not an object, as a record must be"})
			} else if i == len(b) {
				return at, false, errorAt(at.line, "invalid JSON: no value follows the array's last comma")
			}
		} else if at.pos, err = w.readObject(b, i); err == nil {
			w.chunk.add(w.objects, at.line)
		}
		if err != nil {
			return at, false, syntaxError(err, b, w.line, p.eol)
		}
	}
}

// parseLines parses JSON Lines. One line cannot spoil the next, so a line that
// is not valid is only a bad record, unless the file stops in the middle of it.
func (p jsonParser) parseLines(w *worker, at cursor) (cursor, bool, error) {
	if err := w.checkText(at, p.eol); err != nil {
		return at, false, err
	}
	for at.pos < len(w.data) && !w.chunk.full() {
		line, ended := w.data[at.pos:], false
		if n := bytes.IndexByte(line, p.eol); n >= 0 {
			line, ended = line[:n+1], true
		}
		if err := w.parseLine(line, at.line); err != nil {
			if err.Limit || !ended {
				err.Offset = 0 // the line is known
				return at, false, syntaxError(err, nil, at.line, p.eol)
			}
			w.chunk.addBad(Bad{Line: at.line, Reason: err.Reason})
		}
		at = cursor{at.pos + len(line), at.line + 1}
	}
	return at, at.pos == len(w.data), nil
}

// parseLine allows for what joining files leaves: a byte-order mark at the start
// of a line, or several records on it.
func (w *worker) parseLine(b []byte, line int) (err *rawjson.SyntaxError) {
	b = bytes.TrimPrefix(b, []byte("\ufeff"))
	for i := rawjson.SkipSpace(b, 0); i < len(b); {
		if i, err = w.readObject(b, i); err != nil {
			return err
		}
		if i = rawjson.SkipSpace(b, i); rawjson.At(b, i) == ',' {
			i = rawjson.SkipSpace(b, i+1)
		}
		if i < len(b) && b[i] != '{' {
			return rawjson.Unexpected(b, i, "nothing after the record")
		}
		w.chunk.add(w.objects, line)
	}
	return nil
}
