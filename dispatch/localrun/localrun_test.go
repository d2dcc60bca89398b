package localrun_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/localrun"
	"github.com/runbridge/runbridge/jobenv"
)

const job = "projects/p/locations/r/jobs/j"

// TestMain is also the task.
func TestMain(m *testing.M) {
	switch os.Getenv("LOCALRUN_TASK") {
	case "":
		m.Run()
	case "hang":
		time.Sleep(time.Hour)
	case "fail once":
		fmt.Print(os.ExpandEnv("$CLOUD_RUN_EXECUTION $CLOUD_RUN_TASK_INDEX/$CLOUD_RUN_TASK_COUNT $CLOUD_RUN_TASK_ATTEMPT"))
		time.Sleep(10 * time.Millisecond) // Half a line must wait for the rest.
		fmt.Printf(" %q\n", os.Args[1:])
		if os.Getenv("CLOUD_RUN_TASK_INDEX")+os.Getenv("CLOUD_RUN_TASK_ATTEMPT") == "10" {
			os.Exit(1)
		}
	}
}

func newRunner(t *testing.T, opts localrun.Options) *localrun.Runner {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	r, err := localrun.NewRunner([]string{os.Args[0], "entry"}, &opts)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTasks(t *testing.T) {
	var out strings.Builder
	r := newRunner(t, localrun.Options{Args: []string{"own"}, Env: []string{"LOCALRUN_TASK=hang"}, Tasks: 2, Retries: 1, Stdout: &out})
	env := []jobenv.Var{{Name: "LOCALRUN_TASK", Value: "fail once"}}
	for _, req := range []dispatch.RunRequest{{Job: job, Env: env}, {Job: job, Env: env, Tasks: 1, Args: []string{"a b; $HOME"}}, {Job: job, Env: env, Tasks: 1, Args: []string{}}} {
		if _, err := r.Run(t.Context(), req); err != nil {
			t.Fatal(err)
		}
	}
	if err := r.Wait(); err != nil {
		t.Fatal(err)
	}
	want := []string{
		`j-1 0/2 0 ["entry" "own"]` + "\n", `j-1 1/2 0 ["entry" "own"]` + "\n", `j-1 1/2 1 ["entry" "own"]` + "\n",
		`j-2 0/1 0 ["entry" "a b; $HOME"]` + "\n", `j-3 0/1 0 ["entry"]` + "\n",
	}
	if diff := cmp.Diff(want, slices.Sorted(strings.Lines(out.String()))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	var names []string
	for e := range r.Executions(t.Context(), job) {
		names = append(names, strings.TrimPrefix(e.Name, job+"/executions/"))
	}
	if !slices.Equal(names, []string{"j-3", "j-2", "j-1"}) {
		t.Errorf("listed %v", names)
	}
}

func TestTimeoutAndClose(t *testing.T) {
	r := newRunner(t, localrun.Options{Env: []string{"LOCALRUN_TASK=hang"}})
	if _, err := r.Run(t.Context(), dispatch.RunRequest{Job: job, Timeout: 50 * time.Millisecond}); err != nil {
		t.Fatal(err)
	}
	if err := r.Wait(); err == nil || !strings.Contains(err.Error(), "task 0 of j-1") {
		t.Errorf("a task past its timeout gave %v", err)
	}
	if _, err := r.Run(t.Context(), dispatch.RunRequest{Job: job}); errors.Join(err, r.Close()) != nil {
		t.Fatal(err)
	}
	if _, err := r.Run(t.Context(), dispatch.RunRequest{Job: job}); !errors.Is(err, dispatch.ErrNotStarted) {
		t.Errorf("a closed runner gave %v", err)
	}
	if _, err := localrun.NewRunner([]string{"no-such-program"}, nil); err == nil {
		t.Error("a missing program was accepted")
	}
}
