package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/runbridge/runbridge/dispatch/internal/claim"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/state"
)

// DefaultRunsPerMinute is Cloud Run's default quota for a project and region.
const DefaultRunsPerMinute = 180

const (
	// claimsVar lists, in an execution, the tokens of the claims that it serves.
	claimsVar = "RUNBRIDGE_CLAIMS"
	// payloadTimeout and runTimeout together fit a claim's lease.
	payloadTimeout = 20 * time.Second
	runTimeout     = 30 * time.Second
	// settle is how long an execution gets to appear in listings after the call
	// that may have started it has failed.
	settle = 2 * time.Second
)

// JobsConfig configures [NewJobs].
type JobsConfig struct {
	// Project and Region are where jobs are, unless a route or the attribute
	// job_region says otherwise.
	Project, Region string
	// Job, if set, is started for every message, and the job_* attributes are
	// ordinary ones. A route of that name still applies.
	Job string
	// Routes, if there are any, are the only jobs that messages may start. With
	// none, a message may start any job of the project with any arguments.
	Routes []Route

	// Payloads takes batches, and messages too large for variables. With no
	// store such messages are rejected.
	Payloads jobenv.PayloadStore
	// Claims and Window are as in [DedupeOptions].
	Claims state.Store
	Window time.Duration

	// RunsPerMinute paces this process's starts in each project and region, and
	// allows as many in a burst. Zero means [DefaultRunsPerMinute].
	RunsPerMinute int
	// Unpaced turns pacing off.
	Unpaced bool

	// Logger is [slog.Default] if nil.
	Logger *slog.Logger
}

// Jobs starts one execution for each message, or for each batch of messages.
//
// A message chooses with its attributes: job_name, and optionally job_region,
// job_args (a JSON array of strings), job_task_count, job_timeout, and
// job_dedupe_key, which makes messages that share it duplicates of each other.
type Jobs struct {
	runner   Runner
	router   *router
	payloads jobenv.PayloadStore
	claims   *claim.Book
	pacer    *pacer
	searcher *searcher
	batcher  batcher
	logger   *slog.Logger
}

// NewJobs returns a dispatcher that starts executions through runner.
func NewJobs(runner Runner, config JobsConfig) (*Jobs, error) {
	router, err := newRouter(config)
	switch {
	case err != nil:
		return nil, fmt.Errorf("dispatch: %w", err)
	case runner == nil:
		return nil, errors.New("dispatch: the runner is nil")
	case config.RunsPerMinute < 0 || config.Window < 0:
		return nil, errors.New("dispatch: RunsPerMinute and Window may not be negative")
	}
	j := &Jobs{runner: runner, router: router, payloads: config.Payloads, searcher: &searcher{runner: runner}, logger: cmp.Or(config.Logger, slog.Default())}
	j.claims = (&DedupeOptions{config.Claims, config.Window, j.logger}).book()
	if !config.Unpaced {
		j.pacer = &pacer{perMinute: cmp.Or(config.RunsPerMinute, DefaultRunsPerMinute), quotas: map[string]*quota{}}
	}
	return j, nil
}

// Started describes the execution that has a message.
type Started struct {
	// Job and Execution are full names. Execution is empty if the runner did not
	// give one.
	Job, Execution string
	// Duplicate says that an earlier delivery started it.
	Duplicate bool
}

// Handle is [Jobs.Start] as a [Func].
func (j *Jobs) Handle(ctx context.Context, m *envelope.Message) error {
	_, err := j.Start(ctx, m)
	return err
}

// Start returns once an execution that has m is accepted, and does not wait for
// it to finish. A start that has been sent is seen through even if ctx ends.
// It waits for quota as long as a [Handler]'s ack deadline or ctx's deadline
// allows, and at most ten minutes. The error is permanent if the message or
// the deployment is at fault.
func (j *Jobs) Start(ctx context.Context, m *envelope.Message) (s Started, err error) {
	defer func() { report(ctx, s.Job, s.Execution, s.Duplicate) }()
	until := patienceOf(ctx)
	t, err := j.router.target(m)
	if err != nil {
		return s, err
	}
	s.Job = t.request.Job
	if err := jobenv.Check(m); err != nil { // Here, so that it cannot fail a whole batch.
		return s, err
	}

	c, err := j.claims.Take(ctx, t.claimKey(m))
	if err != nil {
		return s, err
	}
	defer c.Release(ctx)
	if c.Done {
		return Started{s.Job, c.Result, true}, nil
	}
	if !c.Doubt.IsZero() {
		if s.Execution, s.Duplicate, err = j.resolve(ctx, s.Job, m, c); err != nil {
			return s, err
		}
	}
	switch {
	case s.Duplicate:
	case t.route.Batch != nil:
		s.Execution, err = j.startBatched(ctx, t, &member{message: m, claim: c}, until)
	default:
		s.Execution, err = j.startAlone(ctx, t, m, c, until)
	}
	if err == nil {
		c.Finish(ctx, s.Execution)
	}
	return s, err
}

// resolve finds out whether an earlier delivery of m started an execution.
func (j *Jobs) resolve(ctx context.Context, job string, m *envelope.Message, c *claim.Claim) (execution string, found bool, err error) {
	execution, found, err = j.searcher.find(ctx, job, c)
	switch {
	case IsPermanent(err):
		j.logger.WarnContext(ctx, "an earlier delivery may have started an execution, but executions cannot be listed: starting again, which may be a duplicate",
			"message_id", m.ID, "job", job, "error", err)
	case err != nil:
		return "", false, fmt.Errorf("looking for the execution of an earlier delivery: %w", err)
	}
	if !found {
		c.Doubt = time.Time{}
	}
	return execution, found, nil
}

func (j *Jobs) startAlone(ctx context.Context, t *target, m *envelope.Message, c *claim.Claim, until time.Time) (string, error) {
	// Encoding comes first, so that a message too large to carry uses no quota.
	storing, cancel := context.WithTimeout(ctx, payloadTimeout)
	defer cancel()
	request := t.request
	var err error
	if request.Env, err = (jobenv.Encoder{Variables: t.route.Variables, Payloads: j.payloads}).Encode(storing, m); err != nil {
		return "", err
	}
	if err := j.pacer.wait(ctx, t, until); err != nil {
		return "", err
	}
	deadline, err := c.Hold(ctx, runTimeout)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return "", err
	}
	return j.run(ctx, request, deadline, c)
}

// run sends the request once, on behalf of claims that are held until deadline,
// and leaves each in doubt unless the execution surely did not start.
func (j *Jobs) run(ctx context.Context, request RunRequest, deadline time.Time, claims ...*claim.Claim) (string, error) {
	var tokens []string
	for _, c := range claims {
		if c.Token != "" {
			tokens = append(tokens, c.Token)
		}
	}
	if tokens != nil {
		request.Env = append(request.Env, jobenv.Var{Name: claimsVar, Value: strings.Join(tokens, ",")})
	}
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), earlier(deadline, time.Now().Add(runTimeout)))
	defer cancel()
	if ctx.Err() != nil {
		return "", errors.New("the claim's lease ran out before the execution was started")
	}

	refused := false
	defer func() { // Even if the runner panics.
		for _, c := range claims {
			if !refused {
				c.Doubt = time.Now().Add(settle)
			}
		}
	}()
	execution, err := j.runner.Run(ctx, request)
	refused = IsPermanent(err) || errors.Is(err, ErrNotStarted)
	return execution, err
}
