package records

// A Chunk is a run of consecutive records of a file. It and the slices that it
// gives out are reused once emit returns.
type Chunk struct {
	// Bad lists the records that could not be mapped, in file order.
	Bad []Bad

	data  []byte
	ends  []uint32
	index []entry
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
func (c *Chunk) Record(i int) []byte { return c.data[c.before(i).data:c.index[i].data] }

// Ends returns the offset in Record(i) at which each of its members ends. The
// first member, as "name":value, is record[1:ends[0]], and member k is
// record[ends[k-1]+1:ends[k]].
func (c *Chunk) Ends(i int) []uint32 { return c.ends[c.before(i).ends:c.index[i].ends] }

func (c *Chunk) before(i int) entry {
	if i == 0 {
		return entry{}
	}
	return c.index[i-1]
}
