// Package cloudrun starts executions of Cloud Run jobs through the Admin API.
//
// The caller's identity needs roles/run.jobsExecutorWithOverrides on each job.
// To find out whether a failed call started an execution after all, it also
// needs the permission run.executions.list, which roles/run.viewer has.
package cloudrun

import (
	"context"
	"errors"
	"fmt"
	"iter"

	run "cloud.google.com/go/run/apiv2"
	"cloud.google.com/go/run/apiv2/runpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/jobenv"
)

// NewRunner returns a runner that uses the two clients. executions may be nil,
// and then a start whose outcome is unknown is repeated.
func NewRunner(jobs *run.JobsClient, executions *run.ExecutionsClient) dispatch.Runner {
	return runner{jobs, executions}
}

// EmulatorOptions points a client at a stand-in for the Admin API, such as that
// of package dispatchtest, in plain gRPC and with no credentials.
func EmulatorOptions(address string) []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint(address),
		option.WithoutAuthentication(),
		option.WithTelemetryDisabled(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}
}

type runner struct {
	jobs       *run.JobsClient
	executions *run.ExecutionsClient
}

// cures has the refusals that a retry cannot mend, and what can.
var cures = map[codes.Code]string{
	codes.NotFound:           "check the job's name, region and project",
	codes.PermissionDenied:   "check that the job exists, and grant this service's account roles/run.jobsExecutorWithOverrides on it; roles/run.invoker lacks run.jobs.runWithOverrides",
	codes.InvalidArgument:    "check the route's container, tasks and timeout against the job",
	codes.FailedPrecondition: "the job is not ready: see its conditions with `gcloud run jobs describe`",
	codes.Unauthenticated:    "check this service's credentials",
}

// noRetry overrides any retry that the caller's client was given: RunJob has no
// idempotency key.
var noRetry = gax.WithRetry(func() gax.Retryer { return nil })

func (r runner) Run(ctx context.Context, req dispatch.RunRequest) (string, error) {
	container := &runpb.RunJobRequest_Overrides_ContainerOverride{
		Name: req.Container, Args: req.Args, ClearArgs: req.Args != nil && len(req.Args) == 0,
	}
	for _, v := range req.Env {
		container.Env = append(container.Env, &runpb.EnvVar{Name: v.Name, Values: &runpb.EnvVar_Value{Value: v.Value}})
	}
	overrides := &runpb.RunJobRequest_Overrides{
		ContainerOverrides: []*runpb.RunJobRequest_Overrides_ContainerOverride{container},
		TaskCount:          int32(req.Tasks),
	}
	if req.Timeout > 0 {
		overrides.Timeout = durationpb.New(req.Timeout)
	}

	op, err := r.jobs.RunJob(ctx, &runpb.RunJobRequest{Name: req.Job, Overrides: overrides}, noRetry)
	switch code := status.Code(err); {
	case cures[code] != "":
		return "", dispatch.Permanent(fmt.Errorf("running %s: %w (%s)", req.Job, err, cures[code]))
	case code == codes.ResourceExhausted:
		return "", fmt.Errorf("running %s: %w: %w (lower the runs a minute, batch the route, or raise the quota)", req.Job, dispatch.ErrNotStarted, err)
	case err != nil:
		return "", fmt.Errorf("running %s, which may have started: %w", req.Job, err)
	}
	// Waiting on the operation would wait for the job to finish. The execution is
	// accepted even if the operation does not name it.
	execution, _ := op.Metadata()
	return execution.GetName(), nil
}

func (r runner) Executions(ctx context.Context, job string) iter.Seq2[dispatch.Execution, error] {
	return func(yield func(dispatch.Execution, error) bool) {
		if r.executions == nil {
			yield(dispatch.Execution{}, dispatch.Permanent(errors.New("the runner has no executions client")))
			return
		}
		// A deleted execution was started all the same.
		for e, err := range r.executions.ListExecutions(ctx, &runpb.ListExecutionsRequest{Parent: job, PageSize: 100, ShowDeleted: true}).All() {
			if err != nil {
				yield(dispatch.Execution{}, listError(job, err))
				return
			}
			if !yield(convert(e), nil) {
				return
			}
		}
	}
}

// listError is permanent only when waiting will not help, because a permanent
// error lets a duplicate start. A failure to get a token, say, passes.
func listError(job string, err error) error {
	switch status.Code(err) {
	case codes.PermissionDenied:
		return dispatch.Permanent(fmt.Errorf("listing the executions of %s: %w (grant this service's account run.executions.list on the job, as in roles/run.viewer)", job, err))
	case codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition, codes.Unimplemented:
		err = dispatch.Permanent(err)
	}
	return fmt.Errorf("listing the executions of %s: %w", job, err)
}

func convert(e *runpb.Execution) dispatch.Execution {
	execution := dispatch.Execution{Name: e.GetName()}
	if e.GetCreateTime() != nil {
		execution.Created = e.GetCreateTime().AsTime()
	}
	for _, container := range e.GetTemplate().GetContainers() {
		for _, v := range container.GetEnv() {
			execution.Env = append(execution.Env, jobenv.Var{Name: v.GetName(), Value: v.GetValue()})
		}
	}
	return execution
}
