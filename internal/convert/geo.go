package convert

import (
	"bytes"
	"strconv"

	"github.com/runbridge/runbridge/internal/rawjson"
)

// Longitude reads a number between -180 and 180. Empty text is null.
func Longitude(c *Context, v Value) Value { return c.degrees(v, 180, "longitude") }

// Latitude reads a number between -90 and 90. Empty text is null.
func Latitude(c *Context, v Value) Value { return c.degrees(v, 90, "latitude") }

// degrees takes a comma as the decimal mark, since no coordinate has thousands.
func (c *Context) degrees(v Value, limit int, what string) Value {
	// A plain number below 90 is in range for either coordinate.
	if n := plainNumber(v.Bytes); n.end > 0 && (n.point == 1 || n.point == 2 && v.Bytes[0] < '9') {
		return c.shortest(v.Bytes, n)
	}
	if len(trim(v.Bytes)) == 0 {
		return null
	}
	n := c.exact(v)
	if n.Kind == rawjson.Number && !within(n.Bytes, limit) {
		return refuse(v, "is not a %s: it must be between -%d and %d", what, limit, limit)
	}
	return n
}

// within reports whether a number, as exact gives it, is at most limit in size.
func within(n []byte, limit int) bool {
	if n[0] == '-' {
		n = n[1:]
	}
	whole, i := 0, 0
	for ; i < len(n) && n[i]-'0' <= 9 && whole <= limit; i++ {
		whole = whole*10 + int(n[i]-'0')
	}
	if i == 1 && bytes.IndexByte(n, 'e') >= 0 {
		f, _ := strconv.ParseFloat(string(n), 64) // out of range gives infinity
		return f < 1
	}
	return whole < limit || whole == limit && i == len(n)
}

// Point makes a GeoJSON point of converted coordinates. It is null if either
// is, and missing if both are.
func (c *Context) Point(lon, lat Value) Value {
	switch {
	case lon.Kind == rawjson.Number && lat.Kind == rawjson.Number:
		return c.point(lon.Bytes, lat.Bytes, nil)
	case lon.Kind == rawjson.Invalid:
		return lon
	case lat.Kind == rawjson.Invalid:
		return lat
	case lon.Kind == rawjson.Missing && lat.Kind == rawjson.Missing:
		return lon
	}
	return null
}

func (c *Context) point(lon, lat, height []byte) Value {
	start := len(c.Arena)
	out := c.Arena
	out = append(out, `{"type":"Point","coordinates":[`...)
	out = append(append(append(out, lon...), ','), lat...)
	if height != nil {
		out = append(append(out, ','), height...)
	}
	out = append(out, "]}"...)
	c.Arena = out
	return c.since(start, rawjson.Compound)
}

// A position is up to three coordinates, not yet converted.
type position struct {
	parts   [3]Value
	n       int
	ordered bool // the notation itself puts the longitude first
}

func (p *position) add(v Value) {
	if p.n < len(p.parts) {
		p.parts[p.n] = v
	}
	p.n++
}

// GeoPoint returns a step that reads a point in any of the usual notations.
// latFirst applies to those that do not say which coordinate is which.
func GeoPoint(latFirst bool) Step {
	return func(c *Context, v Value) Value {
		text := trim(v.Bytes)
		if len(text) == 0 || text[0] > '9' && bytes.EqualFold(text, []byte("POINT EMPTY")) {
			return null
		}
		var p position
		if text[0] == '{' || v.Kind == rawjson.Compound {
			c.positionFromJSON(&p, text)
		} else {
			p.fromText(text)
		}
		if p.n < 2 || p.n > 3 {
			return refuse(v, `is not a point: want [lon,lat], "lon,lat", POINT(lon lat) or an object with lon and lat`)
		}
		lon, lat := p.parts[0], p.parts[1]
		if latFirst && !p.ordered {
			lon, lat = lat, lon
		}
		lon, lat = Longitude(c, lon), Latitude(c, lat)
		if p.n == 2 || lon.Kind != rawjson.Number || lat.Kind != rawjson.Number {
			return c.Point(lon, lat)
		}
		height := c.exact(p.parts[2])
		if height.Kind != rawjson.Number {
			return height
		}
		return c.point(lon.Bytes, lat.Bytes, height.Bytes)
	}
}

func (p *position) fromText(text []byte) {
	if text[0] > '9' {
		text, _ = cutPrefixFold(text, "SRID=4326;")
		if text, p.ordered = cutPrefixFold(text, "POINT"); p.ordered {
			text, _ = cutPrefixFold(text, "Z")
		}
	}
	last := rawjson.At(text, len(text)-1)
	bracketed := len(text) > 1 && (text[0] == '(' && last == ')' || text[0] == '[' && last == ']')
	if bracketed {
		text = trim(text[1 : len(text)-1])
	}
	// With decimal commas, something else must separate the coordinates.
	sep := []byte{' '}
	switch commas := bytes.Count(text, []byte{','}); {
	case bytes.IndexByte(text, ';') >= 0:
		sep = []byte{';'}
	case commas == 1 || commas == 2 && (bracketed || bytes.Count(text, []byte{'.'}) >= 2):
		sep = []byte{','}
	case commas == 3:
		sep = []byte{',', ' '}
	}
	for i := bytes.Index(text, sep); i >= 0; i = bytes.Index(text, sep) {
		p.add(Value{Bytes: trim(text[:i]), Kind: rawjson.Text})
		text = trim(text[i+len(sep):])
	}
	p.add(Value{Bytes: text, Kind: rawjson.Text})
}

func cutPrefixFold(text []byte, prefix string) ([]byte, bool) {
	if len(text) < len(prefix) || !bytes.EqualFold(text[:len(prefix)], []byte(prefix)) {
		return text, false
	}
	return trim(text[len(prefix):]), true
}

func (c *Context) positionFromJSON(p *position, text []byte) {
	v, end, err := rawjson.Parse(text, 0, 0, &c.Arena)
	if err != nil || end != len(text) || v.Kind != rawjson.Compound {
		return
	}
	if v.Bytes[0] == '[' {
		for _, item := range rawjson.Members(v.Bytes, &c.Arena) {
			p.add(item)
		}
		return
	}
	var lon, lat, coordinates Value
	for name, member := range rawjson.Members(v.Bytes, &c.Arena) {
		c.scratch = appendLower(c.scratch[:0], name, 0)
		switch string(c.scratch) {
		case "lon", "lng", "long", "longitude":
			lon = member
		case "lat", "latitude":
			lat = member
		case "coordinates":
			coordinates = member
		}
	}
	p.ordered = true
	if lon.Kind != rawjson.Missing && lat.Kind != rawjson.Missing {
		p.add(lon)
		p.add(lat)
	} else if coordinates.Kind == rawjson.Compound && coordinates.Bytes[0] == '[' {
		c.positionFromJSON(p, coordinates.Bytes)
	}
}
