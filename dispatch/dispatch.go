// Package dispatch receives Pub/Sub messages on Cloud Run, and hands them to a
// function or starts a job with them.
//
// [NewHandler] makes an HTTP handler of any [Func]. [Jobs.Handle] is the
// Func that starts Cloud Run jobs, and [Dedupe] keeps redeliveries from any
// other. [Serve] runs the server.
//
// # Delivery
//
// A Func returns nil when it is done, an error marked by [Permanent] to reject
// the message, and any other error, or panics, to have it redelivered. A
// message is acknowledged only when it was done, or was rejected and is kept in
// a [DeadLetterSink]. docs/delivery.md states the guarantees in full.
//
// This package links no Google client. The packages under it do: cloudrun
// starts executions, deadletter keeps and replays rejected messages, pull and
// cloudevent feed a [Handler] without a push subscription, and oidc verifies
// push tokens. Package localrun runs jobs as local processes, cloudlog formats
// logs for Cloud Logging, and dispatchtest stands in for Pub/Sub and Cloud Run.
package dispatch

import (
	"context"
	"time"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/permanent"
)

// A Func handles one message, which it must not change. It is called
// concurrently.
type Func func(ctx context.Context, m *envelope.Message) error

// Permanent marks err as one that a redelivery cannot mend, so that returning
// it rejects the message. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent.Wrap(err)
}

// IsPermanent reports whether err rejects a message. An error of any package
// can say so with a method Permanent() bool; the outermost that has one decides.
func IsPermanent(err error) bool { return permanent.Is(err) }

// An Outcome is what became of a delivery.
type Outcome string

const (
	// Done means that the message was handled, now or on an earlier delivery.
	Done Outcome = "done"
	// Retry means that a redelivery may succeed.
	Retry Outcome = "retry"
	// Reject means that it will not, until someone mends the cause.
	Reject Outcome = "reject"
)

// A Result describes one delivery.
type Result struct {
	Outcome Outcome
	// Ack says that the message was acknowledged: it is done, or it was rejected
	// and then kept or dropped.
	Ack bool
	// Err is the cause of a Retry or a Reject.
	Err error
	// Message is nil if the request could not be parsed.
	Message *envelope.Message
	// Duplicate says that an earlier delivery had done the work.
	Duplicate bool
	// Job and Execution are the full names that [Jobs] chose and started.
	Job, Execution string
	Elapsed        time.Duration
}

// A DeadLetter is a rejected message.
type DeadLetter struct {
	Message *envelope.Message
	Reason  string
	// Malformed says that the request could not be parsed, and that Message has
	// only its body, as data.
	Malformed bool
}

// A DeadLetterSink keeps rejected messages. Package deadletter has one for a
// Pub/Sub topic.
type DeadLetterSink interface {
	// Keep returns nil only once the letter is durably stored, for its message
	// is then acknowledged. It is called concurrently.
	Keep(ctx context.Context, letter DeadLetter) error
}
