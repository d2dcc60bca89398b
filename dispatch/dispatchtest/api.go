package dispatchtest

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/jobenv"
)

type jobsServer struct {
	runpb.UnimplementedJobsServer
	*CloudRun
}

func (s jobsServer) RunJob(ctx context.Context, req *runpb.RunJobRequest) (*longrunningpb.Operation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	fault := s.nextFault()
	injected := status.Error(fault.Code, "an injected fault")
	if injected != nil && !fault.Started {
		return nil, injected
	}
	j := s.jobs[req.GetName()]
	if j == nil {
		return nil, status.Errorf(codes.NotFound, "job %s does not exist", req.GetName())
	}
	merged, err := j.merge(req.GetOverrides())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if !s.admit(path.Dir(j.Name)) {
		return nil, status.Errorf(codes.ResourceExhausted, "the quota of %d job runs a minute is used up", s.quota)
	}
	execution, err := s.start(ctx, j, merged)
	if err = cmp.Or(err, injected); err != nil {
		return nil, err
	}
	metadata, err := anypb.New(execution)
	return &longrunningpb.Operation{Name: "operations/" + path.Base(execution.Name), Metadata: metadata}, err
}

func (s *CloudRun) nextFault() (f Fault) {
	switch {
	case len(s.next) > 0:
		f, s.next = s.next[0], s.next[1:]
	case s.fault != nil:
		f = s.fault()
	}
	return f
}

func (s *CloudRun) admit(location string) bool {
	starts := s.starts[location]
	for len(starts) > 0 && time.Since(starts[0]) >= time.Minute {
		starts = starts[1:]
	}
	if s.quota > 0 && len(starts) >= s.quota {
		return false
	}
	s.starts[location] = append(starts, time.Now())
	return true
}

func (s *CloudRun) start(ctx context.Context, j *job, r dispatch.RunRequest) (*runpb.Execution, error) {
	if j.processes != nil {
		if _, err := j.processes.Run(ctx, r); err != nil {
			return nil, status.Error(codes.Unavailable, err.Error())
		}
	}
	name := fmt.Sprintf("%s/executions/%s-%d", j.Name, path.Base(j.Name), len(j.executions)+1)
	container := &runpb.Container{Name: j.Container, Args: r.Args}
	for _, v := range r.Env {
		container.Env = append(container.Env, &runpb.EnvVar{Name: v.Name, Values: &runpb.EnvVar_Value{Value: v.Value}})
	}
	e := &runpb.Execution{Name: name, Job: path.Base(j.Name), CreateTime: timestamppb.Now(), TaskCount: int32(r.Tasks),
		Template: &runpb.TaskTemplate{Containers: []*runpb.Container{container}}}
	j.executions = append(j.executions, e)
	s.executions = append(s.executions, Execution{name, j.Name, time.Now(), jobenv.Environ(r.Env), r.Args, r.Tasks, r.Timeout})
	return e, nil
}

// merge applies overrides to the job's template.
func (j *job) merge(o *runpb.RunJobRequest_Overrides) (dispatch.RunRequest, error) {
	r := dispatch.RunRequest{Job: j.Name, Args: j.Template.Args, Tasks: cmp.Or(int(o.GetTaskCount()), j.Template.Tasks, 1), Timeout: o.GetTimeout().AsDuration()}
	index := map[string]int{}
	set := func(name, value string) {
		if _, ok := index[name]; !ok {
			index[name], r.Env = len(r.Env), append(r.Env, jobenv.Var{Name: name})
		}
		r.Env[index[name]].Value = value
	}
	for _, entry := range j.Template.Env {
		name, value, _ := strings.Cut(entry, "=")
		set(name, value)
	}
	for _, c := range o.GetContainerOverrides() {
		if c.GetName() != "" && c.GetName() != j.Container {
			return r, fmt.Errorf("the job has no container %q", c.GetName())
		}
		if c.GetClearArgs() || len(c.GetArgs()) > 0 {
			r.Args = append([]string{}, c.GetArgs()...)
		}
		for _, v := range c.GetEnv() {
			set(v.GetName(), v.GetValue())
		}
	}
	return r, checkLimits(r)
}

// checkLimits spells the limits out, so that it does not share a mistake with
// the code under test.
func checkLimits(r dispatch.RunRequest) error {
	hasNUL := func(s string) bool { return strings.Contains(s, "\x00") }
	switch {
	case len(r.Env) > 1000:
		return fmt.Errorf("%d variables are over the limit of 1000", len(r.Env))
	case len(r.Args) > 1000 || slices.ContainsFunc(r.Args, hasNUL):
		return fmt.Errorf("%d arguments are over the limit of 1000, or one has a NUL", len(r.Args))
	case r.Tasks < 1 || r.Tasks > 10_000:
		return fmt.Errorf("%d tasks are outside 1 to 10000", r.Tasks)
	case r.Timeout < 0 || r.Timeout > 168*time.Hour:
		return fmt.Errorf("a timeout of %v is outside 0 to 168h", r.Timeout)
	}
	for _, v := range r.Env {
		reserved := strings.HasPrefix(v.Name, "X_GOOGLE_") || strings.HasPrefix(v.Name, "CLOUD_RUN_")
		if v.Name == "" || len(v.Name) > 32768 || strings.ContainsAny(v.Name, "=\x00") || reserved {
			return fmt.Errorf("%.100q is not a legal name for a variable", v.Name)
		}
		if len(v.Value) > 32768 || hasNUL(v.Value) {
			return fmt.Errorf("the value of %s is over the limit of 32768 bytes, or has a NUL", v.Name)
		}
	}
	return nil
}

type executionsServer struct {
	runpb.UnimplementedExecutionsServer
	*CloudRun
}

func (s executionsServer) ListExecutions(_ context.Context, req *runpb.ListExecutionsRequest) (*runpb.ListExecutionsResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if s.listCode != codes.OK {
		return nil, status.Error(s.listCode, "an injected fault")
	}
	j := s.jobs[req.GetParent()]
	if j == nil {
		return nil, status.Errorf(codes.NotFound, "job %s does not exist", req.GetParent())
	}
	// A page token is the number of executions still to list.
	end, err := strconv.Atoi(cmp.Or(req.GetPageToken(), strconv.Itoa(len(j.executions))))
	if err != nil || end < 0 || end > len(j.executions) || req.GetPageSize() < 0 {
		return nil, status.Error(codes.InvalidArgument, "a bad page token or size")
	}
	start := max(0, end-int(cmp.Or(req.GetPageSize(), 100)))
	page := &runpb.ListExecutionsResponse{Executions: slices.Clone(j.executions[start:end])}
	slices.Reverse(page.Executions)
	if start > 0 {
		page.NextPageToken = strconv.Itoa(start)
	}
	return page, nil
}
