package recordpub

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/runbridge/runbridge/internal/ledger"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/records"
)

// A file may always delete this many keys.
const freeDeletions = 10

// A plan is what a run with state has decided to publish.
type plan struct {
	changes *ledger.Changes
	held    held
	digests blockDigests
}

// planAndApply is a run with state.
func (r *run) planAndApply(ctx context.Context) (err error) {
	s := r.cfg.State
	content, openErr := r.open(ctx)
	gone := r.src.Version != "" && errors.Is(openErr, fs.ErrNotExist)
	switch {
	case gone: // That is no matter if it was finished, which the ledger knows.
	case openErr != nil:
		return openErr
	default:
		defer content.Close()
		if content, err = notEmpty(content); err != nil {
			return err
		}
	}

	if r.dataset, err = datasetOf(r.datasetPattern, r.src.Name); err != nil {
		return err
	}
	ctx, l, err := ledger.Open(ctx, r.opts.Store, ledger.Config{
		Name: cmp.Or(s.Name, s.Kind, r.cfg.Topic.Subject), Destination: r.destination, Dataset: r.dataset,
		Rebuild: s.Rebuild, KeyFields: s.Key, Snapshots: s.Deletes,
		Share: r.opts.Share.Index, Shares: r.opts.Share.Count,
		ReadOnly: r.mode == dryRun, ShardKeys: r.shardKeys, Logger: r.opts.Logger,
	})
	if err != nil {
		return err
	}
	defer func() {
		if cause := context.Cause(ctx); err != nil && errors.Is(cause, ledger.ErrLeaseLost) {
			err = cause
		}
		err = cmp.Or(err, l.Close(ctx))
	}()
	r.result.Run = l.Run()
	if r.src.Version != "" && l.Finished(r.src.Version) {
		return skip("this version of it was already published")
	} else if gone {
		return openErr
	}

	p := &plan{held: held{budget: r.holdBudget, spills: r.src.Once}}
	defer p.held.close()
	if err := r.makePlan(ctx, l, content, p); err != nil {
		return err
	}
	if err := r.apply(ctx, p); err != nil {
		return err
	}
	// A file with bad records may be sent again once the config is mended.
	if r.result.Bad > 0 {
		l.Finish("")
	} else {
		l.Finish(r.src.Version)
	}
	return nil
}

// notEmpty skips a file with no bytes before the ledger is touched.
func notEmpty(content *Content) (*Content, error) {
	buffered := bufio.NewReaderSize(content.ReadCloser, 16)
	if _, err := buffered.Peek(1); err == io.EOF { // A wrapped EOF is a broken connection.
		return nil, skipEmpty
	} else if err != nil {
		return nil, fmt.Errorf("reading: %w", err)
	}
	peeked := *content
	peeked.ReadCloser = io.NopCloser(buffered)
	return &peeked, nil
}

// makePlan reads the whole file and compares it with the ledger.
func (r *run) makePlan(ctx context.Context, l *ledger.Ledger, content *Content, p *plan) error {
	s := r.cfg.State
	diff, current := l.Plan(ledger.PlanOptions{Created: content.Created, FullLoad: r.cfg.FullLoad, FirstWins: s.DuplicateKeys == "first"})
	if !current {
		return skip("a newer snapshot was already published")
	}
	err := r.firstRead(ctx, content, &p.digests, func(c *records.Chunk, b *batch) error {
		return r.compare(ctx, diff, c, b, &p.held)
	})
	if err != nil {
		return err
	}
	if p.changes, err = diff.End(ctx, p.digests.end(), s.Deletes && !r.keyUnread); err != nil {
		return err
	}
	c, res := p.changes, &r.result
	res.New, res.Changed, res.Unchanged, res.Repeated, res.Late, res.Deleted = c.New, c.Changed, c.Unchanged, c.Repeated, c.Late, c.Deleted

	most := 0.5
	if s.MaxDeleteFraction != nil {
		most = *s.MaxDeleteFraction
	}
	if c.Removed > freeDeletions && float64(c.Removed) > most*float64(c.Held) {
		return permanent.Errorf("the file would delete %d of %d keys, more than state.max_delete_fraction (%g) allows; if it is complete, set that to 1 and run it again", c.Removed, c.Held, most)
	}
	return nil
}

// compare adds one chunk to the plan, and holds the records that look changed.
func (r *run) compare(ctx context.Context, diff *ledger.Plan, c *records.Chunk, b *batch, h *held) error {
	if err := diff.Load(ctx, b.badKeys); err != nil {
		return err
	}
	for _, bad := range b.badKeys {
		diff.Keep(bad.Key)
	}
	if err := diff.Load(ctx, b.keyed); err != nil {
		return err
	}
	for i, g := range b.good {
		v, err := diff.Add(&b.keyed[i])
		if err != nil {
			return permanent.Wrap(err)
		}
		if v.Repeat && r.cfg.State.DuplicateKeys == "error" {
			key := r.identity.keyRecord(record{}, b.keyed[i].Text, false)
			return permanent.Errorf("line %d repeats the key %s, and state.duplicate_keys is error", c.Line(g.index), key.json)
		}
		if v.Candidate && r.mode != baseline {
			if err := h.add(v.Row, c.Record(g.index), b.labelValues(i)); err != nil {
				return err
			}
		}
	}
	return nil
}
