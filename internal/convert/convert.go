// Package convert holds the conversions that a mapping applies to values.
package convert

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// Value is what a conversion takes and gives.
type Value = rawjson.Value

// A Step converts a value that is not missing, invalid or null. It fails by
// returning an invalid one.
type Step func(c *Context, v Value) Value

// Context is what the conversions of one goroutine share.
type Context struct {
	// Arena holds the bytes of converted values until the record is written.
	Arena []byte
	// Locale is what the file's settings say about numbers.
	Locale Locale
	// Habits is what the values so far have shown of how each column is
	// written. A step that needs one is given its index, from 1; index 0 is
	// for the file as a whole.
	Habits []byte
	// Unsure is set when a value's reading depended on Habits.
	Unsure bool

	scratch []byte
}

// The flags of a habit.
const (
	dayFirst     = 1 << iota // a date could only be day first
	monthFirst               // a date could only be month first
	decimalPoint             // a number could only have a decimal point
	decimalComma             // a number could only have a decimal comma
	assumedPoint             // a number like 1.234 was read with no such evidence
	earlyMillis              // a count of milliseconds was for a time before 2001
)

func (c *Context) habit(i int) *byte {
	for len(c.Habits) <= i {
		c.Habits = append(c.Habits, 0)
	}
	return &c.Habits[i]
}

// Rewind prepares to convert the same values again, knowing what all of them
// showed. It takes back the assumptions made since Habits was before.
func (c *Context) Rewind(before []byte) {
	for i := range c.Habits {
		c.Habits[i] = c.Habits[i]&^assumedPoint | rawjson.At(before, i)
	}
}

// since returns the bytes that were added to the arena after start.
func (c *Context) since(start int, kind rawjson.Kind) Value {
	return Value{Bytes: c.Arena[start:], Kind: kind}
}

// Run applies steps to v in order, until it is null or invalid.
func (c *Context) Run(steps []Step, v Value) Value {
	for _, step := range steps {
		if v.Kind <= rawjson.Null {
			break
		}
		v = step(c, v)
	}
	return v
}

var null = Value{Kind: rawjson.Null}

// refuse returns an invalid value whose reason is the start of v, then why.
func refuse(v Value, why string, args ...any) Value {
	return rawjson.Fault(Excerpt(v.Bytes) + " " + fmt.Sprintf(why, args...))
}

// Excerpt quotes the start of b for a message.
func Excerpt(b []byte) string {
	const most = 48
	if len(b) <= most {
		return strconv.Quote(string(b))
	}
	return strconv.Quote(string(bytes.ToValidUTF8(b[:most], nil))) + "..."
}

func trim(b []byte) []byte {
	if n := len(b); n > 0 && b[0]-'!' <= '~'-'!' && b[n-1]-'!' <= '~'-'!' {
		return b
	}
	return bytes.TrimSpace(b)
}

// notText is the result of a text conversion on another kind of value: numbers
// and booleans have no case or spaces, and stay as they are.
func notText(v Value) Value {
	if v.Kind == rawjson.Compound {
		return refuse(v, "is not text")
	}
	return v
}

// Lowercase puts text in lower case.
func Lowercase(c *Context, v Value) Value {
	if !v.IsString() {
		return notText(v)
	}
	start := len(c.Arena)
	c.Arena = appendLower(c.Arena, v.Bytes, 0)
	return c.since(start, v.Kind)
}

// Uppercase puts text in upper case.
func Uppercase(c *Context, v Value) Value {
	if !v.IsString() {
		return notText(v)
	}
	start := len(c.Arena)
	c.Arena = appendUpper(c.Arena, v.Bytes)
	return c.since(start, v.Kind)
}

// Capitalize puts the first character in upper case and the rest in lower.
func Capitalize(c *Context, v Value) Value {
	if !v.IsString() || len(v.Bytes) == 0 {
		return notText(v)
	}
	start := len(c.Arena)
	r, size := utf8.DecodeRune(v.Bytes)
	c.Arena = appendLower(appendTitle(c.Arena, r), v.Bytes, size)
	return c.since(start, v.Kind)
}

// Trim removes the white space around text.
func Trim(_ *Context, v Value) Value {
	if !v.IsString() {
		return notText(v)
	}
	v.Bytes = trim(v.Bytes)
	return v
}

// String makes text of a number or a boolean.
func String(_ *Context, v Value) Value {
	if !v.IsString() {
		v.Kind = rawjson.Text
	}
	return v
}

// Prefix returns a step that puts prefix before the value's text.
func Prefix(prefix string) Step {
	plain := rawjson.PlainEnd([]byte(prefix), 0) == len(prefix)
	return func(c *Context, v Value) Value {
		if v.Kind == rawjson.Compound {
			return notText(v)
		}
		start := len(c.Arena)
		c.Arena = append(append(c.Arena, prefix...), v.Bytes...)
		if plain && v.Kind == rawjson.Plain {
			return c.since(start, rawjson.Plain)
		}
		return c.since(start, rawjson.Text)
	}
}

// Hash gives the SHA-256, in hexadecimal, of text or of any other value's JSON.
func Hash(c *Context, v Value) Value {
	start, sum := len(c.Arena), sha256.Sum256(v.Bytes)
	c.Arena = hex.AppendEncode(c.Arena, sum[:])
	return c.since(start, rawjson.Plain)
}

// Boolean reads true, false, yes, no, 1 and 0 in any case. Empty text is null.
func Boolean(c *Context, v Value) Value {
	if v.Kind == rawjson.Number {
		v = c.exact(v)
	}
	text := trim(v.Bytes)
	if len(text) == 0 {
		return null
	}
	word := &booleans[text[0]%32]
	match := len(text) == len(word.text)
	for i := 0; match && i < len(text); i++ {
		match = text[i] == word.text[i] || text[i]+('a'-'A') == word.text[i] && text[i] >= 'A'
	}
	if !match {
		return refuse(v, "is not true, false, yes, no, 1 or 0")
	}
	return Value{Bytes: word.json, Kind: rawjson.Bool}
}

// booleans holds each word at its first character's place, whatever its case.
var booleans = [32]boolean{
	't' % 32: newBoolean("true", true), 'y' % 32: newBoolean("yes", true), '1' % 32: newBoolean("1", true),
	'f' % 32: newBoolean("false", false), 'n' % 32: newBoolean("no", false), '0' % 32: newBoolean("0", false),
}

type boolean struct {
	text string
	json []byte
}

func newBoolean(text string, value bool) boolean {
	// With room after it, the value is copied as quickly as one in a file's buffer.
	return boolean{text, strconv.AppendBool(make([]byte, 0, 64), value)}
}

func isSpace(r rune) bool { return r == ' ' || r >= utf8.RuneSelf && unicode.IsSpace(r) }
