package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runbridge/runbridge/state"
)

const (
	// leaseTime is how long a dead run keeps the next one waiting. Clocks only
	// decide who waits: it is the head's version that keeps a run out.
	leaseTime  = 30 * time.Second
	renewEvery = leaseTime / 3
	// releaseTimeout leaves room in the ten seconds that follow SIGTERM.
	releaseTimeout = 8 * time.Second
)

// A lease is the right to write a head. It renews itself in the background,
// and saves the run's progress as it does.
type lease struct {
	ledger *Ledger
	opened head // as this run found it, with its run number; never changed

	confirmed atomic.Uint32 // the row up to which changes are confirmed
	nudge     chan struct{} // asks for an early renewal
	cancel    context.CancelCauseFunc
	renewing  sync.WaitGroup
	unlock    func()

	// turn is held to write, and guards what follows. Unlike a mutex, it can be
	// given up on.
	turn    chan struct{}
	head    head
	version state.Version
}

// acquire waits until no other run holds the ledger, and takes it.
func (l *Ledger) acquire(ctx context.Context, runFloor int64) (context.Context, *lease, error) {
	ls := &lease{ledger: l, nudge: make(chan struct{}, 1), turn: make(chan struct{}, 1), unlock: func() {}}
	locker, local := l.store.(state.Locker)
	if local && !l.cfg.ReadOnly {
		var err error
		if ls.unlock, err = locker.Lock(ctx, l.dir+headName); err != nil {
			return nil, nil, fmt.Errorf("waiting for the ledger: %w", err)
		}
	}
	// Whoever has the store's lock knows that the last holder is gone.
	if err := ls.take(ctx, runFloor, local || l.cfg.ReadOnly); err != nil {
		ls.unlock()
		return nil, nil, err
	}
	ls.opened = ls.head.clone()
	ctx, ls.cancel = context.WithCancelCause(ctx)
	if !l.cfg.ReadOnly {
		ls.renewing.Go(func() { ls.renew(ctx) })
	}
	return ctx, ls, nil
}

func (ls *lease) take(ctx context.Context, runFloor int64, force bool) error {
	l, announced := ls.ledger, false
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		var err error
		if ls.head, ls.version, err = l.readHead(ctx); err != nil {
			return err
		}
		if now := time.Now(); force || ls.head.Holder == "" || now.After(ls.head.Expires) {
			// Following the clock keeps run numbers rising even if the whole
			// store is lost.
			ls.head.Run = max(ls.head.Run+1, runFloor+1, now.UnixMilli())
			ls.head.Holder = rand.Text()
			if l.cfg.ReadOnly {
				return nil
			}
			if err := ls.put(ctx); !errors.Is(err, state.ErrConflict) {
				return err
			}
		} else if !announced {
			announced = true
			l.cfg.Logger.InfoContext(ctx, "waiting for the ledger, which another run holds", "holder", ls.head.Run, "lease_expires", ls.head.Expires)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the ledger, which run %d holds: %w", ls.head.Run, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

// put writes the head if it is still at the version that this run knows.
func (ls *lease) put(ctx context.Context) error {
	h := &ls.head
	h.Expires = time.Time{}
	if h.Holder != "" {
		h.Expires = time.Now().Add(leaseTime).UTC()
	}
	if _, unfinished := h.Confirmed[h.Run]; unfinished {
		h.Confirmed[h.Run] = ls.confirmed.Load()
	}
	version, err := putDocument(ctx, ls.ledger.store, ls.ledger.dir+headName, h, ls.version)
	if err == nil {
		ls.version = version
	}
	return err
}

// write applies change to the head and stores it. If that fails, a later write
// still carries the change.
func (ls *lease) write(ctx context.Context, change func(*head)) error {
	select {
	case ls.turn <- struct{}{}:
		defer func() { <-ls.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	change(&ls.head)
	err := ls.put(ctx)
	if !errors.Is(err, state.ErrConflict) {
		return err
	}
	// The head has moved: by another run, or by a write of ours whose reply
	// was lost.
	version, err := ls.check(ctx)
	if err != nil {
		return err
	}
	ls.version = version
	return ls.put(ctx)
}

// check returns the head's current version, or [ErrLeaseLost] if another run
// has begun since this one.
func (ls *lease) check(ctx context.Context) (state.Version, error) {
	h, version, err := ls.ledger.readHead(ctx)
	if err == nil && h.Holder != ls.opened.Holder {
		err = ErrLeaseLost
		ls.cancel(err)
	}
	return version, err
}

func (ls *lease) renew(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-ls.nudge:
		case <-time.After(renewEvery):
		}
		// A failure need not stop the run: its number is below its successor's.
		if err := ls.renewOnce(ctx); err != nil && ctx.Err() == nil {
			ls.ledger.cfg.Logger.WarnContext(ctx, "could not renew the ledger's lease", "error", err)
		}
	}
}

func (ls *lease) renewOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout/2)
	defer cancel()
	return ls.write(ctx, func(*head) {})
}

// release applies last to the head and writes it without a holder.
func (ls *lease) release(ctx context.Context, last func(*head)) error {
	defer ls.unlock()
	defer ls.renewing.Wait()
	defer ls.cancel(nil)
	if ls.ledger.cfg.ReadOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	return ls.write(ctx, func(h *head) {
		last(h)
		h.Holder = ""
		ls.cancel(nil) // No renewal may follow.
	})
}
