package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
)

const snapshots = "topic: {id: records, project_id: p, batch_size: 20, batch_settings: {max_messages: 5}}\nstate: {property: id, deletes: true}"

// killAfter runs cmd against a server that feeds c, and sends it SIGKILL once
// that has had so many messages. It reports whether cmd finished first.
func killAfter(t *testing.T, messages int, c *consumer, cmd *exec.Cmd) (finished bool) {
	t.Helper()
	var mu sync.Mutex // also holds requests back until cmd has started
	over := false
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	server := newPubSub(t, func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		mu.Lock()
		defer mu.Unlock()
		if over { // A killed run's request can outlive it, and the test now reads c.
			return nil, context.Canceled
		}
		for _, m := range req.(*pubsubpb.PublishRequest).GetMessages() {
			c.take(t, m.GetData(), m.GetAttributes())
			if messages--; messages == 0 {
				_ = cmd.Process.Kill()
			}
		}
		return next(ctx, req)
	})
	cmd.Env = append(cmd.Env, "PUBSUB_EMULATOR_HOST="+server.Addr)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	mu.Lock()
	err := cmd.Start()
	mu.Unlock()
	check(t, err)
	err = cmd.Wait()
	if cmd.ProcessState.ExitCode() > 0 || strings.Contains(stderr.String(), "waiting") {
		t.Errorf("%v: %s", err, &stderr)
	}
	return err == nil
}

const never = -1

func TestKilledRunIsUndoneByThePreviousFile(t *testing.T) {
	c, config, state := newConsumer(), write(t, "c.yaml", snapshots), t.TempDir()
	publish := func(rows table) *exec.Cmd {
		return command(t, nil, "publish", "-config", config, "-state", state, write(t, "a.csv", rows.csv()))
	}
	day1, day2 := newTable(10_000, "old"), newTable(11_000, "new")
	killAfter(t, never, c, publish(day1))
	c.expect(t, len(day1), day1)
	if killAfter(t, 200, c, publish(day2)) || maps.Equal(c.table, day1) {
		t.Fatal("the run was not killed while it published")
	}
	killAfter(t, never, c, publish(day1))
	equal(t, day1, c.table)
}

func TestLoadThatIsKilledAgainAndAgainFinishes(t *testing.T) {
	rows := newTable(50_000, "1")
	c, config, state, file := newConsumer(), write(t, "c.yaml", snapshots), t.TempDir(), write(t, "a.csv", rows.csv())
	attempts := 1
	// The kill comes after a fifth of the messages, or later if the disk is too slow
	// to save progress by then.
	for ; !killAfter(t, len(rows)/20/5*(1+attempts/15), c, command(t, nil, "publish", "-config", config, "-state", state, file)); attempts++ {
		if attempts == 50 {
			t.Fatal("the load does not finish")
		}
	}
	// How much is sent twice depends on the disk's speed. Package recordpub bounds
	// it under a simulated clock.
	t.Logf("%d attempts sent %.2f times the records", attempts, float64(c.received)/float64(len(rows)))
	equal(t, rows, c.table)
	if attempts < 5 {
		t.Errorf("it took only %d attempts, so the kills came too late", attempts)
	}
}

func TestFourTasks(t *testing.T) {
	c, config, state := newConsumer(), write(t, "c.yaml", snapshots), t.TempDir()
	// execute runs four tasks at once. Task 2 is killed after so many messages, and retried.
	execute := func(rows table, killAt int) {
		file := write(t, "a.csv", rows.csv())
		var tasks sync.WaitGroup
		for i := range 4 {
			task := func() *exec.Cmd {
				env := []string{fmt.Sprint("CLOUD_RUN_TASK_INDEX=", i), "CLOUD_RUN_TASK_COUNT=4"}
				return command(t, env, "publish", "-config", config, "-state", state, file)
			}
			tasks.Go(func() {
				if i == 2 && killAt != never && killAfter(t, killAt, c, task()) {
					t.Error("task 2 was not killed")
				}
				killAfter(t, never, c, task())
			})
		}
		tasks.Wait()
	}

	day1 := newTable(20_000, "1")
	execute(day1, never)
	c.expect(t, len(day1), day1)

	sizes, total := map[string]int64{}, int64(0)
	check(t, filepath.WalkDir(state, func(path string, entry fs.DirEntry, err error) error {
		if share, _, isShard := strings.Cut(path, "shards"); isShard && err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				sizes[share], total = sizes[share]+info.Size(), total+info.Size()
			}
		}
		return err
	}))
	equal(t, 4, len(sizes))
	for share, size := range sizes {
		if part := float64(size) / float64(total); part < 0.23 || part > 0.27 {
			t.Errorf("%s holds %.3f of the ledger", share, part)
		}
	}

	day2 := newTable(19_000, "1")
	maps.Copy(day2, newTable(500, "2"))
	execute(day2, never)
	c.expect(t, 1000+500, day2)

	day3 := newTable(18_000, "3")
	execute(day3, 50)
	equal(t, day3, c.table)

	c.received = 0
	execute(day3, never)
	c.expect(t, 0, day3)
}
