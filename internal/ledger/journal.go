package ledger

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/runbridge/runbridge/state"
)

// A file that changes a few keys of every shard would have them all rewritten.
// Instead, a shard that differs little from its stored form gets a patch, and
// all the patches are stored as one value, the journal. A shard is rewritten
// when its patch has grown, or the journal is full.

func (l *Ledger) journalKey(run int64) string { return fmt.Sprintf("%sshards/journal-%d", l.dir, run) }

// journalLimit is a little under the largest value, at the default shard size.
func (l *Ledger) journalLimit() int {
	return l.table.maxKeys * (state.MaxValueSize/defaultShardKeys - 1)
}

// readJournal gives each patched shard its patch.
func (l *Ledger) readJournal(ctx context.Context) error {
	if l.journal == 0 {
		return nil
	}
	return l.read(ctx, l.journalKey(l.journal), func(body []byte) error {
		d := decoder{rest: body}
		for s := range l.table.all() {
			if s.Patch != 0 {
				s.patch = d.take(int(d.uvarint(state.MaxValueSize)))
			}
		}
		if d.failed || len(d.rest) > 0 {
			return errMalformed
		}
		return nil
	})
}

// patchOrRewrite gives a new patch to each dirty shard that one suits, and
// returns the others.
func (l *Ledger) patchOrRewrite(dirty []*shard) (rewrite []*shard) {
	const framing = binary.MaxVarintLen32
	room := l.journalLimit()
	for s := range l.table.all() {
		if s.Patch != 0 && !s.dirty {
			room -= framing + len(s.patch)
		}
	}
	for _, s := range dirty {
		s.Patch, s.patch = 0, nil
		if limit := min(room-framing, s.maxSize()/4); s.base > 0 {
			if patch := s.appendBody(nil, l.cfg.Snapshots, s.base, limit); len(patch) <= limit {
				s.Patch, s.patch, room = l.Run(), patch, room-framing-len(patch)
				continue
			}
		}
		rewrite = append(rewrite, s)
	}
	return rewrite
}

// saveJournal stores the shards' patches, if there are any.
func (l *Ledger) saveJournal(ctx context.Context) error {
	b := []byte(formatLine)
	for s := range l.table.all() {
		if s.Patch != 0 {
			b = append(binary.AppendUvarint(b, uint64(len(s.patch))), s.patch...)
		}
	}
	if len(b) == len(formatLine) {
		l.journal = 0
		return nil
	}
	l.journal = l.Run()
	return l.create(ctx, l.journalKey(l.journal), b)
}
