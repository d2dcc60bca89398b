package deadletter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/deadletter"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/loopback"
)

var quick = &deadletter.ReplayOptions{Idle: 2 * time.Second, Logger: slog.New(slog.DiscardHandler)}

// newPubSub returns a server with the topic "dead" and its subscription "dead".
func newPubSub() (client *pubsub.Client, server *pstest.Server, stop func()) {
	server = pstest.NewServer()
	large := grpc.NewServer(grpc.MaxRecvMsgSize(16 << 20)) // pstest's own takes only 4 MiB.
	pubsubpb.RegisterPublisherServer(large, &server.GServer)
	pubsubpb.RegisterSubscriberServer(large, &server.GServer)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = large.Serve(l) }()

	ctx := context.Background()
	client, err = pubsub.NewClient(ctx, "shop", loopback.GRPC(l.Addr().String())...)
	if err == nil {
		_, err = client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: "projects/shop/topics/dead"})
	}
	if err == nil {
		_, err = client.SubscriptionAdminClient.CreateSubscription(ctx, &pubsubpb.Subscription{Name: "projects/shop/subscriptions/dead", Topic: "projects/shop/topics/dead"})
	}
	if err != nil {
		log.Fatal(err)
	}
	return client, server, func() {
		_ = client.Close()
		large.Stop()
		_ = server.Close()
	}
}

