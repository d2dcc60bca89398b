package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"

	"github.com/runbridge/runbridge/dispatch/deadletter"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/dispatch/localrun"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/internal/testenv"
	"github.com/runbridge/runbridge/state/filestore"
)

// TestMain is also the service, which saves linking it again.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SERVICE") != "" {
		main()
		return
	}
	m.Run()
}

// A service is the running program.
type service struct {
	t        *testing.T
	cmd      *exec.Cmd
	url, log string
}

func command(env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = slices.Concat(os.Environ(), []string{"BE_THE_SERVICE=1", "GORACE=halt_on_error=1", "PROJECT_ID=p", "DEFAULT_REGION=r"}, env)
	return cmd
}

func start(t *testing.T, env ...string) *service {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	port := testenv.FreePort(t)
	s := &service{t, command(append(env, "PORT="+port)...), "http://127.0.0.1:" + port, log.Name()}
	s.cmd.Stdout, s.cmd.Stderr = log, log
	testenv.Serve(t, s.cmd, port)
	return s
}

func (s *service) output() string {
	text, _ := os.ReadFile(s.log)
	return string(text)
}

func (s *service) expect(m *envelope.Message, status int) {
	s.t.Helper()
	d, err := (&dispatchtest.Subscription{URL: s.url, MaxAttempts: 1, AckDeadline: time.Minute}).Push(s.t.Context(), m)
	if err != nil || d.Statuses[0] != status {
		s.t.Errorf("got %v, %v, want %d; the log:\n%s", d.Statuses, err, status, s.output())
	}
}

// A cloud is a Cloud Run whose job "echo" is examples/job.
type cloud struct {
	*dispatchtest.CloudRun
	t       *testing.T
	setting string
	out     bytes.Buffer
}

func newCloud(t *testing.T, job string, env ...string) *cloud {
	t.Helper()
	c := &cloud{t: t}
	var err error
	c.CloudRun, err = dispatchtest.NewCloudRun(dispatchtest.Job{Name: "projects/p/locations/r/jobs/echo", Command: []string{job},
		Template: localrun.Options{Stdout: &c.out, Env: append(env, "PUBSUB_DATA=c3RhbGU=", "PUBSUB_PAYLOAD_URL=file:///stale")}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	addr, err := c.Listen()
	if err != nil {
		t.Fatal(err)
	}
	c.setting = "RUN_EMULATOR_HOST=" + addr
	return c
}

// newBucket serves gs://bucket, and returns the setting that points a program at it.
func newBucket(t *testing.T) string {
	t.Helper()
	gcs, err := loopback.NewStorage("bucket")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gcs.Close() })
	return "STORAGE_EMULATOR_HOST=" + gcs.Addr
}

type line struct {
	ID         string
	Attributes map[string]string
	Data       []byte
	Args       []string
}

// lines returns what the job has printed since the last call.
func (c *cloud) lines() (lines []line) {
	c.t.Helper()
	if err := c.Wait(); err != nil {
		c.t.Fatal(err)
	}
	for dec := json.NewDecoder(&c.out); dec.More(); {
		var l line
		if err := dec.Decode(&l); err != nil {
			c.t.Fatal(err)
		}
		lines = append(lines, l)
	}
	return lines
}

func echo(id string, size int) *envelope.Message {
	m := &envelope.Message{ID: id, Data: make([]byte, size), Attributes: map[string]string{"job_name": "echo"}}
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.Data)
	return m
}

func TestService(t *testing.T) {
	job := testenv.Build(t, "examples/job")
	for name, test := range map[string]func(*testing.T, string){
		"payloads": testPayloads, "dead letters": testDeadLetters, "shared claims": testSharedClaims, "policies": testPolicies, "drain": testDrain,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, job)
		})
	}
}

