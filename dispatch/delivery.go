package dispatch

import (
	"context"
	"sync"
	"time"
)

// DefaultAckDeadline is that of a subscription which sets none.
const DefaultAckDeadline = 10 * time.Second

// maxAckDeadline is the longest that Pub/Sub allows. It stands in where no push
// request is waiting for the answer.
const maxAckDeadline = 10 * time.Minute

// A delivery passes between a Handler and the Funcs of this package, through
// the context, what a Func's signature has no room for.
type delivery struct {
	patience time.Time // see patienceOf

	mu             sync.Mutex // A Func may start several jobs at once.
	job, execution string
	duplicate      bool
}

type (
	deliveryKey struct{}
	drainKey    struct{} // of a context that ends when the server starts to drain
)

// report tells the Handler that ctx came from, if one did, about the work.
func report(ctx context.Context, job, execution string, duplicate bool) {
	if d, ok := ctx.Value(deliveryKey{}).(*delivery); ok {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.job, d.execution, d.duplicate = job, execution, duplicate
	}
}

// patienceOf returns the time at which a delivery must stop waiting for its
// turn, if it is to start an execution and answer within its ack deadline.
func patienceOf(ctx context.Context) time.Time {
	now := time.Now()
	until := patience(now, maxAckDeadline)
	if d, ok := ctx.Value(deliveryKey{}).(*delivery); ok {
		until = d.patience
	}
	if deadline, ok := ctx.Deadline(); ok {
		return earlier(until, patience(now, deadline.Sub(now)))
	}
	return until
}

func patience(start time.Time, allowed time.Duration) time.Time {
	return start.Add(allowed - min(allowed*3/10, 5*time.Second))
}

// onDrain calls f, until stop is called, when the server that ctx came from
// starts to shut down.
func onDrain(ctx context.Context, f func()) (stop func() bool) {
	draining, ok := ctx.Value(drainKey{}).(context.Context)
	if !ok {
		draining = context.Background()
	}
	return context.AfterFunc(draining, f)
}

// waitContext is for a delivery that waits for its turn. It ends at until, or
// when the server starts to drain.
func waitContext(ctx context.Context, until time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(ctx, until)
	stop := onDrain(ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func sleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-time.After(time.Until(t)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
