package dispatch_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/state"
)

// These keys and this value are what the first release stores. Every later one
// must find them.
func TestStoredClaimsAreHonoured(t *testing.T) {
	const done = `{"state":"done","until":946771200000,"result":"projects/p/locations/r/jobs/j/executions/j-1"}`
	for key, m := range map[string]*envelope.Message{
		"claims/a5d3240f26958decfefc2d90bb0c8e25": {ID: "1", Subscription: "projects/p/subscriptions/s", Attributes: map[string]string{"job_name": "j"}},
		"claims/1952542c2b64909a61220ea5d0f70bc7": {ID: "2", Attributes: map[string]string{"job_name": "j", "job_dedupe_key": "k"}},
		"claims/2945a83d679932b00fc2461cf0d370e4": {ID: "3", Attributes: map[string]string{
			"job_name": "j", "eventType": "OBJECT_FINALIZE", "bucketId": "b", "objectId": "o", "objectGeneration": "7",
		}},
	} {
		synctest.Test(t, func(t *testing.T) { // Its clock starts a day before the claim ends.
			store := state.NewMemory()
			if _, err := store.Put(t.Context(), key, []byte(done), state.Absent); err != nil {
				t.Fatal(err)
			}
			cloudRun, err := dispatchtest.NewCloudRun()
			if err != nil {
				t.Fatal(err)
			}
			defer cloudRun.Close()
			jobs, err := dispatch.NewJobs(cloudRun.Runner(), dispatch.JobsConfig{Project: "p", Region: "r", Claims: store})
			if err != nil {
				t.Fatal(err)
			}
			if started, err := jobs.Start(t.Context(), m); err != nil || !started.Duplicate || started.Execution != "projects/p/locations/r/jobs/j/executions/j-1" {
				t.Errorf("%s: got %+v, %v", key, started, err)
			}
		})
	}
}

// A new revision inherits the unfinished claims of the one that it replaces.
func TestStoredDoubtsAreResolved(t *testing.T) {
	const job = "projects/p/locations/r/jobs/j"
	for _, value := range []string{
		`{"state":"doubt","until":946684790000,"owner":"OWNEROWNEROWNER2","token":"TOKENTOKENTOKEN2","since":946684730000}`,
		`{"state":"held","until":946684790000,"owner":"OWNEROWNEROWNER2","token":"TOKENTOKENTOKEN2","since":946684730000}`,
	} {
		synctest.Test(t, func(t *testing.T) { // Its clock starts ten seconds after "until".
			store := state.NewMemory()
			if _, err := store.Put(t.Context(), "claims/a5d3240f26958decfefc2d90bb0c8e25", []byte(value), state.Absent); err != nil {
				t.Fatal(err)
			}
			cloudRun, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: job})
			if err != nil {
				t.Fatal(err)
			}
			defer cloudRun.Close()
			earlier, err := cloudRun.Runner().Run(t.Context(), dispatch.RunRequest{
				Job: job, Env: []jobenv.Var{{Name: "RUNBRIDGE_CLAIMS", Value: "OTHEROTHEROTHER2,TOKENTOKENTOKEN2"}},
			})
			if err != nil {
				t.Fatal(err)
			}
			jobs, err := dispatch.NewJobs(cloudRun.Runner(), dispatch.JobsConfig{Project: "p", Region: "r", Job: "j", Claims: store})
			if err != nil {
				t.Fatal(err)
			}
			started, err := jobs.Start(t.Context(), &envelope.Message{ID: "1", Subscription: "projects/p/subscriptions/s"})
			if err != nil || !started.Duplicate || started.Execution != earlier {
				t.Errorf("%s: got %+v, %v", value, started, err)
			}
		})
	}
}

func TestStoredClaimOfAFuncIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.NewMemory()
		if _, err := store.Put(t.Context(), "claims/df54bab6b484695b6a527a9769ce26f5", []byte(`{"state":"done","until":946771200000}`), state.Absent); err != nil {
			t.Fatal(err)
		}
		fn := dispatch.Dedupe("charge", func(context.Context, *envelope.Message) error {
			t.Error("the work was done again")
			return nil
		}, &dispatch.DedupeOptions{Claims: store})
		if err := fn(t.Context(), &envelope.Message{ID: "1", Subscription: "projects/p/subscriptions/s"}); err != nil {
			t.Error(err)
		}
	})
}
