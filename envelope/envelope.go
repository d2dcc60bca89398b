// Package envelope turns the requests that Pub/Sub, Eventarc and Cloud Functions
// send into one type, [Message]. Package envelopetest builds such requests.
//
// [Parse] reads an HTTP request, whichever way it came. [ParseEvent] reads an
// event that a functions framework has already taken apart. A Cloud Storage
// event becomes the message that a bucket notification would have been, so
// [Message.ObjectEvent] serves however the event travelled.
//
// Unknown fields are ignored. The package does not authenticate anything.
package envelope

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A Message is one delivery of a Pub/Sub message. A field that the form of
// delivery does not carry is zero.
type Message struct {
	// ID is unique within a topic, and the same on every redelivery.
	ID          string
	PublishTime time.Time
	Data        []byte
	Attributes  map[string]string
	OrderingKey string
	// DeliveryAttempt counts from 1. Pub/Sub gives it only on a subscription
	// with a dead-letter policy.
	DeliveryAttempt int
	// Subscription is a full name: projects/P/subscriptions/S.
	Subscription string
	// Topic is a full name: projects/P/topics/T. A push does not carry it.
	Topic string
}

// Decode reads the message's data into v as [json.Unmarshal] does. Its error is
// an [*Error], so a handler that returns it rejects the message. The error's
// text is fit for a log, for it quotes no value; [errors.As] reaches the
// decoder's own error, which may.
func (m *Message) Decode(v any) error {
	if err := json.Unmarshal(m.Data, v); err != nil {
		return &Error{Err: fmt.Errorf("the data of message %.200q: %w", m.ID, decodeError{err})}
	}
	return nil
}

// A decodeError words an error of [json.Unmarshal] without the data.
type decodeError struct{ cause error }

func (e decodeError) Unwrap() error { return e.cause }

func (e decodeError) Error() string {
	if syntax, ok := errors.AsType[*json.SyntaxError](e.cause); ok {
		return fmt.Sprintf("invalid JSON at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](e.cause); ok {
		kindOnly := *mismatch
		kindOnly.Value, _, _ = strings.Cut(mismatch.Value, " ") // As in "number 1.5".
		return kindOnly.Error()
	}
	if misuse, ok := errors.AsType[*json.InvalidUnmarshalError](e.cause); ok {
		return misuse.Error()
	}
	return fmt.Sprintf("a value is not in the form that its Go type reads (%T)", e.cause)
}

// An Error reports input that is malformed, and will be on every redelivery.
type Error struct {
	// Body is the input that could not be parsed, so that it can be kept. It is
	// nil where there is a parsed message to keep, and after [ErrTooLarge].
	Body []byte
	Err  error
}

func (e *Error) Error() string { return "envelope: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Permanent reports that a retry cannot mend the error.
func (e *Error) Permanent() bool { return true }
