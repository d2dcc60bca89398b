// Package deadletter keeps rejected messages on a Pub/Sub topic, and replays
// them once their cause is mended.
//
// A letter has the message's own data, attributes and ordering key, and the
// attributes [ReasonAttribute] and [SourceAttribute] where it has room for
// them. The topic needs a subscription: without one, Pub/Sub discards what is
// published to it.
package deadletter

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/pubsublimit"
)

const (
	// ReasonAttribute says why the message was rejected.
	ReasonAttribute = "runbridge_dead_letter_reason"
	// SourceAttribute is a JSON object with the message's first id, its publish
	// time, and the subscription or topic that it came from.
	SourceAttribute = "runbridge_dead_letter_source"

	// reservedPrefix goes before a key that Pub/Sub delivers but would not take.
	reservedPrefix = "runbridge_reserved_"

	// maxRounds stops the endless loop of a dead-letter topic that feeds the
	// service which fills it.
	maxRounds = 5
)

type source struct {
	ID           string    `json:"id,omitempty"`
	PublishTime  time.Time `json:"publish_time,omitzero"`
	Subscription string    `json:"subscription,omitempty"`
	Topic        string    `json:"topic,omitempty"`
	Malformed    bool      `json:"malformed,omitempty"`
	// Rounds counts the times that the message was a letter already.
	Rounds int `json:"rounds,omitempty"`
}

func sourceOf(attrs map[string]string) (s source, ok bool) {
	ok = json.Unmarshal([]byte(attrs[SourceAttribute]), &s) == nil
	return s, ok
}

// NewSink returns a sink that publishes to topic, which is an id in the client's
// project or a full name. It needs roles/pubsub.publisher there.
func NewSink(client *pubsub.Client, topic string) dispatch.DeadLetterSink {
	return newPublisher(client, topic)
}

// A publisher sends each message in a request of its own. Letters are rare, and
// this way one that Pub/Sub refuses fails no other and pauses no ordering key.
type publisher struct {
	client *pubsub.Client
	topic  string
}

func newPublisher(client *pubsub.Client, topic string) publisher {
	if !strings.Contains(topic, "/") {
		topic = "projects/" + client.Project() + "/topics/" + topic
	}
	return publisher{client, topic}
}

func (p publisher) Keep(ctx context.Context, letter dispatch.DeadLetter) error {
	m := letter.Message
	from := source{ID: m.ID, PublishTime: m.PublishTime, Subscription: m.Subscription, Topic: m.Topic, Malformed: letter.Malformed}
	if before, ok := sourceOf(m.Attributes); ok {
		if from.Rounds = max(before.Rounds, 0) + 1; before.Rounds >= maxRounds {
			return fmt.Errorf("deadletter: the message has come back from the dead letters %d times: does %s feed this service?", maxRounds, p.topic)
		}
	}
	text, err := json.Marshal(from)
	if err != nil {
		return fmt.Errorf("deadletter: %w", err)
	}
	attrs := make(map[string]string, len(m.Attributes))
	for key, value := range m.Attributes {
		if isReserved(key) {
			key = reservedPrefix + key
		}
		attrs[printable(key)] = printable(value)
	}

	plain := p.request(m, attrs)
	annotated := p.request(m, maps.Clone(attrs))
	attrs = annotated.Messages[0].Attributes
	attrs[ReasonAttribute] = pubsublimit.FitValue(letter.Reason)
	if len(text) <= pubsublimit.ValueSize {
		attrs[SourceAttribute] = string(text)
	}
	if len(attrs) > pubsublimit.Attributes || proto.Size(annotated) > pubsublimit.RequestSize {
		return p.publish(ctx, plain) // The handler logs the reason.
	}
	return p.publish(ctx, annotated)
}

func (p publisher) request(m *envelope.Message, attrs map[string]string) *pubsubpb.PublishRequest {
	return &pubsubpb.PublishRequest{Topic: p.topic, Messages: []*pubsubpb.PubsubMessage{
		{Data: m.Data, Attributes: attrs, OrderingKey: printable(m.OrderingKey)},
	}}
}

func (p publisher) publish(ctx context.Context, req *pubsubpb.PublishRequest) error {
	if _, err := p.client.TopicAdminClient.Publish(ctx, req); err != nil {
		return fmt.Errorf("deadletter: publishing to %s, which must exist and needs roles/pubsub.publisher: %w", p.topic, err)
	}
	return nil
}

// isReserved reports whether a publisher may not set key. Google's own clients
// publish trace context under the reserved prefix.
func isReserved(key string) bool {
	return strings.HasPrefix(strings.ToLower(key), "goog") && key != "googclient_traceparent" && key != "googclient_tracestate"
}

// printable quotes text that is not UTF-8, which only a header can have held
// and which Pub/Sub cannot carry.
func printable(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strconv.Quote(s)
}
