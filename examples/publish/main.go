// Publish sends a file's new and changed records to Pub/Sub, or writes them out
// as lines. Run it with -h for its interface.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // for the datetime conversion's timezone, in a bare container

	"github.com/runbridge/runbridge/recordpub"
)

const usage = `usage: publish [-config F] [-state URL] [-out FILE or -] [-dry-run] [-baseline] FILE or gs://...

Publishes the new and changed records of FILE ("-" is standard input) to the
config's topic. With no topic, they go to standard output.

As a Cloud Run job, each task publishes its share of the keys, and with no FILE
takes the object named by the bucket notification that started the job.

Exit status: 0 done; 1 failed; 2 usage or config; 3 finished with bad records.

`

type settings struct {
	config, state, out, file string
	dryRun, baseline         bool
}

// A usageError is a fault in the arguments or the config.
type usageError struct{ error }

func main() {
	var s settings
	flag.StringVar(&s.config, "config", "", "the YAML config `file`")
	flag.StringVar(&s.state, "state", "", "keep the config's state at this `URL`: mem:, a path, gs://bucket/prefix or datastore://project/Kind")
	flag.StringVar(&s.out, "out", "", "write each message's body as a line to this `file`, replacing it, or to standard output with -")
	flag.BoolVar(&s.dryRun, "dry-run", false, "show what would be published, and change nothing")
	flag.BoolVar(&s.baseline, "baseline", false, "record the file as sent, and publish nothing")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	s.file = flag.Arg(0)

	// The first signal lets the run save its progress, and a second one kills it.
	// A read of standard input cannot be interrupted, so there the first one does.
	ctx := context.Background()
	if s.file != "-" {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		context.AfterFunc(ctx, stop)
	}
	err := run(ctx, s)
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "publish:", err)
	switch {
	case errors.As(err, new(usageError)):
		os.Exit(2)
	case finished(err):
		os.Exit(3)
	}
	os.Exit(1)
}

// finished reports whether a run that ended in err published all that it could.
func finished(err error) bool {
	return err == nil || errors.As(err, new(*recordpub.BadRecordsError))
}

func run(ctx context.Context, s settings) (err error) {
	cfg, err := s.loadConfig()
	if err != nil {
		return usageError{err}
	}
	var w wiring
	defer func() { err = cmp.Or(err, w.close()) }()
	report := newReport(os.Stderr)
	publisher, src, err := w.connect(ctx, s, cfg, report)
	if err != nil {
		return err
	}

	do := publisher.Run
	if s.dryRun {
		do = publisher.DryRun
	} else if s.baseline {
		do = publisher.Baseline
	}
	result, err := do(ctx, src)
	if finished(err) && w.output != nil {
		err = cmp.Or(w.output.finish(), err)
	}
	report.finish(s, src, result, err)
	return err
}

func (s settings) loadConfig() (*recordpub.Config, error) {
	if flag.NArg() > 1 {
		return nil, fmt.Errorf("give one file, after the flags; %q is too many", flag.Args())
	}
	cfg := new(recordpub.Config)
	if s.config != "" {
		var err error
		if cfg, err = recordpub.LoadConfig(s.config); err != nil {
			return nil, err
		}
	}
	cfg.Topic.ProjectID = cmp.Or(cfg.Topic.ProjectID, os.Getenv("GOOGLE_CLOUD_PROJECT"))
	if s.file == "-" {
		cfg.Files = recordpub.Files{} // It has no name to choose by.
	}
	switch {
	case sameFile(s.out, s.file) || sameFile(s.out, s.config):
		return nil, errors.New("-out is a file being read")
	case s.dryRun && s.baseline:
		return nil, errors.New("give -dry-run or -baseline, not both")
	case cfg.State == nil && (s.state != "" || s.baseline):
		return nil, errors.New("-state and -baseline need a config that names the key, such as: state: {property: id}")
	case cfg.State != nil && s.state == "" && cfg.State.Type == "":
		return nil, errors.New("say where the state lives, with state.type in the config or with -state")
	case s.toTopic(cfg) && cfg.Topic.Name() == "":
		return nil, errors.New("say which project has the topic, with topic.project_id in the config or with GOOGLE_CLOUD_PROJECT")
	}
	return cfg, nil
}

func sameFile(a, b string) bool {
	x, _ := os.Stat(a)
	y, _ := os.Stat(b)
	return os.SameFile(x, y) && x.Mode().IsRegular()
}

func (s settings) toTopic(cfg *recordpub.Config) bool { return s.out == "" && cfg.Topic.ID != "" }
