package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/runbridge/runbridge/envelope"
)

const keepTimeout = 30 * time.Second

// Options adjusts a [Handler]. A nil *Options means the defaults.
type Options struct {
	// DeadLetters keeps rejected messages, which are then acknowledged. With no
	// sink they are nacked, for the subscription's dead-letter policy to take.
	DeadLetters DeadLetterSink
	// Drop acknowledges rejected messages when there is no sink, which loses
	// them. A malformed request is still nacked.
	Drop bool
	// AckDeadline is the subscription's; zero means [DefaultAckDeadline], and
	// more than ten minutes means ten. [Jobs] waits for its quota or for a batch
	// only as long as this allows. It is not a timeout on the Func.
	AckDeadline time.Duration
	// MaxOutstandingBytes bounds the bodies of the HTTP requests being handled,
	// those of up to 64 KiB aside. Others wait unread, as long as AckDeadline
	// allows and at most 30 seconds, and are then nacked. Zero means
	// [DefaultMaxOutstandingBytes].
	MaxOutstandingBytes int64
	// Unwrapped says that the subscription unwraps payloads and writes no
	// metadata. See [envelope.Options].
	Unwrapped bool
	// OnResult is called once for each delivery, concurrently, before the answer.
	OnResult func(context.Context, Result)
	// Logger never receives a payload, an argument or an attribute's value,
	// unless the Func puts one in its error. Nil means [slog.Default].
	Logger *slog.Logger
}

// A Handler gives messages to a [Func], and turns its errors into
// acknowledgements.
type Handler struct {
	fn     Func
	opts   Options
	budget budget
}

// NewHandler returns a handler for fn.
func NewHandler(fn Func, opts *Options) *Handler {
	h := &Handler{fn: fn, opts: *cmp.Or(opts, new(Options))}
	h.opts.Logger = cmp.Or(h.opts.Logger, slog.Default())
	h.opts.AckDeadline = min(max(h.opts.AckDeadline, 0), maxAckDeadline)
	h.budget = newBudget(cmp.Or(max(h.opts.MaxOutstandingBytes, 0), DefaultMaxOutstandingBytes))
	if h.opts.DeadLetters == nil && !h.opts.Drop {
		h.opts.Logger.Warn("no dead-letter sink is set, so rejected messages are nacked: the subscription needs a dead-letter policy and a retry policy")
	}
	return h
}

// ServeHTTP handles a POST in any form that [envelope.Parse] reads. It answers
// 204 to acknowledge, 503 for a retry, and 400 for a reject that was not kept
// (413 if the body is too large). It does not authenticate the caller.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "messages are delivered by POST", http.StatusMethodNotAllowed)
		return
	}
	var taken int64
	defer func() { h.budget.release(taken) }()
	result := h.deliver(r.Context(), DefaultAckDeadline, func(until time.Time) (_ *envelope.Message, err error) {
		if r.ContentLength > envelope.MaxBodySize {
			return nil, &envelope.Error{Err: envelope.ErrTooLarge}
		}
		var body io.Reader
		if body, taken, err = h.budget.admit(r, until); err != nil {
			return nil, err
		}
		return envelope.Parse(r.Header, body, &envelope.Options{Unwrapped: h.opts.Unwrapped})
	})
	switch {
	case result.Ack:
		w.WriteHeader(http.StatusNoContent)
	case result.Outcome == Retry:
		http.Error(w, "not handled yet: see the service's log", http.StatusServiceUnavailable)
	case result.Message != nil:
		http.Error(w, "rejected: see the service's log", http.StatusBadRequest)
	case errors.Is(result.Err, envelope.ErrTooLarge):
		http.Error(w, result.Err.Error(), http.StatusRequestEntityTooLarge)
	default:
		http.Error(w, result.Err.Error(), http.StatusBadRequest)
	}
}

// Deliver handles a message that came some other way than by HTTP. The caller
// acknowledges it if the result says so, and is taken to extend its deadline
// meanwhile: an AckDeadline of zero means ten minutes here.
func (h *Handler) Deliver(ctx context.Context, m *envelope.Message) Result {
	return h.deliver(ctx, maxAckDeadline, func(time.Time) (*envelope.Message, error) { return m, nil })
}

