package envelope

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/runbridge/runbridge/internal/jsonwalk"
)

const (
	typePublished       = "google.cloud.pubsub.topic.v1.messagePublished"
	typeLegacyPublished = "google.pubsub.topic.publish"
	typeOldestPublished = "providers/cloud.pubsub/eventTypes/topic.publish"
	pubsubService       = "//pubsub.googleapis.com/"
)

// An Event is a CloudEvent or a legacy background event, as a functions
// framework hands it over. Only Type and Data are required.
type Event struct {
	ID   string
	Type string
	// Source is a CloudEvent's source, or the name of a legacy event's resource.
	Source string
	Time   time.Time
	// Data is JSON.
	Data []byte
}

// ParseEvent reads the message in a Pub/Sub event, or makes a bucket
// notification of a Cloud Storage event. Its error is an [*Error].
func ParseEvent(e Event) (*Message, error) {
	m, err := e.message()
	if err != nil {
		return nil, &Error{Body: e.Data, Err: err}
	}
	return m, nil
}

func (e Event) message() (*Message, error) {
	m := new(Message)
	switch e.Type {
	case typePublished:
		doc, err := readDocument(e.Data)
		if err != nil {
			return nil, fmt.Errorf("the event's data: %w", err)
		}
		if m = doc.push; m == nil {
			return nil, errors.New(`the event's data has no "message"`)
		}
	case typeLegacyPublished, typeOldestPublished:
		if err := jsonwalk.Document(e.Data, m.readMember); err != nil {
			return nil, fmt.Errorf("the event's data: %w", err)
		}
	default:
		return e.notification()
	}
	m.ID = cmp.Or(m.ID, e.ID)
	if m.PublishTime.IsZero() {
		m.PublishTime = e.Time
	}
	if topic := strings.TrimPrefix(e.Source, pubsubService); strings.HasPrefix(topic, "projects/") && strings.Contains(topic, "/topics/") {
		m.Topic = topic
	}
	return m, nil
}
