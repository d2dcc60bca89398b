package atom

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/runbridge/runbridge/internal/xmlscan"
)

const (
	// maxEntrySize bounds the text and names of one entry's properties.
	maxEntrySize = 16 << 20
	// nodeSize is what an element counts for, besides its name and text.
	nodeSize = 16
	// maxNames bounds the names that are remembered from entry to entry.
	maxNames = 10_000
)

// A tree holds one entry's properties. Whether an element is a value, an object
// or part of an array is known only at its parent's end, so they are read first
// and written afterwards. The memory is reused for the next entry.
type tree struct {
	nodes []node // the first is m:properties, so 0 can mean no node
	text  []byte
	size  int
	names map[string]*name
	out   []byte
}

type node struct {
	name       *name
	typ        edmType
	null       bool
	from, to   int // in tree.text
	child      int // the first
	next       int // sibling
	repeat     int // the next sibling of the same name
	isRepeated bool
}

type name struct {
	text string
	key  []byte // as JSON, with its colon

	last *node // where writeObject last saw it
}

// A problem makes a record bad.
type problem struct{ field, reason string }

func (t *tree) read(xml *xmlscan.Scanner) {
	if t.names == nil || len(t.names) > maxNames {
		t.names = map[string]*name{}
	}
	t.nodes, t.text, t.size = t.nodes[:0], t.text[:0], 0
	t.readElement(xml)
}

// readElement reads the element that has just started, and returns its node. It
// stops early when the entry is too large.
func (t *tree) readElement(xml *xmlscan.Scanner) int {
	null := xml.Attr("null")
	self, last := len(t.nodes), 0
	t.nodes = append(t.nodes, node{
		name: t.intern(xml),
		typ:  parseType(xml.Attr("type")),
		null: null != nil && parseBool(null) == "true",
		from: len(t.text),
	})
	for t.size += nodeSize + len(xml.Name()); t.size <= maxEntrySize; {
		switch xml.Next() {
		case xmlscan.Text:
			if last == 0 {
				t.text = append(t.text, xml.Text()...)
				t.size += len(xml.Text())
			} else if len(bytes.TrimSpace(xml.Text())) > 0 {
				t.nodes[self].typ.kind = mixed
			}
		case xmlscan.Start:
			if last == 0 && len(bytes.TrimSpace(t.text[t.nodes[self].from:])) > 0 {
				t.nodes[self].typ.kind = mixed
			}
			child := t.readElement(xml)
			if last == 0 {
				t.nodes[self].child = child
			} else {
				t.nodes[last].next = child
			}
			last = child
		default:
			t.nodes[self].to = len(t.text)
			return self
		}
	}
	return self
}

func (t *tree) intern(xml *xmlscan.Scanner) *name {
	n := t.names[string(xml.Name())]
	if n == nil {
		n = &name{text: string(xml.Name())}
		key, err := jsontext.AppendQuote(nil, n.text)
		if err != nil {
			xml.Failf("the name %.40q is not valid in the file's encoding", n.text)
		}
		n.key = append(key, ':')
		t.names[n.text] = n
	}
	return n
}

// json returns the entry as an object, which lasts until the next call.
func (t *tree) json() ([]byte, *problem) {
	switch {
	case t.size > maxEntrySize:
		return nil, &problem{reason: fmt.Sprintf("the entry is over the limit of %d MiB", maxEntrySize>>20)}
	case t.nodes[0].typ.kind == mixed || t.holdsText(&t.nodes[0]):
		return nil, &problem{reason: "m:properties holds text outside any property"}
	}
	t.out = t.out[:0]
	bad := t.writeObject(&t.nodes[0])
	return t.out, bad
}

// writeObject writes children that share a name, as the points of a GML line
// do, as one array.
func (t *tree) writeObject(parent *node) *problem {
	for i := parent.child; i != 0; i = t.nodes[i].next {
		t.nodes[i].name.last = nil
	}
	for i := parent.child; i != 0; i = t.nodes[i].next {
		n := &t.nodes[i]
		if earlier := n.name.last; earlier != nil {
			earlier.repeat, n.isRepeated = i, true
		}
		n.name.last = n
	}
	t.out = append(t.out, '{')
	for i := parent.child; i != 0; i = t.nodes[i].next {
		n := &t.nodes[i]
		if n.isRepeated {
			continue
		}
		if i != parent.child {
			t.out = append(t.out, ',')
		}
		t.out = append(t.out, n.name.key...)
		var bad *problem
		if n.repeat == 0 {
			bad = t.writeValue(n)
		} else {
			bad = t.writeArray(i, untyped, func(n *node) int { return n.repeat })
		}
		if bad != nil {
			if bad.field != "" {
				bad.field = "." + bad.field
			}
			bad.field = n.name.text + bad.field
			return bad
		}
	}
	t.out = append(t.out, '}')
	return nil
}

// writeArray gives the kind of the collection to the items that name none.
func (t *tree) writeArray(first int, items kind, next func(*node) int) *problem {
	t.out = append(t.out, '[')
	for i := first; i != 0; i = next(&t.nodes[i]) {
		if i != first {
			t.out = append(t.out, ',')
		}
		if t.nodes[i].typ.kind == untyped {
			t.nodes[i].typ.kind = items
		}
		if bad := t.writeValue(&t.nodes[i]); bad != nil {
			return bad
		}
	}
	t.out = append(t.out, ']')
	return nil
}

func (t *tree) writeValue(n *node) (bad *problem) {
	switch {
	case n.null:
		t.out = append(t.out, "null"...)
	case n.typ.kind == mixed || n.typ.collection && t.holdsText(n):
		bad = &problem{reason: "the value mixes text with elements; markup in text must be escaped"}
	case n.typ.collection || n.typ.kind == untyped && t.holdsItems(n):
		bad = t.writeArray(n.child, n.typ.kind, func(n *node) int { return n.next })
	case n.child != 0:
		bad = t.writeObject(n)
	default:
		t.out, bad = appendValue(t.out, n.typ.kind, t.text[n.from:n.to])
	}
	return bad
}

func (t *tree) holdsText(n *node) bool {
	return n.child == 0 && len(bytes.TrimSpace(t.text[n.from:n.to])) > 0
}

// holdsItems knows a collection that has no m:type by its children's name.
func (t *tree) holdsItems(n *node) bool {
	for i := n.child; i != 0; i = t.nodes[i].next {
		if t.nodes[i].name.text != "element" {
			return false
		}
	}
	return n.child != 0
}
