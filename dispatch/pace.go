package dispatch

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A pacer spaces starts to fit the quota of each location. A nil pacer lets all through.
type pacer struct {
	perMinute int

	mu     sync.Mutex
	quotas map[string]*quota // by location
}

type quota struct {
	// all allows a minute's burst, since a message gains nothing by waiting.
	all *rate.Limiter
	// A batch does gain, for it grows. Batches are kept within the quota in every
	// minute, burst included, or a short window would use it up on tiny ones.
	batches *rate.Limiter
}

// wait returns when t may start, or at once if that is after until. Waiting
// beats a nack, a few of which slow a whole push subscription.
func (p *pacer) wait(ctx context.Context, t *target, until time.Time) error {
	if p == nil {
		return nil
	}
	q := p.quota(t.location)
	var err error
	if t.route.Batch != nil {
		err = await(ctx, q.batches, until)
	}
	if err == nil {
		err = await(ctx, q.all, until)
	}
	if err != nil {
		return fmt.Errorf("over %d starts a minute in %s: batch more, or raise the ack deadline or the quota: %w", p.perMinute, t.location, err)
	}
	return nil
}

func await(ctx context.Context, limiter *rate.Limiter, until time.Time) error {
	if limiter.Allow() {
		return nil
	}
	ctx, cancel := waitContext(ctx, until)
	defer cancel()
	return limiter.Wait(ctx)
}

func (p *pacer) quota(location string) *quota {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quotas[location] == nil {
		// Messages can name any region. An unused quota is as good as none.
		maps.DeleteFunc(p.quotas, func(_ string, q *quota) bool { return isFull(q.all) && isFull(q.batches) })
		burst := max(p.perMinute/20, 1)
		p.quotas[location] = &quota{
			all:     rate.NewLimiter(rate.Limit(p.perMinute)/60, p.perMinute),
			batches: rate.NewLimiter(rate.Limit(max(p.perMinute-burst, 1))/60, burst),
		}
	}
	return p.quotas[location]
}

func isFull(l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) }
