package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

// A push service. The subscription here is a stand-in that gives up after two attempts.
func ExampleNewHandler() {
	h := dispatch.NewHandler(func(ctx context.Context, m *envelope.Message) error {
		var order struct{ Total int }
		if err := m.Decode(&order); err != nil {
			return err // permanent already
		}
		if order.Total < 0 {
			return dispatch.Permanent(errors.New("a negative total"))
		}
		fmt.Println("charged", order.Total)
		return nil
	}, nil)

	sub := &dispatchtest.Subscription{Handler: h, MaxAttempts: 2}
	for _, data := range []string{`{"total": 42}`, `{"total": -1}`} {
		delivery, err := sub.Push(context.Background(), &envelope.Message{Data: []byte(data)})
		fmt.Println(delivery.Statuses, err)
	}
	// Output:
	// charged 42
	// [204] <nil>
	// [400 400] <nil>
}

// A job adapter. In a program, the runner is cloudrun.NewRunner's.
func ExampleNewJobs() {
	cloud, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: "projects/shop/locations/europe-west1/jobs/report"})
	if err != nil {
		log.Fatal(err)
	}
	defer cloud.Close()
	runner := cloud.Runner()

	jobs, err := dispatch.NewJobs(runner, dispatch.JobsConfig{Project: "shop", Region: "europe-west1"})
	if err != nil {
		log.Fatal(err)
	}
	h := dispatch.NewHandler(jobs.Handle, &dispatch.Options{AckDeadline: time.Minute})

	// The execution starts, but the reply is lost. The redelivery finds it.
	cloud.FailNext(dispatchtest.Fault{Code: codes.Unavailable, Started: true})
	sub := &dispatchtest.Subscription{Handler: h}
	delivery, err := sub.Push(context.Background(), &envelope.Message{Attributes: map[string]string{"job_name": "report"}})
	fmt.Println(delivery.Statuses, err, len(cloud.Executions()))
	// Output: [503 204] <nil> 1
}

func ExampleDedupe() {
	charge := func(_ context.Context, m *envelope.Message) error {
		fmt.Println("charged for", m.ID)
		return nil
	}
	h := dispatch.NewHandler(dispatch.Dedupe("charge", charge, nil), &dispatch.Options{
		OnResult: func(_ context.Context, r dispatch.Result) { fmt.Println(r.Outcome, r.Duplicate) },
	})

	for range 2 {
		h.Deliver(context.Background(), &envelope.Message{ID: "17"})
	}
	// Output:
	// charged for 17
	// done false
	// done true
}

func ExampleParseRoutes() {
	routes, err := dispatch.ParseRoutes([]byte(`
routes:
  - job: report
    max_tasks: 10
`))
	if err != nil {
		log.Fatal(err)
	}
	cloud, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: "projects/shop/locations/europe-west1/jobs/report"})
	if err != nil {
		log.Fatal(err)
	}
	defer cloud.Close()
	jobs, err := dispatch.NewJobs(cloud.Runner(), dispatch.JobsConfig{Project: "shop", Region: "europe-west1", Routes: routes})
	if err != nil {
		log.Fatal(err)
	}

	for _, tasks := range []string{"4", "400"} {
		started, err := jobs.Start(context.Background(), &envelope.Message{Attributes: map[string]string{"job_name": "report", "job_task_count": tasks}})
		fmt.Printf("%q %v\n", started.Execution, err)
	}
	// Output:
	// "projects/shop/locations/europe-west1/jobs/report/executions/report-1" <nil>
	// "" attribute job_task_count is not a whole number from 1 to the route's max_tasks, 10
}

func ExampleBatch() {
	cloud, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: "projects/shop/locations/europe-west1/jobs/resize"})
	if err != nil {
		log.Fatal(err)
	}
	defer cloud.Close()
	dir, err := os.MkdirTemp("", "payloads")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	payloads, err := jobenv.NewFolder(dir) // On Cloud Run: gcspayload.NewStore.
	if err != nil {
		log.Fatal(err)
	}
	runner := cloud.Runner()

	jobs, err := dispatch.NewJobs(runner, dispatch.JobsConfig{
		Project: "shop", Region: "europe-west1", Job: "resize", Payloads: payloads,
		Routes: []dispatch.Route{{Job: "resize", Batch: &dispatch.Batch{Window: 30 * time.Second, MaxMessages: 100, MaxTasks: 4}}},
	})
	if err != nil {
		log.Fatal(err)
	}

	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			if err := jobs.Handle(context.Background(), &envelope.Message{ID: fmt.Sprint(i)}); err != nil {
				log.Fatal(err)
			}
		})
	}
	wg.Wait()
	fmt.Println(len(cloud.Executions()), "execution of", cloud.Executions()[0].Tasks, "tasks")
	// Output: 1 execution of 4 tasks
}

// With nil options, a server listens on PORT and runs until SIGTERM.
func ExampleServe() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	h := dispatch.NewHandler(func(_ context.Context, m *envelope.Message) error {
		stop() // The server drains, so this delivery is still answered.
		return nil
	}, nil)

	var wg sync.WaitGroup
	wg.Go(func() {
		sub := &dispatchtest.Subscription{URL: "http://" + listener.Addr().String()}
		delivery, err := sub.Push(context.Background(), &envelope.Message{Data: []byte("hello")})
		fmt.Println(delivery.Statuses, err)
	})
	if err := dispatch.Serve(ctx, h, &dispatch.ServerOptions{Listener: listener}); err != nil {
		log.Fatal(err)
	}
	wg.Wait()
	// Output: [204] <nil>
}
