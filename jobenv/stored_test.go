package jobenv_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

// These are the files of the first release. A job and its dispatcher are
// deployed apart, so every later release must read them, and may only add to them.
const (
	storedOne    = `{"messages":[{"attributes":{"Shop":"nörth \"1\""},"id":"17","publish_time":"2026-03-04T12:00:00.123Z","ordering_key":"k","subscription":"projects/p/subscriptions/s","topic":"projects/p/topics/t","delivery_attempt":2,"data":"AP9oaQ=="}]}` + "\n"
	storedOneSum = "9953e9bbf825d19cbb33f5e1a7ef0954ea5afe6dfd85bcac760c4fc758874607"
	storedTwo    = `{"messages":[{"attributes":{},"id":"18","data":""},{"attributes":{},"data":"eA=="}]}` + "\n"
	storedTwoSum = "ad5209f482349ffc0f900cc353ceb11f186c98c26707ab89f55d456914de7092"
)

var (
	messagesOfOne = []*envelope.Message{{
		ID: "17", PublishTime: time.Date(2026, 3, 4, 12, 0, 0, 123e6, time.UTC), Data: []byte("\x00\xffhi"),
		Attributes: map[string]string{"Shop": `nörth "1"`}, OrderingKey: "k", DeliveryAttempt: 2,
		Subscription: "projects/p/subscriptions/s", Topic: "projects/p/topics/t",
	}}
	messagesOfTwo = []*envelope.Message{{ID: "18"}, {Data: []byte("x")}}
)

func TestStoredMessagesOpen(t *testing.T) {
	files := map[string]string{"gs://b/p/A.json": storedOne, "gs://b/p/B/0.json": storedOne, "gs://b/p/B/1.json": storedTwo}
	fetch := func(_ context.Context, url string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(files[url])), nil
	}
	batch := func(index string) []string {
		return []string{
			`PUBSUB_DELIVERY={"form":"batch"}`, "PUBSUB_BATCH_URL=gs://b/p/B", "PUBSUB_BATCH_SHA256=" + storedOneSum + "," + storedTwoSum,
			"CLOUD_RUN_TASK_COUNT=2", "CLOUD_RUN_TASK_INDEX=" + index,
		}
	}
	for name, tc := range map[string]struct {
		environ []string
		want    []*envelope.Message
	}{
		"overflowed":  {[]string{`PUBSUB_DELIVERY={"form":"payload"}`, "PUBSUB_PAYLOAD_URL=gs://b/p/A.json", "PUBSUB_PAYLOAD_SHA256=" + storedOneSum}, messagesOfOne},
		"first task":  {batch("0"), messagesOfOne},
		"second task": {batch("1"), messagesOfTwo},
	} {
		task, err := jobenv.Load(t.Context(), &jobenv.Options{Environ: tc.environ, Fetch: fetch})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(tc.want, task.Messages); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestStoredMessagesAreStillWritten(t *testing.T) {
	vars, err := jobenv.Encoder{Payloads: newFolder(t)}.EncodeBatch(t.Context(), [][]*envelope.Message{messagesOfOne, messagesOfTwo})
	if got := byName(vars)["PUBSUB_BATCH_SHA256"]; err != nil || got != storedOneSum+","+storedTwoSum {
		t.Errorf("the files have the checksums %s: %v", got, err)
	}
}
