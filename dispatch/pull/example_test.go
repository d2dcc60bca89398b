package pull_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/pull"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/loopback"
)

func ExampleReceive() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	server := pstest.NewServer()
	defer server.Close()
	server.Publish("projects/shop/topics/orders", nil, nil) // This makes the topic.
	client, err := pubsub.NewClient(ctx, "shop", loopback.GRPC(server.Addr)...)
	if err == nil {
		_, err = client.SubscriptionAdminClient.CreateSubscription(ctx,
			&pubsubpb.Subscription{Name: "projects/shop/subscriptions/orders", Topic: "projects/shop/topics/orders"})
	}
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	id := server.Publish("projects/shop/topics/orders", []byte("hello"), nil)
	go func() {
		for server.Message(id).Acks == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		stop()
	}()

	var tried atomic.Bool
	h := dispatch.NewHandler(func(context.Context, *envelope.Message) error {
		if !tried.Swap(true) {
			return errors.New("the database is starting")
		}
		return nil
	}, &dispatch.Options{OnResult: func(_ context.Context, r dispatch.Result) {
		fmt.Printf("%s from %s: %s\n", r.Message.Data, r.Message.Subscription, r.Outcome)
	}})

	if err := pull.Receive(ctx, client.Subscriber("orders"), h); err != nil {
		log.Fatal(err)
	}
	// Output:
	// hello from projects/shop/subscriptions/orders: retry
	// hello from projects/shop/subscriptions/orders: done
}
