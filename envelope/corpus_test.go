package envelope_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/testenv"
)

// fixture is any file of the corpus, as encoding/json reads it. That is the
// oracle for what the package must find.
type fixture struct {
	Type, Source, EventType, EventID string
	Time, Timestamp                  time.Time
	Resource                         json.RawMessage
	Context                          *fixture
	Data                             json.RawMessage
}

func TestCorpus(t *testing.T) {
	var files []string
	for _, pattern := range []string{"google-cloudevents/*/*.json", "functions-framework-conformance/*.json"} {
		found, err := filepath.Glob(testenv.Corpus(t, pattern))
		if err != nil || len(found) == 0 {
			t.Fatalf("no fixtures match %s: %v", pattern, err)
		}
		files = append(files, found...)
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file))+"/"+filepath.Base(file), func(t *testing.T) {
			body, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var f fixture
			unmarshal(t, body, &f)
			storage := strings.Contains(strings.ToLower(filepath.Base(file)), "storage")
			r := post(string(body))
			if f.Data == nil { // The body of a binary-mode event.
				f.Data = body
				if storage {
					r.Header.Set("ce-type", "google.cloud.storage.object.v1.finalized")
				}
			}
			if f.Context != nil {
				f.Context.Data = f.Data
				f = *f.Context
			}
			if m := mustParse(t, r, nil); storage {
				checkObject(t, f, m)
			} else {
				checkMessage(t, f, m)
			}
		})
	}
}

func checkMessage(t *testing.T, f fixture, got *envelope.Message) {
	var push plainPush
	if f.EventType == "" {
		unmarshal(t, f.Data, &push)
	} else {
		unmarshal(t, f.Data, &push.Message)
		push.Message.ID, push.Message.PublishTime = f.EventID, f.Timestamp
	}
	p := push.Message
	want := &envelope.Message{ID: p.ID, PublishTime: p.PublishTime, Data: p.Data, Attributes: p.Attributes, OrderingKey: p.OrderingKey,
		Subscription: push.Subscription, Topic: strings.TrimPrefix(f.Source, "//pubsub.googleapis.com/")}
	if f.Resource != nil {
		want.Topic = "projects/sample-project/topics/gcf-test"
	}
	if diff := cmp.Diff(want, got); diff != "" || got.ID == "" || len(got.Data) == 0 || got.PublishTime.IsZero() {
		t.Errorf("got %+v (-want +got):\n%s", got, diff)
	}
}

func checkObject(t *testing.T, f fixture, m *envelope.Message) {
	var o struct {
		Bucket, Name         string
		Generation, Size     json.Number
		TimeCreated, Updated time.Time
	}
	unmarshal(t, f.Data, &o)
	want := &envelope.ObjectEvent{Kind: envelope.ObjectFinalized, Bucket: o.Bucket, Name: o.Name, Created: o.TimeCreated, Time: o.Updated}
	unmarshal(t, []byte(o.Generation), &want.Generation)
	unmarshal(t, []byte(o.Size), &want.Size)
	for _, when := range []time.Time{f.Time, f.Timestamp} {
		if !when.IsZero() {
			want.Time = when
		}
	}
	got, err := m.ObjectEvent()
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func unmarshal(t *testing.T, data []byte, v any) {
	t.Helper()
	if err := json.Unmarshal(data, v); err != nil {
		t.Fatal(err)
	}
}
