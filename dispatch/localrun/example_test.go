package localrun_test

import (
	"context"
	"log"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/localrun"
	"github.com/runbridge/runbridge/envelope"
)

func ExampleNewRunner() {
	runner, err := localrun.NewRunner([]string{"go", "list"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	jobs, err := dispatch.NewJobs(runner, dispatch.JobsConfig{Project: "local", Region: "local"})
	if err != nil {
		log.Fatal(err)
	}
	m := &envelope.Message{Attributes: map[string]string{"job_name": "list", "job_args": `["io/fs"]`}}
	if err := jobs.Handle(context.Background(), m); err != nil {
		log.Fatal(err)
	}
	if err := runner.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output: io/fs
}
