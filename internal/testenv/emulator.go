package testenv

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// requireEmulators names the variable that makes a missing emulator a failure.
const requireEmulators = "RUNBRIDGE_REQUIRE_EMULATORS"

// PubSub starts Google's Pub/Sub emulator for the test and returns its
// loopback address. It skips the test when the emulator is not installed.
func PubSub(t testing.TB) string {
	t.Helper()
	return startJava(t, "-jar", findJar(t, "pubsub-emulator/lib/cloud-pubsub-emulator-*.jar"))
}

// Datastore starts Google's Firestore emulator in Datastore mode for the test
// and returns its loopback address. It skips the test when the emulator is not
// installed.
func Datastore(t testing.TB) string {
	t.Helper()
	return startJava(t, "-cp", findJar(t, "cloud-firestore-emulator/cloud-firestore-emulator.jar"),
		"com.google.cloud.datastore.emulator.firestore.CloudFirestore", "start", "--database-mode=datastore-mode")
}

// findJar looks in the Cloud SDK that the gcloud on PATH belongs to. The jars
// are started directly because gcloud itself would use the network.
func findJar(t testing.TB, pattern string) string {
	t.Helper()
	missing := t.Skipf
	if os.Getenv(requireEmulators) != "" {
		missing = t.Fatalf
	}
	if _, err := exec.LookPath("java"); err != nil {
		missing("the emulators need Java: %v", err)
	}
	gcloud, err := exec.LookPath("gcloud")
	if err == nil {
		gcloud, err = filepath.EvalSymlinks(gcloud)
	}
	if err != nil {
		missing("the emulators come with the Cloud SDK: %v", err)
	}
	jars, _ := filepath.Glob(filepath.Join(filepath.Dir(gcloud), "..", "platform", filepath.FromSlash(pattern)))
	if len(jars) == 0 {
		missing("the Cloud SDK has no platform/%s", pattern)
	}
	return jars[0]
}

func startJava(t testing.TB, args ...string) string {
	t.Helper()
	port := FreePort(t)
	// The first two flags trade peak speed for a quick start.
	args = append([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}, args...)
	Serve(t, exec.Command("java", append(args, "--host=127.0.0.1", "--port="+port)...), port)
	return "127.0.0.1:" + port
}

// FreePort returns a loopback port that nothing listens on. It lies below those
// that systems hand out, so no socket takes it while its server starts.
func FreePort(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		port := strconv.Itoa(10_000 + rand.IntN(20_000)) //nolint:gosec // It need only differ between processes.
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = l.Close()
			return port
		}
	}
	t.Fatal(err)
	return ""
}

// Serve starts a server process, waits until it listens on the loopback port,
// and kills it when the test ends. Output that the command does not direct
// elsewhere is logged if the test fails.
func Serve(t testing.TB, cmd *exec.Cmd, port string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
		_ = log.Close()
		if out, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the last output of %s:\n%s", filepath.Base(cmd.Path), out[max(0, len(out)-4096):])
		}
	})
	Eventually(t, cmd.Path+" to listen", func() bool {
		select {
		case <-exited:
			t.Fatalf("%s ended before it listened", cmd.Path)
		default:
		}
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
}

// Eventually polls until ok holds, and fails the test if that takes far longer
// than even a busy machine needs.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
