// Package gcsstore keeps state in a Cloud Storage bucket, one object per key.
//
// The caller needs roles/storage.objectUser on the bucket. Cloud Storage allows
// about one write a second to each name; a write that it throttles is repeated.
// A call that keeps failing returns its error within a minute.
package gcsstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runbridge/runbridge/internal/remotestore"
	"github.com/runbridge/runbridge/internal/storekey"
	"github.com/runbridge/runbridge/state"
)

const (
	maxNameSize = 1024 // Cloud Storage's limit
	pageSize    = 1000
	// writeID is the metadata by which a Put knows its own object when the
	// reply was lost.
	writeID = "runbridge-write"
)

// Store is a [state.Store]. A key's version is its object's generation.
type Store struct {
	bucket     *storage.BucketHandle
	prefix     string
	bucketSeen atomic.Bool
}

// New returns the store in the bucket's folder prefix, which may be empty. It
// makes no request. The client remains the caller's to close.
func New(client *storage.Client, bucket, prefix string) (*Store, error) {
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	switch {
	case client == nil:
		return nil, errors.New("gcsstore: the client is nil")
	case bucket == "" || strings.Trim(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "":
		return nil, fmt.Errorf(`gcsstore: %q is not a bucket's name, which holds only a-z, 0-9, "-", "_" and "."`, bucket)
	case len(prefix) > maxNameSize-state.MaxKeySize || !utf8.ValidString(prefix) || strings.ContainsFunc(prefix, unicode.IsControl):
		return nil, fmt.Errorf("gcsstore: the prefix %q is not a line of text under %d bytes", prefix, maxNameSize-state.MaxKeySize)
	}
	return &Store{bucket: client.Bucket(bucket).Retryer(storage.WithPolicy(storage.RetryNever)), prefix: prefix}, nil
}

// Get implements [state.Store]. A missing bucket is an error other than
// [state.ErrNotFound].
func (s *Store) Get(ctx context.Context, key string) (value []byte, version state.Version, err error) {
	if err := storekey.Check(key); err != nil {
		return nil, state.Absent, err
	}
	err = s.call(ctx, "reading", key, func(ctx context.Context, object *storage.ObjectHandle) (err error) {
		value, version, err = download(ctx, object)
		if errors.Is(err, storage.ErrObjectNotExist) {
			if err = s.checkBucket(ctx); err == nil {
				return state.ErrNotFound
			}
		}
		return err
	})
	return value, version, err
}

var errInterrupted = errors.New("the download failed")

func download(ctx context.Context, object *storage.ObjectHandle) ([]byte, state.Version, error) {
	r, err := object.NewReader(ctx)
	if err != nil {
		return nil, state.Absent, err
	}
	defer r.Close()
	if r.Attrs.Size < 0 || r.Attrs.Size > state.MaxValueSize {
		return nil, state.Absent, errors.New("the object is too large or compressed, so it is not this store's")
	}
	value := make([]byte, r.Attrs.Size)
	if _, err = io.ReadFull(r, value); err == nil {
		_, err = io.Copy(io.Discard, r) // The client verifies the checksum at the end.
	}
	if err != nil {
		// The cause is not wrapped: "not found" here means replaced meanwhile.
		return nil, state.Absent, fmt.Errorf("%w: %s", errInterrupted, err.Error())
	}
	return value, versionOf(r.Attrs.Generation), nil
}

// Put implements [state.Store].
func (s *Store) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	if err := storekey.CheckPut(key, value); err != nil {
		return state.Absent, err
	}
	conditions, ok := matching(prev)
	if prev == state.Absent {
		conditions = storage.Conditions{DoesNotExist: true}
	} else if !ok {
		return state.Absent, state.ErrConflict
	}
	var written *storage.ObjectAttrs
	id, attempts := rand.Text(), 0
	err := s.call(ctx, "writing", key, func(ctx context.Context, object *storage.ObjectHandle) (err error) {
		attempts++
		written, err = upload(ctx, object.If(conditions), value, id)
		if !is(err, http.StatusPreconditionFailed, codes.FailedPrecondition) {
			return err
		}
		if attempts > 1 { // What is in the way may be an earlier attempt.
			written, err = object.Attrs(ctx)
			if err == nil && written.Metadata[writeID] == id || err != nil && !errors.Is(err, storage.ErrObjectNotExist) {
				return err
			}
		}
		return state.ErrConflict
	})
	if err != nil {
		return state.Absent, err
	}
	return versionOf(written.Generation), nil
}

