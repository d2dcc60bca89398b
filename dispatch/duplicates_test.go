package dispatch_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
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

var lostReply = dispatchtest.Fault{Code: codes.Unavailable, Started: true}

func TestWhatIsADuplicate(t *testing.T) {
	object := func(id string, change func(*envelope.ObjectEvent), pairs ...string) *envelope.Message {
		e := &envelope.ObjectEvent{Kind: envelope.ObjectFinalized, Bucket: "b", Name: "o", Generation: 1, Time: time.Unix(1e9, 0)}
		if change != nil {
			change(e)
		}
		m := e.Message()
		m.ID = id
		for key, value := range forReport(id, pairs...).Attributes {
			m.Attributes[key] = value
		}
		return m
	}
	updated := func(seconds int64) func(*envelope.ObjectEvent) {
		return func(e *envelope.ObjectEvent) { e.Kind, e.Time = envelope.ObjectMetadataUpdated, time.Unix(seconds, 0) }
	}
	with := func(data string, m *envelope.Message) *envelope.Message {
		m.Data = []byte(data)
		return m
	}
	from := func(subscription, topic string) *envelope.Message {
		m := forReport("1")
		m.Subscription, m.Topic = subscription, topic
		return m
	}
	for name, tc := range map[string]struct {
		first, second *envelope.Message
		executions    int
	}{
		"one id":                   {forReport("1"), forReport("1"), 1},
		"two ids":                  {forReport("1"), forReport("2"), 2},
		"no id":                    {forReport(""), forReport(""), 2},
		"two subscriptions":        {from("a", ""), from("b", ""), 2},
		"two topics":               {from("", "a"), from("", "b"), 2},
		"one key":                  {forReport("1", "job_dedupe_key", "k"), forReport("2", "job_dedupe_key", "k"), 1},
		"one key, two jobs":        {forReport("1", "job_dedupe_key", "k"), message("2", "job_name", "other", "job_dedupe_key", "k"), 2},
		"one object":               {object("1", nil), object("2", nil), 1},
		"two payload formats":      {object("1", nil), with("", object("2", nil)), 1},
		"two rows of one object":   {with(`{"name":"Ann"}`, object("1", nil)), with(`{"name":"Bob"}`, object("2", nil)), 2},
		"two generations":          {object("1", nil), object("2", func(e *envelope.ObjectEvent) { e.Generation++ }), 2},
		"two buckets":              {object("1", nil), object("2", func(e *envelope.ObjectEvent) { e.Bucket = "c" }), 2},
		"two kinds":                {object("1", nil), object("2", func(e *envelope.ObjectEvent) { e.Kind = envelope.ObjectDeleted }), 2},
		"one object, other args":   {object("1", nil), object("2", nil, "job_args", "[]"), 2},
		"one change of metadata":   {object("1", updated(1)), object("2", updated(1)), 1},
		"two changes of metadata":  {object("1", updated(1)), object("2", updated(2)), 2},
		"parts that join the same": {object("1", func(e *envelope.ObjectEvent) { e.Bucket, e.Name = "bo", "o" }), object("2", func(e *envelope.ObjectEvent) { e.Name = "oo" }), 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, dispatch.JobsConfig{}, dispatchtest.Job{Name: jobPrefix + "other"})
			first, second := r.handler.Deliver(t.Context(), tc.first), r.handler.Deliver(t.Context(), tc.second)
			if !first.Ack || !second.Ack || second.Duplicate != (tc.executions == 1) || len(r.Executions()) != tc.executions {
				t.Errorf("%d executions after %+v and %+v", len(r.Executions()), first, second)
			}
		})
	}
}

