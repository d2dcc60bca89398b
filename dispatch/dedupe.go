package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/runbridge/runbridge/dispatch/internal/claim"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/state"
)

// DefaultWindow is how long finished work is remembered.
const DefaultWindow = 24 * time.Hour

// dedupeTimeout is Cloud Run's longest request. It frees the claim of a Func that hangs.
const dedupeTimeout = time.Hour

// DedupeOptions adjusts [Dedupe]. A nil *DedupeOptions means the defaults.
type DedupeOptions struct {
	// Claims is where work is recorded. Instances that share a store suppress
	// each other's duplicates. Nil means this process's memory, which holds the
	// newest 100,000 claims.
	Claims state.Store
	// Window is [DefaultWindow] if zero.
	Window time.Duration
	// Logger is [slog.Default] if nil.
	Logger *slog.Logger
}

// Dedupe returns a Func that calls fn once for each message, or for each change
// that bucket notifications report. A redelivery is retried while fn runs, and
// is done once fn has succeeded. If fn fails, or its process dies, a redelivery
// calls it again. Funcs that share a store need different names.
//
// So that work slower than the ack deadline still finishes, fn's context is not
// cancelled with the request. It keeps the request's deadline, or gets one of
// an hour.
func Dedupe(name string, fn Func, opts *DedupeOptions) Func {
	book := cmp.Or(opts, new(DedupeOptions)).book()
	return func(ctx context.Context, m *envelope.Message) error {
		c, err := book.Take(ctx, claimKey(m, "func", name, source(m)))
		if err != nil {
			return err
		}
		defer c.Release(ctx)
		if c.Done {
			report(ctx, "", "", true)
			return nil
		}
		deadline, ok := ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(dedupeTimeout)
		}
		work, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
		if err := fn(work, m); err != nil {
			return err
		}
		c.Finish(ctx, "")
		return nil
	}
}

func (o *DedupeOptions) book() *claim.Book {
	return claim.NewBook(o.Claims, cmp.Or(max(o.Window, 0), DefaultWindow), cmp.Or(o.Logger, slog.Default()))
}

// source is the scope in which a message's id is unique.
func source(m *envelope.Message) string { return cmp.Or(m.Subscription, m.Topic) }

// claimKey identifies, within scope, the work that m asks for. It is empty if
// nothing does.
func claimKey(m *envelope.Message, scope ...string) string {
	// One change to an object can be announced under several message ids.
	if e, err := m.ObjectEvent(); err == nil && e.Generation != 0 {
		scope = append(scope, "object", string(e.Kind), e.Bucket, e.Name, strconv.FormatInt(e.Generation, 10))
		var resource struct{ Name string }
		switch {
		case e.Kind == envelope.ObjectMetadataUpdated: // The only kind that a generation has many of.
			scope = append(scope, strconv.FormatInt(e.Time.UnixNano(), 10), string(m.Data))
		case len(m.Data) > 0 && (m.Decode(&resource) != nil || resource.Name != e.Name):
			// Something passed a notification's attributes on, with data of its own.
			scope = append(scope, string(m.Data))
		}
		return claim.Key(scope...)
	}
	if m.ID == "" {
		return ""
	}
	return claim.Key(append(scope, "message", source(m), m.ID)...)
}
