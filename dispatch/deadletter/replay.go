package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
)

// policyPrefix begins the attributes that a subscription's dead-letter policy adds.
const policyPrefix = "CloudPubSubDeadLetterSource"

const defaultIdle = 10 * time.Second

// ReplayOptions adjusts [Replay]. A nil *ReplayOptions means the defaults.
type ReplayOptions struct {
	// Idle ends the replay when no new letter has come for this long. Zero means
	// ten seconds. The first letter gets at least that, for it needs a connection.
	Idle time.Duration
	// Logger gets the reason for each letter that is left. Nil means [slog.Default].
	Logger *slog.Logger
}

// Replayed counts the letters that [Replay] saw.
type Replayed struct {
	// Done letters were handled, and are gone from the subscription.
	Done int
	// Left letters are still there: they failed again, are malformed requests, or
	// were published after the replay began.
	Left int
}

// Replay gives the letters in sub, a pull subscription of the dead-letter topic,
// to fn, and removes those for which it returns nil. It takes the letters of
// [NewSink] and of a subscription's dead-letter policy, without the attributes
// that either added. It tries each once, and returns when no more come.
//
// With [dispatch.Jobs.Handle] as fn, a sink's letter starts its job under the
// message's first id, so shared claims still tell whether it has run. With
// [Republish], it goes through its topic again.
func Replay(ctx context.Context, sub *pubsub.Subscriber, fn dispatch.Func, opts *ReplayOptions) (Replayed, error) {
	opts = cmp.Or(opts, new(ReplayOptions))
	receiving, stop := context.WithCancel(ctx)
	defer stop()
	r := &replay{fn: fn, began: time.Now(), idle: cmp.Or(opts.Idle, defaultIdle), letters: map[string]bool{}, messages: map[[2]string]func() error{}}
	r.timer = time.AfterFunc(max(r.idle, defaultIdle), stop)
	defer r.timer.Stop()
	logger := cmp.Or(opts.Logger, slog.Default())

	err := sub.Receive(receiving, func(_ context.Context, letter *pubsub.Message) {
		first := r.begin(letter.ID)
		err := r.handle(ctx, letter)
		r.end(letter, first, err == nil)
		if err == nil {
			letter.Ack()
			return
		}
		if first {
			logger.WarnContext(ctx, "dead letter left", "letter_id", letter.ID, "error", err)
		}
		// A nack now would bring the letter straight back.
		context.AfterFunc(receiving, letter.Nack)
	})
	var total Replayed
	for _, done := range r.letters {
		if done {
			total.Done++
		} else {
			total.Left++
		}
	}
	// The letters that are left stay outstanding, and could have kept others from coming.
	limits, defaults := sub.ReceiveSettings, pubsub.DefaultReceiveSettings
	if fills(total.Left, cmp.Or(limits.MaxOutstandingMessages, defaults.MaxOutstandingMessages)) ||
		fills(r.leftBytes, cmp.Or(limits.MaxOutstandingBytes, defaults.MaxOutstandingBytes)) {
		err = cmp.Or(err, errors.New("the letters that were left fill the subscriber's ReceiveSettings, so others may not have been seen: mend their cause, or raise the limits"))
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return total, fmt.Errorf("deadletter: replaying %s: %w", sub, err)
	}
	return total, nil
}

// fills takes a negative limit for none.
func fills(n, limit int) bool { return limit > 0 && n >= limit }

type replay struct {
	fn    dispatch.Func
	began time.Time
	idle  time.Duration

	mu        sync.Mutex
	timer     *time.Timer // runs while nothing is busy
	busy      int
	leftBytes int
	letters   map[string]bool // by id: whether it is done
	// messages has each message's one attempt, by source and id. A message that
	// was rejected on two deliveries is two letters.
	messages map[[2]string]func() error
}

// begin reports whether the letter is new. One that only comes back does not
// keep the replay going.
func (r *replay) begin(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, seen := r.letters[id]; seen {
		return false
	}
	r.letters[id] = false
	r.busy++
	r.timer.Stop()
	return true
}

func (r *replay) end(letter *pubsub.Message, first, done bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.letters[letter.ID] = done; !first {
		return
	}
	if !done {
		r.leftBytes += len(letter.Data)
	}
	if r.busy--; r.busy == 0 {
		r.timer.Reset(r.idle)
	}
}

func (r *replay) handle(ctx context.Context, letter *pubsub.Message) error {
	// Otherwise a message that is rejected again would go round for ever.
	if letter.PublishTime.After(r.began) {
		return errors.New("it was published after the replay began")
	}
	m, malformed := restore(letter)
	if malformed {
		return errors.New("it is the body of a malformed request, not a message")
	}
	key := [2]string{cmp.Or(m.Subscription, m.Topic), m.ID}
	r.mu.Lock()
	attempt := r.messages[key]
	if attempt == nil {
		attempt = sync.OnceValue(func() error { return r.fn(ctx, m) })
		r.messages[key] = attempt
	}
	r.mu.Unlock()
	return attempt()
}

// restore returns the message that became letter.
func restore(letter *pubsub.Message) (m *envelope.Message, malformed bool) {
	m = &envelope.Message{Data: letter.Data, OrderingKey: letter.OrderingKey, Attributes: map[string]string{}}
	for key, value := range letter.Attributes {
		if key != ReasonAttribute && key != SourceAttribute && !strings.HasPrefix(key, policyPrefix) {
			m.Attributes[strings.TrimPrefix(key, reservedPrefix)] = value
		}
	}
	from, ok := sourceOf(letter.Attributes)
	if sub := letter.Attributes[policyPrefix+"Subscription"]; !ok && sub != "" {
		from.Subscription = "projects/" + letter.Attributes[policyPrefix+"SubscriptionProject"] + "/subscriptions/" + path.Base(sub)
		from.PublishTime, _ = time.Parse(time.RFC3339Nano, letter.Attributes[policyPrefix+"TopicPublishTime"]) // Or the letter's own.
	}
	// A letter's id is from another topic, and must not pass for one of the first.
	m.ID = cmp.Or(from.ID, "dead-letter-"+letter.ID)
	m.PublishTime, m.Subscription, m.Topic = cmp.Or(from.PublishTime, letter.PublishTime).UTC(), from.Subscription, from.Topic
	return m, from.Malformed
}

// Republish returns a Func for [Replay] that publishes each message to topic,
// which is an id in the client's project or a full name. The message gets a new
// id, and goes to every subscription of the topic.
func Republish(client *pubsub.Client, topic string) dispatch.Func {
	p := newPublisher(client, topic)
	return func(ctx context.Context, m *envelope.Message) error {
		attrs := maps.Clone(m.Attributes)
		maps.DeleteFunc(attrs, func(key, _ string) bool { return isReserved(key) })
		return p.publish(ctx, p.request(m, attrs))
	}
}
