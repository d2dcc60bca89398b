package envelope

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/runbridge/runbridge/internal/jsonwalk"
)

// An ObjectEvent is a change to an object in Cloud Storage.
type ObjectEvent struct {
	Kind         ObjectKind
	Bucket, Name string
	// Generation is 0 if the event does not give it.
	Generation int64
	// Size is in bytes, and -1 if the event does not give it, as in a
	// notification whose payload format is NONE.
	Size int64
	// Time is when the change happened.
	Time time.Time
	// Created is when the generation was created, if the event gives it.
	Created time.Time
}

// An ObjectKind says what happened to an object, in the words of a bucket
// notification. There may be kinds beyond the constants.
type ObjectKind string

// The kinds of [ObjectEvent].
const (
	ObjectFinalized       ObjectKind = "OBJECT_FINALIZE" // created or replaced, and ready to read
	ObjectDeleted         ObjectKind = "OBJECT_DELETE"
	ObjectArchived        ObjectKind = "OBJECT_ARCHIVE"
	ObjectMetadataUpdated ObjectKind = "OBJECT_METADATA_UPDATE"
)

// ErrNotObjectEvent is the cause of the error that [Message.ObjectEvent] gives
// for an ordinary message.
var ErrNotObjectEvent = errors.New("the message is not a bucket notification: it needs the attributes eventType, bucketId and objectId")

var errNotObjectEvent = &Error{Err: ErrNotObjectEvent}

// objectTypes gives each kind's CloudEvent type and legacy type.
var objectTypes = map[ObjectKind]struct{ current, legacy string }{
	ObjectFinalized:       {"google.cloud.storage.object.v1.finalized", "google.storage.object.finalize"},
	ObjectDeleted:         {"google.cloud.storage.object.v1.deleted", "google.storage.object.delete"},
	ObjectArchived:        {"google.cloud.storage.object.v1.archived", "google.storage.object.archive"},
	ObjectMetadataUpdated: {"google.cloud.storage.object.v1.metadataUpdated", "google.storage.object.metadataUpdate"},
}

// ObjectEvent reads the message as a bucket notification. Its error is an
// [*Error], and wraps [ErrNotObjectEvent] if the message is something else.
func (m *Message) ObjectEvent() (*ObjectEvent, error) {
	// Keys lose their case in an unwrapped push and in crj-adapter's variables.
	attr := func(key string) string { return cmp.Or(m.Attributes[key], m.Attributes[strings.ToLower(key)]) }
	kind := attr("eventType")
	if !strings.HasPrefix(kind, "OBJECT_") || attr("bucketId") == "" || attr("objectId") == "" {
		return nil, errNotObjectEvent
	}
	e := &ObjectEvent{Size: -1}
	if len(m.Data) > 0 {
		if err := jsonwalk.Document(m.Data, e.readMember); err != nil {
			return nil, &Error{Err: fmt.Errorf("the notification's data: %w", err)}
		}
	}
	e.Kind, e.Bucket, e.Name = ObjectKind(kind), attr("bucketId"), attr("objectId")
	var err error
	if generation := attr("objectGeneration"); generation != "" {
		if e.Generation, err = strconv.ParseInt(generation, 10, 64); err != nil {
			return nil, &Error{Err: errors.New("attribute objectGeneration: not a whole number")}
		}
	}
	eventTime, err := jsonwalk.ParseTime(attr("eventTime"))
	if err != nil {
		return nil, &Error{Err: fmt.Errorf("attribute eventTime: %w", err)}
	}
	e.Time = cmp.Or(eventTime, e.Time, m.PublishTime)
	return e, nil
}

// readMember reads one member of an object resource.
func (e *ObjectEvent) readMember(w *jsonwalk.Walker, name []byte) {
	switch string(name) {
	case "bucket":
		e.Bucket = w.String()
	case "name":
		e.Name = w.String()
	case "generation":
		e.Generation = w.Int()
	case "size":
		e.Size = w.Int()
	case "timeCreated":
		e.Created = w.Time()
	case "updated":
		e.Time = w.Time()
	}
}

// notification makes the message that a bucket would have sent for a storage event.
func (e Event) notification() (*Message, error) {
	var object ObjectEvent
	for kind, types := range objectTypes {
		if e.Type == types.current || e.Type == types.legacy {
			object.Kind = kind
		}
	}
	if object.Kind == "" {
		return nil, fmt.Errorf("the event's type %.100q is not one of Pub/Sub or of Cloud Storage", e.Type)
	}
	if err := jsonwalk.Document(e.Data, object.readMember); err != nil {
		return nil, fmt.Errorf("the event's data: %w", err)
	}
	if object.Bucket == "" || object.Name == "" {
		return nil, errors.New(`the event's data needs "bucket" and "name"`)
	}
	object.Time = cmp.Or(e.Time, object.Time)
	return &Message{ID: e.ID, PublishTime: object.Time, Data: clone(e.Data), Attributes: object.attributes()}, nil
}

// Message returns the data and attributes of the bucket notification for e.
func (e *ObjectEvent) Message() *Message {
	resource := map[string]string{"kind": "storage#object", "bucket": e.Bucket, "name": e.Name, "generation": strconv.FormatInt(e.Generation, 10)}
	if e.Size >= 0 {
		resource["size"] = strconv.FormatInt(e.Size, 10)
	}
	if !e.Created.IsZero() {
		resource["timeCreated"] = jsonwalk.FormatTime(e.Created)
	}
	data, _ := json.Marshal(resource) // A map of strings always marshals.
	return &Message{PublishTime: e.Time, Data: data, Attributes: e.attributes()}
}

func (e *ObjectEvent) attributes() map[string]string {
	attrs := map[string]string{
		"eventType":        string(e.Kind),
		"payloadFormat":    "JSON_API_V1",
		"bucketId":         e.Bucket,
		"objectId":         e.Name,
		"objectGeneration": strconv.FormatInt(e.Generation, 10),
	}
	if !e.Time.IsZero() {
		attrs["eventTime"] = jsonwalk.FormatTime(e.Time)
	}
	return attrs
}
