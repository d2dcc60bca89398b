package ledger

import (
	"context"
	"errors"
	"time"
)

// MaxKeyText is the most bytes in the text of a key.
const MaxKeyText = 4096

// A Record is what the ledger needs to know of one record of a file.
type Record struct {
	Key         Key
	Fingerprint uint64
	// Text is the key as a deletion will publish it. Only a ledger of
	// snapshots needs it.
	Text []byte
}

// PlanOptions describe the file that is to be compared with the ledger.
type PlanOptions struct {
	// Created orders the file among others. Zero means by arrival.
	Created time.Time
	// FullLoad makes every record a change.
	FullLoad bool
	// FirstWins makes the first record of a repeated key count, not the last.
	FirstWins bool
}

// A Plan is the comparison of one file with the ledger.
type Plan struct {
	ledger *Ledger
	opts   PlanOptions
	time   int64
	rows   uint32
	loaded bool // whether all shards are

	repeated, late int64

	lookups int    // in an index, since the last prefetch
	touched uint64 // keeps the prefetch from being optimised away
}

// Plan starts the run's one plan. It reports false for a snapshot that is older
// than one already planned, which has nothing to say.
func (l *Ledger) Plan(opts PlanOptions) (*Plan, bool) {
	newest := l.lease.opened.Newest
	p := &Plan{ledger: l, opts: opts, time: opts.Created.UnixNano()}
	if opts.Created.IsZero() {
		p.time = max(time.Now().UnixNano(), newest+1)
	}
	return p, !l.cfg.Snapshots || p.time >= newest
}

// Load reads the shards that the records belong to. It must come before the
// records are passed to Add or Keep.
func (p *Plan) Load(ctx context.Context, records []Record) error {
	t := p.ledger.table
	if !p.loaded {
		wanted := map[*shard]bool{}
		for i := range records {
			if s := t.shard(records[i].Key); !s.loaded {
				wanted[s] = true
			}
		}
		if err := p.loadWhere(ctx, func(s *shard) bool { return wanted[s] }); err != nil {
			return err
		}
	}
	p.prefetch(records)
	return nil
}

// prefetch brings the entries that Add will want into the CPU's cache. Here,
// unlike there, no step waits for the one before, so the misses overlap.
func (p *Plan) prefetch(records []Record) {
	if len(records) == 0 {
		return
	}
	var touched uint64
	indexed := p.lookups > len(records)/4 // Expect these to fare like the last.
	for i := range records {
		k := records[i].Key
		s := p.ledger.table.shard(k)
		s.ahead = max(s.ahead, s.cursor) + 1
		n := s.ahead
		if indexed && s.slots != nil {
			n, s.ahead = int(s.slots[k.hi&uint64(len(s.slots)-1)]), 0
		}
		if n > 0 && n <= len(s.entries) {
			touched += s.entries[n-1].hi + uint64(s.entries[n-1].time)
		}
	}
	p.lookups, p.touched = 0, touched
}

func (p *Plan) loadWhere(ctx context.Context, wanted func(*shard) bool) error {
	var shards []*shard
	p.loaded = true
	for s := range p.ledger.table.all() {
		switch {
		case s.loaded:
		case wanted(s):
			shards = append(shards, s)
		default:
			p.loaded = false
		}
	}
	return p.ledger.load(ctx, shards)
}

// A Verdict is what Add can say of a record before the file has ended.
type Verdict struct {
	// Row numbers the records added, from 1.
	Row uint32
	// Candidate means that the record is published unless a later one repeats
	// its key.
	Candidate bool
	// Repeat means that an earlier record had the same key.
	Repeat bool
}

// Add compares the file's next good record with the ledger.
func (p *Plan) Add(r *Record) (Verdict, error) {
	if p.rows >= maxRow/2 { // The other half of the numbers is for deletions.
		return Verdict{}, errors.New("the file has too many records: run the publisher with more tasks")
	}
	p.rows++
	v := Verdict{Row: p.rows}
	t := p.ledger.table
	s := t.shard(r.Key)
	if !s.atCursor(r.Key) {
		p.lookups++
		slot := s.find(r.Key, t.maxKeys)
		if *slot == 0 {
			s.entries = append(s.entries, entry{hi: r.Key.hi, lo: r.Key.lo, time: p.entryTime()})
			*slot = uint16(len(s.entries))
		}
		s.cursor = int(*slot - 1)
	}
	i, e := s.cursor, &s.entries[s.cursor]
	s.cursor++

	if e.time > p.entryTime() {
		p.late++
		return v, nil
	}
	if v.Repeat = e.row != unseen && e.row != kept; v.Repeat {
		p.repeated++
		if p.opts.FirstWins {
			return v, nil
		}
	}
	if e.time != p.entryTime() {
		e.time, s.dirty = p.entryTime(), true
	}
	e.row, e.next = p.rows, max(r.Fingerprint, maybeChanged+1)
	v.Candidate = e.next != e.sent || p.opts.FullLoad
	if !v.Candidate && !v.Repeat {
		return v, nil
	}
	if p.ledger.cfg.Snapshots {
		s.setText(i, r.Text)
	}
	return v, t.fit(s)
}

// entryTime returns the time that the file gives to its keys.
func (p *Plan) entryTime() int64 {
	if p.ledger.cfg.Snapshots {
		return 0
	}
	return p.time
}

// Keep notes that the file has the key in a bad record. What the ledger knows
// of the key stays as it is, and the key is not deleted.
func (p *Plan) Keep(k Key) {
	s := p.ledger.table.shard(k)
	if n := *s.find(k, p.ledger.table.maxKeys); n != 0 && s.entries[n-1].row == unseen {
		s.entries[n-1].row = kept
	}
}