func TestAmbiguousStart(t *testing.T) {
	test := func(name string, f func(r *rig)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, dispatch.JobsConfig{Unpaced: true})
				r.FailNext(lostReply)
				r.expect(forReport("1", "job_dedupe_key", "k"), 503, 1)
				f(r)
			})
		})
	}
	again := forReport("1", "job_dedupe_key", "k")
	test("is found hours and pages later", func(r *rig) {
		for i := range 250 {
			time.Sleep(5 * time.Minute)
			r.expect(forReport(fmt.Sprint("other", i)), 204, i+2)
		}
		s, err := r.jobs.Start(r.t.Context(), again)
		if want := (dispatch.Started{Job: report, Execution: r.Executions()[0].Name, Duplicate: true}); err != nil || s != want {
			r.t.Errorf("got %+v, %v; want %+v", s, err, want)
		}
	})
	test("stays in doubt while listing fails", func(r *rig) {
		for _, code := range []codes.Code{codes.Internal, codes.ResourceExhausted, codes.Unauthenticated} {
			r.FailListing(code)
			r.expect(again, 503, 1)
			time.Sleep(time.Millisecond)
		}
		r.FailListing(codes.OK)
		r.expect(again, 204, 1)
	})
	test("is repeated if listing is not allowed", func(r *rig) {
		r.FailListing(codes.PermissionDenied)
		r.expect(again, 204, 2)
		r.expectLog("may be a duplicate")
		r.expectLog("run.executions.list")
	})
	test("is not mistaken for that of a key used again", func(r *rig) {
		r.expect(again, 204, 1)
		time.Sleep(dispatch.DefaultWindow + time.Second)
		r.FailNext(dispatchtest.Fault{Code: codes.Unavailable})
		r.expect(again, 503, 1)
		r.expect(again, 204, 2)
	})
}

func TestRunnerPanicLeavesDoubt(t *testing.T) {
	for _, batch := range []*dispatch.Batch{nil, {}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, dispatch.JobsConfig{})
			r = r.another(runnerFunc{r.Runner(), func(ctx context.Context, req dispatch.RunRequest) (string, error) {
				panic(fmt.Sprint(r.Runner().Run(ctx, req)))
			}}, dispatch.JobsConfig{Routes: []dispatch.Route{{Job: "report", Batch: batch}}, Payloads: new(payloads)})
			neighbour := make(chan int)
			go func() { neighbour <- push(t.Context(), r.handler, forReport("2")) }()
			if got := []int{push(t.Context(), r.handler, forReport("1")), <-neighbour}; !slices.Equal(got, []int{503, 503}) {
				t.Errorf("got %v", got)
			}
			n := len(r.Executions())
			r.expect(forReport("1"), 204, n)
			r.expect(forReport("2"), 204, n)
		})
	}
}

// flakyStore fails a write before it happens, or after.
type flakyStore struct {
	state.Store
	down      atomic.Bool
	lostReply atomic.Pointer[error]
}

func (s *flakyStore) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	if s.down.Load() {
		return state.Absent, dispatch.Permanent(errDown)
	}
	version, err := s.Store.Put(ctx, key, value, prev)
	if lost := s.lostReply.Load(); lost != nil {
		return state.Absent, *lost
	}
	return version, err
}

func TestStoreFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &flakyStore{Store: state.NewMemory()}
		r := newRig(t, dispatch.JobsConfig{Claims: store})
		store.down.Store(true)
		r.expect(forReport("1"), 503, 0)
		store.down.Store(false)

		// A conflict is what a client's own retry gets after a lost reply.
		for i, err := range []error{errDown, state.ErrConflict} {
			store.lostReply.Store(&err)
			r.expect(forReport(fmt.Sprint(i)), 204, i+1)
			r.expect(forReport(fmt.Sprint(i)), 204, i+1)
		}
		store.lostReply.Store(nil)

		// The store goes down between a start and the record of it.
		r.another(runnerFunc{r.Runner(), func(ctx context.Context, req dispatch.RunRequest) (string, error) {
			store.down.Store(true)
			return r.Runner().Run(ctx, req)
		}}, dispatch.JobsConfig{Claims: store}).expect(forReport("2"), 204, 3)
		store.down.Store(false)
		r.expect(forReport("2"), 503, 3)
		time.Sleep(time.Minute)
		r.expect(forReport("2"), 204, 3)
	})
}

