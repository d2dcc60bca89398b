package pubsubsink_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/pubsubsink"
)

// start returns a server with the topic t, which asks refuse about each request.
func start(t *testing.T, config string, refuse func(*pubsubpb.PublishRequest) error) (*loopback.PubSub, *recordpub.Publisher) {
	t.Helper()
	server, err := loopback.NewPubSub("p", []string{"t"}, func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := refuse(req.(*pubsubpb.PublishRequest)); err != nil {
			return nil, err
		}
		return next(ctx, req)
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	cfg, err := recordpub.ParseConfig([]byte(config))
	if err != nil {
		t.Fatal(err)
	}
	publisher, err := recordpub.New(cfg, pubsubsink.New(server.Client, cfg.Topic), nil)
	if err != nil {
		t.Fatal(err)
	}
	return server, publisher
}

func accept(*pubsubpb.PublishRequest) error { return nil }

// rows returns a file of n records in three groups, and their bodies.
func rows(n int) (recordpub.Source, []string) {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprintf(`{"id":"%05d","group":"%d"}`, i, i%3)
	}
	return recordpub.Reader("rows.jsonl", strings.NewReader(strings.Join(bodies, "\n"))), bodies
}

func TestFailedRequestIsSentByTheNextRun(t *testing.T) {
	for name, ordering := range map[string]string{"unordered": "", "one key": "all", "three keys": "${group}"} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			server, publisher := start(t,
				"topic: {id: t, ordering_key: '"+ordering+"', batch_settings: {max_messages: 10}}\nstate: {type: memory, property: id}",
				func(req *pubsubpb.PublishRequest) error {
					if len(req.GetMessages()) > 10 {
						t.Errorf("a request has %d messages", len(req.GetMessages()))
					}
					if requests.Add(1) == 5 {
						return status.Error(codes.PermissionDenied, "no")
					}
					return nil
				})
			src, want := rows(300)
			_, err := publisher.Run(t.Context(), src)
			if err == nil || permanent.Is(err) || !strings.Contains(err.Error(), "roles/pubsub.publisher") {
				t.Fatalf("want an error to retry that names the role, got %v", err)
			}
			src, _ = rows(300)
			if _, err := publisher.Run(t.Context(), src); err != nil {
				t.Fatal(err)
			}

			// No record first arrives before an earlier one with its ordering key.
			var got []string
			newest := map[string]string{}
			for _, m := range server.Server.Messages() {
				if body := string(m.Data); !slices.Contains(got, body) {
					if got = append(got, body); ordering != "" && body < newest[m.OrderingKey] {
						t.Errorf("%s came after %s", body, newest[m.OrderingKey])
					}
					newest[m.OrderingKey] = body
				}
			}
			if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestLargestMessageIsAccepted(t *testing.T) {
	server, publisher := start(t, "topic: {id: t, batch_size: 100000, ordering_key: k, attributes: {a: "+strings.Repeat("x", 1024)+"}}", accept)
	record := `{"v":"` + strings.Repeat("x", 991) + "\"}\n"
	src := recordpub.Reader("a.jsonl", strings.NewReader(strings.Repeat(record, 11_000)))
	src.URL, src.EventID = strings.Repeat("\xffé", 2000), strings.Repeat("\x01", 2000)
	if res, err := publisher.Run(t.Context(), src); err != nil || res.Published != 11_000 {
		t.Fatalf("got %+v, %v", res, err)
	}
	if messages := server.Server.Messages(); len(messages) != 2 || len(messages[0].Data) < 9_950_000 {
		t.Errorf("got %d messages, the first of %d bytes", len(messages), len(messages[0].Data))
	}
}

func TestMissingTopic(t *testing.T) {
	_, publisher := start(t, "topic: {id: projects/other/topics/t}", accept)
	src, _ := rows(1)
	if _, err := publisher.Run(t.Context(), src); err == nil || !strings.Contains(err.Error(), "projects/other/topics/t") || !strings.Contains(err.Error(), "topic.id") {
		t.Errorf("got %v", err)
	}
}

func ExampleNew() {
	server, err := loopback.NewPubSub("my-project", []string{"parts"}) // In production, use pubsub.NewClient.
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	cfg := &recordpub.Config{Topic: recordpub.Topic{ID: "parts"}}
	publisher, err := recordpub.New(cfg, pubsubsink.New(server.Client, cfg.Topic), nil)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := publisher.Run(context.Background(), recordpub.Reader("parts.csv", strings.NewReader("id,bin\nnut,A\n"))); err != nil {
		log.Fatal(err)
	}
	for _, m := range server.Server.Messages() {
		fmt.Printf("%s %s\n", m.Attributes["runbridge_change"], m.Data)
	}
	// Output: upsert {"id":"nut","bin":"A"}
}
