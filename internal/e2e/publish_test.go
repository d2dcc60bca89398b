package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runbridge/runbridge/internal/testenv"
)

func TestEveryProgramHasHelp(t *testing.T) {
	for _, name := range []string{"local", "publish", "service", "job", "cmd"} {
		if _, help := run(t, 0, command(t, nil, name, "-h")); len(help) < 100 {
			t.Errorf("%s -h gave %q", name, help)
		}
	}
}

func TestPublishExitStatus(t *testing.T) {
	good, numeric := write(t, "a.csv", "id,v\n1,2\n"), write(t, "c.yaml", "format: {v: {conversion: {type: numeric}}}")
	keyed := write(t, "c.yaml", "state: {property: id}")
	for _, c := range []struct {
		args           []string
		status         int
		stdout, stderr string
	}{
		{[]string{good}, 0, `{"id":"1","v":"2"}` + "\n", "read 1, new 1, changed 0, unchanged 0, deleted 0, bad 0"},
		{[]string{"-"}, 0, `{"from":"stdin"}` + "\n", "read 1"},
		{[]string{"-dry-run", good}, 0, "", `would send: {"id":"1","v":"2"}`},
		{[]string{write(t, "empty.csv", "")}, 0, "", "it is empty"},
		{[]string{"-config", numeric, write(t, "b.csv", "v\nx\n3\n")}, 3, `{"v":3}` + "\n", `line 2, field "v"`},
		{[]string{good + ".absent"}, 1, "", ".absent"},
		{[]string{t.TempDir()}, 1, "", "folder"},
		{[]string{write(t, "cut.json", `[{"a":`)}, 1, "", "line 1"},
		{nil, 2, "", "give a file"},
		{[]string{"-frobnicate"}, 2, "", "usage"},
		{[]string{good, "-dry-run"}, 2, "", "after the flags"},
		{[]string{"gs://bucket"}, 2, "", "gs://BUCKET/OBJECT"},
		{[]string{"-out", good, good}, 2, "", "a file being read"},
		{[]string{"-config", numeric, "-out", numeric, good}, 2, "", "a file being read"},
		{[]string{"-state", "mem:", good}, 2, "", "property"},
		{[]string{"-config", keyed, good}, 2, "", "state.type"},
		{[]string{"-config", keyed, "-state", "redis://x", good}, 2, "", "redis"},
		{[]string{"-config", write(t, "c.yaml", "topic: {id: t}"), good}, 2, "", "topic.project_id"},
		{[]string{"-config", write(t, "c.yaml", "\nformat: {v: {conversion: {type: shout}}}"), good}, 2, "", "c.yaml: line 2"},
	} {
		cmd := command(t, nil, "publish", c.args...)
		cmd.Stdin = strings.NewReader(`{"from": "stdin"}`)
		stdout, stderr := run(t, c.status, cmd)
		equal(t, c.stdout, stdout)
		contains(t, stderr, c.stderr)
	}
}

func TestPublishKeepsALedgerPerDestination(t *testing.T) {
	server, c := newPubSub(t), newConsumer()
	config := write(t, "c.yaml", "topic: {id: records, project_id: p}\nstate: {type: datastore, kind: People, property: id}")
	state, out := t.TempDir(), filepath.Join(t.TempDir(), "out.jsonl")
	publish := func(rows table, flags ...string) {
		run(t, 0, command(t, []string{"PUBSUB_EMULATOR_HOST=" + server.Addr}, "publish",
			append(flags, "-config", config, "-state", state, write(t, "a.csv", rows.csv()))...))
		c.drain(t, server)
	}
	publish(table{"a": "1"}, "-baseline")
	publish(table{"a": "1", "b": "1"}, "-dry-run")
	publish(table{"b": "1"}, "-out", "-")
	publish(table{"b": "1", "c": "1"}, "-out", out)
	lines, err := os.ReadFile(out)
	check(t, err)
	equal(t, `{"id":"c","v":"1"}`+"\n", string(lines))

	publish(table{"a": "1", "b": "1"})
	c.expect(t, 1, table{"b": "1"})
}

