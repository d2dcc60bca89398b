package main

import (
	"bytes"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestEveryCaseGivesTheExpectedRecords(t *testing.T) {
	cases, err := choose("")
	if err != nil {
		t.Fatal(err)
	}
	// Its only work is to wait.
	cases = slices.DeleteFunc(cases, func(c benchCase) bool { return c.name == "pubsub-stall" })

	var table strings.Builder
	if err := run(&table, cases, &bench{size: 300, reps: 1, data: t.TempDir()}); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		if !strings.Contains(table.String(), "| "+c.name+" | ") {
			t.Errorf("the table has no row for %s:\n%s", c.name, &table)
		}
	}
}

func TestWrongRecordsFailTheRun(t *testing.T) {
	// The plain program ignores the columns, and goes on lower-casing the address.
	cols := slices.Clone(export)
	cols[3].want = mail.cell
	wrong := benchCase{name: "wrong", workload: workload{rows: 300, columns: cols, encoding: asCSV}, entrants: []entrant{plain}}
	b := &bench{reps: 1, data: t.TempDir(), work: t.TempDir()}
	if err := b.build("internal/bench/plain", "internal/bench/timed"); err != nil {
		t.Fatal(err)
	}
	if _, err := b.race(wrong); err == nil || !strings.Contains(err.Error(), "unexpected record") {
		t.Errorf("got %v, want an unexpected record", err)
	}
}

func TestCheck(t *testing.T) {
	const (
		a = `{"id":"a","n":1.5,"at":[1,2]}`
		b = `{"id":"b","n":2,"at":[3,4]}`
	)
	want := expected{}
	for row, record := range []string{a, b} {
		sum, err := new(digester).digest([]byte(record))
		if err != nil {
			t.Fatal(err)
		}
		want[sum] = row
	}
	for _, tc := range []struct {
		name, output string
		unordered    bool
		failure      string
	}{
		{name: "bare", output: a + "\n" + b},
		{name: "batched", output: `{"gobits":[{}],"rows":[` + a + "," + b + "]}"},
		{name: "spelled otherwise", output: `{"at":[1.0,2e0], "n":1.50, "id":"\u0061"}` + "\n" + b},
		{name: "any order allowed", output: b + "\n" + a, unordered: true},
		{name: "out of order", output: b + "\n" + a, failure: "out of order"},
		{name: "empty", failure: "missing 2"},
		{name: "missing", output: a, failure: "missing 1"},
		{name: "repeated", output: a + "\n" + a, unordered: true, failure: "repeated"},
		{name: "other number", output: `{"id":"a","n":1.6,"at":[1,2]}`, failure: "unexpected"},
		{name: "number as text", output: `{"id":"a","n":"1.5","at":[1,2]}`, failure: "unexpected"},
		{name: "swapped values", output: `{"id":1.5,"n":"a","at":[1,2]}`, failure: "unexpected"},
		{name: "swapped elements", output: `{"id":"a","n":1.5,"at":[2,1]}`, failure: "unexpected"},
		{name: "other name", output: `{"Id":"a","n":1.5,"at":[1,2]}`, failure: "unexpected"},
		{name: "extra field", output: `{"id":"a","n":1.5,"at":[1,2],"x":null}`, failure: "unexpected"},
		{name: "cut short", output: a + "\n" + b[:9], failure: "after 1 records"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			err := want.check(strings.NewReader(tc.output), !tc.unordered)
			if (err == nil) != (tc.failure == "") || err != nil && !strings.Contains(err.Error(), tc.failure) {
				t.Errorf("got %v, want %q", err, tc.failure)
			}
		})
	}
}

func TestPeakMemoryIsTheChildsOwn(t *testing.T) {
	if _, err := exec.LookPath("true"); err != nil {
		t.Skip(err)
	}
	if runtime.GOOS == "windows" {
		t.Skip("peak memory is not measured on Windows")
	}
	b := &bench{work: t.TempDir()}
	if err := b.build("internal/bench/timed"); err != nil {
		t.Fatal(err)
	}
	ballast := bytes.Repeat([]byte{1}, 128<<20)
	s, err := (&trial{bench: b}).measure(nil, "true")
	runtime.KeepAlive(ballast)
	if err != nil || s.peak == 0 || s.peak > len(ballast)/2 {
		t.Errorf("got a peak of %d bytes and error %v, from a parent that holds %d", s.peak, err, len(ballast))
	}
}
