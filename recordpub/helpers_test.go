package recordpub_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/state"
)

// A recorder is a sink that keeps its messages.
type recorder struct {
	mu       sync.Mutex
	messages []*envelope.Message
	// fail, if set, is asked before each message is kept.
	fail func(kept int) error
}

func (*recorder) Destination() string { return "test" }

func (r *recorder) Publish(_ context.Context, m *envelope.Message) (func() error, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fail != nil {
		if err := r.fail(len(r.messages)); err != nil {
			return nil, err
		}
	}
	r.messages = append(r.messages, m)
	return nil, nil
}

// take returns the bodies of the messages since the last call.
func (r *recorder) take() []string {
	var bodies []string
	for _, m := range r.messages {
		bodies = append(bodies, string(m.Data))
	}
	r.messages = nil
	return bodies
}

func newPublisher(t testing.TB, config string, sink recordpub.Sink, opts recordpub.Options) *recordpub.Publisher {
	t.Helper()
	cfg, err := recordpub.ParseConfig([]byte(config))
	if err != nil {
		t.Fatal(err)
	}
	if cfg.State == nil {
		opts.Store = nil
	}
	opts.Logger = slog.New(slog.DiscardHandler)
	p, err := recordpub.New(cfg, sink, &opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// A rig is a publisher with its own store and sink.
type rig struct {
	*recordpub.Publisher
	t     *testing.T
	store state.Store
	sink  *recorder
}

func newRig(t *testing.T, config string) *rig {
	t.Helper()
	return (&rig{t: t, store: state.NewMemory(), sink: new(recorder)}).with(config)
}

// with returns a rig on the same store and sink with another config.
func (r *rig) with(config string) *rig {
	r.t.Helper()
	return &rig{newPublisher(r.t, config, r.sink, recordpub.Options{Store: r.store}), r.t, r.store, r.sink}
}

// expect runs src, which must succeed and publish exactly the given bodies.
func (r *rig) expect(src recordpub.Source, bodies ...string) *recordpub.Result {
	r.t.Helper()
	res, err := r.Run(r.t.Context(), src)
	if err != nil {
		r.t.Fatal(err)
	}
	equal(r.t, bodies, r.sink.take())
	return res
}

// refuse runs src, which must fail with all the words and publish exactly the
// given bodies.
func (r *rig) refuse(src recordpub.Source, isPermanent bool, words string, bodies ...string) *recordpub.Result {
	r.t.Helper()
	res, err := r.Run(r.t.Context(), src)
	wantError(r.t, err, words)
	if permanent.Is(err) != isPermanent {
		r.t.Errorf("permanent is %t for: %v", !isPermanent, err)
	}
	equal(r.t, bodies, r.sink.take())
	return res
}

// wantError checks that err contains each part of words, which "…" separates.
func wantError(t testing.TB, err error, words string) {
	t.Helper()
	for part := range strings.SplitSeq(words, "…") {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func equal[T any](t testing.TB, want, got T, opts ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, opts...); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// file returns a source that is ordered by its arrival.
func file(name, content string) recordpub.Source {
	return recordpub.Source{Name: name, Open: func(context.Context) (*recordpub.Content, error) {
		return &recordpub.Content{ReadCloser: io.NopCloser(strings.NewReader(content))}, nil
	}}
}

// csv returns a file with the columns id and v, and the given rows.
func csv(rows ...string) recordpub.Source {
	return file("rows.csv", "id,v\n"+strings.Join(rows, "\n")+"\n")
}

// created makes src like a bucket's object that was created on the nth day.
func created(n int, src recordpub.Source) recordpub.Source {
	open := src.Open
	src.Version = fmt.Sprint(src.Name, "#", n)
	src.Open = func(ctx context.Context) (*recordpub.Content, error) {
		content, err := open(ctx)
		if err == nil {
			content.Created = time.Date(1999, 1, n, 0, 0, 0, 0, time.UTC)
		}
		return content, err
	}
	return src
}

// numbered returns n rows, with the ids from 0 and the values that v gives.
func numbered(n int, v func(id int) string) recordpub.Source {
	rows := make([]string, n)
	for id := range rows {
		rows[id] = fmt.Sprint("k", id, ",", v(id))
	}
	return csv(rows...)
}

func always(v string) func(int) string { return func(int) string { return v } }
