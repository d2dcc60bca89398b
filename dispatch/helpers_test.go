package dispatch_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
	"github.com/runbridge/runbridge/jobenv"
)

const (
	jobPrefix = "projects/p/locations/r/jobs/"
	report    = jobPrefix + "report"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	errDown = errors.New("down")
)

// message has the given id, and attributes from pairs of keys and values.
func message(id string, pairs ...string) *envelope.Message {
	m := &envelope.Message{ID: id, Data: []byte("data of " + id), Subscription: "projects/p/subscriptions/s", Attributes: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		m.Attributes[pair[0]] = pair[1]
	}
	return m
}

func forReport(id string, pairs ...string) *envelope.Message {
	return message(id, append([]string{"job_name", "report"}, pairs...)...)
}

// push delivers m once and returns the status.
func push(ctx context.Context, h http.Handler, m *envelope.Message) int {
	r, err := envelopetest.NewRequest(ctx, "/", m, envelopetest.Push)
	if err != nil {
		panic(err)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Code
}

func newCloudRun(t testing.TB, jobs ...dispatchtest.Job) *dispatchtest.CloudRun {
	t.Helper()
	cloud, err := dispatchtest.NewCloudRun(jobs...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cloud.Close(); err != nil {
			t.Error(err)
		}
	})
	return cloud
}

// A rig is a dispatcher and a Cloud Run that has the job "report".
type rig struct {
	*dispatchtest.CloudRun
	t       *testing.T
	jobs    *dispatch.Jobs
	handler *dispatch.Handler
	log     *logBuffer
}

func newRig(t *testing.T, config dispatch.JobsConfig, more ...dispatchtest.Job) *rig {
	t.Helper()
	r := &rig{t: t, CloudRun: newCloudRun(t, append([]dispatchtest.Job{{Name: report}}, more...)...)}
	return r.another(r.Runner(), config)
}

// another returns a second dispatcher on the same Cloud Run.
func (r *rig) another(runner dispatch.Runner, config dispatch.JobsConfig) *rig {
	r.t.Helper()
	log := new(logBuffer)
	config.Project, config.Region, config.Logger = "p", "r", log.logger()
	jobs, err := dispatch.NewJobs(runner, config)
	if err != nil {
		r.t.Fatal(err)
	}
	return &rig{r.CloudRun, r.t, jobs, dispatch.NewHandler(jobs.Handle, &dispatch.Options{Logger: config.Logger}), log}
}

// expect pushes m, and checks the status and the executions there have been so far.
func (r *rig) expect(m *envelope.Message, status, executions int) {
	r.t.Helper()
	if got := push(r.t.Context(), r.handler, m); got != status || len(r.Executions()) != executions {
		r.t.Fatalf("message %q: got status %d and %d executions, want %d and %d; the log:\n%s", m.ID, got, len(r.Executions()), status, executions, r.log)
	}
}

func (r *rig) expectLog(text string) {
	r.t.Helper()
	if !strings.Contains(r.log.String(), text) {
		r.t.Errorf("the log does not say %q:\n%s", text, r.log)
	}
}

type logBuffer struct {
	mu sync.Mutex
	b  strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func (l *logBuffer) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

type sinkFunc func(dispatch.DeadLetter) error

func (f sinkFunc) Keep(_ context.Context, letter dispatch.DeadLetter) error { return f(letter) }

// runnerFunc replaces a runner's Run.
type runnerFunc struct {
	dispatch.Runner
	run func(context.Context, dispatch.RunRequest) (string, error)
}

func (r runnerFunc) Run(ctx context.Context, req dispatch.RunRequest) (string, error) {
	return r.run(ctx, req)
}

// payloads is a payload store in memory.
type payloads struct {
	files sync.Map
	fail  func() error
}

func (p *payloads) Put(_ context.Context, name string, data []byte) (string, error) {
	if p.fail != nil {
		if err := p.fail(); err != nil {
			return "", err
		}
	}
	p.files.Store("test://"+name, data)
	return "test://" + name, nil
}

// tasks returns the messages that each task of e reads.
func (p *payloads) tasks(t *testing.T, e dispatchtest.Execution) [][]*envelope.Message {
	t.Helper()
	fetch := func(_ context.Context, url string) (io.ReadCloser, error) {
		data, ok := p.files.Load(url)
		if !ok {
			return nil, errors.New("not found")
		}
		return io.NopCloser(bytes.NewReader(data.([]byte))), nil
	}
	var tasks [][]*envelope.Message
	for i := range e.Tasks {
		environ := slices.Concat(e.Environ, []string{fmt.Sprint("CLOUD_RUN_TASK_INDEX=", i), fmt.Sprint("CLOUD_RUN_TASK_COUNT=", e.Tasks)})
		task, err := jobenv.Load(t.Context(), &jobenv.Options{Fetch: fetch, Environ: environ})
		if err != nil {
			t.Fatal(err)
		}
		tasks = append(tasks, task.Messages)
	}
	return tasks
}
