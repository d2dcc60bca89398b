// Package remotestore holds what the stores across a network have in common:
// paged listing, and retries that keep track of whether a failed attempt may
// have taken effect. The clients' own retries hide that, and can go on for as
// long as the context lasts.
package remotestore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/runbridge/runbridge/state"
)

const (
	// The pauses add up to between 6 and 13 seconds, which outlasts several
	// turns at Cloud Storage's one write a second.
	attempts   = 9
	firstPause = 50 * time.Millisecond

	attemptTimeout = 30 * time.Second
	callTimeout    = 2 * attemptTimeout
)

// A Failure says what an attempt's error means.
type Failure int

// The kinds of failure.
const (
	Final   Failure = iota // trying again would not help
	Refused                // nothing was changed; try again
	Unknown                // the change may have been made; try again
)

// ErrOvertaken stands in for a conflict that the call itself may have caused.
var ErrOvertaken = errors.New("the reply to a write was lost and the key has changed since, so the write may or may not have happened")

// Retry calls attempt until it succeeds, fails for good, or has had its share of
// tries and time. It returns [state.ErrConflict] only if no earlier attempt can
// have changed anything.
func Retry(ctx context.Context, classify func(error) Failure, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	inDoubt := false
	for n, pause := 1, firstPause; ; n, pause = n+1, 2*pause {
		timedOut, err := try(ctx, attempt)
		switch {
		case inDoubt && errors.Is(err, state.ErrConflict):
			return ErrOvertaken
		case err == nil || errors.Is(err, state.ErrConflict) || errors.Is(err, state.ErrNotFound):
			return err
		}
		failure := classify(err)
		if timedOut {
			failure = Unknown
		}
		if failure == Final {
			return err
		}
		if n == attempts {
			return fmt.Errorf("after %d attempts: %w", n, err)
		}
		inDoubt = inDoubt || failure == Unknown
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; the last attempt: %w", ctx.Err(), err)
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func try(ctx context.Context, attempt func(context.Context) error) (timedOut bool, err error) {
	if err := ctx.Err(); err != nil {
		return true, err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err = attempt(ctx)
	return ctx.Err() != nil, err
}
