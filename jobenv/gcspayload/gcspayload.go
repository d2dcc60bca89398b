// Package gcspayload keeps jobs' large and batched messages in a Cloud Storage
// bucket.
//
// The dispatcher needs roles/storage.objectCreator on the bucket, and the job
// roles/storage.objectViewer. Nothing here deletes a payload: give the bucket a
// lifecycle rule whose age is above the longest execution, retries included.
package gcspayload

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"path"
	"strings"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"

	"github.com/runbridge/runbridge/jobenv"
)

// NewStore returns a store under url, which is gs://bucket or gs://bucket/prefix.
func NewStore(client *storage.Client, url string) (jobenv.PayloadStore, error) {
	bucket, prefix, err := split(url)
	if err != nil {
		return nil, err
	}
	return &store{client.Bucket(bucket), prefix}, nil
}

type store struct {
	bucket *storage.BucketHandle
	prefix string
}

func (s *store) Put(ctx context.Context, name string, data []byte) (string, error) {
	name = path.Join(s.prefix, name)
	// The condition makes the write idempotent, so that the client retries it.
	w := s.bucket.Object(name).If(storage.Conditions{DoesNotExist: true}).NewWriter(ctx)
	w.ContentType = "application/json"
	w.ChunkSize = len(data) + 1 // One request, without the default buffer of 16 MiB.
	w.CRC32C, w.SendCRC32C = crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), true
	_, err := w.Write(data)
	err = errors.Join(err, w.Close())
	// The name is new, so an object that exists is this one: a reply was lost.
	if api, ok := errors.AsType[*googleapi.Error](err); ok && api.Code == http.StatusPreconditionFailed {
		err = nil
	}
	url := "gs://" + s.bucket.BucketName() + "/" + name
	if err != nil {
		return "", fmt.Errorf("writing %s, which needs roles/storage.objectCreator: %w", url, err)
	}
	return url, nil
}

// NewFetcher returns a fetcher of gs:// URLs. If client is nil it makes one,
// with the default credentials, only when there is a payload to fetch.
func NewFetcher(client *storage.Client) jobenv.Fetcher {
	return func(ctx context.Context, url string) (io.ReadCloser, error) {
		bucket, name, err := split(url)
		if err != nil {
			return nil, err
		}
		if client != nil {
			return open(ctx, client, bucket, name)
		}
		own, err := storage.NewClient(ctx, storage.WithJSONReads())
		if err != nil {
			return nil, err
		}
		r, err := open(ctx, own, bucket, name)
		if err != nil {
			return nil, errors.Join(err, own.Close())
		}
		return clientReader{r, own}, nil
	}
}

func open(ctx context.Context, client *storage.Client, bucket, name string) (io.ReadCloser, error) {
	r, err := client.Bucket(bucket).Object(name).NewReader(ctx)
	switch {
	case errors.Is(err, storage.ErrObjectNotExist):
		return nil, fmt.Errorf("%w (does the bucket's lifecycle rule remove payloads too soon?)", err)
	case err != nil:
		return nil, fmt.Errorf("reading it, which needs roles/storage.objectViewer: %w", err)
	}
	return r, nil
}

// clientReader closes its client with itself.
type clientReader struct {
	io.ReadCloser
	client *storage.Client
}

func (r clientReader) Close() error { return errors.Join(r.ReadCloser.Close(), r.client.Close()) }

// split does not unescape: an object's name may hold any character.
func split(url string) (bucket, name string, err error) {
	rest, ok := strings.CutPrefix(url, "gs://")
	if bucket, name, _ = strings.Cut(rest, "/"); !ok || bucket == "" {
		return "", "", fmt.Errorf("gcspayload: %q is not a gs://bucket/path URL", url)
	}
	return bucket, name, nil
}
