package jobenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// A PayloadStore keeps messages that do not travel in variables. It must keep
// them until their executions end, retries included. Package gcspayload has one
// for a bucket.
type PayloadStore interface {
	// Put durably stores data under name, and returns a URL that ends in name.
	// A name is new, and is letters, digits and dots in segments joined by "/".
	// Put is called concurrently.
	Put(ctx context.Context, name string, data []byte) (url string, err error)
}

// A Fetcher opens a URL that a [PayloadStore] returned.
type Fetcher func(ctx context.Context, url string) (io.ReadCloser, error)

// NewFolder returns a store in dir, a path or a file:// URL, which the job must
// see at the same path. It creates dir if need be, and never removes a payload.
func NewFolder(dir string) (PayloadStore, error) {
	path, err := localPath(dir)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		err = os.MkdirAll(path, 0o750)
	}
	if err != nil {
		return nil, fmt.Errorf("jobenv: the payload folder: %w", err)
	}
	return folder(path), nil
}

type folder string

func (f folder) Put(_ context.Context, name string, data []byte) (string, error) {
	path := filepath.Join(string(f), filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	// A Windows path gains the slash before its drive letter.
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return u.String(), nil
}

// localPath returns the path that a path or a file:// URL names.
func localPath(location string) (string, error) {
	// A mistyped gs:/bucket must not become a folder that no job can see. One
	// letter before the colon is a Windows drive.
	colon := strings.IndexAny(location, `:/\`)
	if location != "" && (colon < 2 || location[colon] != ':') && !strings.Contains(location, "://") {
		return location, nil
	}
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "file" || u.Host != "" || u.Path == "" {
		return "", fmt.Errorf("%q is not a path or a file:///path URL", location)
	}
	if filepath.VolumeName(u.Path[1:]) != "" {
		return filepath.FromSlash(u.Path[1:]), nil
	}
	return filepath.FromSlash(u.Path), nil
}

// open opens a payload: a file itself, and anything else through fetch.
func (fetch Fetcher) open(ctx context.Context, url string) (io.ReadCloser, error) {
	if path, err := localPath(url); err == nil {
		return os.Open(path)
	}
	if fetch == nil {
		return nil, errors.New("it is not a file: set Options.Fetch, to gcspayload.NewFetcher(nil) for a bucket")
	}
	return fetch(ctx, url)
}