func testPayloads(t *testing.T, job string) {
	wide := &envelope.Message{ID: "wide", Attributes: map[string]string{}}
	for i := range 100 {
		wide.Attributes[fmt.Sprint("Key-", i)] = strings.Repeat("é\"", 341) + "\x00"
	}
	fitting, oversized := []*envelope.Message{echo("1", 0), echo("2", 24_576)}, []*envelope.Message{echo("3", 24_577), echo("4", 9_900_000), wide}
	storage := newBucket(t)
	c := newCloud(t, job, storage)

	s := start(t, c.setting, "JOB_NAME=echo")
	for _, m := range oversized {
		s.expect(m, 400)
	}
	if log := s.output(); c.Calls() > 0 || !strings.Contains(log, "PUBSUB_DATA would have") || !strings.Contains(log, "PUBSUB_ATTRIBUTES would have") || strings.Count(log, "limit of 32768") != 3 {
		t.Errorf("%d calls to the API, and the log:\n%s", c.Calls(), log)
	}

	for url, messages := range map[string][]*envelope.Message{"": fitting, t.TempDir(): oversized, "gs://bucket/in": oversized} {
		s := start(t, c.setting, storage, "JOB_NAME=echo", "PAYLOAD_URL="+url)
		for _, m := range messages {
			s.expect(m, 204)
			if got := c.lines(); len(got) != 1 || got[0].ID != m.ID || !bytes.Equal(got[0].Data, m.Data) || !maps.Equal(got[0].Attributes, m.Attributes) {
				t.Errorf("with the store %q, the job did not print message %s unchanged", url, m.ID)
			}
		}
	}
}

func testSharedClaims(t *testing.T, job string) {
	for name, settings := range map[string]func(*testing.T) []string{
		"folder": func(t *testing.T) []string { return []string{"STATE_URL=" + t.TempDir()} },
		"bucket": func(t *testing.T) []string { return []string{"STATE_URL=gs://bucket/state", newBucket(t)} },
		"datastore": func(t *testing.T) []string {
			return []string{"STATE_URL=datastore://p/Claims", "DATASTORE_EMULATOR_HOST=" + testenv.Datastore(t)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t, job)
			env := append(settings(t), c.setting)
			first, second := start(t, env...), start(t, env...)
			m := echo("1", 1)
			m.Attributes["job_args"] = `["-h"]`
			c.FailNext(dispatchtest.Fault{Code: codes.NotFound}, dispatchtest.Fault{Code: codes.Internal, Started: true})
			// The faults take turns with the instances. Each delivery goes on until
			// it gets past the store, which can time out on a busy machine.
			for i, s := range []*service{first, second} {
				testenv.Eventually(t, "a call to the API", func() bool {
					d, err := (&dispatchtest.Subscription{URL: s.url, MaxAttempts: 1, AckDeadline: time.Minute}).Push(t.Context(), m)
					if err != nil || d.Acked {
						t.Fatalf("got %v, %v", d.Statuses, err)
					}
					return c.Calls() > i
				})
			}
			for _, s := range []*service{first, second} {
				if d, err := (&dispatchtest.Subscription{URL: s.url, MaxAttempts: 12}).Push(t.Context(), m); err != nil || !d.Acked {
					t.Errorf("got %v, %v", d.Statuses, err)
				}
			}
			if got := c.lines(); len(got) != 1 || !slices.Equal(got[0].Args, []string{"-h"}) {
				t.Errorf("the job printed %+v", got)
			}
		})
	}
}

func testPolicies(t *testing.T, job string) {
	c, m := newCloud(t, job), echo("1", 1)
	start(t, c.setting, "ON_REJECT=drop").expect(&envelope.Message{Data: []byte("for no job")}, 204)
	start(t, c.setting, "OIDC_AUDIENCE=a", "OIDC_EMAIL=e").expect(m, 401)
}

func testDrain(t *testing.T, job string) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	routes, state := filepath.Join(t.TempDir(), "routes.yaml"), t.TempDir()
	if err := os.WriteFile(routes, []byte("routes: [{job: echo, batch: {window: 9m, max_tasks: 2}}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := start(t, "JOB_COMMAND="+job, "ROUTES="+routes, "PAYLOAD_URL="+t.TempDir(), "STATE_URL="+state, "ACK_DEADLINE=600")
	if response, err := http.Get(s.url + "/health"); err != nil || response.Body.Close() != nil || response.StatusCode != 200 {
		t.Fatalf("GET /health: %v, %v", response, err)
	}
	var wg sync.WaitGroup
	for _, id := range []string{"a", "b", "c"} {
		wg.Go(func() { s.expect(echo(id, 1), 204) })
	}
	claims, err := filestore.New(state)
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "three claims", func() bool { return len(maps.Collect(claims.List(t.Context(), "claims/"))) == 3 })
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	wg.Wait()
	testenv.Eventually(t, "the job to print three messages", func() bool { return strings.Count(s.output(), `{"id":`) == 3 })
	if log := s.output(); !strings.Contains(log, `"severity":"INFO","message":"execution started"`) || strings.Contains(log, `"ERROR"`) {
		t.Errorf("the log:\n%s", log)
	}
}

