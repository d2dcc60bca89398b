package dispatch_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/state"
)

func batched(b dispatch.Batch, store *payloads) dispatch.JobsConfig {
	return dispatch.JobsConfig{Routes: []dispatch.Route{{Job: "report", AllowArgs: true, Batch: &b}}, Payloads: store}
}

// deliverAll delivers messages a millisecond apart, and returns their outcomes.
func (r *rig) deliverAll(messages ...*envelope.Message) []dispatch.Outcome {
	outcomes := make([]dispatch.Outcome, len(messages))
	var wg sync.WaitGroup
	for i, m := range messages {
		wg.Go(func() { outcomes[i] = r.handler.Deliver(r.t.Context(), m).Outcome })
		time.Sleep(time.Millisecond)
	}
	wg.Wait()
	return outcomes
}

// expectTasks checks the ids that each task of each execution reads.
func (r *rig) expectTasks(store *payloads, want ...string) {
	r.t.Helper()
	var got []string
	for _, e := range r.Executions() {
		var ids [][]string
		for i, task := range store.tasks(r.t, e) {
			ids = append(ids, nil)
			for _, m := range task {
				ids[i] = append(ids[i], m.ID)
			}
		}
		got = append(got, fmt.Sprint(ids))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBatchingPassesTheQuota(t *testing.T) {
	t.Parallel()
	for _, window := range []time.Duration{time.Second, 10 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			const perMinute = 18_500
			minutes := 2
			if raceEnabled {
				minutes = 1
			}
			store := new(payloads)
			r := newRig(t, batched(dispatch.Batch{Window: window, MaxTasks: 4}, store))
			r.SetQuota(180)
			sub := &dispatchtest.Subscription{Handler: dispatch.NewHandler(r.jobs.Handle, &dispatch.Options{Logger: quiet})}
			start := time.Now()
			var nacks atomic.Int64
			var wg sync.WaitGroup
			for i := range perMinute * minutes {
				wg.Go(func() {
					d, err := sub.Push(t.Context(), forReport(strconv.Itoa(i)))
					if nacks.Add(int64(len(d.Statuses) - 1)); err != nil || !d.Acked {
						t.Errorf("message %d: %v, %v", i, d.Statuses, err)
					}
				})
				time.Sleep(time.Minute / perMinute)
			}
			wg.Wait()

			read := map[string]int{}
			byMinute := make([]int, minutes+3)
			for _, e := range r.Executions() {
				for _, m := range slices.Concat(store.tasks(t, e)...) {
					if read[m.ID]++; read[m.ID] > 1 {
						t.Fatalf("two tasks read message %s", m.ID)
					}
					byMinute[e.Created.Sub(start)/time.Minute]++
				}
			}
			t.Logf("window %v: %v messages in each minute, %d executions, %d nacks", window, byMinute, len(r.Executions()), nacks.Load())
			if len(read) != perMinute*minutes || slices.Min(byMinute[:minutes]) < 18_000 || nacks.Load() > 0 {
				t.Errorf("%d messages were read, want %d at 18,000 a minute with no nack", len(read), perMinute*minutes)
			}
		})
	}
}

func TestBatchBounds(t *testing.T) {
	sized := func(id string, size int) *envelope.Message {
		m := forReport(id)
		m.Data = make([]byte, size)
		return m
	}
	keyed := func(id, key string, published int64) *envelope.Message {
		m := forReport(id)
		m.OrderingKey, m.PublishTime = key, time.Unix(published, 0)
		return m
	}
	for name, tc := range map[string]struct {
		batch    dispatch.Batch
		messages []*envelope.Message
		want     []string
	}{
		"most messages": {dispatch.Batch{MaxMessages: 2}, []*envelope.Message{forReport("1"), forReport("2"), forReport("3")}, []string{"[[1 2]]", "[[3]]"}},
		"most bytes":    {dispatch.Batch{MaxBytes: 1000}, []*envelope.Message{sized("1", 5000), sized("2", 400), sized("3", 400), sized("4", 400)}, []string{"[[1]]", "[[2 3]]", "[[4]]"}},
		"no idle task":  {dispatch.Batch{MaxTasks: 9}, []*envelope.Message{forReport("1"), forReport("")}, []string{"[[1] []]"}},
		"other args": {dispatch.Batch{}, []*envelope.Message{forReport("1"), forReport("2", "job_args", `["a"]`), forReport("3", "job_args", `[]`),
			forReport("4", "job_args", `[ "a" ]`), forReport("5")}, []string{"[[1 5]]", "[[2 4]]", "[[3]]"}},
		"ordering keys": {dispatch.Batch{MaxTasks: 2}, []*envelope.Message{keyed("a1", "a", 1), keyed("b1", "b", 1), keyed("a3", "a", 3), keyed("a2", "a", 2),
			keyed("a4", "a", 3), keyed("x", "", 4)}, []string{"[[a1 a2 a3 a4] [b1 x]]"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := new(payloads)
				r := newRig(t, batched(tc.batch, store))
				if got := slices.Compact(r.deliverAll(tc.messages...)); !slices.Equal(got, []dispatch.Outcome{dispatch.Done}) {
					t.Errorf("got %v", got)
				}
				r.expectTasks(store, tc.want...)
			})
		})
	}
}

