// Package localrun runs a job's tasks as local processes, for development. They
// get the variables that Cloud Run would give them, on top of this process's own.
package localrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/jobenv"
)

// remembered is how many executions are listed, as on Cloud Run.
const remembered = 1000

// Options is what a job's template would say. A nil *Options means the defaults.
type Options struct {
	// Args follow the command, unless a request replaces them.
	Args []string
	// Env holds NAME=value entries that a request's variables are merged into.
	Env []string
	// Tasks is 1 if zero, unless a request says otherwise.
	Tasks int
	// Retries is how often a failed task is run again.
	Retries int
	// Stdout and Stderr get the tasks' output in whole lines, one write at a
	// time. Nil means this process's own.
	Stdout, Stderr io.Writer
	// Logger gets failed attempts. Nil means [slog.Default].
	Logger *slog.Logger
}

// A Runner is a [dispatch.Runner] that runs one command, whichever job is asked for.
type Runner struct {
	command []string
	opts    Options
	output  sync.Mutex
	alive   context.Context
	kill    context.CancelFunc

	mu         sync.Mutex
	idle       sync.Cond
	running    int
	started    int
	executions []dispatch.Execution // oldest first
	failures   []error
}

// NewRunner returns a runner of command, which is a program and the arguments
// that it always gets, like a container's entry point. No shell reads it.
func NewRunner(command []string, opts *Options) (*Runner, error) {
	if len(command) == 0 {
		return nil, errors.New("localrun: the command is empty")
	}
	if _, err := exec.LookPath(command[0]); err != nil {
		return nil, fmt.Errorf("localrun: %w", err)
	}
	r := &Runner{command: slices.Clone(command), opts: *cmp.Or(opts, new(Options))}
	r.opts.Logger = cmp.Or(r.opts.Logger, slog.Default())
	if r.opts.Stdout == nil {
		r.opts.Stdout = os.Stdout
	}
	if r.opts.Stderr == nil {
		r.opts.Stderr = os.Stderr
	}
	r.idle.L = &r.mu
	r.alive, r.kill = context.WithCancel(context.Background())
	return r, nil
}

// Run starts the execution's tasks in the background.
func (r *Runner) Run(_ context.Context, req dispatch.RunRequest) (string, error) {
	req.Tasks = cmp.Or(req.Tasks, r.opts.Tasks, 1)
	if req.Args == nil {
		req.Args = r.opts.Args
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.alive.Err() != nil {
		return "", fmt.Errorf("localrun: the runner is closed: %w", dispatch.ErrNotStarted)
	}
	r.started++
	name := fmt.Sprintf("%s/executions/%s-%d", req.Job, path.Base(req.Job), r.started)
	r.executions = remember(r.executions, dispatch.Execution{Name: name, Created: time.Now(), Env: req.Env})
	r.running += req.Tasks
	for index := range req.Tasks {
		go func() {
			err := r.runTask(req, name, index)
			r.mu.Lock()
			defer r.mu.Unlock()
			if err != nil {
				r.failures = remember(r.failures, fmt.Errorf("localrun: task %d of %s: %w", index, path.Base(name), err))
			}
			r.running--
			r.idle.Broadcast()
		}()
	}
	return name, nil
}

func remember[T any](newest []T, v T) []T {
	return append(newest[max(0, len(newest)+1-remembered):], v)
}

func (r *Runner) runTask(req dispatch.RunRequest, execution string, index int) error {
	env := slices.Concat(os.Environ(), r.opts.Env, jobenv.Environ(req.Env), []string{
		"CLOUD_RUN_JOB=" + path.Base(req.Job),
		"CLOUD_RUN_EXECUTION=" + path.Base(execution),
		"CLOUD_RUN_TASK_INDEX=" + strconv.Itoa(index),
		"CLOUD_RUN_TASK_COUNT=" + strconv.Itoa(req.Tasks),
	})
	for attempt := 0; ; attempt++ {
		err := r.attempt(req, append(env, "CLOUD_RUN_TASK_ATTEMPT="+strconv.Itoa(attempt)))
		if err == nil || r.alive.Err() != nil {
			return err
		}
		r.opts.Logger.Warn("a task failed", "execution", execution, "task", index, "attempt", attempt, "error", err)
		if attempt >= r.opts.Retries {
			return err
		}
	}
}

func (r *Runner) attempt(req dispatch.RunRequest, env []string) error {
	ctx := r.alive
	if req.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, req.Timeout)
		defer cancel()
	}
	stdout, stderr := &lineWriter{mu: &r.output, w: r.opts.Stdout}, &lineWriter{mu: &r.output, w: r.opts.Stderr}
	cmd := exec.CommandContext(ctx, r.command[0], slices.Concat(r.command[1:], req.Args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, stdout, stderr
	cmd.WaitDelay = 10 * time.Second // For a grandchild that keeps the pipes open.
	return errors.Join(cmd.Run(), stdout.flush(), stderr.flush())
}

// Executions yields the job's recent executions, newest first.
func (r *Runner) Executions(_ context.Context, job string) iter.Seq2[dispatch.Execution, error] {
	return func(yield func(dispatch.Execution, error) bool) {
		r.mu.Lock()
		executions := r.executions // Its items are never changed.
		r.mu.Unlock()
		for _, e := range slices.Backward(executions) {
			if path.Dir(path.Dir(e.Name)) == job && !yield(e, nil) {
				return
			}
		}
	}
}

// Wait returns when no task is running, with the errors of those that have
// failed for good since the last Wait.
func (r *Runner) Wait() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.running > 0 {
		r.idle.Wait()
	}
	err := errors.Join(r.failures...)
	r.failures = nil
	return err
}

// Close kills the running tasks and refuses new ones. It always returns nil.
func (r *Runner) Close() error {
	r.kill()
	_ = r.Wait() // They were killed.
	return nil
}
