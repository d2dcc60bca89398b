package filestore_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/filestore"
	"github.com/runbridge/runbridge/state/statetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *filestore.Store {
	t.Helper()
	s, err := filestore.New(dir)
	must(t, err)
	return s
}

func contents(t *testing.T, s state.Store) map[string]string {
	t.Helper()
	all := map[string]string{}
	for key, err := range s.List(t.Context(), "") {
		must(t, err)
		value, _, err := s.Get(t.Context(), key)
		must(t, err)
		all[key] = string(value)
	}
	return all
}

func TestConformance(t *testing.T) {
	statetest.Run(t, func(t *testing.T) state.Store { return open(t, filepath.Join(t.TempDir(), "not", "yet")) })
}

func TestReadingCreatesNothing(t *testing.T) {
	parent := t.TempDir()
	s := open(t, filepath.Join(parent, "state"))
	if _, _, err := s.Get(t.Context(), "a"); !errors.Is(err, state.ErrNotFound) {
		t.Errorf("Get: %v, want ErrNotFound", err)
	}
	contents(t, s)
	must(t, s.Delete(t.Context(), "a", state.Any))
	if files, _ := os.ReadDir(parent); len(files) > 0 {
		t.Errorf("created %v", files)
	}
}

func TestNewRefusesWhatCannotBeADirectory(t *testing.T) {
	for _, dir := range []string{"", "filestore.go"} {
		if _, err := filestore.New(dir); err == nil {
			t.Errorf("New(%q) succeeded", dir)
		}
	}
}

func TestDamageIsAnErrorAndCanBeDeleted(t *testing.T) {
	for _, damaged := range []string{
		"", "runbridge-state-1 V a", "runbridge-state-1 V b\n", "runbridge-state-2 V a\n", "runbridge-state-1  a\n",
		"runbridge-state-1 V a\n" + strings.Repeat("x", 2*state.MaxValueSize),
	} {
		dir := t.TempDir()
		s, path := open(t, dir), filepath.Join(dir, "values", "k-a")
		must(t, os.Mkdir(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(damaged), 0o600))
		if _, _, err := s.Get(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
			t.Errorf("Get of %.30q: %v", damaged, err)
		}
		if _, err := s.Put(t.Context(), "a", nil, state.Absent); err == nil {
			t.Errorf("Put took %.30q for no value", damaged)
		}
		must(t, s.Delete(t.Context(), "a", state.Any))
	}
}

func TestOnlyOwnFilesAreListedOrSwept(t *testing.T) {
	dir := t.TempDir()
	kept := []string{"values/.DS_Store", "values/notes", "values/k-a copy", "values/k-a~", "drafts/letter.txt"}
	for _, name := range append(kept, "drafts/DEAD.runbridge-draft") {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	s := open(t, dir)
	_, err := s.Put(t.Context(), "a", []byte("1"), state.Absent)
	must(t, err)
	if diff := cmp.Diff(map[string]string{"a": "1"}, contents(t, s)); diff != "" {
		t.Error(diff)
	}
	if drafts, _ := os.ReadDir(filepath.Join(dir, "drafts")); len(drafts) != 1 || drafts[0].Name() != "letter.txt" {
		t.Errorf("drafts holds %v, want only letter.txt", drafts)
	}
}

// TestMain also serves as the child processes of the tests below.
func TestMain(m *testing.M) {
	if dir := os.Getenv("FILESTORE_CHILD_DIR"); dir != "" {
		fmt.Fprintln(os.Stderr, count(dir, os.Getenv("FILESTORE_CHILD_LOCK")))
		os.Exit(1)
	}
	m.Run()
}

func counterValue(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%08d", n), 20_000) }

func readCounter(s state.Store) (int, state.Version, error) {
	value, version, err := s.Get(context.Background(), "counter")
	if errors.Is(err, state.ErrNotFound) {
		return 0, version, nil
	}
	n, _ := strconv.Atoi(string(value[:min(8, len(value))]))
	if err == nil && !bytes.Equal(value, counterValue(n)) {
		err = errors.New("the value is torn")
	}
	return n, version, err
}

// count takes a lock, then adds to the counter for ever, printing each number
// that it was told it stored.
func count(dir, lock string) error {
	s, err := filestore.New(dir)
	if err == nil {
		_, err = s.Lock(context.Background(), lock)
	}
	for err == nil || errors.Is(err, state.ErrConflict) {
		n, version, readErr := readCounter(s)
		if readErr != nil {
			return readErr
		}
		if _, err = s.Put(context.Background(), "counter", counterValue(n+1), version); err == nil {
			fmt.Println(n + 1)
		}
	}
	return err
}

// countUntilKilled starts a child, calls alive once it has stored a few numbers,
// kills it, and returns all that it printed.
func countUntilKilled(dir, lock string, alive func() error) (stored []int, err error) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "FILESTORE_CHILD_DIR="+dir, "FILESTORE_CHILD_LOCK="+lock)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		n, _ := strconv.Atoi(lines.Text())
		if stored = append(stored, n); len(stored) == 3 {
			err = errors.Join(alive(), cmd.Process.Kill())
		}
	}
	if _ = cmd.Wait(); stderr.Len() > 0 {
		err = errors.New(stderr.String())
	}
	return stored, err
}