func TestBadMessageSparesItsNeighbours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(payloads)
		r := newRig(t, batched(dispatch.Batch{}, store))
		got := r.deliverAll(forReport("1"), forReport("2", "k", "\xff"), forReport("3", "job_args", "["), forReport("1"), forReport("4"))
		if want := []dispatch.Outcome{dispatch.Done, dispatch.Reject, dispatch.Reject, dispatch.Retry, dispatch.Done}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		r.expectTasks(store, "[[1 4]]")
	})
}

// firstClaimStuck refuses to change the first claim that it was given.
type firstClaimStuck struct {
	state.Store
	first atomic.Value
}

func (s *firstClaimStuck) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	if key != "claims-sweep" && !s.first.CompareAndSwap(nil, key) && s.first.Load() == key {
		return state.Absent, errDown
	}
	return s.Store.Put(ctx, key, value, prev)
}

func TestMemberThatCannotKeepItsClaimIsLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(payloads)
		config := batched(dispatch.Batch{Window: 2 * time.Minute}, store)
		config.Claims = &firstClaimStuck{Store: state.NewMemory()}
		r := newRig(t, config)
		stuck, successor := forReport("1"), forReport("2")
		stuck.OrderingKey, successor.OrderingKey = "k", "k"
		if got, want := r.deliverAll(stuck, successor, forReport("3")), []dispatch.Outcome{dispatch.Retry, dispatch.Retry, dispatch.Done}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		r.expectTasks(store, "[[3]]")
	})
}

func TestAmbiguousBatchIsFoundByOneListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(payloads)
		r := newRig(t, batched(dispatch.Batch{Window: 5 * time.Second}, store))
		var messages []*envelope.Message
		for i := range 1000 {
			messages = append(messages, forReport(strconv.Itoa(i)))
		}
		r.FailNext(lostReply)
		first, second := slices.Compact(r.deliverAll(messages...)), slices.Compact(r.deliverAll(append(messages, forReport("new"))...))
		if got := fmt.Sprint(first, second, r.Calls()); got != "[retry] [done] 3" {
			t.Errorf("got the outcomes and calls %s", got)
		}
		if tasks := store.tasks(t, r.Executions()[1]); len(tasks[0]) != 1 {
			t.Errorf("the later batch has %d messages, want only the new one", len(tasks[0]))
		}
	})
}

func TestBatchStartsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, batched(dispatch.Batch{Window: 10 * time.Minute}, new(payloads)))
		start := time.Now()
		if r.expect(forReport("1"), 204, 1); time.Since(start) >= dispatch.DefaultAckDeadline {
			t.Errorf("answered after %v", time.Since(start))
		}

		// A pull receiver that stops cancels its calls.
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start = time.Now()
		if result := r.handler.Deliver(ctx, forReport("2")); !result.Ack || time.Since(start) > time.Second {
			t.Errorf("got %+v", result)
		}
	})
}

// claimCounter tells when deliveries have got as far as their claims.
type claimCounter struct {
	state.Store
	seen sync.Map
	wg   sync.WaitGroup
}

func (c *claimCounter) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	if _, seen := c.seen.LoadOrStore(key, true); !seen && key != "claims-sweep" {
		defer c.wg.Done()
	}
	return c.Store.Put(ctx, key, value, prev)
}

func TestDrainStartsBatchesAndNacksThoseWaitingForQuota(t *testing.T) {
	const elsewhere = "projects/p/locations/other/jobs/paced"
	store, claims := new(payloads), &claimCounter{Store: state.NewMemory()}
	config := batched(dispatch.Batch{Window: 9 * time.Minute}, store)
	config.Claims, config.RunsPerMinute = claims, 1
	config.Routes = append(config.Routes, dispatch.Route{Job: "paced", Region: "other"})
	r := newRig(t, config, dispatchtest.Job{Name: elsewhere})
	var h http.Handler = dispatch.NewHandler(r.jobs.Handle, &dispatch.Options{AckDeadline: 10 * time.Minute, Logger: quiet})
	url, stop := serve(t, h, 50*time.Second)

	claims.wg.Add(3)
	r.expect(message("1", "job_name", "paced"), 204, 1)
	waiting, inBatch := pushTo(url, message("2", "job_name", "paced")), pushTo(url, forReport("3"))
	claims.wg.Wait()
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	if got := []int{<-waiting, <-inBatch}; !slices.Equal(got, []int{503, 204}) {
		t.Errorf("got %v", got)
	}
	r.expectTasks(store, "[[1]]", "[[3]]")
}
