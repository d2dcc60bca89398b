// Package pull feeds a [dispatch.Handler] from a pull subscription.
package pull

import (
	"context"

	"cloud.google.com/go/pubsub/v2"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
)

// Receive gives the subscription's messages to h, and acknowledges those that h
// says to. It returns when ctx ends and the calls in progress have returned, or
// when receiving fails for good.
//
// The subscriber's ReceiveSettings bound how many calls run at once. The client
// extends ack deadlines meanwhile, so a call may wait for quota for minutes.
func Receive(ctx context.Context, sub *pubsub.Subscriber, h *dispatch.Handler) error {
	return sub.Receive(ctx, func(ctx context.Context, received *pubsub.Message) {
		m := &envelope.Message{
			ID: received.ID, PublishTime: received.PublishTime.UTC(), Data: received.Data,
			Attributes: received.Attributes, OrderingKey: received.OrderingKey, Subscription: sub.String(),
		}
		if received.DeliveryAttempt != nil {
			m.DeliveryAttempt = *received.DeliveryAttempt
		}
		if h.Deliver(ctx, m).Ack {
			received.Ack()
		} else {
			received.Nack()
		}
	})
}
