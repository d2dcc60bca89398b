// Package jsonwalk reads the members of JSON objects in one pass and without
// reflection, in the spellings that Google's APIs use: bytes in base64, times
// in RFC 3339, whole numbers bare or quoted, and null for a zero value.
//
// Its errors give the place and the cause but never a value, for they are
// logged and the values are users' payloads.
package jsonwalk

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Walker is positioned at one member's value. After its first error every
// method returns a zero value, and [Document] reports that error.
type Walker struct {
	dec jsontext.Decoder
	in  bytes.Buffer
	doc []byte
	err error
}

// A Visitor reads the value of the named member with one of w's methods, or
// with none to skip it. The name is valid only during the call.
type Visitor func(w *Walker, name []byte)

var walkers = sync.Pool{New: func() any { return new(Walker) }}

// Document visits the members of the one JSON object in doc.
func Document(doc []byte, visit Visitor) error {
	w := walkers.Get().(*Walker)
	defer walkers.Put(w)
	w.reset(doc)
	defer w.reset(nil)

	if !w.Object(visit) {
		w.fail("not an object")
	}
	if w.err == nil {
		if _, err := w.dec.ReadToken(); !errors.Is(err, io.EOF) {
			return errors.New("text follows the JSON object")
		}
	}
	return w.err
}

func (w *Walker) reset(doc []byte) {
	// The decoder reads a bytes.Buffer in place.
	w.in, w.doc, w.err = *bytes.NewBuffer(doc), doc, nil
	w.dec.Reset(&w.in, jsontext.AllowDuplicateNames(true))
}

// AtObject reports whether the value is an object.
func (w *Walker) AtObject() bool { return w.err == nil && w.dec.PeekKind() == '{' }

// Object visits the members of an object, and reports false for null.
func (w *Walker) Object(visit Visitor) bool {
	if !w.AtObject() {
		if raw := w.Raw(); raw != nil && raw[0] != 'n' {
			w.fail("not an object")
		}
		return false
	}
	w.delimiter()
	for w.err == nil && w.dec.PeekKind() != '}' {
		name := w.text()
		before := w.dec.InputOffset()
		if visit(w, name); w.dec.InputOffset() == before {
			w.Raw()
		}
	}
	w.delimiter()
	return w.err == nil
}

// Array calls read for each item of an array. It must read the item.
func (w *Walker) Array(read func(w *Walker)) {
	if w.err == nil && w.dec.PeekKind() != '[' {
		w.Raw()
		w.fail("not an array")
	}
	w.delimiter()
	for w.err == nil && w.dec.PeekKind() != ']' {
		read(w)
	}
	w.delimiter()
}

// Raw returns the value as it stands in the document, which it shares memory with.
func (w *Walker) Raw() []byte {
	if w.err != nil {
		return nil
	}
	value, err := w.dec.ReadValue()
	if err != nil {
		w.invalid(err)
		return nil
	}
	end := int(w.dec.InputOffset())
	return w.doc[end-len(value) : end]
}

// String reads a string.
func (w *Walker) String() string { return string(w.text()) }

// Strings reads an object of strings, giving nil for an empty one.
func (w *Walker) Strings() map[string]string {
	var m map[string]string
	w.Object(IntoStrings(&m))
	return m
}

// IntoStrings returns a visitor that collects string members in *m, which it
// makes when there is one.
func IntoStrings(m *map[string]string) Visitor {
	return func(w *Walker, name []byte) {
		if *m == nil {
			*m = map[string]string{}
		}
		(*m)[string(name)] = w.String()
	}
}

// Base64 reads bytes, giving nil for none.
func (w *Walker) Base64() []byte {
	b, err := base64.StdEncoding.AppendDecode(nil, w.text())
	if err != nil {
		w.fail("not standard base64")
		return nil
	}
	return b
}

// Int reads a whole number.
func (w *Walker) Int() int64 {
	raw := w.Raw()
	if raw == nil || raw[0] == 'n' {
		return 0
	}
	n, err := strconv.ParseInt(string(bytes.Trim(raw, `"`)), 10, 64)
	if err != nil {
		w.fail("not a whole number")
	}
	return n
}

// Time reads a time as [ParseTime] does.
func (w *Walker) Time() time.Time {
	t, err := ParseTime(string(w.text()))
	if err != nil {
		w.fail(err.Error())
	}
	return t
}

// text reads a string, in place unless it has escapes.
func (w *Walker) text() []byte {
	raw := w.Raw()
	switch {
	case raw == nil || raw[0] == 'n':
		return nil
	case raw[0] != '"':
		w.fail("not a string")
		return nil
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	w.invalid(err)
	return text
}

func (w *Walker) delimiter() {
	if w.err == nil {
		_, err := w.dec.ReadToken()
		w.invalid(err)
	}
}

func (w *Walker) fail(cause string) {
	switch place := w.dec.StackPointer(); {
	case w.err != nil:
	case place == "":
		w.err = errors.New(cause)
	default:
		w.err = fmt.Errorf("%.200s: %s", place, cause)
	}
}

func (w *Walker) invalid(err error) {
	if err == nil {
		return
	}
	w.err = errors.New("the JSON ends early")
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		w.err = fmt.Errorf("invalid JSON at byte %d", syntax.ByteOffset)
	}
}

// ParseTime reads an RFC 3339 time, in UTC. The empty string is the zero time.
func ParseTime(s string) (time.Time, error) {
	if s == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339Nano, s)
	if t = t.UTC(); err != nil || t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}, errors.New("not an RFC 3339 time")
	}
	return t, nil
}

// FormatTime is the inverse of [ParseTime].
func FormatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
