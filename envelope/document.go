package envelope

import (
	"errors"
	"fmt"

	"github.com/runbridge/runbridge/internal/jsonwalk"
)

// A document is a JSON body that says for itself which form it has.
type document struct {
	push *Message // nil unless the body has a "message"
	// An event's members are read in a second pass, because in a push they are
	// unknown fields, which may hold anything.
	structured, legacy bool
}

func readDocument(body []byte) (document, error) {
	var doc document
	m := new(Message)
	err := jsonwalk.Document(body, func(w *jsonwalk.Walker, name []byte) {
		switch string(name) {
		case "message":
			if w.Object(m.readMember) {
				doc.push = m
			}
		case "subscription":
			m.Subscription = w.String()
		case "deliveryAttempt", "delivery_attempt":
			m.DeliveryAttempt = int(w.Int())
		case "specversion":
			doc.structured = true
		case "context", "eventType":
			doc.legacy = true
		}
	})
	return doc, err
}

// readMember reads one member of a PubsubMessage. Pub/Sub sends some members in
// both spellings at once.
func (m *Message) readMember(w *jsonwalk.Walker, name []byte) {
	switch string(name) {
	case "data":
		m.Data = w.Base64()
	case "attributes":
		m.Attributes = w.Strings()
	case "messageId", "message_id":
		m.ID = w.String()
	case "publishTime", "publish_time":
		m.PublishTime = w.Time()
	case "orderingKey", "ordering_key":
		m.OrderingKey = w.String()
	}
}

func parseDocument(body []byte) (*Message, error) {
	doc, err := readDocument(body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the body is not a push envelope or an event: %w", err)
	case doc.push != nil:
		return doc.push, nil
	}
	var e Event
	switch {
	case doc.structured:
		err = jsonwalk.Document(body, e.readStructuredMember)
	case doc.legacy:
		err = jsonwalk.Document(body, e.readLegacyMember)
	default:
		err = errors.New(`the body has no "message" and is not an event: if the subscription unwraps payloads, have it write metadata too`)
	}
	if err != nil {
		return nil, err
	}
	return e.message()
}

func (e *Event) readStructuredMember(w *jsonwalk.Walker, name []byte) {
	switch string(name) {
	case "id":
		e.ID = w.String()
	case "type":
		e.Type = w.String()
	case "source":
		e.Source = w.String()
	case "time":
		e.Time = w.Time()
	case "data":
		e.Data = w.Raw()
	case "data_base64":
		e.Data = w.Base64()
	}
}

// readLegacyMember reads a legacy event, whose metadata is under "context" or
// beside the data.
func (e *Event) readLegacyMember(w *jsonwalk.Walker, name []byte) {
	switch string(name) {
	case "data":
		e.Data = w.Raw()
	case "context":
		w.Object(e.readLegacyMetadata)
	default:
		e.readLegacyMetadata(w, name)
	}
}

func (e *Event) readLegacyMetadata(w *jsonwalk.Walker, name []byte) {
	switch string(name) {
	case "eventId":
		e.ID = w.String()
	case "eventType":
		e.Type = w.String()
	case "timestamp":
		e.Time = w.Time()
	case "resource":
		if !w.AtObject() {
			e.Source = w.String()
			return
		}
		w.Object(func(w *jsonwalk.Walker, name []byte) {
			if string(name) == "name" {
				e.Source = w.String()
			}
		})
	}
}
