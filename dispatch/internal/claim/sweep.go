package claim

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runbridge/runbridge/state"
)

const (
	// sweepKey is itself a claim, so that the processes which share a store
	// sweep it only once between them in each period.
	sweepKey = "claims-sweep"
	// A sweep reads every claim, so at this period a claim costs about three reads.
	sweepPeriod = 12 * time.Hour
	sweepCheck  = 10 * time.Minute
)

// sweepIfDue removes expired claims in the background. Traffic drives it, for a
// Cloud Run service has no CPU between requests and may have no instance.
func (b *Book) sweepIfDue() {
	now, next := time.Now(), b.nextSweep.Load()
	if now.UnixMilli() < next || !b.nextSweep.CompareAndSwap(next, now.Add(sweepCheck).UnixMilli()) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), sweepPeriod)
		defer cancel()
		if err := b.sweep(ctx); err != nil && !errors.Is(err, ErrHeld) {
			b.logger.WarnContext(ctx, "expired claims were not removed", "error", err)
		}
	}()
}

func (b *Book) sweep(ctx context.Context) error {
	sweeps := &Book{store: b.store, window: min(sweepPeriod, b.window), logger: b.logger}
	c, err := sweeps.take(ctx, sweepKey)
	if err != nil || c.Done {
		return err
	}
	defer c.Release(ctx)

	var g errgroup.Group
	g.SetLimit(32)
	for key, err := range b.store.List(ctx, prefix) {
		if err != nil {
			return errors.Join(err, g.Wait())
		}
		g.Go(func() error { return b.removeIfExpired(ctx, key) })
	}
	// A claim that could not be removed waits for the next sweep.
	defer c.Finish(ctx, "")
	return g.Wait()
}

func (b *Book) removeIfExpired(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	value, version, err := b.store.Get(ctx, key)
	if err == nil {
		r := parse(value)
		expiry := time.UnixMilli(r.Until)
		if r.State != done {
			expiry = expiry.Add(b.window) // Doubt is remembered as long as success.
		}
		if time.Now().After(expiry) {
			err = b.store.Delete(ctx, key, version)
		}
	}
	if errors.Is(err, state.ErrNotFound) || errors.Is(err, state.ErrConflict) {
		return nil
	}
	return err
}
