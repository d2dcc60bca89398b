package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/runbridge/runbridge/jobenv"
)

// A Route allows messages to start one job, and says how.
type Route struct {
	// Job is the job's short name, as in the attribute job_name.
	Job string
	// When also sends the job those messages that have no job_name but have all
	// these attributes, such as a bucket's notifications. The first route that
	// matches is taken.
	When map[string]string
	// Project and Region default to those of the [JobsConfig]. A message cannot
	// choose another region.
	Project, Region string
	// Container gets the message, in a job that has several.
	Container string
	Variables jobenv.Variables
	// Require lists attributes without which a message is rejected.
	Require []string

	// Tasks and Timeout replace the job's own, unless they are zero.
	Tasks   int
	Timeout time.Duration

	// AllowArgs lets a message set job_args.
	AllowArgs bool
	// MaxTasks and MaxTimeout let a message set job_task_count and job_timeout,
	// up to these values.
	MaxTasks   int
	MaxTimeout time.Duration

	// Batch, if set, makes messages share executions.
	Batch *Batch
}

// A Batch bounds the messages that share an execution. They are those for one
// job with the same arguments and timeout. It needs a payload store, and a job
// that reads its messages through package jobenv or as that does.
type Batch struct {
	// Window is how long the first message waits for others; zero means a
	// second. The ack deadline cuts it short.
	Window time.Duration
	// MaxMessages is at most 1,000, which is also the default: each is an open
	// request, and a Cloud Run instance takes no more.
	MaxMessages int
	// MaxBytes is at most 64 MiB; zero means 16 MiB. A larger message goes alone.
	MaxBytes int
	// MaxTasks is how many tasks share the messages, at most 500; zero means one.
	MaxTasks int
}

const (
	// Cloud Run's limits.
	maxTasks   = 10_000
	maxTimeout = 168 * time.Hour

	maxBatchMessages = 1000
	maxBatchBytes    = 64 << 20
)

// Names are checked before they enter a resource's path.
var (
	validName    = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`).MatchString
	validProject = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]{0,99}$`).MatchString
)

const nameRule = "up to 63 lower-case letters, digits and hyphens, from a letter to a letter or digit"

// complete returns a checked copy of r, with the defaults filled in.
func (r Route) complete(config JobsConfig) (*Route, error) {
	r.Project, r.Region = cmp.Or(r.Project, config.Project), cmp.Or(r.Region, config.Region)
	r.When, r.Require = maps.Clone(r.When), slices.Clone(r.Require)
	switch {
	case !validName(r.Job):
		return nil, fmt.Errorf("job must be a short name: %s", nameRule)
	case !validProject(r.Project):
		return nil, fmt.Errorf("project %q is not a project's id", r.Project)
	case !validName(r.Region):
		return nil, fmt.Errorf("region %q is not a region's name, such as europe-west1", r.Region)
	case !slices.Contains([]jobenv.Variables{jobenv.BothVariables, jobenv.AdapterVariables, jobenv.NullstoneVariables}, r.Variables):
		return nil, fmt.Errorf("variables is %q: use %s or %s, or leave it out for both", r.Variables, jobenv.AdapterVariables, jobenv.NullstoneVariables)
	}
	if err := cmp.Or(
		within("tasks", r.Tasks, maxTasks), within("max_tasks", r.MaxTasks, maxTasks),
		within("timeout", r.Timeout, maxTimeout), within("max_timeout", r.MaxTimeout, maxTimeout),
	); err != nil || r.Batch == nil {
		return &r, err
	}

	switch {
	case config.Payloads == nil:
		return nil, errors.New("batch needs a payload store (PAYLOAD_URL)")
	case r.Tasks != 0 || r.MaxTasks != 0:
		return nil, errors.New("a batch decides the number of tasks: set batch.max_tasks in place of tasks and max_tasks")
	case r.Variables != jobenv.BothVariables:
		return nil, errors.New("a batch travels in the payload store, so variables does not apply")
	}
	r.Batch = &Batch{
		Window:      cmp.Or(r.Batch.Window, time.Second),
		MaxMessages: cmp.Or(r.Batch.MaxMessages, maxBatchMessages),
		MaxBytes:    cmp.Or(r.Batch.MaxBytes, 16<<20),
		MaxTasks:    cmp.Or(r.Batch.MaxTasks, 1),
	}
	return &r, cmp.Or(
		within("batch.window", r.Batch.Window, maxAckDeadline),
		within("batch.max_messages", r.Batch.MaxMessages, maxBatchMessages),
		within("batch.max_bytes", r.Batch.MaxBytes, maxBatchBytes),
		within("batch.max_tasks", r.Batch.MaxTasks, jobenv.MaxBatchTasks),
	)
}

func within[T int | time.Duration](name string, value, most T) error {
	if value < 0 || value > most {
		return fmt.Errorf("%s is %v, outside 0 to %v", name, value, most)
	}
	return nil
}
