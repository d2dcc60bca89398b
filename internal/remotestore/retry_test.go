package remotestore

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runbridge/runbridge/state"
)

func TestRetry(t *testing.T) {
	refuse := func(context.Context) error { return io.EOF }
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	conflict := func(context.Context) error { return state.ErrConflict }
	for _, tc := range []struct {
		name        string
		failure     Failure
		first, rest func(context.Context) error
		want        error
		least, most time.Duration
	}{
		{"final", Final, refuse, conflict, io.EOF, 0, 0},
		{"always refused", Refused, refuse, refuse, io.EOF, 6 * time.Second, 13 * time.Second},
		{"always hangs", Final, hang, hang, context.DeadlineExceeded, time.Minute, time.Minute},
		{"conflict after a refusal", Refused, refuse, conflict, state.ErrConflict, 0, time.Second},
		{"conflict after a lost reply", Unknown, refuse, conflict, ErrOvertaken, 0, time.Second},
		{"conflict after a timeout", Refused, hang, conflict, ErrOvertaken, attemptTimeout, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, next := time.Now(), tc.first
			err := Retry(t.Context(), func(error) Failure { return tc.failure }, func(ctx context.Context) error {
				defer func() { next = tc.rest }()
				return next(ctx)
			})
			if took := time.Since(start); !errors.Is(err, tc.want) || took < tc.least || took > tc.most {
				t.Errorf("%s: %v after %v", tc.name, err, took)
			}
		})
	}
}