func upload(ctx context.Context, object *storage.ObjectHandle, value []byte, id string) (*storage.ObjectAttrs, error) {
	w := object.NewWriter(ctx)
	w.ChunkSize = 0 // One request, and no 16 MiB buffer.
	w.ContentType = "application/octet-stream"
	w.CacheControl = "no-store" // Reads of a public bucket are otherwise cached.
	w.Metadata = map[string]string{writeID: id}
	w.CRC32C, w.SendCRC32C = crc32.Checksum(value, crc32.MakeTable(crc32.Castagnoli)), true
	_, writeErr := w.Write(value)
	if err := w.Close(); err != nil {
		return nil, err
	}
	return w.Attrs(), writeErr
}

// Delete implements [state.Store].
func (s *Store) Delete(ctx context.Context, key string, prev state.Version) error {
	if err := storekey.Check(key); err != nil {
		return err
	}
	return s.call(ctx, "deleting", key, func(ctx context.Context, object *storage.ObjectHandle) error {
		err := remove(ctx, object, prev)
		if errors.Is(err, storage.ErrObjectNotExist) {
			return s.checkBucket(ctx)
		}
		return err
	})
}

func remove(ctx context.Context, object *storage.ObjectHandle, prev state.Version) error {
	if prev == state.Any {
		return object.Delete(ctx)
	}
	if conditions, ok := matching(prev); ok {
		if err := object.If(conditions).Delete(ctx); !is(err, http.StatusPreconditionFailed, codes.FailedPrecondition) {
			return err
		}
	}
	// The key is not at prev, which is a conflict only if it has a value.
	if _, err := object.Attrs(ctx); err != nil {
		return err
	}
	return state.ErrConflict
}

// List implements [state.Store]. It leaves out objects whose names are not keys.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return remotestore.List(ctx, prefix, func(ctx context.Context, cursor string) (names []string, next string, err error) {
		err = s.call(ctx, "listing", prefix, func(ctx context.Context, _ *storage.ObjectHandle) (err error) {
			names, next, err = s.page(ctx, prefix, cursor, pageSize)
			return err
		})
		return names, next, err
	})
}

func (s *Store) page(ctx context.Context, prefix, cursor string, size int) (names []string, next string, err error) {
	query := &storage.Query{Prefix: s.prefix + prefix}
	if err := query.SetAttrSelection([]string{"Name"}); err != nil {
		return nil, "", err
	}
	var objects []*storage.ObjectAttrs
	next, err = iterator.NewPager(s.bucket.Objects(ctx, query), size, cursor).NextPage(&objects)
	for _, object := range objects {
		names = append(names, strings.TrimPrefix(object.Name, s.prefix))
	}
	return names, next, err
}

// checkBucket tells a missing object from a missing bucket, which the client
// reports alike. It lists, because the role that a store needs cannot get a bucket.
func (s *Store) checkBucket(ctx context.Context) error {
	if s.bucketSeen.Load() {
		return nil
	}
	_, _, err := s.page(ctx, "", "", 1)
	s.bucketSeen.Store(err == nil)
	return err
}

// call retries attempt, and says in its error what failed and what would cure it.
func (s *Store) call(ctx context.Context, doing, key string, attempt func(context.Context, *storage.ObjectHandle) error) error {
	object := s.bucket.Object(s.prefix + key)
	err := remotestore.Retry(ctx, classify, func(ctx context.Context) error { return attempt(ctx, object) })
	cure := ""
	switch {
	case err == nil || errors.Is(err, state.ErrNotFound) || errors.Is(err, state.ErrConflict):
		return err
	case errors.Is(err, storage.ErrBucketNotExist) || is(err, http.StatusNotFound, codes.NotFound):
		cure = " (create the bucket, or correct its name)"
	case is(err, http.StatusForbidden, codes.PermissionDenied):
		cure = " (the store needs roles/storage.objectUser on the bucket)"
	}
	return fmt.Errorf("gcsstore: %s gs://%s/%s: %w%s", doing, object.BucketName(), object.ObjectName(), err, cure)
}

func classify(err error) remotestore.Failure {
	switch {
	case is(err, http.StatusTooManyRequests, codes.ResourceExhausted):
		return remotestore.Refused
	case storage.ShouldRetry(err) || errors.Is(err, io.EOF) || errors.Is(err, errInterrupted):
		return remotestore.Unknown
	}
	return remotestore.Final
}

// is reports whether err has the given status, from an HTTP or a gRPC client.
func is(err error, httpCode int, grpcCode codes.Code) bool {
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		return e.Code == httpCode
	}
	return status.Code(err) == grpcCode
}

func versionOf(generation int64) state.Version {
	return state.Version(strconv.FormatInt(generation, 10))
}

// matching returns the condition that an object is at version, if any can be.
func matching(version state.Version) (storage.Conditions, bool) {
	generation, err := strconv.ParseInt(string(version), 10, 64)
	return storage.Conditions{GenerationMatch: generation}, err == nil && generation > 0
}
