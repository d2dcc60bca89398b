package dispatchtest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
)

// A Subscription pushes messages as Pub/Sub does. Only 102, 200, 201, 202 and
// 204 acknowledge; after any other answer, or none within the ack deadline, it
// delivers again. It is safe for concurrent use.
type Subscription struct {
	// Handler receives the pushes in this process. If it is nil, URL does.
	Handler http.Handler
	URL     string
	// Name is projects/test/subscriptions/test if empty.
	Name string
	Form envelopetest.Form
	// AckDeadline is [dispatch.DefaultAckDeadline] if zero.
	AckDeadline time.Duration
	// Backoff is the pause after the first nack; zero means 100 ms. It doubles,
	// up to a minute.
	Backoff time.Duration
	// MaxAttempts is when a dead-letter policy would take the message; zero means 5.
	MaxAttempts int

	lastID atomic.Int64
}

// A Delivery is what became of a pushed message.
type Delivery struct {
	// Message is as it was delivered. Pushing it again is a redelivery.
	Message *envelope.Message
	// Statuses has each attempt's answer, or 0 for none within the ack deadline.
	Statuses []int
	// Acked is false if the attempts ran out.
	Acked bool
}

// Push delivers m until it is acknowledged or the attempts run out. It gives the
// message an id, a publish time and a subscription where it has none.
func (s *Subscription) Push(ctx context.Context, m *envelope.Message) (Delivery, error) {
	if s.Handler == nil && s.URL == "" {
		return Delivery{}, errors.New("dispatchtest: the subscription has no Handler and no URL")
	}
	sent := *m
	sent.ID = cmp.Or(m.ID, strconv.FormatInt(s.lastID.Add(1), 10))
	sent.PublishTime = cmp.Or(m.PublishTime, time.Now().UTC().Truncate(time.Millisecond))
	sent.Subscription = cmp.Or(m.Subscription, s.Name, "projects/test/subscriptions/test")
	d := Delivery{Message: &sent}
	for pause := cmp.Or(s.Backoff, 100*time.Millisecond); ; pause = min(2*pause, time.Minute) {
		sent.DeliveryAttempt++
		status, err := s.attempt(ctx, &sent)
		if err != nil {
			return d, err
		}
		d.Statuses = append(d.Statuses, status)
		if d.Acked = slices.Contains([]int{102, 200, 201, 202, 204}, status); d.Acked || len(d.Statuses) >= cmp.Or(s.MaxAttempts, 5) {
			return d, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return d, ctx.Err()
		}
	}
}

// attempt gives up at the ack deadline, and leaves the handler running.
func (s *Subscription) attempt(parent context.Context, m *envelope.Message) (int, error) {
	ctx, cancel := context.WithTimeout(parent, cmp.Or(s.AckDeadline, dispatch.DefaultAckDeadline))
	defer cancel()
	r, err := envelopetest.NewRequest(ctx, cmp.Or(s.URL, "/"), m, s.Form)
	if err != nil {
		return 0, err
	}
	answer := make(chan int, 1)
	go func() { answer <- s.send(r) }()
	select {
	case status := <-answer:
		if ctx.Err() == nil {
			return status, nil
		}
	case <-ctx.Done():
	}
	return 0, parent.Err()
}

func (s *Subscription) send(r *http.Request) int {
	if s.Handler != nil {
		// A server learns that its client has gone, but not of a deadline.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		defer context.AfterFunc(r.Context(), cancel)()
		w := httptest.NewRecorder()
		s.Handler.ServeHTTP(w, r.WithContext(ctx))
		return w.Code
	}
	// Pub/Sub does not follow redirects.
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // Only to reuse the connection.
	return response.StatusCode
}
