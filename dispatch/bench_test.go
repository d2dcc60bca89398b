package dispatch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
)

// plainHandler is a push handler as it is written without this package.
func plainHandler(w http.ResponseWriter, r *http.Request) {
	var push struct {
		Message struct {
			Data        []byte
			Attributes  map[string]string
			MessageID   string
			PublishTime time.Time
		}
		Subscription string
	}
	if err := json.NewDecoder(r.Body).Decode(&push); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// Every request has a new message id, and the runner does nothing.
func BenchmarkHandler(b *testing.B) {
	nothing := func(context.Context, *envelope.Message) error { return nil }
	opts := &dispatch.Options{Logger: quiet}
	for _, size := range []int{1e3, 1e6} {
		m := forReport("1000000000000000")
		m.Data, m.PublishTime = make([]byte, size), time.Now()
		r, err := envelopetest.NewRequest(b.Context(), "/", m, envelopetest.Push)
		if err != nil {
			b.Fatal(err)
		}
		body, _ := io.ReadAll(r.Body)
		id := body[bytes.LastIndex(body, []byte(m.ID)):][:0]
		run := func(name string, h http.Handler) {
			next := int64(1e15)
			b.Run(fmt.Sprintf("%d/%s", size, name), func(b *testing.B) {
				b.ReportAllocs()
				reader, w := bytes.NewReader(nil), httptest.NewRecorder()
				r.Body = io.NopCloser(reader)
				for b.Loop() {
					next++
					_ = strconv.AppendInt(id, next, 10)
					reader.Reset(body)
					if h.ServeHTTP(w, r); w.Code != http.StatusNoContent {
						b.Fatal(w.Code)
					}
				}
			})
		}
		run("encoding-json", http.HandlerFunc(plainHandler))
		run("func", dispatch.NewHandler(nothing, opts))
		run("dedupe", dispatch.NewHandler(dispatch.Dedupe("bench", nothing, nil), opts))
		if size < 24_576 {
			runner := runnerFunc{run: func(context.Context, dispatch.RunRequest) (string, error) { return "execution", nil }}
			jobs, err := dispatch.NewJobs(runner, dispatch.JobsConfig{Project: "p", Region: "r", Unpaced: true})
			if err != nil {
				b.Fatal(err)
			}
			run("jobs", dispatch.NewHandler(jobs.Handle, opts))
		}
	}
}
