package cloudrun_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	run "cloud.google.com/go/run/apiv2"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/cloudrun"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
)

const job = "projects/shop/locations/europe-west1/jobs/report"

func ExampleNewRunner() {
	ctx := context.Background()
	cloud, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: job})
	if err != nil {
		log.Fatal(err)
	}
	defer cloud.Close()
	jobsClient, err := run.NewJobsClient(ctx, cloud.ClientOptions()...) // On Google Cloud, with no options.
	if err != nil {
		log.Fatal(err)
	}
	defer jobsClient.Close()
	executionsClient, err := run.NewExecutionsClient(ctx, cloud.ClientOptions()...)
	if err != nil {
		log.Fatal(err)
	}
	defer executionsClient.Close()

	runner := cloudrun.NewRunner(jobsClient, executionsClient)
	jobs, err := dispatch.NewJobs(runner, dispatch.JobsConfig{Project: "shop", Region: "europe-west1"})
	if err != nil {
		log.Fatal(err)
	}
	h := dispatch.NewHandler(jobs.Handle, nil)

	fmt.Println(h.Deliver(ctx, &envelope.Message{ID: "17", Attributes: map[string]string{"job_name": "report"}}).Execution)
	// Output: projects/shop/locations/europe-west1/jobs/report/executions/report-1
}

func TestOnlyAJobsClient(t *testing.T) {
	cloud, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: job})
	if err != nil {
		t.Fatal(err)
	}
	defer cloud.Close()
	client, err := run.NewJobsClient(t.Context(), cloud.ClientOptions()...)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	client.CallOptions.RunJob = []gax.CallOption{gax.WithRetry(func() gax.Retryer { return gax.OnCodes([]codes.Code{codes.Unavailable}, gax.Backoff{}) })}
	runner := cloudrun.NewRunner(client, nil)

	cloud.FailNext(dispatchtest.Fault{Code: codes.Unavailable, Started: true})
	if _, err := runner.Run(t.Context(), dispatch.RunRequest{Job: job}); err == nil || len(cloud.Executions()) != 1 {
		t.Errorf("got %v and %d executions: the client's retries must not apply", err, len(cloud.Executions()))
	}
	var last error
	for _, err := range runner.Executions(t.Context(), job) {
		last = err
	}
	if !dispatch.IsPermanent(last) {
		t.Errorf("listing gave %v, want a permanent error", last)
	}
}
