package dispatch

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/runbridge/runbridge/dispatch/internal/claim"
)

// clockSkew is how far an execution's creation time may lie before our own clock's.
const clockSkew = time.Minute

// A searcher finds the executions that claims in doubt have started.
//
// One failed start can leave a whole batch in doubt, and Cloud Run allows 3,000
// reads a minute, so searches of one job take turns and share a listing.
type searcher struct {
	runner Runner
	jobs   sync.Map // job name to *listing
}

type listing struct {
	lock chan struct{} // guards the rest
	// It has the executions created from oldest until it was taken.
	oldest, taken time.Time
	executions    map[string]string // by claim token
	ended         time.Time
	err           error
}

func (s *searcher) find(ctx context.Context, job string, c *claim.Claim) (execution string, found bool, err error) {
	if err := sleepUntil(ctx, c.Doubt); err != nil {
		return "", false, err
	}
	entry, known := s.jobs.LoadOrStore(job, &listing{lock: make(chan struct{}, 1)})
	if !known {
		time.AfterFunc(time.Minute, func() { s.jobs.Delete(job) })
	}
	l := entry.(*listing)
	asked := time.Now()
	select {
	case l.lock <- struct{}{}:
		defer func() { <-l.lock }()
	case <-ctx.Done():
		return "", false, ctx.Err()
	}

	// A failure is shared only with those who waited for it.
	oldest := c.Since.Add(-clockSkew)
	if l.taken.Before(c.Doubt) || l.oldest.After(oldest) || l.err != nil && l.ended.Before(asked) {
		// Reaching further back lets the listing serve the rest of a batch.
		l.take(ctx, s.runner, job, oldest.Add(-clockSkew))
	}
	if execution, found = l.executions[c.Token]; found {
		return execution, true, nil
	}
	return "", false, l.err
}

// take outlasts ctx, so that a listing slower than the ack deadline is there
// for the next redelivery.
func (l *listing) take(ctx context.Context, runner Runner, job string, oldest time.Time) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runTimeout)
	defer cancel()
	taken, executions := time.Now(), map[string]string{}
	var failure error
	for e, err := range runner.Executions(ctx, job) {
		if failure = err; err != nil || !e.Created.IsZero() && e.Created.Before(oldest) {
			break
		}
		for _, v := range e.Env {
			if v.Name == claimsVar {
				for token := range strings.SplitSeq(v.Value, ",") {
					executions[token] = e.Name
				}
			}
		}
	}
	l.oldest, l.taken, l.ended, l.executions, l.err = oldest, taken, time.Now(), executions, failure
}
