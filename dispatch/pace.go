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

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

// wait returns when an execution may start, or at once if that is after until.
// Waiting beats a nack, a few of which slow a whole push subscription.
func (p *pacer) wait(ctx context.Context, location string, until time.Time) error {
	if p == nil {
		return nil
	}
	limiter := p.limiter(location)
	if limiter.Allow() {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	defer onDrain(ctx, cancel)()
	if err := limiter.Wait(ctx); err != nil {
		return fmt.Errorf("over %d starts a minute in %s: batch the route, or raise the ack deadline or the quota: %w", p.perMinute, location, err)
	}
	return nil
}

func (p *pacer) limiter(location string) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limiters[location] == nil {
		if p.limiters == nil {
			p.limiters = map[string]*rate.Limiter{}
		}
		// Messages can name any region. A full limiter is as good as none.
		maps.DeleteFunc(p.limiters, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(p.perMinute) })
		p.limiters[location] = rate.NewLimiter(rate.Limit(p.perMinute)/60, p.perMinute)
	}
	return p.limiters[location]
}
