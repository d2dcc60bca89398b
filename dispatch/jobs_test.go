package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc/codes"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/dispatch/localrun"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

func TestRouting(t *testing.T) {
	const far, sidecars = "projects/q/locations/far/jobs/far", jobPrefix + "sidecars"
	open := dispatch.JobsConfig{}
	routed := dispatch.JobsConfig{Routes: []dispatch.Route{
		{Job: "report", AllowArgs: true, MaxTasks: 5, MaxTimeout: time.Hour},
		{Job: "far", Project: "q", Region: "far", Require: []string{"tenant"}},
		{Job: "sidecars", Container: "main", When: map[string]string{"bucketId": "in"}, Tasks: 4, Timeout: time.Minute},
	}}
	fixed := dispatch.JobsConfig{Job: "report"}
	type run = dispatchtest.Execution
	own := []string{"own"}
	for _, tc := range []struct {
		config dispatch.JobsConfig
		m      *envelope.Message
		want   run
		reject string
	}{
		{config: open, m: forReport("1"), want: run{Job: report, Args: own, Tasks: 2}},
		{config: open, m: forReport("1", "job_args", `["a b","$(X)"]`), want: run{Job: report, Args: []string{"a b", "$(X)"}, Tasks: 2}},
		{config: open, m: forReport("1", "job_args", `[]`), want: run{Job: report, Args: []string{}, Tasks: 2}},
		{config: open, m: forReport("1", "job_region", "other"), want: run{Job: "projects/p/locations/other/jobs/report", Tasks: 1}},
		{config: open, m: message("1"), reject: "no attribute job_name"},
		{config: open, m: message("1", "job_name", "../secret"), reject: "not a job's short name"},
		{config: open, m: message("1", "job_name", "secret\n"), reject: "not a job's short name"},
		{config: open, m: forReport("1", "job_region", "r/jobs/secret"), reject: "job_region is not"},
		{config: open, m: forReport("1", "job_args", `["secret"`), reject: "gcloud splits"},
		{config: open, m: forReport("1", "job_task_count", "2"), reject: "max_tasks"},
		{config: open, m: forReport("1", "job_timeout", "2s"), reject: "max_timeout"},
		{config: open, m: &envelope.Message{Data: make([]byte, 24_577), Attributes: map[string]string{"job_name": "report"}}, reject: "PUBSUB_DATA would have 32772 bytes, over Cloud Run's limit of 32768"},

		{config: routed, m: forReport("1", "job_task_count", "5", "job_timeout", "90", "job_region", "r"), want: run{Job: report, Args: own, Tasks: 5, Timeout: 90 * time.Second}},
		{config: routed, m: message("1", "job_name", "far", "tenant", "a"), want: run{Job: far, Tasks: 1}},
		{config: routed, m: message("1", "bucketId", "in"), want: run{Job: sidecars, Tasks: 4, Timeout: time.Minute}},
		{config: routed, m: message("1", "bucketId", "secret"), reject: "no attribute job_name"},
		{config: routed, m: message("1", "job_name", "other"), reject: "no route"},
		{config: routed, m: message("1", "job_name", "far"), reject: "requires the attribute"},
		{config: routed, m: message("1", "job_name", "sidecars", "job_args", `["secret"]`), reject: "allow_args"},
		{config: routed, m: forReport("1", "job_region", "other"), reject: "is in r"},
		{config: routed, m: forReport("1", "job_task_count", "6"), reject: "max_tasks, 5"},
		{config: routed, m: forReport("1", "job_task_count", "0"), reject: "max_tasks, 5"},
		{config: routed, m: forReport("1", "job_timeout", "61m"), reject: "max_timeout, 1h"},
		{config: routed, m: forReport("1", "job_timeout", "secret"), reject: "max_timeout, 1h"},

		{config: fixed, m: message("1", "job_name", "far", "job_region", "!", "job_args", "[", "job_task_count", "9"), want: run{Job: report, Args: own, Tasks: 2}},
		{config: dispatch.JobsConfig{Job: "sidecars", Routes: routed.Routes}, m: forReport("1"), want: run{Job: sidecars, Tasks: 4, Timeout: time.Minute}},
	} {
		t.Run(fmt.Sprint(tc.m.Attributes), func(t *testing.T) {
			r := newRig(t, tc.config,
				dispatchtest.Job{Name: report, Template: localrun.Options{Args: own, Tasks: 2}}, dispatchtest.Job{Name: far},
				dispatchtest.Job{Name: sidecars, Container: "main"}, dispatchtest.Job{Name: "projects/p/locations/other/jobs/report"})
			if tc.reject != "" {
				r.expect(tc.m, 400, 0)
				if r.expectLog(tc.reject); r.Calls() > 0 {
					t.Error("the API was called")
				}
			} else {
				r.expect(tc.m, 204, 1)
				got := r.Executions()[0]
				if diff := cmp.Diff(tc.want, got, cmpopts.IgnoreFields(got, "Name", "Created", "Environ")); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
				if diff := cmp.Diff(tc.m, new(payloads).tasks(t, got)[0][0]); diff != "" {
					t.Errorf("(-published +read):\n%s", diff)
				}
				r.expectLog(got.Name)
			}
			if log := r.log.String(); strings.Contains(log, "secret") || strings.Contains(log, "data of") {
				t.Errorf("the log has a value:\n%s", log)
			}
		})
	}
}

