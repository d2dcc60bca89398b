// Package gcssource gives a record publisher its files from Cloud Storage.
//
// Objects are ordered by their creation time, and their checksums are verified.
// The client must not have [storage.WithJSONReads] if objects are stored with
// Content-Encoding gzip, for it then cannot fetch the stored bytes.
package gcssource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"cloud.google.com/go/storage"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/recordpub"
)

// Object returns the source for the live generation of an object.
func Object(client *storage.Client, bucket, name string) recordpub.Source {
	return source(client.Bucket(bucket).Object(name))
}

// Event returns the source for the generation that a bucket notification or a
// storage event announces. A publisher skips it unless the event is the
// object's finalization, and skips a generation that it has finished.
//
// The error, for a message that is no such event, is permanent.
func Event(client *storage.Client, m *envelope.Message) (recordpub.Source, error) {
	e, err := m.ObjectEvent()
	if err != nil {
		return recordpub.Source{}, err
	}
	src := Object(client, e.Bucket, e.Name)
	if e.Generation > 0 {
		src = source(client.Bucket(e.Bucket).Object(e.Name).Generation(e.Generation))
		src.Version = fmt.Sprintf("%s#%d", src.URL, e.Generation)
	}
	src.EventID = m.ID
	if e.Kind != envelope.ObjectFinalized {
		src.Skip = fmt.Sprintf("the event is %q, and only %s counts", e.Kind, envelope.ObjectFinalized)
	} else if e.Size == 0 {
		src.Skip = "it is empty"
	}
	return src, nil
}

// Handler returns a message handler that publishes the file of each storage
// event and logs the outcome. A nil logger means [slog.Default].
//
// A file that is rejected is still in its bucket, so that is logged, and the
// event is done with. The handler fails when a retry may help, and permanently
// for a message that is no storage event.
func Handler(client *storage.Client, p *recordpub.Publisher, logger *slog.Logger) func(context.Context, *envelope.Message) error {
	logger = cmp.Or(logger, slog.Default())
	return func(ctx context.Context, m *envelope.Message) error {
		src, err := Event(client, m)
		if err != nil {
			return err
		}
		result, err := p.Run(ctx, src)
		switch {
		case permanent.Is(err):
			logger.ErrorContext(ctx, "file rejected, in whole or in part", "source", src.URL, "error", err, "result", result, "bad_records", result.BadRecords)
			return nil
		case err == nil && result.Skipped == "":
			logger.InfoContext(ctx, "file published", "source", src.URL, "result", result)
		}
		return err
	}
}

func source(object *storage.ObjectHandle) recordpub.Source {
	return recordpub.Source{
		Name: object.ObjectName(),
		URL:  "gs://" + object.BucketName() + "/" + object.ObjectName(),
		Open: func(ctx context.Context) (*recordpub.Content, error) {
			content, err := open(ctx, object)
			if errors.Is(err, storage.ErrObjectNotExist) {
				err = fmt.Errorf("%w: the object was never there, or was replaced or deleted before it was read", fs.ErrNotExist)
			}
			return content, err
		},
	}
}

func open(ctx context.Context, object *storage.ObjectHandle) (*recordpub.Content, error) {
	attrs, err := object.Attrs(ctx)
	if err != nil {
		return nil, err
	}
	// The checksum covers only the stored bytes, so they are unzipped here and
	// not by the server.
	r, err := object.Generation(attrs.Generation).ReadCompressed(attrs.ContentEncoding == "gzip").NewReader(ctx)
	if err != nil {
		return nil, err
	}
	return &recordpub.Content{ReadCloser: r, Size: attrs.Size, Created: attrs.Created, Encoding: attrs.ContentEncoding}, nil
}
