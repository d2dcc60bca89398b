package recordpub

import (
	"context"
	"fmt"

	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/records"
)

// apply marks the plan's changes as in doubt, publishes them, and tells the
// ledger of each confirmation.
func (r *run) apply(ctx context.Context, p *plan) error {
	if r.mode != dryRun {
		if err := p.changes.Begin(ctx); err != nil || r.mode == baseline {
			return err
		}
	}
	out := r.newOutbox(func(row uint32, n int) {
		p.changes.Confirm(row, n)
		r.progress(Progress{Publishing: true, Done: r.result.Published, Total: p.changes.Total()})
	})
	out.step = int(p.changes.Step())
	err := r.sendRecords(ctx, p, out)
	if err == nil {
		err = r.sendDeletions(ctx, p, out)
	}
	if err := out.close(ctx, err); err != nil {
		return err
	}
	// A reader or conversion of the user's may not give the same records twice.
	if r.result.Published != p.changes.Total() {
		return fmt.Errorf("the plan has %d changes, but reading the file again gave %d", p.changes.Total(), r.result.Published)
	}
	return nil
}

func (r *run) sendRecords(ctx context.Context, p *plan, out *outbox) error {
	send := func(row uint32, record, labelValues []byte) error {
		if !p.changes.Has(row) {
			return nil
		}
		return out.add(ctx, row, record, labelValues)
	}
	if !p.held.dropped {
		return p.held.each(send)
	}

	content, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	var row uint32
	return r.scan(ctx, p.digests.verify(content), content.Encoding, false, func(c *records.Chunk, b *batch) error {
		for i, g := range b.good {
			row++
			if err := send(row, c.Record(g.index), b.labelValues(i)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *run) sendDeletions(ctx context.Context, p *plan, out *outbox) error {
	if err := out.beginDeletions(ctx); err != nil {
		return err
	}
	var deletion record
	var labelValues []byte
	for row, key := range p.changes.Deletions() {
		deletion = r.identity.keyRecord(deletion, key, true)
		var err error
		if labelValues, _, err = r.labels.appendValues(labelValues[:0], deletion); err != nil {
			return permanent.Errorf("deleting %s: %w", deletion.json, err)
		}
		if err := out.add(ctx, row, deletion.json, labelValues); err != nil {
			return err
		}
	}
	return nil
}
