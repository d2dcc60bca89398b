// Package function is the record publisher as a Cloud Run function: each file
// that is finalized in a bucket has its new and changed records published.
//
// Its settings are the variables CONFIG, the path of the config (config.yaml by
// default); STATE_URL, which overrides where the config's state lives; and
// GOOGLE_CLOUD_PROJECT, for a config with no topic.project_id.
//
// An entry point returns an error when a retry may help, so its trigger should
// have retries turned on, and never for a bad file. A message that is no storage
// event is not acknowledged either: it is for a dead-letter policy to keep.
package function

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"sync"
	_ "time/tzdata" // for the datetime conversion's timezone, in a bare container

	"cloud.google.com/go/functions/metadata"
	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/storage"
	"github.com/GoogleCloudPlatform/functions-framework-go/functions"
	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/dispatch/cloudevent"
	"github.com/runbridge/runbridge/dispatch/cloudlog"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/gcssource"
	"github.com/runbridge/runbridge/recordpub/pubsubsink"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/recordpub/xlsx"
	"github.com/runbridge/runbridge/state/stores"
)

func init() { functions.CloudEvent("PublishFile", PublishFile) }

// PublishFile is the entry point for a CloudEvent: one from Cloud Storage, or
// one from Pub/Sub that holds a bucket notification.
func PublishFile(ctx context.Context, e event.Event) error {
	h, err := handler()
	if err != nil {
		return err
	}
	return cloudevent.Func(h)(ctx, e)
}

// PublishFileBackground is the entry point for a legacy background event.
func PublishFileBackground(ctx context.Context, data json.RawMessage) error {
	h, err := handler()
	if err != nil {
		return err
	}
	meta, err := metadata.FromContext(ctx)
	if err != nil {
		return err
	}
	return h.DeliverEvent(ctx, envelope.Event{ID: meta.EventID, Type: meta.EventType, Time: meta.Timestamp, Data: data})
}

// Prepare reads the config and makes the clients, which the first event would
// otherwise do. A server calls it so that a bad config fails the deployment.
func Prepare() error {
	_, err := handler()
	return err
}

var (
	mu       sync.Mutex
	prepared *dispatch.Handler
)

// handler makes the handler once. After a failure, the next event tries again.
func handler() (_ *dispatch.Handler, err error) {
	mu.Lock()
	defer mu.Unlock()
	if prepared == nil {
		prepared, err = newHandler()
	}
	return prepared, err
}

func newHandler() (*dispatch.Handler, error) {
	ctx, logger := context.Background(), slog.New(cloudlog.NewHandler(os.Stderr, nil))
	cfg, err := recordpub.LoadConfig(cmp.Or(os.Getenv("CONFIG"), "config.yaml"))
	if err != nil {
		return nil, err
	}
	if cfg.Topic.ProjectID = cmp.Or(cfg.Topic.ProjectID, os.Getenv("GOOGLE_CLOUD_PROJECT")); cfg.Topic.Name() == "" {
		return nil, errors.New("the config needs topic.id, and topic.project_id unless GOOGLE_CLOUD_PROJECT is set")
	}

	opts := &recordpub.Options{Readers: map[string]reader.Func{".xlsx": xlsx.Read}, Logger: logger}
	if url := cmp.Or(os.Getenv("STATE_URL"), cfg.State.URL()); cfg.State != nil && url != "" {
		if opts.Store, err = stores.Open(ctx, url); err != nil {
			return nil, err
		}
	}
	topics, err := pubsub.NewClient(ctx, cfg.Topic.ProjectID)
	if err != nil {
		return nil, err
	}
	publisher, err := recordpub.New(cfg, pubsubsink.New(topics, cfg.Topic), opts)
	if err != nil {
		return nil, err
	}
	objects, err := storage.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	return dispatch.NewHandler(gcssource.Handler(objects, publisher, logger), &dispatch.Options{Logger: logger}), nil
}