// The job is missing at first, and then deployed.
func testDeadLetters(t *testing.T, job string) {
	addr := testenv.PubSub(t)
	ctx := t.Context()
	client, err := pubsub.NewClient(ctx, "p", loopback.GRPC(addr)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	for _, route := range []string{"sink", "policy"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			check := func(_ any, err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			c := newCloud(t, job)
			var deployed atomic.Bool
			c.FailWith(func() dispatchtest.Fault {
				if deployed.Load() {
					return dispatchtest.Fault{}
				}
				return dispatchtest.Fault{Code: codes.NotFound}
			})
			topic, subs := "projects/p/topics/"+route, "projects/p/subscriptions/"+route
			push := &pubsubpb.Subscription{Name: subs, Topic: topic, AckDeadlineSeconds: 60}
			env := []string{c.setting, "PUBSUB_EMULATOR_HOST=" + addr, "DEAD_LETTER_TOPIC=sink-dead"}
			if route == "policy" {
				env, push.DeadLetterPolicy = env[:1], &pubsubpb.DeadLetterPolicy{DeadLetterTopic: topic + "-dead", MaxDeliveryAttempts: 5}
			}
			push.PushConfig = &pubsubpb.PushConfig{PushEndpoint: start(t, env...).url}
			check(client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: topic}))
			check(client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: topic + "-dead"}))
			for _, sub := range []*pubsubpb.Subscription{push, {Name: subs + "-dead", Topic: topic + "-dead"}, {Name: subs + "-watch", Topic: topic + "-dead"}} {
				check(client.SubscriptionAdminClient.CreateSubscription(ctx, sub))
			}

			m := echo("", 100)
			check(nil, deadletter.Republish(client, route)(ctx, m))
			var letter *pubsubpb.PubsubMessage
			testenv.Eventually(t, "a dead letter", func() bool {
				pulled, _ := client.SubscriptionAdminClient.Pull(ctx, &pubsubpb.PullRequest{Subscription: subs + "-watch", MaxMessages: 1})
				for _, received := range pulled.GetReceivedMessages() {
					letter = received.Message
				}
				return letter != nil
			})
			if hasReason := strings.Contains(letter.Attributes[deadletter.ReasonAttribute], "NotFound"); hasReason != (route == "sink") || len(c.Executions()) > 0 {
				t.Errorf("the letter's attributes are %v, after %d executions", letter.Attributes, len(c.Executions()))
			}

			deployed.Store(true)
			replayed, err := deadletter.Replay(ctx, client.Subscriber(route+"-dead"), deadletter.Republish(client, route), &deadletter.ReplayOptions{Idle: 3 * time.Second})
			if err != nil || replayed != (deadletter.Replayed{Done: 1}) {
				t.Fatalf("the replay gave %+v, %v", replayed, err)
			}
			testenv.Eventually(t, "an execution", func() bool { return len(c.Executions()) > 0 })
			if got := c.lines(); len(got) != 1 || !bytes.Equal(got[0].Data, m.Data) || !maps.Equal(got[0].Attributes, m.Attributes) {
				t.Errorf("the job printed %+v", got)
			}
		})
	}
}

func TestBadSettings(t *testing.T) {
	for _, setting := range []string{
		"PROJECT_ID=", "ACK_DEADLINE=soon", "ACK_DEADLINE=-1", "ACK_DEADLINE=60000", "RUNS_PER_MINUTE=-1", "ON_REJECT=keep", "OIDC_EMAIL=e", "ROUTES=missing.yaml",
		"DEAD_LETTER_TOPIC=topics/t", "PAYLOAD_URL=s3://b", "PAYLOAD_URL=mem:", "STATE_URL=redis://h", "PORT=none", "JOB_COMMAND=go",
	} {
		name, _, _ := strings.Cut(setting, "=")
		out, err := command("RUN_EMULATOR_HOST=127.0.0.1:"+testenv.FreePort(t), "PUBSUB_EMULATOR_HOST=127.0.0.1:"+testenv.FreePort(t), "PORT=none", setting).CombinedOutput()
		if err == nil || !strings.Contains(string(out), name) {
			t.Errorf("%s gave %v: %s", setting, err, out)
		}
	}
}

func TestCloudRunNeedsPayloadsThatAJobCanReach(t *testing.T) {
	t.Setenv("PROJECT_ID", "p")
	for url, ok := range map[string]bool{"my-bucket": false, "my-bucket/prefix": false, "gs://my-bucket": true, "/mnt/shared": true, "file:///mnt/shared": true} {
		t.Setenv("PAYLOAD_URL", url)
		if _, err := readSettings(); (err == nil) != ok {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
