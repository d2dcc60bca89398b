package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/runbridge/runbridge/dispatch/internal/claim"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/jobenv"
)

// The attributes by which a message chooses.
const (
	attrJob       = "job_name"
	attrRegion    = "job_region"
	attrArgs      = "job_args"
	attrTasks     = "job_task_count"
	attrTimeout   = "job_timeout"
	attrDedupeKey = "job_dedupe_key"
)

// A router decides what a message may start. Its errors are permanent, and
// quote no attribute's value but a well-formed name.
type router struct {
	project, region string
	routes          []*Route
	fixed           *Route
}

// A target is an execution that a message asks for and is allowed.
type target struct {
	route     *Route
	location  string     // projects/P/locations/R
	request   RunRequest // without its Env
	args      string     // request.Args as comparable text
	dedupeKey string
}

func newRouter(config JobsConfig) (*router, error) {
	r := &router{project: config.Project, region: config.Region}
	routes := config.Routes
	if len(routes) == 0 && config.Job != "" {
		routes = []Route{{Job: config.Job}}
	}
	for _, given := range routes {
		route, err := given.complete(config)
		if err == nil && r.named(given.Job) != nil {
			err = errors.New("it has two routes")
		}
		if err != nil {
			return nil, fmt.Errorf("job %q: %w", given.Job, err)
		}
		r.routes = append(r.routes, route)
	}
	switch r.fixed = r.named(config.Job); {
	case config.Job != "" && r.fixed == nil:
		return nil, fmt.Errorf("the fixed job %q is not among the routes", config.Job)
	case r.routes == nil && !validProject(r.project):
		return nil, fmt.Errorf("project %q is not a project's id", r.project)
	case r.region != "" && !validName(r.region):
		return nil, fmt.Errorf("region %q is not a region's name, such as europe-west1", r.region)
	}
	return r, nil
}

func (r *router) named(job string) *Route {
	if i := slices.IndexFunc(r.routes, func(route *Route) bool { return route.Job == job }); i >= 0 {
		return r.routes[i]
	}
	return nil
}

func (r *router) target(m *envelope.Message) (*target, error) {
	route, choices := r.fixed, map[string]string(nil)
	if route == nil {
		var err error
		if route, err = r.route(m.Attributes); err != nil {
			return nil, err
		}
		choices = m.Attributes
	}
	for _, key := range route.Require {
		if m.Attributes[key] == "" {
			return nil, permanent.Errorf("job %s requires the attribute %q", route.Job, key)
		}
	}
	t := &target{route: route, location: "projects/" + route.Project + "/locations/" + route.Region, dedupeKey: choices[attrDedupeKey]}
	t.request = RunRequest{Job: t.location + "/jobs/" + route.Job, Container: route.Container, Tasks: route.Tasks, Timeout: route.Timeout}
	if err := cmp.Or(t.setArgs(choices[attrArgs]), t.setTasks(choices[attrTasks]), t.setTimeout(choices[attrTimeout])); err != nil {
		return nil, err
	}
	return t, nil
}

func (r *router) route(attrs map[string]string) (*Route, error) {
	job, region := attrs[attrJob], attrs[attrRegion]
	var route *Route
	switch {
	case region != "" && !validName(region):
		return nil, permanent.Errorf("attribute %s is not a region's name, such as europe-west1", attrRegion)
	case job == "":
		i := slices.IndexFunc(r.routes, func(route *Route) bool { return route.matches(attrs) })
		if i < 0 {
			return nil, permanent.Errorf("the message has no attribute %s: publish it with one, fix the dispatcher to one job (JOB_NAME), or give a route a `when` that it matches", attrJob)
		}
		route = r.routes[i]
	case !validName(job):
		return nil, permanent.Errorf("attribute %s is not a job's short name: %s", attrJob, nameRule)
	case r.routes != nil:
		if route = r.named(job); route == nil {
			return nil, permanent.Errorf("attribute %s names the job %s, which has no route: add one to allow it", attrJob, job)
		}
	case region == "" && r.region == "":
		return nil, permanent.Errorf("the message has no attribute %s, and there is no default region (DEFAULT_REGION)", attrRegion)
	default:
		return &Route{Job: job, Project: r.project, Region: cmp.Or(region, r.region), AllowArgs: true}, nil
	}
	if region != "" && region != route.Region {
		return nil, permanent.Errorf("attribute %s is %s, but the route of job %s is in %s", attrRegion, region, route.Job, route.Region)
	}
	return route, nil
}

func (r *Route) matches(attrs map[string]string) bool {
	for key, value := range r.When {
		if attrs[key] != value {
			return false
		}
	}
	return len(r.When) > 0
}

func (t *target) setArgs(text string) (err error) {
	if text == "" {
		return nil
	}
	if !t.route.AllowArgs {
		return t.notAllowed(attrArgs, "allow_args")
	}
	if t.request.Args, err = jobenv.ParseArgs(text); err != nil {
		return fmt.Errorf("attribute %s: %w", attrArgs, err)
	}
	t.args = fmt.Sprintf("%q", t.request.Args)
	return nil
}

func (t *target) setTasks(text string) error {
	n, err := strconv.Atoi(cmp.Or(text, "0"))
	switch {
	case text == "":
		return nil
	case t.route.MaxTasks == 0:
		return t.notAllowed(attrTasks, "max_tasks")
	case err != nil || n < 1 || n > t.route.MaxTasks:
		return permanent.Errorf("attribute %s is not a whole number from 1 to the route's max_tasks, %d", attrTasks, t.route.MaxTasks)
	}
	t.request.Tasks = n
	return nil
}

func (t *target) setTimeout(text string) error {
	if text == "" {
		return nil
	}
	if t.route.MaxTimeout == 0 {
		return t.notAllowed(attrTimeout, "max_timeout")
	}
	d, err := ParseDuration(text)
	if err != nil || d < time.Second || d > t.route.MaxTimeout {
		return permanent.Errorf("attribute %s is not a duration, such as 90s or 15m, from 1s to the route's max_timeout, %v", attrTimeout, t.route.MaxTimeout)
	}
	t.request.Timeout = d
	return nil
}

func (t *target) notAllowed(attr, setting string) error {
	return permanent.Errorf("attribute %s is not allowed for job %s: give the job a route with %s", attr, t.route.Job, setting)
}

// batchKey is the same for messages that can share an execution.
func (t *target) batchKey() batchKey { return batchKey{t.request.Job, t.args, t.request.Timeout} }

func (t *target) claimKey(m *envelope.Message) string {
	if t.dedupeKey != "" {
		return claim.Key("job", t.request.Job, "key", t.dedupeKey)
	}
	// Two notifications of one object are different work if their arguments differ.
	return claimKey(m, "job", t.request.Job, t.args)
}
