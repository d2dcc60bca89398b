package ledger

import (
	"context"
	"iter"
)

// Changes are what a finished plan has to publish.
type Changes struct {
	// Each record added is counted in one of these. Late ones have a key that
	// a newer file had, and repeated ones lost to another with their key.
	New, Changed, Unchanged, Late, Repeated int64
	// Deleted is how many deletions there are to publish.
	Deleted int64
	// Held is how many keys the consumer surely had, and Removed how many of
	// those the deletions take away. They are counted only when deleting.
	Held, Removed int64

	plan     *Plan
	fullLoad string
	rows     []uint64 // a bit for each row to publish
	total    int64    // rows and deletions to publish
	unsaved  int64    // of those, how many were confirmed since the last nudge
}

// End closes the plan of a file that was read whole. content identifies the
// file's bytes. With deleting set, every key that the file lacks is a deletion.
func (p *Plan) End(ctx context.Context, content string, deleting bool) (*Changes, error) {
	if deleting {
		if err := p.loadWhere(ctx, func(*shard) bool { return true }); err != nil {
			return nil, err
		}
	}
	c := &Changes{plan: p, Late: p.late, Repeated: p.repeated, rows: make([]uint64, p.rows/64+1)}
	if p.opts.FullLoad {
		c.fullLoad = digest(content)
	}
	// A full load that was cut short left the rest of its records in doubt, so
	// its retry is an ordinary run.
	resend := c.fullLoad != "" && c.fullLoad != p.ledger.lease.opened.FullLoad
	for s := range p.ledger.table.all() {
		for i := range s.entries {
			e := &s.entries[i]
			if deleting {
				c.countDeletion(e)
			}
			if e.next != 0 {
				c.countRow(e, resend)
			}
			if e.pending() {
				s.dirty = true
				c.total++
			}
		}
	}
	return c, nil
}

func (c *Changes) countDeletion(e *entry) {
	held := int64(min(e.sent, 1))
	c.Held += held
	if e.row == unseen {
		c.Deleted++
		c.Removed += held
		e.row = c.plan.rows + uint32(c.Deleted)
	}
}

func (c *Changes) countRow(e *entry, resend bool) {
	switch e.sent {
	case maybeAbsent:
		c.New++
	case e.next:
		c.Unchanged++
		if !resend {
			return
		}
		e.sent = maybeChanged
	default:
		c.Changed++
	}
	c.rows[e.row/64] |= 1 << (e.row % 64)
}

// Total returns how many records and deletions there are to publish.
func (c *Changes) Total() int64 { return c.total }

// Has reports whether the record that Add gave this row is to be published.
func (c *Changes) Has(row uint32) bool {
	return row <= c.plan.rows && c.rows[row/64]&(1<<(row%64)) != 0
}

// Deletions yields the row and key text of each deletion, in order of row.
func (c *Changes) Deletions() iter.Seq2[uint32, []byte] {
	return func(yield func(uint32, []byte) bool) {
		if c.Deleted == 0 {
			return
		}
		for s := range c.plan.ledger.table.all() {
			for i := range s.entries {
				if e := &s.entries[i]; e.pending() && e.next == 0 && !yield(e.row, s.text(i)) {
					return
				}
			}
		}
	}
}

// Begin marks every change as in doubt in the store. Nothing may be published
// until it has succeeded.
func (c *Changes) Begin(ctx context.Context) error {
	l := c.plan.ledger
	if err := l.save(ctx); err != nil {
		return err
	}
	var refs []shardRef
	for s := range l.table.all() {
		refs = append(refs, s.shardRef)
	}
	err := l.lease.write(ctx, func(h *head) {
		h.switchTo(refs, l.journal)
		h.Newest, h.FullLoad = max(h.Newest, c.plan.time), c.fullLoad
	})
	if err == nil {
		l.sweep(ctx)
	}
	return err
}

// Step returns how many records' progress may go unsaved. A run that is killed
// sends about that many again, besides those in flight.
func (c *Changes) Step() int64 { return max(c.total/64, 16) }

// Confirm records that the destination has all changes up to and including
// row, n more than at the last call. It does not wait for the store.
func (c *Changes) Confirm(row uint32, n int) {
	ls := c.plan.ledger.lease
	ls.confirmed.Store(row)
	if c.unsaved += int64(n); c.unsaved >= c.Step() {
		c.unsaved = 0
		select {
		case ls.nudge <- struct{}{}:
		default:
		}
	}
}
