// Package dispatchtest has stand-ins for the two sides of a dispatcher: a push
// [Subscription] that redelivers by Pub/Sub's rules, and a [CloudRun] server
// for Google's real clients. Neither needs a test, so demos can use them too.
package dispatchtest

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	run "cloud.google.com/go/run/apiv2"
	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/test/bufconn"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/cloudrun"
	"github.com/runbridge/runbridge/dispatch/localrun"
)

// A Job is a job that a [CloudRun] server has.
type Job struct {
	// Name is a full name: projects/P/locations/R/jobs/J.
	Name string
	// Command is run as a process for each task. With none, executions are only
	// recorded.
	Command []string
	// Template has the job's own arguments, variables, tasks and retries, and
	// takes its output.
	Template localrun.Options
	// Container is the name of the job's one container.
	Container string
}

// A Fault is how a call to RunJob fails. The zero Fault is success.
type Fault struct {
	Code codes.Code
	// Started says that the execution starts all the same, as when a reply is lost.
	Started bool
}

// An Execution is one that a [CloudRun] server accepted, with the job's own
// settings under the request's.
type Execution struct {
	Name, Job string
	Created   time.Time
	// Environ has NAME=value entries, as jobenv.Options takes them.
	Environ []string
	Args    []string
	Tasks   int
	Timeout time.Duration
}

// CloudRun serves RunJob and ListExecutions of the Cloud Run Admin API. It
// enforces the limits on variables, arguments, tasks and timeouts.
//
// Until [CloudRun.Listen] is called it uses no network, so it also works under
// testing/synctest.
type CloudRun struct {
	server  *grpc.Server
	memory  *bufconn.Listener
	clients struct {
		jobs       *run.JobsClient
		executions *run.ExecutionsClient
	}
	jobs map[string]*job

	mu         sync.Mutex
	executions []Execution
	calls      int
	quota      int
	starts     map[string][]time.Time // of the last minute, by location
	next       []Fault
	fault      func() Fault
	listCode   codes.Code
}

type job struct {
	Job
	processes  *localrun.Runner // nil with no command
	executions []*runpb.Execution
}

// NewCloudRun starts a server that has the given jobs, and no quota.
func NewCloudRun(jobs ...Job) (*CloudRun, error) {
	s := &CloudRun{jobs: map[string]*job{}, starts: map[string][]time.Time{}}
	for _, given := range jobs {
		j := &job{Job: given}
		if len(j.Command) > 0 {
			var err error
			if j.processes, err = localrun.NewRunner(j.Command, &j.Template); err != nil {
				return nil, err
			}
		}
		s.jobs[j.Name] = j
	}
	s.server, s.memory = grpc.NewServer(), bufconn.Listen(1<<20)
	runpb.RegisterJobsServer(s.server, jobsServer{CloudRun: s})
	runpb.RegisterExecutionsServer(s.server, executionsServer{CloudRun: s})
	go s.serve(s.memory)

	var jobsErr, executionsErr error
	s.clients.jobs, jobsErr = run.NewJobsClient(context.Background(), s.ClientOptions()...)
	s.clients.executions, executionsErr = run.NewExecutionsClient(context.Background(), s.ClientOptions()...)
	if err := cmp.Or(jobsErr, executionsErr); err != nil {
		s.server.Stop()
		return nil, err
	}
	return s, nil
}

func (s *CloudRun) serve(l net.Listener) { _ = s.server.Serve(l) } // It ends with Close.

// ClientOptions connects a client of cloud.google.com/go/run to the server, in
// memory and with no credentials.
func (s *CloudRun) ClientOptions() []option.ClientOption {
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return s.memory.DialContext(ctx) }
	return append(cloudrun.EmulatorOptions("passthrough:///cloudrun"), option.WithGRPCDialOption(grpc.WithContextDialer(dial)))
}

// Runner returns the real Cloud Run runner, on real clients of the server.
func (s *CloudRun) Runner() dispatch.Runner {
	return cloudrun.NewRunner(s.clients.jobs, s.clients.executions)
}

// Listen also serves other processes, in plain gRPC on a loopback port, and
// returns the address, for RUN_EMULATOR_HOST.
func (s *CloudRun) Listen() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go s.serve(l)
	return l.Addr().String(), nil
}

// SetQuota refuses starts beyond n in any minute, in each project and region.
// Zero means no quota.
func (s *CloudRun) SetQuota(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quota = n
}

// FailNext gives each fault to one of the next calls to RunJob.
func (s *CloudRun) FailNext(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = append(s.next, faults...)
}

// FailWith asks f for the fault of every other call to RunJob, one call at a
// time. It must not use the server.
func (s *CloudRun) FailWith(f func() Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

// FailListing fails ListExecutions with code, until it is set to [codes.OK].
func (s *CloudRun) FailListing(code codes.Code) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listCode = code
}

// Executions returns the accepted executions of every job, oldest first.
func (s *CloudRun) Executions() []Execution {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.executions)
}

// Calls returns how many calls the server has had, failed ones included.
func (s *CloudRun) Calls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// Wait returns when no task is running, with the errors of those that have
// failed for good since the last Wait.
func (s *CloudRun) Wait() error {
	var errs []error
	for _, j := range s.jobs {
		if j.processes != nil {
			errs = append(errs, j.processes.Wait())
		}
	}
	return errors.Join(errs...)
}

// Close stops the server and kills the running tasks.
func (s *CloudRun) Close() error {
	errs := []error{s.clients.jobs.Close(), s.clients.executions.Close()}
	s.server.Stop()
	for _, j := range s.jobs {
		if j.processes != nil {
			errs = append(errs, j.processes.Close())
		}
	}
	return errors.Join(errs...)
}
