// Service is a Cloud Run service that starts a Cloud Run job for each Pub/Sub
// message pushed to it. Run it with -h for its settings.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"

	"cloud.google.com/go/pubsub/v2"
	run "cloud.google.com/go/run/apiv2"
	"cloud.google.com/go/storage"
	"google.golang.org/api/option"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/cloudlog"
	"github.com/runbridge/runbridge/dispatch/cloudrun"
	"github.com/runbridge/runbridge/dispatch/deadletter"
	"github.com/runbridge/runbridge/dispatch/localrun"
	"github.com/runbridge/runbridge/dispatch/oidc"
	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/jobenv/gcspayload"
	"github.com/runbridge/runbridge/state/stores"
)

func main() {
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	slog.SetDefault(slog.New(cloudlog.NewHandler(os.Stderr, nil)))
	s, err := readSettings()
	if err != nil {
		slog.Error("bad settings: see -h", "error", err)
		os.Exit(2)
	}
	if err := serve(context.Background(), s); err != nil {
		slog.Error("the service failed", "error", err)
		os.Exit(1)
	}
}

// serve leaves its clients to end with the process.
func serve(ctx context.Context, s *settings) (err error) {
	if s.jobs.Payloads, err = openPayloads(ctx, s.payloadURL); err != nil {
		return fmt.Errorf("PAYLOAD_URL: %w", err)
	}
	if s.stateURL != "" {
		if s.jobs.Claims, err = stores.Open(ctx, s.stateURL); err != nil {
			return fmt.Errorf("STATE_URL: %w", err)
		}
	}
	if s.deadLetterTopic != "" {
		client, err := pubsub.NewClient(ctx, s.jobs.Project)
		if err != nil {
			return fmt.Errorf("DEAD_LETTER_TOPIC: %w", err)
		}
		s.handler.DeadLetters = deadletter.NewSink(client, s.deadLetterTopic)
	}
	runner, err := newRunner(ctx, s)
	if err != nil {
		return err
	}
	jobs, err := dispatch.NewJobs(runner, s.jobs)
	if err != nil {
		return err
	}

	var h http.Handler = dispatch.NewHandler(jobs.Handle, &s.handler)
	if s.oidcAudience != "" {
		if h, err = oidc.Require(h, s.oidcAudience, s.oidcEmail, nil); err != nil {
			return err
		}
	}
	err = dispatch.Serve(ctx, h, nil)
	if local, ok := runner.(*localrun.Runner); ok {
		_ = local.Wait() // Their messages are acknowledged, so they must finish. Failures are logged.
	}
	return err
}

func openPayloads(ctx context.Context, url string) (jobenv.PayloadStore, error) {
	switch {
	case url == "":
		return nil, nil
	case !strings.HasPrefix(url, "gs://"):
		return jobenv.NewFolder(url)
	}
	client, err := storage.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	return gcspayload.NewStore(client, url)
}

func newRunner(ctx context.Context, s *settings) (dispatch.Runner, error) {
	if len(s.command) > 0 {
		return localrun.NewRunner(s.command, nil)
	}
	var opts []option.ClientOption
	if s.runEmulator != "" {
		opts = cloudrun.EmulatorOptions(s.runEmulator)
	}
	jobs, err := run.NewJobsClient(ctx, opts...)
	if err != nil {
		return nil, fmt.Errorf("%w (without an account, set JOB_COMMAND or RUN_EMULATOR_HOST)", err)
	}
	executions, err := run.NewExecutionsClient(ctx, opts...)
	return cloudrun.NewRunner(jobs, executions), err
}
