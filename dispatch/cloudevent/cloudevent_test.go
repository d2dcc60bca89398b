package cloudevent_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/cloudevent"
	"github.com/runbridge/runbridge/envelope"
)

func published(data string) event.Event {
	e := event.New()
	e.SetID("17")
	e.SetType("google.cloud.pubsub.topic.v1.messagePublished")
	e.SetSource("//pubsub.googleapis.com/projects/shop/topics/orders")
	e.DataEncoded = []byte(data)
	return e
}

func ExampleFunc() {
	h := dispatch.NewHandler(func(_ context.Context, m *envelope.Message) error {
		fmt.Printf("%s from %s: %s\n", m.ID, m.Topic, m.Data)
		return nil
	}, nil)
	fn := cloudevent.Func(h) // for functions.CloudEvent

	if err := fn(context.Background(), published(`{"message": {"data": "aGVsbG8="}}`)); err != nil {
		log.Fatal(err)
	}
	// Output: 17 from projects/shop/topics/orders: hello
}

type sink struct{ err error }

func (s sink) Keep(context.Context, dispatch.DeadLetter) error { return s.err }

func TestNilOnlyWhenDoneOrKept(t *testing.T) {
	down := errors.New("down")
	for name, tc := range map[string]struct {
		data string
		err  error
		sink dispatch.DeadLetterSink
		ack  bool
	}{
		"retry":               {`{"message":{}}`, down, sink{}, false},
		"reject":              {`{"message":{}}`, dispatch.Permanent(down), nil, false},
		"reject, kept":        {`{"message":{}}`, dispatch.Permanent(down), sink{}, true},
		"reject, sink broken": {`{"message":{}}`, dispatch.Permanent(down), sink{down}, false},
		"malformed":           {`{`, nil, nil, false},
		"malformed, kept":     {`{`, nil, sink{}, true},
	} {
		h := dispatch.NewHandler(func(context.Context, *envelope.Message) error { return tc.err },
			&dispatch.Options{DeadLetters: tc.sink, Logger: slog.New(slog.DiscardHandler)})
		if err := cloudevent.Func(h)(t.Context(), published(tc.data)); (err == nil) != tc.ack {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
