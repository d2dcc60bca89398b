// Package pubsubsink sends a record publisher's messages to Pub/Sub.
package pubsubsink

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync/atomic"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/recordpub"
)

// All the runs that share a sink together keep no more than this unconfirmed.
const (
	maxOutstandingBytes    = 32 << 20
	maxOutstandingMessages = 16_384
)

// New returns a sink for the topic, with its batch settings. A topic with no
// project is taken to be in the client's.
//
// A run waits for each of its messages, so the sink needs no closing. A run
// stops at the first message that fails, and ordering keys are resumed
// for the next run.
func New(client *pubsub.Client, topic recordpub.Topic) recordpub.Sink {
	s := &sink{client: client, topic: topic}
	s.publisher.Store(s.newPublisher())
	return s
}

type sink struct {
	client    *pubsub.Client
	topic     recordpub.Topic
	publisher atomic.Pointer[publisher]
}

// After a failure the client refuses the message's ordering key, so that no
// later message overtakes it, and it does not list the keys that it refuses. To
// resume them all, a publisher that failed is replaced.
type publisher struct {
	*pubsub.Publisher
	failed atomic.Bool
	// settled is closed once a publisher that failed has nothing in flight.
	settled chan struct{}
}

func (s *sink) newPublisher() *publisher {
	p := s.client.Publisher(cmp.Or(s.topic.Name(), s.topic.ID))
	p.EnableMessageOrdering = s.topic.OrderingKey != ""
	settings, batch := &p.PublishSettings, s.topic.BatchSettings
	settings.CountThreshold = cmp.Or(batch.MaxMessages, settings.CountThreshold)
	settings.ByteThreshold = cmp.Or(batch.MaxBytes, settings.ByteThreshold)
	settings.DelayThreshold = cmp.Or(batch.MaxLatency, settings.DelayThreshold)
	settings.FlowControlSettings = pubsub.FlowControlSettings{
		MaxOutstandingBytes:    maxOutstandingBytes,
		MaxOutstandingMessages: maxOutstandingMessages,
		LimitExceededBehavior:  pubsub.FlowControlBlock,
	}
	return &publisher{Publisher: p, settled: make(chan struct{})}
}

func (s *sink) Destination() string { return s.publisher.Load().String() }

func (s *sink) Publish(ctx context.Context, m *envelope.Message) (func() error, error) {
	p := s.publisher.Load()
	for ; p.failed.Load(); p = s.publisher.Load() {
		select {
		case <-p.settled:
			s.publisher.CompareAndSwap(p, s.newPublisher())
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	// A client with tracing on writes to a message's attributes.
	result := p.Publish(ctx, &pubsub.Message{Data: m.Data, Attributes: maps.Clone(m.Attributes), OrderingKey: m.OrderingKey})
	return func() error {
		_, err := result.Get(ctx)
		if err != nil && p.EnableMessageOrdering && !p.failed.Swap(true) {
			go func() {
				p.Flush()
				close(p.settled)
			}()
		}
		return explain(err)
	}, nil
}

// explain adds the cure to the errors that have a usual one.
func explain(err error) error {
	switch status.Code(err) {
	case codes.NotFound:
		return fmt.Errorf("%w (check topic.id and topic.project_id)", err)
	case codes.PermissionDenied:
		return fmt.Errorf("%w (grant roles/pubsub.publisher on the topic)", err)
	}
	return err
}
