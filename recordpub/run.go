package recordpub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/pubsublimit"
	"github.com/runbridge/runbridge/internal/records"
)

type mode int

const (
	publishing mode = iota
	dryRun
	baseline
)

// A run is the processing of one file.
type run struct {
	*Publisher
	mode    mode
	src     Source
	dataset string
	result  Result
	// keyUnread says that a bad record's key could not be read.
	keyUnread bool
}

// A skip ends a run early and well. Its text is the reason.
type skip string

func (s skip) Error() string { return string(s) }

const skipEmpty = skip("it is empty")

func (p *Publisher) run(ctx context.Context, src Source, mode mode) (*Result, error) {
	src.URL = cmp.Or(src.URL, src.Name)
	r := &run{Publisher: p, mode: mode, src: src}
	err := r.do(ctx)
	if reason, ok := errors.AsType[skip](err); ok {
		r.result.Skipped = string(reason)
		p.opts.Logger.InfoContext(ctx, "file skipped", "source", src.URL, "reason", r.result.Skipped)
		return &r.result, nil
	}
	if err == nil && r.result.Bad > 0 {
		withheld := r.keyUnread && p.cfg.State.Deletes
		err = &BadRecordsError{Count: r.result.Bad, First: r.result.BadRecords[0], DeletesWithheld: withheld}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", src.URL, err)
	}
	return &r.result, err
}

func (r *run) do(ctx context.Context) error {
	if reason := cmp.Or(r.src.Skip, r.cfg.Files.skipReason(r.src.Name)); reason != "" {
		return skip(reason)
	}
	if r.cfg.State != nil {
		return r.planAndApply(ctx)
	}
	return r.stream(ctx)
}

// open opens the source. A file that is gone will not come back.
func (r *run) open(ctx context.Context) (*Content, error) {
	content, err := r.src.Open(ctx)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return content, err
	case r.src.Version != "" && r.cfg.State != nil && r.cfg.State.Deletes:
		return nil, skip("it is gone, and a snapshot that replaced it has an event of its own")
	}
	return nil, permanent.Wrap(err)
}

// lastRun is the highest number that this process has given a run with no ledger.
var lastRun atomic.Int64

// stream publishes every record as it is read.
func (r *run) stream(ctx context.Context) error {
	content, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	for {
		last := lastRun.Load()
		if r.result.Run = max(last+1, time.Now().UnixMilli()); lastRun.CompareAndSwap(last, r.result.Run) {
			break
		}
	}

	out := r.newOutbox(func(uint32, int) {})
	err = r.firstRead(ctx, content, io.Discard, func(c *records.Chunk, b *batch) error {
		r.result.New += int64(len(b.good))
		for i, g := range b.good {
			if err := out.add(ctx, 0, c.Record(g.index), b.labelValues(i)); err != nil {
				return err
			}
		}
		return nil
	})
	return out.close(ctx, err)
}

// newOutbox returns the run's outbox, which tells confirmed of its progress.
func (r *run) newOutbox(confirmed func(row uint32, n int)) *outbox {
	attributes := map[string]string{
		sourceAttribute: pubsublimit.FitValue(r.src.URL),
		runAttribute:    strconv.FormatInt(r.result.Run, 10),
		changeAttribute: changeUpsert,
	}
	for key, value := range map[string]string{subjectAttribute: r.cfg.Topic.subject(), datasetAttribute: r.dataset} {
		if value != "" {
			attributes[key] = pubsublimit.FitValue(value)
		}
	}
	sink := r.sink
	if r.mode == dryRun {
		sink = r.sampler()
	}
	out := r.Publisher.newOutbox(sink, r.src.EventID, attributes)
	out.confirmed = func(row uint32, n int) {
		r.result.Messages++
		r.result.Published += int64(n)
		confirmed(row, n)
	}
	return out
}

// sampler returns the sink of a dry run.
func (r *run) sampler() Sink {
	sampled := map[string]int{}
	return SinkFunc(r.destination, func(_ context.Context, m *envelope.Message) error {
		if change := m.Attributes[changeAttribute]; sampled[change] < sampleSize {
			sampled[change]++
			r.result.Sample = append(r.result.Sample, m)
		}
		return nil
	})
}

func (r *run) progress(p Progress) {
	if r.opts.OnProgress != nil {
		r.opts.OnProgress(p)
	}
}
