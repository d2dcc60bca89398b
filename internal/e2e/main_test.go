package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/internal/testenv"
	"github.com/runbridge/runbridge/recordpub"
)

// bin holds the example programs, each under the name of its folder.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "runbridge-e2e-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(bin) }()
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin, "../../examples/...").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the examples: %v\n%s", err, out))
	}
	m.Run()
}

// command prepares an example program, which sees only the given variables. A
// Google client that they do not direct to a server finds a closed port.
func command(t *testing.T, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, name), args...)
	for _, name := range []string{"GCE_METADATA_HOST", "PUBSUB_EMULATOR_HOST", "STORAGE_EMULATOR_HOST", "DATASTORE_EMULATOR_HOST"} {
		cmd.Env = append(cmd.Env, name+"=127.0.0.1:1")
	}
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// run runs cmd, which must end with the given status.
func run(t *testing.T, status int, cmd *exec.Cmd) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Fatalf("%q ended with status %d, want %d:\n%s", cmd.Args[1:], got, status, &errs)
	}
	return out.String(), errs.String()
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%.3000s", diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// A table has a value for each id.
type table map[string]string

func newTable(rows int, value string) table {
	t := table{}
	for i := range rows {
		t[fmt.Sprint("k", i)] = value
	}
	return t
}

func (t table) csv() string {
	var b strings.Builder
	b.WriteString("id,v\n")
	for id, v := range t {
		fmt.Fprintf(&b, "%s,%s\n", id, v)
	}
	return b.String()
}

// A consumer keeps the record with the highest run number for each key.
type consumer struct {
	mu       sync.Mutex
	table    table
	runs     map[string]int64
	received int
}

func newConsumer() *consumer { return &consumer{table: table{}, runs: map[string]int64{}} }

func (c *consumer) take(t *testing.T, data []byte, attributes map[string]string) {
	batch, err := recordpub.Decode[struct{ ID, V string }](&envelope.Message{Data: data, Attributes: attributes})
	if err != nil {
		t.Error(err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range batch.Records {
		if c.received++; batch.Run < c.runs[r.ID] {
			continue
		}
		if c.runs[r.ID], c.table[r.ID] = batch.Run, r.V; batch.Deleted {
			delete(c.table, r.ID)
		}
	}
}

// drain takes the messages that the server has had since the last call.
func (c *consumer) drain(t *testing.T, server *loopback.PubSub) {
	for _, m := range server.Server.Messages() {
		c.take(t, m.Data, m.Attributes)
	}
	server.Server.ClearMessages()
}

// expect waits for so many more records and deletions, and compares the outcome.
func (c *consumer) expect(t *testing.T, records int, want table) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(records, " records"), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.received >= records
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	equal(t, records, c.received)
	equal(t, want, c.table)
	c.received = 0
}

const topic = "projects/p/topics/records"

func newPubSub(t *testing.T, interceptors ...grpc.UnaryServerInterceptor) *loopback.PubSub {
	t.Helper()
	server, err := loopback.NewPubSub("p", []string{"records"}, interceptors...)
	check(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func newStorage(t *testing.T) *loopback.Storage {
	t.Helper()
	server, err := loopback.NewStorage("exports")
	check(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func upload(t *testing.T, server *loopback.Storage, name, content string) *envelope.ObjectEvent {
	t.Helper()
	e, err := server.Upload(t.Context(), "exports", name, strings.NewReader(content))
	check(t, err)
	return e
}

// emulator starts Google's Pub/Sub emulator, and returns its address and a client.
func emulator(t *testing.T) (string, *pubsub.Client) {
	t.Helper()
	addr := testenv.PubSub(t)
	client, err := pubsub.NewClient(t.Context(), "p", loopback.GRPC(addr)...)
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return addr, client
}

// subscribe creates the topic with one subscription, which pushes if url is set.
func subscribe(t *testing.T, client *pubsub.Client, url string) *pubsub.Subscriber {
	t.Helper()
	_, err := client.TopicAdminClient.CreateTopic(t.Context(), &pubsubpb.Topic{Name: topic})
	check(t, err)
	sub, err := client.SubscriptionAdminClient.CreateSubscription(t.Context(), &pubsubpb.Subscription{
		Name: "projects/p/subscriptions/records", Topic: topic, AckDeadlineSeconds: 60, PushConfig: &pubsubpb.PushConfig{PushEndpoint: url},
	})
	check(t, err)
	return client.Subscriber(sub.GetName())
}

// serve starts an example server, and returns its URL.
func serve(t *testing.T, name string, env ...string) string {
	t.Helper()
	port := testenv.FreePort(t)
	testenv.Serve(t, command(t, append(env, "PORT="+port), name), port)
	return "http://127.0.0.1:" + port + "/"
}
