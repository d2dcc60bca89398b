package dispatch_test

import (
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
)

func TestNoDeliveryWaitsLongerThanPubSubWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloudRun, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: "projects/p/locations/r/jobs/j"})
		if err != nil {
			t.Fatal(err)
		}
		defer cloudRun.Close()
		jobs, err := dispatch.NewJobs(cloudRun.Runner(), dispatch.JobsConfig{Project: "p", Region: "r", Job: "j", RunsPerMinute: 1})
		if err != nil {
			t.Fatal(err)
		}
		h := dispatch.NewHandler(jobs.Handle, &dispatch.Options{AckDeadline: time.Hour, Logger: slog.New(slog.DiscardHandler)})
		var wg sync.WaitGroup
		for range 15 {
			wg.Go(func() {
				if r := h.Deliver(t.Context(), new(envelope.Message)); r.Elapsed > 10*time.Minute {
					t.Errorf("a delivery took %v", r.Elapsed)
				}
			})
		}
		wg.Wait()
	})
}
