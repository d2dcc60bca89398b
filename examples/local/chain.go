package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"path"
	"slices"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/dispatch/localrun"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/gcssource"
	"github.com/runbridge/runbridge/recordpub/pubsubsink"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/recordpub/xlsx"
	"github.com/runbridge/runbridge/state"
)

const (
	project = "local"
	region  = "europe-west1"
	bucket  = "exports"
	jobName = "print-records"
)

var quiet = slog.New(slog.DiscardHandler)

// A chain is the servers, and the publisher and service between them.
type chain struct {
	storage   *loopback.Storage
	pubsub    *loopback.PubSub
	cloudRun  *dispatchtest.CloudRun
	publisher *recordpub.Publisher
	pusher    dispatchtest.Subscription
	closers   []func() error

	results   chan dispatch.Result
	jobOutput bytes.Buffer
	last      *envelope.Message
}

func (c *chain) start(cfg *recordpub.Config) error {
	if err := c.startPublisher(cfg); err != nil {
		return err
	}
	return c.startService()
}

func (c *chain) startPublisher(cfg *recordpub.Config) (err error) {
	if c.storage, err = loopback.NewStorage(bucket); err != nil {
		return err
	}
	c.closers = append(c.closers, c.storage.Close)
	cfg.Topic.ProjectID, cfg.Topic.ID = project, cmp.Or(cfg.Topic.ID, "records")
	if c.pubsub, err = loopback.NewPubSub(project, []string{cfg.Topic.ID}); err != nil {
		return err
	}
	c.closers = append(c.closers, c.pubsub.Close)

	opts := &recordpub.Options{Readers: map[string]reader.Func{".xlsx": xlsx.Read}, Logger: quiet}
	if cfg.State != nil {
		opts.Store = state.NewMemory()
	}
	c.publisher, err = recordpub.New(cfg, pubsubsink.New(c.pubsub.Client, cfg.Topic), opts)
	return err
}

func (c *chain) startService() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.cloudRun, err = dispatchtest.NewCloudRun(dispatchtest.Job{
		Name:     path.Join("projects", project, "locations", region, "jobs", jobName),
		Command:  []string{self, "-job"},
		Template: localrun.Options{Stdout: &c.jobOutput},
	})
	if err != nil {
		return err
	}
	c.closers = append(c.closers, c.cloudRun.Close)

	dir, err := os.MkdirTemp("", "runbridge-payloads-")
	if err != nil {
		return err
	}
	c.closers = append(c.closers, func() error { return os.RemoveAll(dir) })
	payloads, err := jobenv.NewFolder(dir)
	if err != nil {
		return err
	}
	jobs, err := dispatch.NewJobs(c.cloudRun.Runner(), dispatch.JobsConfig{Project: project, Region: region, Job: jobName, Payloads: payloads, Unpaced: true})
	if err != nil {
		return err
	}

	c.results = make(chan dispatch.Result, 1)
	service := httptest.NewServer(dispatch.NewHandler(jobs.Handle, &dispatch.Options{
		Logger:   quiet,
		OnResult: func(_ context.Context, r dispatch.Result) { c.results <- r },
	}))
	c.closers = append(c.closers, func() error { service.Close(); return nil })
	c.pusher.URL, c.pusher.MaxAttempts = service.URL, 1
	return nil
}

func (c *chain) close() (err error) {
	for _, closer := range slices.Backward(c.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// carry takes one file through every hop.
func (c *chain) carry(ctx context.Context, name string, content io.Reader) error {
	event, err := c.storage.Upload(ctx, bucket, name, content)
	if err != nil {
		return err
	}
	src, err := gcssource.Event(c.storage.Client, event.Message())
	if err != nil {
		return err
	}
	fmt.Printf("bucket     %s finalized, %d bytes\n", src.URL, event.Size)

	r, runErr := c.publisher.Run(ctx, src)
	if r.Skipped != "" {
		fmt.Printf("publisher  skipped: %s\n", r.Skipped)
	} else {
		fmt.Printf("publisher  read %d: %d new, %d changed, %d unchanged, %d deleted, %d bad\n", r.Read, r.New, r.Changed, r.Unchanged, r.Deleted, r.Bad)
	}
	for _, bad := range r.BadRecords {
		fmt.Printf("publisher  bad record at %v\n", bad)
	}

	defer c.pubsub.Server.ClearMessages()
	for _, m := range c.pubsub.Server.Messages() {
		c.last = &envelope.Message{ID: m.ID, PublishTime: m.PublishTime, Data: m.Data, Attributes: m.Attributes, OrderingKey: m.OrderingKey}
		if err := c.push(ctx, c.last); err != nil {
			return err
		}
	}
	return runErr
}

// push delivers a message to the service, and waits for any job that it starts.
func (c *chain) push(ctx context.Context, m *envelope.Message) error {
	fmt.Printf("pub/sub    pushes message %s, %d bytes\n", m.ID, len(m.Data))
	delivery, err := c.pusher.Push(ctx, m)
	if err != nil {
		return err
	}
	switch result := <-c.results; {
	case result.Err != nil:
		return result.Err
	case result.Duplicate:
		fmt.Printf("service    %d: a duplicate of %s, so nothing starts\n", delivery.Statuses[0], path.Base(result.Execution))
	default:
		fmt.Printf("service    %d: started %s\n", delivery.Statuses[0], path.Base(result.Execution))
	}
	if err := c.cloudRun.Wait(); err != nil {
		return err
	}
	_, err = c.jobOutput.WriteTo(os.Stdout)
	return err
}