func TestRouteChoosesVariables(t *testing.T) {
	r := newRig(t, dispatch.JobsConfig{Routes: []dispatch.Route{{Job: "report", Variables: jobenv.NullstoneVariables}}})
	r.expect(forReport("1"), 204, 1)
	if env := strings.Join(r.Executions()[0].Environ, "\n"); strings.Contains(env, "PUBSUB_DATA=") || !strings.Contains(env, "PUBSUB_MESSAGE=") {
		t.Errorf("got\n%s", env)
	}
}

func TestRunJobErrors(t *testing.T) {
	for code, want := range map[codes.Code]struct {
		status int
		log    string
		search bool
	}{
		codes.NotFound:           {400, "check the job's name", false},
		codes.PermissionDenied:   {400, "roles/run.jobsExecutorWithOverrides", false},
		codes.InvalidArgument:    {400, "check the route", false},
		codes.FailedPrecondition: {400, "not ready", false},
		codes.Unauthenticated:    {400, "credentials", false},
		codes.ResourceExhausted:  {503, "quota", false},
		codes.Unavailable:        {503, "may have started", true},
		codes.Internal:           {503, "may have started", true},
		codes.Aborted:            {503, "may have started", true},
		codes.DeadlineExceeded:   {503, "may have started", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, dispatch.JobsConfig{})
			r.FailNext(dispatchtest.Fault{Code: code})
			r.expect(forReport("1"), want.status, 0)
			if r.expectLog(want.log); r.Calls() != 1 {
				t.Errorf("%v: %d calls, want no retry in process", code, r.Calls())
			}
			// The claim is free at once, as a replay under the same id needs.
			r.expect(forReport("1"), 204, 1)
			if searched := r.Calls() == 3; searched != want.search {
				t.Errorf("%v: searched executions: %t", code, searched)
			}
		})
	}
}

func TestSentStartOutlivesItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, dispatch.JobsConfig{})
		ctx, cancel := context.WithCancel(t.Context())
		r = r.another(runnerFunc{r.Runner(), func(ctx context.Context, req dispatch.RunRequest) (string, error) {
			cancel()
			return r.Runner().Run(ctx, req)
		}}, dispatch.JobsConfig{})
		first, err := r.jobs.Start(ctx, forReport("1"))
		if err != nil {
			t.Fatal(err)
		}
		again, err := r.jobs.Start(t.Context(), forReport("1"))
		if want := (dispatch.Started{Job: report, Execution: first.Execution, Duplicate: true}); err != nil || again != want || r.Calls() != 1 {
			t.Errorf("got %+v, %v after %d calls; want %+v from the store", again, err, r.Calls(), want)
		}
	})
}

func TestPacing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, dispatch.JobsConfig{RunsPerMinute: 60}, dispatchtest.Job{Name: "projects/p/locations/other/jobs/report"})
		h := dispatch.NewHandler(r.jobs.Handle, &dispatch.Options{AckDeadline: 30 * time.Second, Logger: quiet})
		start := time.Now()
		statuses := make([]int, 100)
		var wg sync.WaitGroup
		for i := range statuses {
			wg.Go(func() { statuses[i] = push(t.Context(), h, forReport(fmt.Sprint(i))) })
		}
		wg.Wait()
		// A minute's burst, then one a second until 5 s before the deadline.
		if n := len(r.Executions()); n < 84 || n > 85 || time.Since(start) > 25*time.Second {
			t.Fatalf("%d executions in %v", n, time.Since(start))
		}
		n, waited := len(r.Executions()), time.Now()
		r.expect(forReport("0", "job_region", "other"), 204, n+1)
		r.expect(forReport(fmt.Sprint(slices.Index(statuses, 204))), 204, n+1)
		if time.Since(waited) > 0 {
			t.Error("another region, or a duplicate, waited for quota")
		}
		r.expect(forReport(fmt.Sprint(slices.Index(statuses, 503))), 204, n+2)
	})
}

