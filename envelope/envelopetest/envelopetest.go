// Package envelopetest builds the requests that Pub/Sub, Eventarc and Cloud
// Functions send, for testing what receives them.
package envelopetest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/jsonwalk"
)

// A Form is one of the ways in which a message travels over HTTP.
type Form int

const (
	// Push is Pub/Sub's default, a JSON envelope.
	Push Form = iota
	// Unwrapped has the data as its body, and the metadata and attributes as
	// headers. Attribute keys arrive in lower case, and those named like a
	// transport header are left out.
	Unwrapped
	// Bare is an unwrapped push with no metadata. See [envelope.Options].
	Bare
	// BinaryEvent is a CloudEvent with its attributes in headers, as Eventarc sends it.
	BinaryEvent
	// StructuredEvent is a CloudEvent as one JSON object.
	StructuredEvent
	// LegacyEvent is what a first-generation background function receives.
	LegacyEvent
)

const legacyPublished = "google.pubsub.topic.publish"

// objectVerbs ends each kind's CloudEvent type and legacy type.
var objectVerbs = map[envelope.ObjectKind]struct{ current, legacy string }{
	envelope.ObjectFinalized:       {"finalized", "finalize"},
	envelope.ObjectDeleted:         {"deleted", "delete"},
	envelope.ObjectArchived:        {"archived", "archive"},
	envelope.ObjectMetadataUpdated: {"metadataUpdated", "metadataUpdate"},
}

type object = map[string]any

// NewRequest returns the request that delivers m to url in the given form.
func NewRequest(ctx context.Context, url string, m *envelope.Message, form Form) (*http.Request, error) {
	if form == Unwrapped || form == Bare {
		return newUnwrapped(ctx, url, m, form)
	}
	published := jsonwalk.FormatTime(m.PublishTime)
	message := object{}
	if len(m.Data) > 0 {
		message["data"] = m.Data
	}
	if len(m.Attributes) > 0 {
		message["attributes"] = m.Attributes
	}
	if form == LegacyEvent {
		return newEvent(ctx, url, envelope.Event{ID: m.ID, Type: legacyPublished, Source: m.Topic, Time: m.PublishTime}, message, form)
	}
	message["messageId"], message["message_id"] = m.ID, m.ID
	if published != "" {
		message["publishTime"], message["publish_time"] = published, published
	}
	if m.OrderingKey != "" {
		message["orderingKey"] = m.OrderingKey
	}
	push := object{"message": message, "subscription": m.Subscription}
	if m.DeliveryAttempt != 0 {
		push["deliveryAttempt"] = m.DeliveryAttempt
	}
	if form == Push {
		return newJSON(ctx, url, "application/json", push)
	}
	return newEvent(ctx, url, envelope.Event{ID: m.ID, Type: "google.cloud.pubsub.topic.v1.messagePublished", Source: "//pubsub.googleapis.com/" + m.Topic, Time: m.PublishTime}, push, form)
}

// NewObjectRequest returns the request that delivers e to url: a Cloud Storage
// event in the three event forms, and a bucket notification in the others.
func NewObjectRequest(ctx context.Context, url string, e *envelope.ObjectEvent, form Form) (*http.Request, error) {
	m := e.Message()
	m.ID = fmt.Sprintf("%x", sha256.Sum256(append([]byte(e.Kind), m.Data...)))[:16]
	bucket := "projects/_/buckets/" + e.Bucket
	event := envelope.Event{ID: m.ID, Time: e.Time}
	verbs, known := objectVerbs[e.Kind]
	switch form {
	case BinaryEvent, StructuredEvent:
		event.Type, event.Source = "google.cloud.storage.object.v1."+verbs.current, "//storage.googleapis.com/"+bucket
	case LegacyEvent:
		event.Type, event.Source = "google.storage.object."+verbs.legacy, bucket+"/objects/"+e.Name
	default:
		return NewRequest(ctx, url, m, form)
	}
	if !known {
		return nil, fmt.Errorf("envelopetest: the kind %q has no event type", e.Kind)
	}
	return newEvent(ctx, url, event, json.RawMessage(m.Data), form)
}

func newUnwrapped(ctx context.Context, url string, m *envelope.Message, form Form) (*http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(m.Data))
	if err != nil || form == Bare {
		return r, err
	}
	for key, value := range m.Attributes {
		r.Header.Set(key, value)
	}
	setHeaders(r, "x-goog-pubsub-message-id", m.ID, "x-goog-pubsub-publish-time", jsonwalk.FormatTime(m.PublishTime),
		"x-goog-pubsub-subscription-name", m.Subscription, "x-goog-pubsub-ordering-key", m.OrderingKey)
	if m.DeliveryAttempt != 0 {
		r.Header.Set("x-goog-pubsub-delivery-attempt", strconv.Itoa(m.DeliveryAttempt))
	}
	return r, nil
}

func newEvent(ctx context.Context, url string, e envelope.Event, data any, form Form) (*http.Request, error) {
	when := jsonwalk.FormatTime(e.Time)
	switch form {
	case BinaryEvent:
		r, err := newJSON(ctx, url, "application/json", data)
		if err == nil {
			setHeaders(r, "Ce-Specversion", "1.0", "Ce-Id", e.ID, "Ce-Type", e.Type, "Ce-Source", e.Source, "Ce-Time", when)
		}
		return r, err
	case StructuredEvent:
		event := object{"specversion": "1.0", "id": e.ID, "type": e.Type, "source": e.Source, "datacontenttype": "application/json", "data": data}
		if when != "" {
			event["time"] = when
		}
		return newJSON(ctx, url, "application/cloudevents+json", event)
	case LegacyEvent:
		service := "storage.googleapis.com"
		if e.Type == legacyPublished {
			service = "pubsub.googleapis.com"
		}
		metadata := object{"eventId": e.ID, "eventType": e.Type, "timestamp": cmp.Or(when, "0001-01-01T00:00:00Z"),
			"resource": object{"service": service, "name": e.Source}}
		return newJSON(ctx, url, "application/json", object{"context": metadata, "data": data})
	}
	return nil, fmt.Errorf("envelopetest: unknown form %d", form)
}

func newJSON(ctx context.Context, url, contentType string, v any) (*http.Request, error) {
	body, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err == nil {
		r.Header.Set("Content-Type", contentType)
	}
	return r, err
}

// setHeaders sets each name to the value after it, unless that is empty.
func setHeaders(r *http.Request, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			r.Header.Set(pairs[i], pairs[i+1])
		}
	}
}
