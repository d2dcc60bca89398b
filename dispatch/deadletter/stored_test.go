package deadletter_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/deadletter"
	"github.com/runbridge/runbridge/envelope"
)

// These are the letters of the first release. Every later one must replay them.
func TestStoredLetters(t *testing.T) {
	t.Parallel()
	message := &envelope.Message{
		ID: "17", PublishTime: time.Date(2026, 3, 4, 12, 0, 0, 123e6, time.UTC), Data: []byte("hello"),
		Attributes:   map[string]string{"job_name": "j", "googclient_schemaname": "s"},
		Subscription: "projects/p/subscriptions/s", Topic: "projects/p/topics/t",
	}
	letter := map[string]string{
		"job_name": "j",
		"runbridge_reserved_googclient_schemaname": "s",
		"runbridge_dead_letter_reason":             "no such job",
		"runbridge_dead_letter_source":             `{"id":"17","publish_time":"2026-03-04T12:00:00.123Z","subscription":"projects/p/subscriptions/s","topic":"projects/p/topics/t"}`,
	}
	malformed := map[string]string{"runbridge_dead_letter_reason": "not JSON", "runbridge_dead_letter_source": `{"malformed":true}`}

	t.Run("are replayed", func(t *testing.T) {
		client, server, stop := newPubSub()
		defer stop()
		server.Publish("projects/shop/topics/dead", []byte("hello"), letter)
		server.Publish("projects/shop/topics/dead", []byte("{"), malformed)
		var mu sync.Mutex
		var got []*envelope.Message
		replayed, err := deadletter.Replay(t.Context(), client.Subscriber("dead"), func(_ context.Context, m *envelope.Message) error {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, m)
			return nil
		}, quick)
		if diff := cmp.Diff([]*envelope.Message{message}, got); err != nil || diff != "" || replayed != (deadletter.Replayed{Done: 1, Left: 1}) {
			t.Errorf("got %+v, %v: %s", replayed, err, diff)
		}
	})
	t.Run("are still written", func(t *testing.T) {
		client, server, stop := newPubSub()
		defer stop()
		if err := deadletter.NewSink(client, "dead").Keep(t.Context(), dispatch.DeadLetter{Message: message, Reason: "no such job"}); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(letter, server.Messages()[0].Attributes); diff != "" {
			t.Error(diff)
		}
	})
}
