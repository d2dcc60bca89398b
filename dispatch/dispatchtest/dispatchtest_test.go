package dispatchtest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

const job = "projects/p/locations/r/jobs/j"

// Not every 2xx is an acknowledgement.
func ExampleSubscription() {
	answers := []int{400, 203, 307, 202}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(answers[0])
		answers = answers[1:]
	}))
	defer server.Close()

	sub := &dispatchtest.Subscription{URL: server.URL, Backoff: time.Millisecond}
	delivery, err := sub.Push(context.Background(), &envelope.Message{Data: []byte("hello")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(delivery.Statuses, delivery.Acked)
	// Output: [400 203 307 202] true
}

// A test of an adapter can read what each job would have read.
func ExampleCloudRun_Executions() {
	ctx := context.Background()
	cloud, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: "projects/shop/locations/europe-west1/jobs/report"})
	if err != nil {
		log.Fatal(err)
	}
	defer cloud.Close()
	jobs, err := dispatch.NewJobs(cloud.Runner(), dispatch.JobsConfig{Project: "shop", Region: "europe-west1", Job: "report"})
	if err != nil {
		log.Fatal(err)
	}
	if err := jobs.Handle(ctx, &envelope.Message{Data: []byte("hello")}); err != nil {
		log.Fatal(err)
	}

	for _, e := range cloud.Executions() {
		task, err := jobenv.Load(ctx, &jobenv.Options{Environ: e.Environ})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", task.Messages[0].Data)
	}
	// Output: hello
}

func TestLateAnswerIsANack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sub := &dispatchtest.Subscription{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(11 * time.Second) })}
		if d, err := sub.Push(t.Context(), new(envelope.Message)); err != nil || d.Acked || !slices.Equal(d.Statuses, make([]int, 5)) {
			t.Errorf("got %+v, %v", d, err)
		}
		time.Sleep(time.Minute)
	})
}

func TestLimitsAndQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, err := dispatchtest.NewCloudRun(dispatchtest.Job{Name: job})
		if err != nil {
			t.Fatal(err)
		}
		defer cloud.Close()
		run := func(req dispatch.RunRequest) error {
			req.Job = job
			_, err := cloud.Runner().Run(t.Context(), req)
			return err
		}
		env := func(n int, name, value string) (vars []jobenv.Var) {
			for i := range n {
				vars = append(vars, jobenv.Var{Name: fmt.Sprint(name, i), Value: value})
			}
			return vars
		}
		for i, req := range []dispatch.RunRequest{
			{Env: env(1001, "A", "")}, {Env: env(1, "A", strings.Repeat("v", 32769))}, {Env: env(1, "A=", "")}, {Env: env(1, "X_GOOGLE_", "")},
			{Env: env(1, "A", "\x00")}, {Args: make([]string, 1001)}, {Tasks: 10_001}, {Timeout: 169 * time.Hour}, {Container: "other"},
		} {
			if err := run(req); !dispatch.IsPermanent(err) {
				t.Errorf("request %d gave %v", i, err)
			}
		}

		cloud.SetQuota(2)
		if err := errors.Join(run(dispatch.RunRequest{Env: env(1000, "A", "")}), run(dispatch.RunRequest{Env: env(1, "A", strings.Repeat("v", 32768))})); err != nil {
			t.Fatal(err)
		}
		time.Sleep(59 * time.Second)
		if err := run(dispatch.RunRequest{}); !errors.Is(err, dispatch.ErrNotStarted) {
			t.Errorf("a start over the quota gave %v", err)
		}
		time.Sleep(time.Second)
		if err := run(dispatch.RunRequest{}); err != nil || len(cloud.Executions()) != 3 {
			t.Errorf("got %v and %d executions", err, len(cloud.Executions()))
		}
	})
}