func TestProcessesThatAreKilledLoseNothing(t *testing.T) {
	const tasks, rounds = 4, 6
	dir := t.TempDir()
	s := open(t, dir)
	var stored [tasks][]int
	var g errgroup.Group
	for task := range tasks {
		g.Go(func() error {
			lock := fmt.Sprint("task-", task)
			for round := range rounds { // Each child needs the lock that the last one died with.
				numbers, err := countUntilKilled(dir, lock, func() error {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+round)*time.Millisecond)
					defer cancel()
					if _, err := s.Lock(ctx, lock); err == nil {
						return errors.New("took a lock that another process holds")
					}
					return nil
				})
				if err != nil {
					return err
				}
				stored[task] = append(stored[task], numbers...)
			}
			return nil
		})
	}
	must(t, g.Wait())

	final, version, err := readCounter(s)
	must(t, err)
	seen := map[int]bool{}
	for _, numbers := range stored {
		for _, n := range numbers {
			if seen[n] || n > final {
				t.Errorf("%d was stored twice, or lost: the counter ends at %d", n, final)
			}
			seen[n] = true
		}
	}
	_, err = s.Put(t.Context(), "counter", nil, version)
	must(t, err)
	if drafts, _ := os.ReadDir(filepath.Join(dir, "drafts")); len(drafts) > 0 {
		t.Errorf("drafts are left: %v", drafts)
	}
}

// BenchmarkLedgerRun does what a run over a million rows does to its shards.
func BenchmarkLedgerRun(b *testing.B) {
	s, value := open(b, b.TempDir()), make([]byte, 350_000)
	steps := []struct {
		name string
		do   func(key string) error
	}{
		{"put", func(key string) error { _, err := s.Put(b.Context(), key, value, state.Absent); return err }},
		{"get", func(key string) error { _, _, err := s.Get(b.Context(), key); return err }},
		{"delete", func(key string) error { return s.Delete(b.Context(), key, state.Any) }},
	}
	spent := map[string]time.Duration{}
	for b.Loop() {
		for _, step := range steps {
			start := time.Now()
			var g errgroup.Group
			g.SetLimit(8)
			for i := range 96 {
				g.Go(func() error { return step.do(fmt.Sprint("shards/", i)) })
			}
			must(b, g.Wait())
			spent[step.name] += time.Since(start)
		}
	}
	for name, d := range spent {
		b.ReportMetric(d.Seconds()*1000/float64(b.N), name+"-ms")
	}
}
