package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/storage"

	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/jobenv/gcspayload"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/gcssource"
	"github.com/runbridge/runbridge/recordpub/pubsubsink"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/recordpub/xlsx"
	"github.com/runbridge/runbridge/state/stores"
)

// linesDestination is the destination of every run that writes lines. Those
// runs share a ledger, whichever file they write, apart from any topic's.
const linesDestination = "lines"

// wiring makes the clients that the settings need, and closes them.
type wiring struct {
	opened []io.Closer
	output *output // nil without -out FILE
}

func (w *wiring) close() (err error) {
	for _, c := range w.opened {
		err = errors.Join(err, c.Close())
	}
	return err
}

func (w *wiring) connect(ctx context.Context, s settings, cfg *recordpub.Config, report *report) (_ *recordpub.Publisher, src recordpub.Source, err error) {
	opts := &recordpub.Options{
		Readers:     map[string]reader.Func{".xlsx": xlsx.Read},
		OnBadRecord: report.badRecord,
		OnProgress:  report.progress,
		Logger:      slog.New(slog.NewTextHandler(report, nil)),
	}
	if opts.Share, err = taskShare(); err != nil {
		return nil, src, usageError{err}
	}
	if src, err = w.source(ctx, s.file); err != nil {
		return nil, src, err
	}
	if cfg.State != nil {
		store, err := stores.Open(ctx, cmp.Or(s.state, cfg.State.URL()))
		if err != nil {
			return nil, src, usageError{err}
		}
		w.opened, opts.Store = append(w.opened, store), store
	}

	var sink recordpub.Sink
	switch sending := !s.dryRun && !s.baseline; {
	case sending && s.out != "" && s.out != "-":
		w.output = &output{path: s.out, stateful: cfg.State != nil}
		sink = recordpub.WriterSink(linesDestination, w.output)
	case !s.toTopic(cfg):
		sink = recordpub.WriterSink(linesDestination, os.Stdout)
		report.shareTerminal(os.Stdout)
	case sending:
		client, err := pubsub.NewClient(ctx, cfg.Topic.ProjectID)
		if err != nil {
			return nil, src, err
		}
		w.opened, sink = append(w.opened, client), pubsubsink.New(client, cfg.Topic)
	}
	publisher, err := recordpub.New(cfg, sink, opts)
	if err != nil {
		return nil, src, usageError{fmt.Errorf("%s: %w", s.config, err)}
	}
	return publisher, src, nil
}

func (w *wiring) source(ctx context.Context, file string) (src recordpub.Source, err error) {
	object, inBucket := strings.CutPrefix(file, "gs://")
	bucket, name, _ := strings.Cut(object, "/")
	var task *jobenv.Task
	switch {
	case file == "-":
		return recordpub.Reader("stdin", os.Stdin), nil
	case file == "":
		task, err = jobenv.Load(ctx, &jobenv.Options{Fetch: gcspayload.NewFetcher(nil)})
		if errors.Is(err, jobenv.ErrNoMessage) {
			return src, usageError{errors.New("give a file to publish; -h shows how")}
		} else if err != nil {
			return src, err
		} else if task.Batched {
			return src, usageError{errors.New("the job's route must not batch, for every task has to see every file")}
		}
	case !inBucket:
		_, err := os.Stat(file)
		return recordpub.File(file), err
	case bucket == "" || name == "":
		return src, usageError{fmt.Errorf("%q is not gs://BUCKET/OBJECT", file)}
	}

	client, err := storage.NewClient(ctx)
	if err != nil {
		return src, err
	}
	w.opened = append(w.opened, client)
	if task != nil {
		return gcssource.Event(client, task.Messages[0])
	}
	return gcssource.Object(client, bucket, name), nil
}

// taskShare returns this task's share in a Cloud Run job, and else the whole.
func taskShare() (share recordpub.Share, err error) {
	index, count := cmp.Or(os.Getenv("CLOUD_RUN_TASK_INDEX"), "0"), cmp.Or(os.Getenv("CLOUD_RUN_TASK_COUNT"), "1")
	if share.Index, err = strconv.Atoi(index); err == nil {
		share.Count, err = strconv.Atoi(count)
	}
	if err != nil || share.Index < 0 || share.Index >= share.Count {
		return share, fmt.Errorf("CLOUD_RUN_TASK_INDEX is %q and CLOUD_RUN_TASK_COUNT is %q: they must be numbers, the first below the second", index, count)
	}
	return share, nil
}
