package readme_test

import (
	"context"
	"fmt"
	"log"

	"cloud.google.com/go/pubsub/v2"
	run "cloud.google.com/go/run/apiv2"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/cloudrun"
	"github.com/runbridge/runbridge/dispatch/deadletter"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/pubsubsink"
	"github.com/runbridge/runbridge/state/filestore"
)

var _ = []any{pushHandler, jobAdapter, jobMain, filePublisher}

type Order struct{ ID string }

func save(context.Context, Order) error { return nil }

func pushHandler(ctx context.Context) error {
	h := dispatch.NewHandler(func(ctx context.Context, m *envelope.Message) error {
		var order Order
		if err := m.Decode(&order); err != nil {
			return err // Permanent, like dispatch.Permanent(err): the message is rejected.
		}
		return save(ctx, order) // nil acks, and any other error is retried.
	}, nil)
	return dispatch.Serve(ctx, h, nil) // On $PORT, until SIGTERM. h is an http.Handler.
}

func jobAdapter(ctx context.Context, jobsClient *run.JobsClient, executionsClient *run.ExecutionsClient, pubsubClient *pubsub.Client) error {
	runner := cloudrun.NewRunner(jobsClient, executionsClient)
	jobs, err := dispatch.NewJobs(runner, dispatch.JobsConfig{Project: "my-project", Region: "europe-west1"})
	if err != nil {
		return err
	}
	h := dispatch.NewHandler(jobs.Handle, &dispatch.Options{DeadLetters: deadletter.NewSink(pubsubClient, "dead")})
	return dispatch.Serve(ctx, h, nil)
}

func jobMain() {
	task, err := jobenv.Load(context.Background(), nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range task.Messages { // One, or this task's share of a batch.
		var order Order
		if err := m.Decode(&order); err != nil {
			log.Fatal(err)
		}
		fmt.Println(m.ID, order)
	}
}

func filePublisher(ctx context.Context, pubsubClient *pubsub.Client) error {
	cfg := &recordpub.Config{Topic: recordpub.Topic{ID: "people"}, State: &recordpub.State{Key: []string{"id"}}}
	store, err := filestore.New("ledger") // Or gcsstore.New, or dsstore.New.
	if err != nil {
		return err
	}
	publisher, err := recordpub.New(cfg, pubsubsink.New(pubsubClient, cfg.Topic), &recordpub.Options{Store: store})
	if err != nil {
		return err
	}
	result, err := publisher.Run(ctx, recordpub.File("people.csv"))
	fmt.Println(result.New, "new,", result.Changed, "changed")
	return err
}
