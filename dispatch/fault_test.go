package dispatch_test

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/state"
)

var faultSeed = flag.Uint64("fault-seed", 1, "seed of the fault test's messages and faults; the scheduler still varies their order")

// TestFaults runs on a simulated clock, through the real Cloud Run client.
func TestFaults(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) { playFaults(t, 200, time.Hour, nil) })
	})
	t.Run("batched", func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			playFaults(t, 2, 20*time.Minute, &dispatch.Batch{Window: 3 * time.Second, MaxTasks: 3})
		})
	})
}

// A world is three dispatchers that share a store, and what goes wrong for them.
type world struct {
	t        *testing.T
	cloud    *dispatchtest.CloudRun
	store    state.Store
	payloads payloads
	routes   []dispatch.Route
	slots    [3]atomic.Pointer[instance]

	mu      sync.Mutex
	rand    *rand.Rand
	faults  map[string]int
	letters map[string]time.Time // by id, when first kept
	acks    map[string]time.Time // by id, when first acknowledged
}

func playFaults(t *testing.T, jobCount int, span time.Duration, batch *dispatch.Batch) {
	messages := 10_000
	if raceEnabled { // The detector is ten times slower.
		messages, span = messages/5, span/5
	}
	w := &world{t: t, store: state.NewMemory(), rand: rand.New(rand.NewPCG(*faultSeed, 0)),
		faults: map[string]int{}, letters: map[string]time.Time{}, acks: map[string]time.Time{}}
	w.routes = []dispatch.Route{{Job: "deleted", Batch: batch}}
	var jobs []dispatchtest.Job
	for i := range jobCount {
		name := fmt.Sprint("job", i)
		jobs, w.routes = append(jobs, dispatchtest.Job{Name: jobPrefix + name}), append(w.routes, dispatch.Route{Job: name, Batch: batch})
	}
	w.cloud = newCloudRun(t, jobs...)
	w.cloud.FailWith(w.runFault)
	w.payloads.fail = func() error { return w.maybe("payload store down", 0.03) }
	for i := range w.slots {
		w.restart(i)
	}

	var wg sync.WaitGroup
	poison := map[string]bool{}
	for i := range messages {
		id := strconv.Itoa(i)
		job := fmt.Sprint("job", w.intN(jobCount))
		if poison[id] = w.happens("poison message", 0.02); poison[id] {
			job = []string{"", "unrouted", "deleted"}[w.intN(3)]
		}
		m := message(id, "job_name", job)
		for range 1 + w.intN(5) {
			// At once, during the first delivery, or around the end of its lease.
			delay := w.upTo([]time.Duration{1, time.Second, 2 * time.Minute}[w.intN(3)])
			wg.Go(func() { w.deliver(m, delay) })
		}
		time.Sleep(span / time.Duration(messages))
	}
	wg.Wait()
	time.Sleep(time.Hour) // For handlers that outlived their deliveries.
	synctest.Wait()       // Sleeping alone does not order their writes before our reads.

	started := map[string][]time.Time{}
	for _, e := range w.cloud.Executions() {
		for _, m := range slices.Concat(w.payloads.tasks(t, e)...) {
			if started[m.ID] = append(started[m.ID], e.Created); string(m.Data) != "data of "+m.ID || jobPrefix+m.Attributes["job_name"] != e.Job {
				t.Fatalf("%s got the message %+v", e.Name, m)
			}
		}
	}
	wrong := map[string]int{}
	for id, bad := range poison {
		ack, acked := w.acks[id]
		kept, dead := w.letters[id]
		switch {
		case len(started[id]) > 1:
			wrong["started twice"]++
		case !acked:
			wrong["never acknowledged"]++
		case bad && (!dead || kept.After(ack) || len(started[id]) > 0):
			wrong["acknowledged before it was kept"]++
		case !bad && dead:
			wrong["rejected for a passing fault"]++
		case !bad && (len(started[id]) == 0 || started[id][0].After(ack)):
			wrong["acknowledged before it was started"]++
		}
	}
	if len(wrong) > 0 {
		t.Errorf("messages that ended wrongly: %v", wrong)
	}
	for _, fault := range slices.Sorted(maps.Keys(w.faults)) {
		if t.Logf("%6d %s", w.faults[fault], fault); w.faults[fault] == 0 && !raceEnabled {
			t.Errorf("%q never happened", fault)
		}
	}
	t.Logf("%d executions, %d dead letters", len(w.cloud.Executions()), len(w.letters))
}

// deliver makes one delivery, and more only while no other was acknowledged.
func (w *world) deliver(m *envelope.Message, delay time.Duration) {
	time.Sleep(delay)
	for attempt := range 60 {
		sub := &dispatchtest.Subscription{Handler: w.slots[w.intN(len(w.slots))].Load(), MaxAttempts: 1}
		if w.happens("request cancelled", 0.05) {
			sub.AckDeadline = 1 + w.upTo(time.Second)
		}
		d, err := sub.Push(context.Background(), m)
		if err != nil {
			w.t.Error(err)
		}
		if w.note(w.acks, m.ID, d.Acked) {
			return
		}
		time.Sleep(w.upTo(100 * time.Millisecond << min(2*attempt, 10)))
	}
}

// note records the first time that something happened, and reports whether it has.
func (w *world) note(first map[string]time.Time, id string, happened bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if happened && first[id].IsZero() {
		first[id] = time.Now()
	}
	return !first[id].IsZero()
}

