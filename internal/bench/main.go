// Bench times runbridge beside its peers and prints a Markdown table.
//
//	go run ./internal/bench [-cases REGEXP] [-rows N] [-reps N] [-data DIR]
//
// Each case has a seeded input. Every program first runs untimed, and what it
// writes must be the records that the generator expects, runbridge's in file
// order. Then the programs take turns, as whole processes with their output
// discarded, and the medians are reported. The envelope and call cases run in
// this process. DuckDB takes part when it is on PATH.
// It locks the null device, so only one benchmark can run at a time.
//
// The exit status is 1 if a program fails or gives wrong records. A missed
// target is only marked in the table.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"time"
)

func main() {
	pattern := flag.String("cases", "", "run the cases whose names match this `regexp` (default: all but csv-10x)")
	list := flag.Bool("list", false, "print the names of the chosen cases and stop")
	rows := flag.Int("rows", 1_000_000, "rows in the main cases; the others are in proportion")
	reps := flag.Int("reps", 5, "timed runs of each program")
	data := flag.String("data", filepath.Join(os.TempDir(), "runbridge-bench"), "the `directory` in which inputs are kept for reuse")
	flag.Parse()

	cases, err := choose(*pattern)
	switch {
	case err != nil:
	case *rows < 1 || *reps < 1 || flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	case *list:
		for _, c := range cases {
			fmt.Println(c.name)
		}
	default:
		err = run(os.Stdout, cases, &bench{size: *rows, reps: *reps, data: *data})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(pattern string) ([]benchCase, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	var cases []benchCase
	for _, c := range allCases() {
		if re.MatchString(c.name) && (pattern != "" || !c.optIn) {
			cases = append(cases, c)
		}
	}
	if cases == nil {
		return nil, fmt.Errorf("no case matches %q; -list names them", pattern)
	}
	return cases, nil
}

// A bench holds what the cases share.
type bench struct {
	size, reps int    // size is the rows in a case of scale 1
	data       string // inputs, kept
	work       string // programs, outputs and state, removed at the end
}

// A trial is one entrant's part in one case.
type trial struct {
	*bench
	workload
	dir      string
	expected func() (expected, error)
}

// A runner does a trial's work, either to check the result or to time it.
type runner struct {
	check func() error
	time  func() (sample, error)
}

// A sample is the cost of one run. What was not measured is zero.
type sample struct {
	wall, cpu time.Duration
	peak      int // bytes
}

// A result is what one entrant did in one case.
type result struct {
	entrant
	*runner
	samples []sample
}

var errAbsent = errors.New("the program is not installed")

// run goes on past a case that fails, and returns every failure.
func run(out io.Writer, cases []benchCase, b *bench) (err error) {
	if b.data, err = filepath.Abs(b.data); err != nil {
		return err
	}
	if err := os.MkdirAll(b.data, 0o777); err != nil {
		return err
	}
	if b.work, err = os.MkdirTemp(b.data, "work"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.work)) }()
	if err := b.build("examples/publish", "internal/bench/plain", "internal/bench/peer", "internal/bench/timed"); err != nil {
		return err
	}

	printHeading(out, b.reps)
	for _, c := range cases {
		if c.scale > 0 {
			c.rows = max(1, int(c.scale*float64(b.size)))
		}
		results, failure := b.race(c)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", c.name, failure))
		}
		printCase(out, c, results)
	}
	return err
}

func (b *bench) build(packages ...string) error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", b.work)
	for _, p := range packages {
		cmd.Args = append(cmd.Args, "github.com/runbridge/runbridge/"+p)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, out)
	}
	return nil
}

func (b *bench) program(name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(b.work, name)
}

// race checks each entrant, and then times them in turns.
func (b *bench) race(c benchCase) (results []*result, err error) {
	dir := filepath.Join(b.work, "case")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	want := sync.OnceValues(func() (expected, error) { return expect(c.workload) })

	for i, e := range c.entrants {
		t := &trial{b, c.workload, filepath.Join(dir, fmt.Sprint(i)), want}
		if err := os.MkdirAll(t.dir, 0o777); err != nil {
			return nil, err
		}
		r, err := e.setUp(t)
		if err == nil {
			err = r.check()
		}
		if err != nil && !errors.Is(err, errAbsent) {
			return nil, fmt.Errorf("%s: %w", e.name, err)
		}
		results = append(results, &result{entrant: e, runner: r})
	}

	for rep := range b.reps {
		for i := range results {
			r := results[(rep+i)%len(results)] // No one always goes first.
			if r.runner == nil {
				continue
			}
			runtime.GC() // The collector must not compete with what is timed.
			s, err := r.time()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", r.name, err)
			}
			r.samples = append(r.samples, s)
		}
	}
	return results, nil
}
