// Package claim lets one worker at a time do a piece of work, and remembers
// that it was done, in a store that many processes may share.
//
// A claim is held under a lease that its owner renews. It ends as done, which
// it stays for a window; as released, if the work surely did not happen; or in
// doubt. A claim whose lease ran out is in doubt too. The next owner inherits
// the doubt, with the token by which it may find out what happened.
package claim

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/runbridge/runbridge/state"
)

const (
	// Lease is how long a dead owner keeps others waiting.
	Lease = time.Minute
	// MemoryKeys bounds the store that serves when no other is given.
	MemoryKeys = 100_000

	// margin ends the usable part of a lease early, for clocks that differ and
	// for a call that outlives its caller's deadline.
	margin       = 5 * time.Second
	storeTimeout = 5 * time.Second
	prefix       = "claims/"
)

// ErrHeld means that another owner has the claim.
var ErrHeld = errors.New("another delivery of the message is still in flight")

// Key returns the key of the work that parts identify.
func Key(parts ...string) string {
	b := make([]byte, 0, 256)
	for _, part := range parts {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(b)
	return prefix + hex.EncodeToString(sum[:16])
}

// A record is a claim as it is stored. Times are Unix milliseconds.
type record struct {
	State string `json:"state"`
	// Until is when a lease ends, when the doubtful work must have become
	// visible, or when a done claim is forgotten.
	Until  int64  `json:"until"`
	Owner  string `json:"owner,omitempty"`
	Token  string `json:"token,omitempty"`
	Since  int64  `json:"since,omitempty"`
	Result string `json:"result,omitempty"`
}

const (
	held  = "held"
	doubt = "doubt"
	done  = "done"
)

// A Book keeps claims in a store.
type Book struct {
	store     state.Store
	window    time.Duration
	logger    *slog.Logger
	nextSweep atomic.Int64
}

// NewBook returns a book whose claims stay done for window. A nil store means a
// bounded one in memory.
func NewBook(store state.Store, window time.Duration, logger *slog.Logger) *Book {
	b := &Book{store: store, window: window, logger: logger}
	if store == nil {
		b.store = state.NewBoundedMemory(MemoryKeys)
		b.nextSweep.Store(time.Now().Add(window).UnixMilli())
	}
	return b
}

// A Claim is one owner's hold on a piece of work. Its methods outlast their
// context, so that a cancelled request still leaves the truth in the store.
type Claim struct {
	// Done says that the work was done earlier, with Result.
	Done   bool
	Result string
	// Token names the work, from its first owner until it is done or released.
	Token string
	// Since is when the first owner took the claim.
	Since time.Time
	// Doubt is zero if the work surely has not happened. Otherwise it is the
	// time after which the work, if it did happen, can be seen. The owner keeps
	// it up to date for [Claim.Release].
	Doubt time.Time

	book       *Book // nil if there is nothing to store
	key, owner string

	lock    chan struct{} // guards the rest, across calls to the store
	version state.Version
	until   time.Time
	renewal *time.Timer
	ended   bool
}

// Take claims key, or reports in the claim that the work is done. The caller
// must release the claim. The empty key stands for work that has no identity,
// and so is never held or done.
func (b *Book) Take(ctx context.Context, key string) (*Claim, error) {
	if key == "" {
		return new(Claim), nil
	}
	b.sweepIfDue()
	return b.take(ctx, key)
}

func (b *Book) take(ctx context.Context, key string) (*Claim, error) {
	ctx, cancel := detach(ctx)
	defer cancel()
	c := &Claim{Token: newToken(), Since: time.Now(), book: b, key: key, lock: make(chan struct{}, 1)}
	c.owner = c.Token

	// Most work is new, so try that before reading.
	err := c.extend(ctx)
	if taken, ok := errors.AsType[*takenError](err); ok {
		prev, until := taken.record, time.UnixMilli(taken.Until)
		switch live := time.Now().Before(until); {
		case prev.State == done && live:
			return &Claim{Done: true, Result: prev.Result}, nil
		case prev.State == held && live:
			return nil, ErrHeld
		case prev.State == held || prev.State == doubt:
			c.Token, c.Since, c.Doubt = prev.Token, time.UnixMilli(prev.Since), until
		}
		c.version = taken.version
		err = c.extend(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.lock <- struct{}{}
	c.renewal = time.AfterFunc(Lease/3, c.renew)
	<-c.lock
	return c, nil
}

// newToken has 80 random bits, so that 1,000 fit one environment variable.
func newToken() string { return rand.Text()[:16] }

func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
}

// Hold makes sure of the claim for at least d, which must be well under [Lease],
// and returns the time by which the work must have happened or failed.
func (c *Claim) Hold(ctx context.Context, d time.Duration) (time.Time, error) {
	if c.book == nil {
		return time.Now().Add(Lease), nil
	}
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if time.Until(c.until) < d+margin {
		ctx, cancel := detach(ctx)
		defer cancel()
		if err := c.extend(ctx); err != nil {
			return time.Time{}, err
		}
	}
	return c.until.Add(-margin), nil
}

// Finish records that the work is done. If it cannot, the lease runs out and
// the next owner inherits the doubt.
func (c *Claim) Finish(ctx context.Context, result string) {
	finished := time.Now()
	c.end(ctx, func(ctx context.Context) error {
		return c.write(ctx, record{State: done, Until: finished.Add(c.book.window).UnixMilli(), Result: result})
	})
}

// Release gives the claim up, unless it is finished. Any doubt stays in the store.
func (c *Claim) Release(ctx context.Context) {
	c.end(ctx, func(ctx context.Context) error {
		if !c.Doubt.IsZero() {
			return c.write(ctx, c.record(doubt, c.Doubt))
		}
		err := c.book.store.Delete(ctx, c.key, c.version)
		if errors.Is(err, state.ErrConflict) {
			// A renewal's reply may have been lost. An expired claim is as good as none.
			return c.write(ctx, record{State: done})
		}
		return err
	})
}

// end stops renewing, and stores the claim's last state.
func (c *Claim) end(ctx context.Context, store func(context.Context) error) {
	if c.book == nil {
		return
	}
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if c.ended {
		return
	}
	c.ended = true
	c.renewal.Stop()
	ctx, cancel := detach(ctx)
	defer cancel()
	err := store(ctx)
	// The second pause outlasts Cloud Storage's one write a second to a name.
	for _, pause := range [...]time.Duration{100 * time.Millisecond, time.Second} {
		if err != nil && !errors.Is(err, ErrHeld) && ctx.Err() == nil {
			time.Sleep(pause)
			err = store(ctx)
		}
	}
	if err != nil {
		c.book.logger.WarnContext(ctx, "a claim's outcome was not recorded, so a redelivery will wait for its lease", "claim", c.key, "error", err)
	}
}

func (c *Claim) renew() {
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if c.ended {
		return
	}
	ctx, cancel := detach(context.Background())
	defer cancel()
	switch err := c.extend(ctx); {
	case err == nil:
		c.renewal.Reset(Lease / 3)
	case !errors.Is(err, ErrHeld):
		c.renewal.Reset(Lease / 12)
	}
}

func (c *Claim) extend(ctx context.Context) error {
	until := time.Now().Add(Lease)
	err := c.write(ctx, c.record(held, until))
	if err == nil {
		c.until = until
	}
	return err
}

func (c *Claim) record(state string, until time.Time) record {
	return record{State: state, Until: until.UnixMilli(), Owner: c.owner, Token: c.Token, Since: c.Since.UnixMilli()}
}

// A takenError holds another owner's record.
type takenError struct {
	record
	version state.Version
}

func (*takenError) Error() string { return ErrHeld.Error() }
func (*takenError) Unwrap() error { return ErrHeld }

// write replaces the record at c.version, or one of c's own. A write that
// reports failure may have happened, so after any failure it looks.
func (c *Claim) write(ctx context.Context, r record) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	for range 3 {
		var version state.Version
		if version, err = c.book.store.Put(ctx, c.key, value, c.version); err == nil {
			c.version = version
			return nil
		}
		stored, version, readErr := c.book.store.Get(ctx, c.key)
		if readErr != nil && !errors.Is(readErr, state.ErrNotFound) {
			err = readErr
			break
		}
		if bytes.Equal(stored, value) {
			c.version = version
			return nil
		}
		if other := parse(stored); version != state.Absent && version != c.version && other.Owner != c.owner {
			return &takenError{other, version}
		}
		c.version = version
	}
	// The cause is not wrapped: whatever it says of itself, the message is not at fault.
	return fmt.Errorf("the claim store: %s", err.Error())
}

// parse takes a damaged record for no claim: a duplicate beats a loss.
func parse(value []byte) record {
	var r record
	if json.Unmarshal(value, &r) != nil {
		return record{}
	}
	return r
}