// A dispatcher that was cut off from the store while it waited must not start
// what another has started meanwhile.
func TestLostLeaseIsFenced(t *testing.T) {
	for _, batch := range []*dispatch.Batch{nil, {}} {
		synctest.Test(t, func(t *testing.T) {
			shared := state.NewMemory()
			cutOff := &flakyStore{Store: shared}
			routes := []dispatch.Route{{Job: "report", Batch: batch}}
			r := newRig(t, dispatch.JobsConfig{Claims: shared, Routes: routes, Payloads: new(payloads)})
			slow := r.another(r.Runner(), dispatch.JobsConfig{Claims: cutOff, Routes: routes, Payloads: &payloads{fail: func() error {
				cutOff.down.Store(true)
				time.Sleep(2 * time.Minute)
				cutOff.down.Store(false)
				return nil
			}}})
			m := forReport("1")
			m.Data = make([]byte, 30_000)
			status := make(chan int)
			go func() { status <- push(t.Context(), slow.handler, m) }()
			time.Sleep(90 * time.Second)
			r.expect(m, 204, 1)
			if got := <-status; got != 503 || len(r.Executions()) != 1 {
				t.Errorf("the dispatcher that was cut off answered %d, leaving %d executions", got, len(r.Executions()))
			}
		})
	}
}

func TestClaimsExpireAndAreRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.NewMemory()
		r := newRig(t, dispatch.JobsConfig{Claims: store})
		claims := func() (n int) {
			synctest.Wait()
			for range store.List(t.Context(), "claims/") {
				n++
			}
			return n
		}
		r.expect(forReport("done"), 204, 1)
		r.FailNext(lostReply)
		r.expect(forReport("in doubt"), 503, 2)
		time.Sleep(dispatch.DefaultWindow - time.Second)
		r.expect(forReport("done"), 204, 2)
		r.expect(forReport("young"), 204, 3)
		if n := claims(); n != 3 {
			t.Errorf("%d claims within the window, want 3", n)
		}
		time.Sleep(13 * time.Hour)
		r.expect(forReport("young"), 204, 3)
		if n := claims(); n != 1 {
			t.Errorf("%d claims after the window, want 1", n)
		}
		r.expect(forReport("done"), 204, 4)
	})
}

func TestDedupe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		store := state.NewMemory()
		handler := func(name string) *dispatch.Handler {
			return dispatch.NewHandler(dispatch.Dedupe(name, func(ctx context.Context, _ *envelope.Message) error {
				switch calls.Add(1) {
				case 1:
					return errDown
				case 2:
					panic("broken")
				}
				time.Sleep(10 * time.Minute) // Past the ack deadline, and many leases.
				return ctx.Err()
			}, &dispatch.DedupeOptions{Claims: store}), &dispatch.Options{Logger: quiet})
		}
		sub := &dispatchtest.Subscription{Handler: handler("a"), MaxAttempts: 30}
		d, err := sub.Push(t.Context(), message("1"))
		if err != nil || !d.Acked || !slices.Equal(d.Statuses[:4], []int{503, 503, 0, 503}) || calls.Load() != 3 {
			t.Errorf("got %v, %v after %d calls", d.Statuses, err, calls.Load())
		}
		if !handler("a").Deliver(t.Context(), message("1")).Duplicate || handler("b").Deliver(t.Context(), message("1")).Duplicate {
			t.Error("a message must be a duplicate for the same name only")
		}
	})
}

func TestDefaultStoreIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("a million messages take some seconds")
	}
	name := report + "/executions/" + strings.Repeat("x", 40)
	jobs, err := dispatch.NewJobs(runnerFunc{run: func(context.Context, dispatch.RunRequest) (string, error) { return name, nil }},
		dispatch.JobsConfig{Project: "p", Region: "r", Job: "report", Unpaced: true})
	if err != nil {
		t.Fatal(err)
	}
	heapAfter := func(from, to int) uint64 {
		for i := from; i < to; i++ {
			if err := jobs.Handle(t.Context(), &envelope.Message{ID: strconv.Itoa(i)}); err != nil {
				t.Fatal(err)
			}
		}
		runtime.GC()
		runtime.GC() // Pools are emptied by the second.
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	total := 1_000_000
	if raceEnabled {
		total = 175_000
	}
	empty, full, last := heapAfter(0, 0), heapAfter(0, 125_000), heapAfter(125_000, total)
	t.Logf("the heap held %d MB when empty, %d MB when full and %d MB after %d messages", empty>>20, full>>20, last>>20, total)
	if last > full+8<<20 || last > empty+64<<20 {
		t.Error("the heap is not bounded")
	}
	if s, err := jobs.Start(t.Context(), &envelope.Message{ID: strconv.Itoa(total - 99_000)}); err != nil || !s.Duplicate {
		t.Errorf("a recent message gave %+v, %v", s, err)
	}
}
