package filestore_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/state"
)

var (
	longKey = strings.Repeat("long/", 40) + "a-key"

	// format1 is a store as the first release wrote it. It must never change.
	format1 = fstest.MapFS{
		"values/k-ledger.people.head": {Data: []byte("runbridge-state-1 HEAD ledger/people/head\ntwo\nlines\n")},
		"values/k-empty":              {Data: []byte("runbridge-state-1 EMPTY empty\n")},
		"values/k-" + strings.Repeat("long.", 32) + "~d61a3e0067b9de554453aab38a5e3b69b18268528d43e34dbeb74db3363d3cc8": {
			Data: []byte("runbridge-state-1 LONG " + longKey + "\nlong"),
		},
	}
	format1Values = map[string]string{"ledger/people/head": "two\nlines\n", "empty": "", longKey: "long"}
)

func TestOpensFormat1(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, format1))
	s := open(t, dir)
	if diff := cmp.Diff(format1Values, contents(t, s)); diff != "" {
		t.Error(diff)
	}
	must(t, s.Delete(t.Context(), "empty", "EMPTY"))
	_, err := s.Put(t.Context(), "ledger/people/head", nil, "HEAD")
	must(t, err)
}

func TestWritesFormat1(t *testing.T) {
	dir := t.TempDir()
	for key, value := range format1Values {
		_, err := open(t, dir).Put(t.Context(), key, []byte(value), state.Absent)
		must(t, err)
	}
	version := regexp.MustCompile(` [A-Z0-9]+ `)
	for name, want := range format1 {
		got, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		if diff := cmp.Diff(version.ReplaceAll(want.Data, nil), version.ReplaceAll(got, nil)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