func Example() {
	ctx := context.Background()
	client, _, stop := newPubSub() // In a program: pubsub.NewClient.
	defer stop()
	mended := false
	handle := func(_ context.Context, m *envelope.Message) error {
		if !mended {
			return dispatch.Permanent(errors.New("no such customer"))
		}
		fmt.Printf("handled %s: %s\n", m.ID, m.Data)
		return nil
	}

	h := dispatch.NewHandler(handle, &dispatch.Options{DeadLetters: deadletter.NewSink(client, "dead")})

	result := h.Deliver(ctx, &envelope.Message{ID: "17", Data: []byte("hello")})
	fmt.Println(result.Outcome, result.Ack)
	mended = true

	replayed, err := deadletter.Replay(ctx, client.Subscriber("dead"), handle, &deadletter.ReplayOptions{Idle: 2 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(replayed.Done, "done,", replayed.Left, "left")
	// Output:
	// reject true
	// handled 17: hello
	// 1 done, 0 left
}

func ExampleRepublish() {
	ctx := context.Background()
	client, server, stop := newPubSub() // In a program: pubsub.NewClient.
	defer stop()
	if _, err := client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: "projects/shop/topics/orders"}); err != nil {
		log.Fatal(err)
	}
	server.Publish("projects/shop/topics/dead", []byte("hello"), map[string]string{"shop": "north", deadletter.ReasonAttribute: "no such customer"})

	replayed, err := deadletter.Replay(ctx, client.Subscriber("dead"), deadletter.Republish(client, "orders"), &deadletter.ReplayOptions{Idle: 2 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	again := server.Messages()[1]
	fmt.Println(replayed.Done, again.Topic, again.Attributes)
	// Output: 1 projects/shop/topics/orders map[shop:north]
}

func attributes(n int) map[string]string {
	attrs := map[string]string{}
	for i := range n {
		attrs[fmt.Sprint("k", i)] = "v"
	}
	return attrs
}

func TestLettersAreLegalMessages(t *testing.T) {
	t.Parallel()
	client, server, stop := newPubSub()
	defer stop()
	sink := deadletter.NewSink(client, "projects/shop/topics/dead")
	for name, tc := range map[string]struct {
		m         envelope.Message
		want      map[string]string
		hasReason bool
	}{
		"empty":           {envelope.Message{}, map[string]string{}, true},
		"98 attributes":   {envelope.Message{Attributes: attributes(98)}, attributes(98), true},
		"99 attributes":   {envelope.Message{Attributes: attributes(99)}, attributes(99), false},
		"the most data":   {envelope.Message{Data: make([]byte, 9_999_900)}, map[string]string{}, false},
		"a reserved key":  {envelope.Message{Attributes: map[string]string{"googclient_schemaname": "s"}}, map[string]string{"runbridge_reserved_googclient_schemaname": "s"}, true},
		"bytes, not text": {envelope.Message{Attributes: map[string]string{"k": "\xff"}}, map[string]string{"k": `"\xff"`}, true},
	} {
		before := maps.Clone(tc.m.Attributes)
		if err := sink.Keep(t.Context(), dispatch.DeadLetter{Message: &tc.m, Reason: "x" + strings.Repeat("é", 1000)}); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		all := server.Messages()
		letter := all[len(all)-1]
		got := map[string]string{}
		maps.Copy(got, letter.Attributes)
		reason, hasReason := got[deadletter.ReasonAttribute]
		delete(got, deadletter.ReasonAttribute)
		delete(got, deadletter.SourceAttribute)
		if !maps.Equal(got, tc.want) || hasReason != tc.hasReason || len(reason) > 1024 || len(letter.Data) != len(tc.m.Data) || !maps.Equal(before, tc.m.Attributes) {
			t.Errorf("%s: the letter has %d bytes and the attributes %v", name, len(letter.Data), letter.Attributes)
		}
	}
	if err := deadletter.NewSink(client, "missing").Keep(t.Context(), dispatch.DeadLetter{Message: new(envelope.Message)}); err == nil {
		t.Error("a letter was kept in a missing topic")
	}
}

func TestLoopIsBroken(t *testing.T) {
	t.Parallel()
	client, server, stop := newPubSub()
	defer stop()
	m := &envelope.Message{Data: []byte("x")}
	for i := range 10 {
		if err := deadletter.NewSink(client, "dead").Keep(t.Context(), dispatch.DeadLetter{Message: m}); err != nil {
			return
		}
		m.Attributes = server.Messages()[i].Attributes
	}
	t.Error("a letter went round ten times")
}

func TestReplay(t *testing.T) {
	t.Parallel()
	client, server, stop := newPubSub()
	defer stop()
	sink := deadletter.NewSink(client, "dead")
	published := time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	kept := &envelope.Message{ID: "1", PublishTime: published, Data: []byte("kept"), OrderingKey: "k", Subscription: "projects/shop/subscriptions/s",
		Attributes: map[string]string{"job_name": "a", "googclient_schemaname": "s"}}
	for _, letter := range []dispatch.DeadLetter{
		{Message: kept}, {Message: kept},
		{Message: &envelope.Message{ID: "2", Data: []byte("fails")}},
		{Message: &envelope.Message{ID: "3", Data: []byte("comes back")}},
		{Message: &envelope.Message{Data: []byte("{")}, Malformed: true},
	} {
		if err := sink.Keep(t.Context(), letter); err != nil {
			t.Fatal(err)
		}
	}
	id := server.Publish("projects/shop/topics/dead", []byte("policy"), map[string]string{"job_name": "a",
		"CloudPubSubDeadLetterSourceSubscription": "s", "CloudPubSubDeadLetterSourceSubscriptionProject": "shop",
		"CloudPubSubDeadLetterSourceDeliveryCount": "5", "CloudPubSubDeadLetterSourceTopicPublishTime": "2026-03-04T12:00:00.000+00:00"})

	var mu sync.Mutex
	got := map[string][]*envelope.Message{}
	replayed, err := deadletter.Replay(t.Context(), client.Subscriber("dead"), func(ctx context.Context, m *envelope.Message) error {
		mu.Lock()
		defer mu.Unlock()
		switch got[string(m.Data)] = append(got[string(m.Data)], m); string(m.Data) {
		case "fails":
			return errors.New("again")
		case "comes back":
			return deadletter.Republish(client, "dead")(ctx, m)
		}
		return nil
	}, quick)
	if want := (deadletter.Replayed{Done: 4, Left: 3}); err != nil || replayed != want || len(got) != 4 || len(got["fails"]) != 1 || len(got["comes back"]) != 1 {
		t.Errorf("got %+v, %v, want %+v; the calls: %v", replayed, err, want, got)
	}
	policy := &envelope.Message{ID: "dead-letter-" + id, PublishTime: published, Data: []byte("policy"), Subscription: kept.Subscription, Attributes: map[string]string{"job_name": "a"}}
	if diff := cmp.Diff([]*envelope.Message{kept, policy}, append(got["kept"], got["policy"]...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	acked := 0
	for _, letter := range server.Messages() {
		acked += min(letter.Acks, 1)
	}
	if acked != 4 {
		t.Errorf("%d letters were acknowledged, want 4", acked)
	}
}

func TestReplaySaysWhenItMayHaveMissedLetters(t *testing.T) {
	t.Parallel()
	client, server, stop := newPubSub()
	defer stop()
	server.Publish("projects/shop/topics/dead", []byte("x"), nil)
	sub := client.Subscriber("dead")
	sub.ReceiveSettings.MaxOutstandingMessages = 1
	_, err := deadletter.Replay(t.Context(), sub, func(context.Context, *envelope.Message) error { return errors.New("again") }, quick)
	if err == nil || !strings.Contains(err.Error(), "ReceiveSettings") {
		t.Errorf("got %v", err)
	}
}
