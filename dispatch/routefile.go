package dispatch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/internal/yamlconf"
	"github.com/runbridge/runbridge/jobenv"
)

// ParseRoutes reads routes from YAML: a list under the key "routes", whose keys
// are the fields of [Route] and [Batch] in snake case. An unknown key or a value
// of the wrong kind is an error that gives its line; [NewJobs] checks the rest.
func ParseRoutes(text []byte) ([]Route, error) {
	var routes []Route
	var doc yaml.Node
	dec := yaml.NewDecoder(bytes.NewReader(text))
	err := dec.Decode(&doc)
	if err == nil {
		err = yamlconf.Decode(&doc, "", yamlconf.Fields{"routes": func(list *yaml.Node) error {
			for _, item := range yamlconf.Items(list) {
				var r Route
				if err := r.decode(item); err != nil {
					return err
				}
				routes = append(routes, r)
			}
			return nil
		}})
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("dispatch: %w", err)
	case routes == nil: // That would allow every job.
		return nil, errors.New(`dispatch: there are no routes: list them under the key "routes"`)
	case !errors.Is(dec.Decode(&doc), io.EOF) && !yamlconf.IsNull(&doc):
		return nil, errors.New("dispatch: the routes must be one YAML document")
	}
	return routes, nil
}

func (r *Route) decode(n *yaml.Node) error {
	err := yamlconf.Decode(n, "routes", yamlconf.Fields{
		"job": &r.Job, "when": &r.When, "project": &r.Project, "region": &r.Region, "container": &r.Container,
		"variables": &r.Variables, "require": &r.Require, "tasks": &r.Tasks, "timeout": duration(&r.Timeout),
		"allow_args": &r.AllowArgs, "max_tasks": &r.MaxTasks, "max_timeout": duration(&r.MaxTimeout),
		"batch": func(n *yaml.Node) error {
			b := new(Batch)
			r.Batch = b
			return yamlconf.Decode(n, "routes.batch", yamlconf.Fields{
				"window": duration(&b.Window), "max_messages": &b.MaxMessages, "max_bytes": &b.MaxBytes, "max_tasks": &b.MaxTasks,
			})
		},
	})
	if r.Variables == "both" {
		r.Variables = jobenv.BothVariables
	}
	if err == nil && r.Job == "" {
		return yamlconf.Errorf(n.Line, `routes: the key "job" is missing`)
	}
	return err
}

func duration(dst *time.Duration) func(*yaml.Node) error {
	return func(n *yaml.Node) (err error) {
		if !yamlconf.IsNull(n) {
			*dst, err = ParseDuration(n.Value)
		}
		return err
	}
}

// ParseDuration reads a duration as routes and the attribute job_timeout write
// it: as [time.ParseDuration] does, or as bare seconds, which is how Google
// Cloud's own settings are written.
func ParseDuration(text string) (time.Duration, error) {
	unit := ""
	if strings.Trim(text, "0123456789.") == "" {
		unit = "s"
	}
	d, err := time.ParseDuration(text + unit)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s or 15m, or a number of seconds", text)
	}
	return d, nil
}