func TestPublishResumesItsOutputFile(t *testing.T) {
	config, state, out := write(t, "c.yaml", "state: {property: id}"), t.TempDir(), write(t, "out.jsonl", "yesterday\n")
	publish := func(file string) *exec.Cmd {
		return command(t, nil, "publish", "-config", config, "-state", state, "-out", out, file)
	}
	read := func() string {
		lines, err := os.ReadFile(out)
		check(t, err)
		return string(lines)
	}
	run(t, 1, publish(write(t, "cut.json", "[{")))
	equal(t, "yesterday\n", read())

	// The shell's limit on a file's size, in 512-byte blocks, cuts a line short.
	rows := newTable(5000, strings.Repeat("x", 1000))
	file := write(t, "a.csv", rows.csv())
	limited := publish(file)
	sh, err := exec.LookPath("sh")
	if err != nil {
		t.Skip(err)
	}
	limited.Path, limited.Args = sh, append([]string{"sh", "-c", `ulimit -f 2001; exec "$@"`, "sh"}, limited.Args...)
	run(t, 1, limited)
	if cut := read(); len(cut) < 1e6 || strings.HasSuffix(cut, "\n") {
		t.Fatalf("the first run wrote %d bytes", len(cut))
	}
	run(t, 0, publish(file))
	c := newConsumer()
	for line := range strings.Lines(read()) {
		c.take(t, []byte(line), nil)
	}
	equal(t, rows, c.table)

	run(t, 0, publish(file))
	equal(t, "", read())
}

func TestPublishOnCloudStores(t *testing.T) {
	storage := newStorage(t)
	for name, state := range map[string]string{"gcs": "type: gcs, bucket: exports", "datastore": "type: datastore, kind: People"} {
		t.Run(name, func(t *testing.T) {
			server, c := newPubSub(t), newConsumer()
			env := []string{"PUBSUB_EMULATOR_HOST=" + server.Addr, "STORAGE_EMULATOR_HOST=" + storage.Addr}
			if name == "datastore" {
				env = append(env, "DATASTORE_EMULATOR_HOST="+testenv.Datastore(t))
			}
			config := write(t, "c.yaml", "topic: {id: records, project_id: p, batch_size: 1000}\nstate: {"+state+", property: id, deletes: true}")
			rows := newTable(60_000, "1") // Enough for several shards.
			for _, changes := range []int{len(rows), 2, 0} {
				upload(t, storage, "in/a.csv", rows.csv())
				run(t, 0, command(t, env, "publish", "-config", config, "gs://exports/in/a.csv"))
				c.drain(t, server)
				c.expect(t, changes, rows)
				rows["k1"] = "2"
				delete(rows, "k2")
			}
		})
	}
}

func TestLocal(t *testing.T) {
	out, _ := run(t, 0, command(t, nil, "local"))
	days := strings.Split(out, "== ")[1:]
	var printed []int
	for _, day := range days {
		printed = append(printed, strings.Count(day, "\njob "))
	}
	equal(t, []int{5, 3, 0}, printed)
	contains(t, out, "read 5: 1 new, 1 changed, 3 unchanged, 1 deleted", `{"id":"nut","price":0.12,"counted":"2027-01-05"}`, `{"id":"rivet","_deleted":true}`, "duplicate")

	// This message is too large for the job's variables.
	out, _ = run(t, 0, command(t, nil, "local", write(t, "wide.csv", newTable(3, strings.Repeat("x", 20_000)).csv())))
	equal(t, 3, strings.Count(out, strings.Repeat("x", 20_000)))
}

func TestLocalCarriesACorpusFile(t *testing.T) {
	out, _ := run(t, 0, command(t, nil, "local", testenv.Corpus(t, "frictionless-py/issue-1138.csv")))
	equal(t, 7, strings.Count(out, "\njob "))
	contains(t, out, "nicht qualitätsgesichert")
}
