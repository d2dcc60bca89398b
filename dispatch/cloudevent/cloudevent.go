// Package cloudevent runs a [dispatch.Handler] as a CloudEvent function:
//
//	functions.CloudEvent("Dispatch", cloudevent.Func(h))
//
// The trigger must have retries turned on, or a message whose function returns
// an error is lost.
package cloudevent

import (
	"context"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
)

// Func returns a function for Pub/Sub and Cloud Storage events. It returns nil
// exactly when h acknowledges the event.
func Func(h *dispatch.Handler) func(context.Context, event.Event) error {
	return func(ctx context.Context, e event.Event) error {
		return h.DeliverEvent(ctx, envelope.Event{ID: e.ID(), Type: e.Type(), Source: e.Source(), Time: e.Time().UTC(), Data: e.Data()})
	}
}
