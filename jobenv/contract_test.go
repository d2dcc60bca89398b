package jobenv_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

// printed is a line of a decoder's output.
type printed struct {
	ID, Hex    string
	Attributes map[string]string
}

func TestDecodersInTheManual(t *testing.T) {
	page, err := os.ReadFile("../docs/job-contract.md")
	if err != nil {
		t.Fatal(err)
	}
	small := &envelope.Message{ID: "1", Data: []byte("\x00\xff\n"), Attributes: map[string]string{"Key": "é \"$(X)\" \\n\n", "key": ""}}
	empty := &envelope.Message{ID: "2", Attributes: map[string]string{"k": "v"}}
	large := &envelope.Message{ID: "3", Data: bytes.Repeat([]byte{0, 200}, 100_000)}
	e := jobenv.Encoder{Payloads: newFolder(t)}
	batch, err := e.EncodeBatch(t.Context(), [][]*envelope.Message{{large}, {small, empty}})
	if err != nil {
		t.Fatal(err)
	}
	cases := []struct {
		vars []jobenv.Var
		want []*envelope.Message // nil for a failure
	}{
		{encode(t, e, small), []*envelope.Message{small}},
		{encode(t, e, empty), []*envelope.Message{empty}},
		{encode(t, e, large), []*envelope.Message{large}},
		{append(batch, jobenv.Var{Name: "CLOUD_RUN_TASK_INDEX", Value: "1"}), []*envelope.Message{small, empty}},
		{append(encode(t, e, large), jobenv.Var{Name: "PUBSUB_PAYLOAD_SHA256", Value: strings.Repeat("0", 64)}), nil},
	}

	for language, programs := range map[string][]string{"python": {"python3"}, "js": {"node"}, "bash": {"bash", "jq", "curl", "sha256sum"}} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			_, code, found := strings.Cut(strings.ReplaceAll(string(page), "\r", ""), "```"+language+"\n")
			if code, _, _ = strings.Cut(code, "```"); !found {
				t.Fatal("the page has no such decoder")
			}
			for _, program := range programs {
				if err := exec.Command(program, "--version").Run(); err != nil {
					t.Skipf("%s: %v", program, err)
				}
			}
			script := filepath.Join(t.TempDir(), "job.mjs") // Only Node minds the name.
			if err := os.WriteFile(script, []byte(code), 0o600); err != nil {
				t.Fatal(err)
			}
			for i, tc := range cases {
				var stderr strings.Builder
				cmd := exec.Command(programs[0], script)
				cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), stale, jobenv.Environ(tc.vars)), &stderr
				out, err := cmd.Output()
				if tc.want == nil && (err == nil || !strings.Contains(stderr.String(), "does not match its SHA-256")) || tc.want != nil && err != nil {
					t.Fatalf("case %d: %v\n%s", i, err, &stderr)
				}
				var got, want []printed
				for line := range bytes.Lines(out) {
					var p printed
					if err := json.Unmarshal(line, &p); err != nil {
						t.Fatal(err)
					}
					got = append(got, p)
				}
				for _, m := range tc.want {
					want = append(want, printed{m.ID, hex.EncodeToString(m.Data), m.Attributes})
				}
				if diff := cmp.Diff(want, got, sameMessage); diff != "" {
					t.Errorf("case %d (-want +got):\n%s", i, diff)
				}
			}
		})
	}
}