// A backlog that is pulled or replayed has no push request waiting for it.
func TestBacklogWaitsForQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, dispatch.JobsConfig{})
		var wg sync.WaitGroup
		for i := range 500 {
			wg.Go(func() {
				pulled := r.handler.Deliver(t.Context(), forReport(fmt.Sprint("pulled", i)))
				if err := errors.Join(pulled.Err, r.jobs.Handle(t.Context(), forReport(fmt.Sprint("replayed", i)))); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	})
}

func TestBadConfig(t *testing.T) {
	store := new(payloads)
	route := func(r dispatch.Route) dispatch.JobsConfig {
		r.Job = "a"
		return dispatch.JobsConfig{Project: "p", Region: "r", Routes: []dispatch.Route{r}, Payloads: store}
	}
	for want, config := range map[string]dispatch.JobsConfig{
		`project ""`:           {},
		`region "R"`:           {Project: "p", Region: "R"},
		`region ""`:            {Project: "p", Job: "a"},
		"short name":           {Project: "p", Region: "r", Job: report},
		"not among the routes": {Project: "p", Region: "r", Job: "b", Routes: []dispatch.Route{{Job: "a"}}},
		"two routes":           {Project: "p", Region: "r", Routes: []dispatch.Route{{Job: "a"}, {Job: "a"}}},
		"needs a payload":      {Project: "p", Region: "r", Routes: []dispatch.Route{{Job: "a", Batch: new(dispatch.Batch)}}},
		"negative":             {Project: "p", RunsPerMinute: -1},
		`variables is "all"`:   route(dispatch.Route{Variables: "all"}),
		"max_tasks is 10001":   route(dispatch.Route{MaxTasks: 10_001}),
		"batch.max_messages":   route(dispatch.Route{Batch: &dispatch.Batch{MaxMessages: 1001}}),
		"in place of tasks":    route(dispatch.Route{Tasks: 2, Batch: new(dispatch.Batch)}),
	} {
		if _, err := dispatch.NewJobs(runnerFunc{}, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseRoutes(t *testing.T) {
	got, err := dispatch.ParseRoutes([]byte("\ufeff" + strings.ReplaceAll(`---
routes:
  - job: a
    when: {bucketId: in}
    project: q
    region: far
    container: main
    variables: nullstone
    require: [tenant]
    tasks: 2
    timeout: 600
    allow_args: true
    max_tasks: 3
    max_timeout: 1h
  - {job: b, variables: both, batch: {window: 0.5, max_messages: 4, max_bytes: 5, max_tasks: 6}}
---
`, "\n", "\r\n")))
	want := []dispatch.Route{
		{Job: "a", When: map[string]string{"bucketId": "in"}, Project: "q", Region: "far", Container: "main", Variables: jobenv.NullstoneVariables,
			Require: []string{"tenant"}, Tasks: 2, Timeout: 10 * time.Minute, AllowArgs: true, MaxTasks: 3, MaxTimeout: time.Hour},
		{Job: "b", Batch: &dispatch.Batch{Window: time.Second / 2, MaxMessages: 4, MaxBytes: 5, MaxTasks: 6}},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}

	for text, want := range map[string]string{
		"":                                        "no routes",
		"routes: []":                              "no routes",
		"routes:\n- job: a\n  alow_args: true":    `line 3: routes: unknown key "alow_args"`,
		"routes:\n- job: a\n  timeout: soon":      "line 3: routes.timeout",
		"routes:\n- job: a\n  timeout: [1]":       "line 3: routes.timeout",
		"routes:\n- job: a\n- region: r":          `line 3: routes: the key "job"`,
		"routes: [{job: a}]\n---\nroutes: [{}]\n": "one YAML document",
		"routes: [{job: a}]\n---\n[":              "one YAML document",
	} {
		if _, err := dispatch.ParseRoutes([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestRoutesInTheManual(t *testing.T) {
	page, err := os.ReadFile("../docs/dispatch.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(page), "```yaml")
	text, _, _ = strings.Cut(text, "```")
	routes, err := dispatch.ParseRoutes([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, dispatch.JobsConfig{Routes: routes, Payloads: new(payloads)}, dispatchtest.Job{Name: jobPrefix + "publish"})
	r.expect((&envelope.ObjectEvent{Kind: envelope.ObjectFinalized, Bucket: "exports", Name: "a.csv", Generation: 1}).Message(), 204, 1)
	if tasks := r.Executions()[0].Tasks; tasks != 4 {
		t.Errorf("a notification started %d tasks, want 4", tasks)
	}
}
