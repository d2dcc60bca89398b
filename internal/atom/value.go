package atom

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// A kind says what an element's text means.
type kind uint8

const (
	untyped kind = iota // text, kept exactly
	text                // Edm.String
	number
	boolean
	token   // a date, a GUID and the like: text, but with no space around it
	defined // the service's own type: a complex type or an enumeration
	mixed   // both text and elements, which is not OData
)

// An edmType is an m:type: a kind, or a collection of it.
type edmType struct {
	kind       kind
	collection bool
}

// parseType reads Edm.Int32 as versions 2 and 3 write it, and Int32 or
// #Collection(Int32) as version 4 does.
func parseType(name []byte) (t edmType) {
	if len(name) == 0 {
		return t
	}
	name = name[bytes.LastIndexByte(name, '#')+1:]
	if name, t.collection = bytes.CutPrefix(name, []byte("Collection(")); t.collection {
		name = bytes.TrimSuffix(name, []byte(")"))
	}
	switch name = bytes.TrimPrefix(name, []byte("Edm.")); string(name) {
	case "String":
		t.kind = text
	case "Byte", "SByte", "Int16", "Int32", "Int64", "Decimal", "Single", "Float", "Double":
		t.kind = number
	case "Boolean":
		t.kind = boolean
	default:
		if t.kind = token; bytes.ContainsRune(name, '.') {
			t.kind = defined
		}
	}
	return t
}

// appendValue appends the JSON for an element that has no children.
func appendValue(dst []byte, k kind, value []byte) ([]byte, *problem) {
	if k != untyped && k != text {
		value = bytes.TrimSpace(value)
		switch {
		case len(value) == 0 && k == defined:
			return append(dst, "{}"...), nil
		case len(value) == 0:
			return append(dst, "null"...), nil
		}
	}
	switch k {
	case boolean:
		if b := parseBool(value); b != "" {
			return append(dst, b...), nil
		}
		return dst, &problem{reason: fmt.Sprintf("m:type says Boolean, but the value is %.40q", value)}
	case number:
		if out, ok := appendNumber(dst, value); ok {
			return out, nil
		}
		// JSON has no such numbers, so OData's own JSON has them as text too.
		if s := string(value); s != "INF" && s != "-INF" && s != "NaN" {
			return dst, &problem{reason: fmt.Sprintf("m:type says a number, but the value is %.40q", value)}
		}
	}
	dst, _ = jsontext.AppendQuote(dst, value) // The scanner has checked that it is UTF-8.
	return dst, nil
}

// parseBool returns "true", "false", or "" for what is neither.
func parseBool(value []byte) string {
	switch string(bytes.TrimSpace(value)) {
	case "true", "True", "TRUE", "1":
		return "true"
	case "false", "False", "FALSE", "0":
		return "false"
	}
	return ""
}

// appendNumber keeps every digit, and mends only what XML allows and JSON does
// not: a plus sign, leading zeros, and a point with no digit on one side.
func appendNumber(dst, value []byte) ([]byte, bool) {
	negative, value := cutSign(value)
	whole, rest := cutDigits(value)
	var fraction []byte
	if after, point := bytes.CutPrefix(rest, []byte(".")); point {
		fraction, rest = cutDigits(after)
	}
	if len(whole)+len(fraction) == 0 {
		return dst, false
	}
	if len(rest) > 0 {
		_, exponent := cutSign(rest[1:])
		if digits, after := cutDigits(exponent); rest[0]|0x20 != 'e' || len(digits) == 0 || len(after) > 0 {
			return dst, false
		}
	}
	if negative {
		dst = append(dst, '-')
	}
	if whole = bytes.TrimLeft(whole, "0"); len(whole) == 0 {
		dst = append(dst, '0')
	}
	if dst = append(dst, whole...); len(fraction) > 0 {
		dst = append(append(dst, '.'), fraction...)
	}
	return append(dst, rest...), true
}

func cutSign(b []byte) (negative bool, rest []byte) {
	if len(b) > 0 && (b[0] == '-' || b[0] == '+') {
		return b[0] == '-', b[1:]
	}
	return false, b
}

func cutDigits(b []byte) (digits, rest []byte) {
	n := 0
	for n < len(b) && '0' <= b[n] && b[n] <= '9' {
		n++
	}
	return b[:n], b[n:]
}