func (w *world) intN(n int) int { return int(w.upTo(time.Duration(n))) }

func (w *world) upTo(d time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Duration(w.rand.Int64N(int64(d)))
}

func (w *world) happens(fault string, chance float64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := 0
	if w.rand.Float64() < chance {
		n = 1
	}
	w.faults[fault] += n
	return n == 1
}

func (w *world) maybe(fault string, chance float64) error {
	if w.happens(fault, chance) {
		return errDown
	}
	return nil
}

func (w *world) runFault() dispatchtest.Fault {
	code := []codes.Code{codes.Unavailable, codes.Internal, codes.DeadlineExceeded, codes.Unknown}[w.intN(4)]
	switch {
	case w.happens("RunJob throttled", 0.03):
		return dispatchtest.Fault{Code: codes.ResourceExhausted}
	case w.happens("RunJob failed before starting", 0.04):
		return dispatchtest.Fault{Code: code}
	case w.happens("RunJob failed after starting", 0.04):
		return dispatchtest.Fault{Code: code, Started: true}
	}
	return dispatchtest.Fault{}
}

// An instance is one life of a dispatcher. It is that dispatcher's store and
// runner, so that it can die or freeze around any call to them.
type instance struct {
	*world
	slot    int
	handler http.Handler
	dead    atomic.Bool
	thaw    atomic.Int64
}

func (w *world) restart(slot int) {
	in := &instance{world: w, slot: slot}
	jobs, err := dispatch.NewJobs(in, dispatch.JobsConfig{Project: "p", Region: "r", Routes: w.routes, Claims: in, Payloads: &w.payloads, Logger: quiet})
	if err != nil {
		w.t.Fatal(err)
	}
	in.handler = dispatch.NewHandler(jobs.Handle, &dispatch.Options{DeadLetters: in, Logger: quiet})
	w.slots[slot].Store(in)
}

func (in *instance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := httptest.NewRecorder()
	if in.handler.ServeHTTP(answer, r); in.dead.Load() {
		answer.Code = http.StatusBadGateway
	}
	w.WriteHeader(answer.Code)
}

// pass lets some time go by, in which the instance may die or freeze.
func (in *instance) pass(most time.Duration) error {
	time.Sleep(in.upTo(most))
	switch {
	case in.dead.Load():
	case in.happens("dispatcher died", 0.0005) && !in.dead.Swap(true):
		in.restart(in.slot)
	case in.happens("dispatcher froze past its leases", 0.0001):
		in.thaw.Store(time.Now().Add(time.Minute + in.upTo(time.Minute)).UnixNano())
		in.restart(in.slot) // It gets no more traffic, but lives on.
	}
	if time.Sleep(time.Until(time.Unix(0, in.thaw.Load()))); in.dead.Load() {
		return errDown
	}
	return nil
}

// call makes a call that can fail before it takes effect, or after.
func (in *instance) call(what string, f func() error) error {
	if in.pass(30*time.Millisecond) != nil || in.happens(what+" failed", 0.03) {
		return errDown
	}
	err := f()
	if in.happens("a call stalled past its lease", 0.002) {
		time.Sleep(time.Minute + in.upTo(3*time.Minute))
	}
	if in.pass(30*time.Millisecond) != nil || in.happens(what+" lost its reply", 0.03) {
		return errDown
	}
	return err
}

func (in *instance) Get(ctx context.Context, key string) (value []byte, version state.Version, err error) {
	if err := in.call("store read", func() error { value, version, err = in.store.Get(ctx, key); return err }); err != nil {
		return nil, state.Absent, err
	}
	return value, version, nil
}

func (in *instance) Put(ctx context.Context, key string, value []byte, prev state.Version) (version state.Version, err error) {
	if err := in.call("store write", func() error { version, err = in.store.Put(ctx, key, value, prev); return err }); err != nil {
		return state.Absent, err
	}
	return version, nil
}

func (in *instance) Delete(ctx context.Context, key string, prev state.Version) error {
	return in.call("store write", func() error { return in.store.Delete(ctx, key, prev) })
}

func (in *instance) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return in.store.List(ctx, prefix)
}

func (in *instance) Keep(_ context.Context, letter dispatch.DeadLetter) error {
	return in.call("dead-letter sink", func() error {
		in.note(in.letters, letter.Message.ID, true)
		return nil
	})
}

func (in *instance) Run(ctx context.Context, req dispatch.RunRequest) (string, error) {
	if err := in.pass(500 * time.Millisecond); err != nil {
		return "", err
	}
	execution, err := in.cloud.Runner().Run(ctx, req)
	if err := in.pass(500 * time.Millisecond); err != nil {
		return "", err
	}
	return execution, err
}

// Executions lags, as a real listing may.
func (in *instance) Executions(ctx context.Context, job string) iter.Seq2[dispatch.Execution, error] {
	return func(yield func(dispatch.Execution, error) bool) {
		if err := in.call("listing", func() error { return nil }); err != nil {
			yield(dispatch.Execution{}, err)
			return
		}
		for e, err := range in.cloud.Runner().Executions(ctx, job) {
			if (err != nil || time.Since(e.Created) > 1500*time.Millisecond) && !yield(e, err) {
				return
			}
		}
	}
}
