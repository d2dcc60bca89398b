package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/jobenv"
)

// repeat times a call for each of the trial's rows, in this process.
func (t *trial) repeat(call func(row int) error) (sample, error) {
	start := time.Now()
	for row := range t.rows {
		if err := call(row); err != nil {
			return sample{}, err
		}
	}
	return sample{wall: time.Since(start)}, nil
}

// carrying returns the runner of a call that must give back the message want.
func (t *trial) carrying(want *envelope.Message, call func() (*envelope.Message, error)) *runner {
	return &runner{
		check: func() error {
			got, err := call()
			if diff := cmp.Diff(want, got); err == nil && diff != "" {
				err = fmt.Errorf("wrong message (-want +got):\n%.2000s", diff)
			}
			return err
		},
		time: func() (sample, error) {
			return t.repeat(func(int) error {
				_, err := call()
				return err
			})
		},
	}
}

// newPush returns a message with size bytes of data, and the body that Pub/Sub pushes it in.
func newPush(size int) (*envelope.Message, []byte) {
	m := &envelope.Message{
		ID:           "9104731558203117",
		PublishTime:  time.Date(2026, 5, 4, 3, 2, 1, 123e6, time.UTC),
		Data:         make([]byte, size),
		Attributes:   map[string]string{"job_name": "make-invoice", "tenant": "north"},
		Subscription: "projects/bench/subscriptions/accounts",
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.Data) // It cannot fail.
	return m, fmt.Appendf(nil, `{"message":{"attributes":{"job_name":"make-invoice","tenant":"north"},"data":%q,`+
		`"messageId":%[2]q,"message_id":%[2]q,"publishTime":%[3]q,"publish_time":%[3]q},"subscription":%[4]q}`,
		base64.StdEncoding.EncodeToString(m.Data), m.ID, m.PublishTime.Format(time.RFC3339Nano), m.Subscription)
}

func pushHeader(body []byte) http.Header {
	return http.Header{"Content-Type": {"application/json"}, "Content-Length": {fmt.Sprint(len(body))}}
}

func parseEnvelope(size int) func(*trial) (*runner, error) {
	return func(t *trial) (*runner, error) {
		want, body := newPush(size)
		header := pushHeader(body)
		return t.carrying(want, func() (*envelope.Message, error) { return envelope.Parse(header, bytes.NewReader(body), nil) }), nil
	}
}

// unmarshalEnvelope is spared the reading of the body.
func unmarshalEnvelope(size int) func(*trial) (*runner, error) {
	return func(t *trial) (*runner, error) {
		want, body := newPush(size)
		return t.carrying(want, func() (*envelope.Message, error) {
			var push struct {
				Message struct {
					ID          string            `json:"messageId"`
					PublishTime time.Time         `json:"publishTime"`
					Data        []byte            `json:"data"`
					Attributes  map[string]string `json:"attributes"`
				} `json:"message"`
				Subscription string `json:"subscription"`
			}
			err := json.Unmarshal(body, &push)
			m := &push.Message
			return &envelope.Message{ID: m.ID, PublishTime: m.PublishTime, Data: m.Data, Attributes: m.Attributes, Subscription: push.Subscription}, err
		}), nil
	}
}

func roundTripEnv(t *trial) (*runner, error) {
	ctx := context.Background()
	want, _ := newPush(1e3)
	return t.carrying(want, func() (*envelope.Message, error) {
		vars, err := jobenv.Encoder{}.Encode(ctx, want)
		if err != nil {
			return nil, err
		}
		task, err := jobenv.Load(ctx, &jobenv.Options{Environ: jobenv.Environ(vars)})
		if err != nil {
			return nil, err
		}
		return task.Messages[0], nil
	}), nil
}

// serveHandler takes a push through the HTTP handler, with no network.
func serveHandler(t *trial) (*runner, error) {
	want, body := newPush(1e3)
	var got *envelope.Message
	handler := dispatch.NewHandler(func(_ context.Context, m *envelope.Message) error {
		got = m
		return nil
	}, &dispatch.Options{Logger: slog.New(slog.NewJSONHandler(io.Discard, nil))})
	request := httptest.NewRequest(http.MethodPost, "/", nil)
	request.Header, request.ContentLength = pushHeader(body), int64(len(body))
	return t.carrying(want, func() (*envelope.Message, error) {
		request.Body = io.NopCloser(bytes.NewReader(body))
		w := httptest.NewRecorder()
		if handler.ServeHTTP(w, request); w.Code != http.StatusNoContent {
			return nil, fmt.Errorf("status %d: %s", w.Code, w.Body)
		}
		return got, nil
	}), nil
}

// applyMapping calls the format package alone, on one JSON record at a time.
func applyMapping(t *trial) (*runner, error) {
	var spec format.Spec
	if err := yaml.Unmarshal([]byte(t.columns.yaml()), &spec); err != nil {
		return nil, err
	}
	mapping, err := format.Compile(spec, nil)
	if err != nil {
		return nil, err
	}
	records := make([][]byte, t.rows)
	for i := range records {
		records[i] = t.columns.row(newAccount(i, false)).appendJSON(nil)
	}
	mapTo := func(out io.Writer) (sample, error) {
		return t.repeat(func(row int) error {
			mapped, err := mapping.Apply(records[row])
			if err == nil && out != nil {
				_, err = fmt.Fprintf(out, "%s\n", mapped)
			}
			return err
		})
	}
	return &runner{
		time: func() (sample, error) { return mapTo(nil) },
		check: func() error {
			var out bytes.Buffer
			if _, err := mapTo(&out); err != nil {
				return err
			}
			want, err := t.expected()
			if err != nil {
				return err
			}
			return want.check(&out, true)
		},
	}, nil
}
