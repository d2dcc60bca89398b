package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A command gives the arguments that make a program read in and write to out.
// It runs in the trial's directory, and keeps any state under "state".
type command func(in, out string) ([]string, error)

// measure runs a program in the trial's directory.
func (t *trial) measure(env []string, args ...string) (sample, error) {
	cmd := exec.Command(t.program("timed"), args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = t.dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return sample{}, fmt.Errorf("%s: %.2000s", filepath.Base(args[0]), strings.TrimSpace(stderr.String()))
	}
	var s sample
	_, err = fmt.Sscan(string(out), &s.wall, &s.cpu, &s.peak)
	return s, err
}

// process returns the runner of a program that writes its records to a file.
// On a second day, load is what gives it the first day's state.
func (t *trial) process(load, work command, ordered bool) (*runner, error) {
	in, err := t.file(t.workload, t.state == secondDay)
	if err != nil {
		return nil, err
	}
	run := func(c command, in, out string) (sample, error) {
		args, err := c(in, out)
		if err != nil {
			return sample{}, err
		}
		return t.measure(nil, args...)
	}

	state, start := filepath.Join(t.dir, "state"), filepath.Join(t.dir, "start")
	if err := os.Mkdir(state, 0o777); err != nil {
		return nil, err
	}
	if t.state == secondDay {
		first, err := t.file(t.workload, false)
		if err == nil {
			_, err = run(load, first, os.DevNull)
		}
		if err != nil {
			return nil, fmt.Errorf("the first day: %w", err)
		}
	}
	// Every run begins with a copy of this state.
	if err := os.Rename(state, start); err != nil {
		return nil, err
	}
	runTo := func(out string) (sample, error) {
		if err := errors.Join(os.RemoveAll(state), os.CopyFS(state, os.DirFS(start)), syncFiles(state)); err != nil {
			return sample{}, err
		}
		return run(work, in, out)
	}
	return &runner{
		time: func() (sample, error) { return runTo(os.DevNull) },
		check: func() error {
			if _, err := runTo(t.output()); err != nil {
				return err
			}
			if err := t.checkOutput(ordered); err != nil || t.state == stateless {
				return err
			}
			if _, err := run(work, in, t.output()); err != nil {
				return err
			}
			if out, err := os.ReadFile(t.output()); err != nil || len(out) > 0 {
				return cmp.Or(err, errors.New("the state was not saved: the same file gave records again"))
			}
			return os.Remove(t.output())
		},
	}, nil
}

// syncFiles flushes a copied state, so that a program which syncs one of its
// files is not timed for our writing.
func syncFiles(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
}

// output is the file that records go to when they are to be checked.
func (t *trial) output() string { return filepath.Join(t.dir, "records.jsonl") }

// checkOutput checks the output file and removes it, so that the system is not
// still writing it to disk during the timed runs.
func (t *trial) checkOutput(ordered bool) error {
	want, err := t.expected()
	if err != nil {
		return err
	}
	f, err := os.Open(t.output())
	if err != nil {
		return err
	}
	return errors.Join(want.check(f, ordered), f.Close(), os.Remove(f.Name()))
}

// publishArgs writes the workload's config, and returns the start of a command that uses it.
func (t *trial) publishArgs() ([]string, error) {
	config := "topic: {id: accounts, project_id: bench, subject: rows, batch_size: 100}\n"
	if t.encoding.suffix == asJSON.suffix {
		config += "top_level_attribute: rows\n"
	}
	if t.state != stateless {
		config += fmt.Sprintf("state: {type: file, path: state/ledger, property: id, deletes: %t}\n", t.deletes)
	}
	if !t.noMapping {
		config += "format: " + t.columns.yaml() + "\n"
	}
	path := filepath.Join(t.dir, "config.yaml")
	return []string{t.program("publish"), "-config", path}, os.WriteFile(path, []byte(config), 0o666)
}

func (t *trial) publish(in, out string) ([]string, error) {
	args, err := t.publishArgs()
	return append(args, "-out", out, in), err
}

func publishToFile(t *trial) (*runner, error) { return t.process(t.publish, t.publish, true) }

func publishStateless(t *trial) (*runner, error) {
	t.state = stateless
	return publishToFile(t)
}

func plainGo(t *trial) (*runner, error) {
	return t.process(nil, func(in, out string) ([]string, error) { return []string{t.program("plain"), in, out}, nil }, true)
}

// excelizeLoop maps nothing: it writes only each row's key, to show that it read them all.
func excelizeLoop(t *trial) (*runner, error) {
	t.expected = func() (expected, error) { return expect(workload{rows: t.rows, columns: columns{id}}) }
	return t.process(nil, func(in, out string) ([]string, error) { return []string{t.program("peer"), "excelize", in, out}, nil }, true)
}
