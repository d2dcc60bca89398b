package records

import (
	"slices"

	"github.com/runbridge/runbridge/internal/mapping"
)

// A Chunk is a run of consecutive records of a file. It and the slices that it
// gives out are reused once emit returns.
type Chunk struct {
	// Bad lists the records that could not be mapped, in file order.
	Bad []Bad

	out     mapping.Buffer
	index   []entry
	badSize int // roughly, the bytes that Bad holds
	// unrelated counts the objects that have none of the mapped fields.
	unrelated int
}

// An entry locates a record. It starts where the one before it stops.
type entry struct {
	line       int
	data, ends uint32 // where the record stops in each slice
}

// Bad is a record that could not be mapped.
type Bad struct {
	Line   int
	Field  string // the source field; empty if the whole record is at fault
	Reason string
	// Index is the number of good records before this one in its chunk.
	Index int
	// Partial is a JSON object of the fields that did convert, and Ends is as
	// in [Chunk.Ends]. Both are nil if no field can be trusted.
	Partial []byte
	Ends    []uint32
}

// Len returns the number of good records.
func (c *Chunk) Len() int { return len(c.index) }

// Line returns the line on which record i starts.
func (c *Chunk) Line(i int) int { return c.index[i].line }

// Record returns record i as a compact JSON object. Its members have distinct
// names, and equal strings are always escaped alike.
func (c *Chunk) Record(i int) []byte { return c.out.Data[c.before(i).data:c.index[i].data] }

// Ends returns the offset in Record(i) at which each of its members ends. The
// first member, as "name":value, is record[1:ends[0]], and member k is
// record[ends[k-1]+1:ends[k]].
func (c *Chunk) Ends(i int) []uint32 { return c.out.Ends[c.before(i).ends:c.index[i].ends] }

func (c *Chunk) before(i int) entry {
	if i == 0 {
		return entry{}
	}
	return c.index[i-1]
}

// maxChunkSize ends a chunk early where short rows make long records.
const maxChunkSize = 2 << 20

func (c *Chunk) full() bool { return len(c.out.Data)+c.badSize > maxChunkSize }

func (c *Chunk) reset() {
	if cap(c.out.Data) > 2*maxChunkSize {
		*c = Chunk{} // one huge record need not cost memory for ever
	}
	c.out.Data, c.out.Ends, c.index, c.Bad, c.badSize = c.out.Data[:0], c.out.Ends[:0], c.index[:0], c.Bad[:0], 0
	c.unrelated = 0
}

// add writes the record that m holds, as a good or a bad one.
func (c *Chunk) add(m *mapping.Mapper, line int) {
	data, ends := len(c.out.Data), len(c.out.Ends)
	fault := m.Write(&c.out)
	if fault == nil {
		if len(c.out.Ends) == ends && m.Unrelated() {
			c.unrelated++
		}
		c.index = append(c.index, entry{line, uint32(len(c.out.Data)), uint32(len(c.out.Ends))})
		return
	}
	c.takeBack(data, ends, Bad{Line: line, Field: fault.Field, Reason: fault.Reason})
}

// addDoubtful adds the record that m holds as a bad one, whose key can still be read.
func (c *Chunk) addDoubtful(m *mapping.Mapper, line int, reason string) {
	data, ends := len(c.out.Data), len(c.out.Ends)
	m.Write(&c.out)
	c.takeBack(data, ends, Bad{Line: line, Reason: reason})
}

// takeBack makes b of the record that was written from the given places on.
func (c *Chunk) takeBack(data, ends int, b Bad) {
	b.Partial, b.Ends = slices.Clone(c.out.Data[data:]), slices.Clone(c.out.Ends[ends:])
	c.addBad(b)
	c.out.Data, c.out.Ends = c.out.Data[:data], c.out.Ends[:ends]
}

func (c *Chunk) addBad(b Bad) {
	b.Index = len(c.index)
	c.Bad = append(c.Bad, b)
	c.badSize += 128 + len(b.Reason) + len(b.Partial)
}
