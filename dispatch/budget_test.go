package dispatch_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
)

// Twenty deliveries arrive at once, and each takes the Func two seconds.
func TestOutstandingBytesAreBounded(t *testing.T) {
	type outcome struct{ MostAtOnce, Acked, Nacked int }
	for name, tc := range map[string]struct {
		data       int
		opts       dispatch.Options
		undeclared bool
		want       outcome
	}{
		"the largest messages, by default": {data: 9_900_000, want: outcome{7, 20, 0}},
		"small ones are not counted":       {data: 40_000, opts: dispatch.Options{MaxOutstandingBytes: 1}, want: outcome{20, 20, 0}},
		"nor with no declared length":      {data: 40_000, opts: dispatch.Options{MaxOutstandingBytes: 1}, undeclared: true, want: outcome{20, 20, 0}},
		"large, with no declared length":   {data: 100_000, undeclared: true, want: outcome{6, 20, 0}},
		"waiting ends within the deadline": {data: 75_000, opts: dispatch.Options{MaxOutstandingBytes: 250_000}, want: outcome{2, 8, 12}},
		"a longer deadline":                {data: 75_000, opts: dispatch.Options{MaxOutstandingBytes: 250_000, AckDeadline: time.Minute}, want: outcome{2, 20, 0}},
		"one over the bound goes alone":    {data: 75_000, opts: dispatch.Options{MaxOutstandingBytes: 1}, want: outcome{1, 4, 16}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var got outcome
				var running int
				count := func(n *int, by int) {
					mu.Lock()
					defer mu.Unlock()
					*n += by
					got.MostAtOnce = max(got.MostAtOnce, running)
				}
				tc.opts.Logger = quiet
				h := dispatch.NewHandler(func(_ context.Context, m *envelope.Message) error {
					if len(m.Data) != tc.data {
						t.Errorf("got %d bytes", len(m.Data))
					}
					count(&running, 1)
					time.Sleep(2 * time.Second)
					count(&running, -1)
					return nil
				}, &tc.opts)

				var wg sync.WaitGroup
				data := make([]byte, tc.data)
				for i := range 20 {
					r, err := envelopetest.NewRequest(t.Context(), "/", &envelope.Message{ID: fmt.Sprint(i), Data: data}, envelopetest.Push)
					if err != nil {
						t.Fatal(err)
					}
					if tc.undeclared {
						r.ContentLength = -1
					}
					wg.Go(func() {
						w := httptest.NewRecorder()
						h.ServeHTTP(w, r)
						if n := map[int]*int{204: &got.Acked, 503: &got.Nacked}[w.Code]; n != nil {
							count(n, 1)
						}
					})
				}
				wg.Wait()
				if diff := cmp.Diff(tc.want, got); diff != "" {
					t.Errorf("-want +got:\n%s", diff)
				}
			})
		})
	}
}