// DeliverEvent handles the event of a Cloud Function, and returns what the
// function should: nil to acknowledge it.
func (h *Handler) DeliverEvent(ctx context.Context, e envelope.Event) error {
	parse := func(time.Time) (*envelope.Message, error) { return envelope.ParseEvent(e) }
	if result := h.deliver(ctx, DefaultAckDeadline, parse); !result.Ack {
		return result.Err
	}
	return nil
}

// deliver handles the message that parse gives, which may wait until the given time.
func (h *Handler) deliver(ctx context.Context, defaultDeadline time.Duration, parse func(until time.Time) (*envelope.Message, error)) Result {
	start := time.Now()
	d := &delivery{patience: patience(start, cmp.Or(h.opts.AckDeadline, defaultDeadline))}
	var r Result
	if r.Message, r.Err = parse(d.patience); r.Err == nil {
		r.Err = h.call(context.WithValue(ctx, deliveryKey{}, d), r.Message)
		d.mu.Lock()
		r.Job, r.Execution, r.Duplicate = d.job, d.execution, d.duplicate
		d.mu.Unlock()
	}
	switch {
	case r.Err == nil:
		r.Outcome, r.Ack = Done, true
	case IsPermanent(r.Err):
		h.reject(ctx, &r)
	default:
		r.Outcome = Retry
	}
	r.Elapsed = time.Since(start)
	h.log(ctx, &r)
	if h.opts.OnResult != nil {
		h.opts.OnResult(ctx, r)
	}
	return r
}

func (h *Handler) call(ctx context.Context, m *envelope.Message) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n\n%s", v, debug.Stack())
		}
	}()
	return h.fn(ctx, m)
}

func (h *Handler) reject(ctx context.Context, r *Result) {
	r.Outcome = Reject
	if h.opts.DeadLetters == nil {
		r.Ack = h.opts.Drop && r.Message != nil
		return
	}
	letter := DeadLetter{Message: r.Message, Reason: r.Err.Error()}
	if r.Message == nil {
		malformed, ok := errors.AsType[*envelope.Error](r.Err)
		if !ok || errors.Is(r.Err, envelope.ErrTooLarge) {
			return // The body was not read, so there is nothing to keep.
		}
		letter.Message, letter.Malformed = &envelope.Message{Data: malformed.Body}, true
	}
	ctx, cancel := context.WithTimeout(ctx, keepTimeout)
	defer cancel()
	if err := h.opts.DeadLetters.Keep(ctx, letter); err != nil {
		r.Outcome, r.Err = Retry, fmt.Errorf("rejected (%s), but not kept as a dead letter: %w", letter.Reason, err)
		return
	}
	r.Ack = true
}

func (h *Handler) log(ctx context.Context, r *Result) {
	level, text := h.describe(r)
	if !h.opts.Logger.Enabled(ctx, level) {
		return
	}
	attrs := make([]slog.Attr, 0, 8)
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	add("outcome", string(r.Outcome))
	if m := r.Message; m != nil {
		// Whoever can reach the service chooses these, at any length.
		add("message_id", m.ID[:min(len(m.ID), 200)])
		add("subscription", m.Subscription[:min(len(m.Subscription), 400)])
		if m.DeliveryAttempt > 0 {
			attrs = append(attrs, slog.Int("delivery_attempt", m.DeliveryAttempt))
		}
	}
	add("job", r.Job)
	add("execution", r.Execution)
	if r.Err != nil {
		add("error", r.Err.Error())
	}
	h.opts.Logger.LogAttrs(ctx, level, text, attrs...)
}

func (h *Handler) describe(r *Result) (slog.Level, string) {
	switch {
	case r.Outcome == Retry:
		return slog.LevelWarn, "message nacked for a retry"
	case r.Outcome == Reject && !r.Ack:
		return slog.LevelError, "message rejected and nacked"
	case r.Outcome == Reject && h.opts.DeadLetters == nil:
		return slog.LevelError, "message rejected and dropped"
	case r.Outcome == Reject:
		return slog.LevelError, "message rejected and kept as a dead letter"
	case r.Duplicate:
		return slog.LevelInfo, "duplicate acknowledged"
	case r.Job != "":
		return slog.LevelInfo, "execution started"
	}
	return slog.LevelDebug, "message handled"
}
