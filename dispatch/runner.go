package dispatch

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/runbridge/runbridge/jobenv"
)

// ErrNotStarted is wrapped by a [Runner]'s error when a passing cause, such as
// throttling, surely kept the execution from starting.
var ErrNotStarted = errors.New("no execution was started")

// A Runner starts executions. Package cloudrun has the one for Cloud Run, and
// package localrun one for local processes. Its methods are called concurrently.
type Runner interface {
	// Run returns the execution's name once it is accepted, without waiting for
	// it to finish, and must never retry. A permanent error, or one that wraps
	// [ErrNotStarted], says that nothing started. After any other, something may have.
	Run(ctx context.Context, req RunRequest) (execution string, err error)

	// Executions yields the job's executions, newest first. An error ends the
	// sequence, and a permanent one says that they may not be listed.
	Executions(ctx context.Context, job string) iter.Seq2[Execution, error]
}

// A RunRequest asks for one execution. A zero field keeps the job's own setting.
type RunRequest struct {
	// Job is a full name: projects/P/locations/R/jobs/J.
	Job string
	// Container takes Env and Args. A job with one container need not name it.
	Container string
	// Env is merged into the job's variables.
	Env []jobenv.Var
	// Args replaces the container's arguments unless it is nil.
	Args  []string
	Tasks int
	// Timeout is for each attempt of each task.
	Timeout time.Duration
}

// An Execution is one run of a job.
type Execution struct {
	Name    string
	Created time.Time
	// Env includes the variables of the request that started it.
	Env []jobenv.Var
}
