package recordpub

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/runbridge/runbridge/internal/permanent"
)

// A Source is a file to publish. [File] and [Reader] make one, and so does
// package gcssource.
type Source struct {
	// Name has "/" between folders. Its extension says what format the file
	// has, and the config's file rules and dataset pattern are matched with it.
	Name string
	// URL is what messages give as their source. The default is Name.
	URL string
	// Version, if set, identifies content that never changes, such as one
	// generation of an object. A version that was finished is skipped.
	Version string
	// EventID is the id of the event that announced the file, for gobits.
	EventID string
	// Skip, if set, is a reason to pass the file over.
	Skip string

	// Open gives the file's bytes. A run calls it again if the changes are too
	// many to hold, and fails if the bytes then differ. For a file that is
	// gone, the error wraps [io/fs.ErrNotExist].
	Open func(context.Context) (*Content, error)
	// Once says that Open works only once. Changes that are too many to hold
	// then go to a temporary file.
	Once bool
}

// Content is an open [Source].
type Content struct {
	io.ReadCloser
	// Size is the number of bytes, or 0 if that is not known.
	Size int64
	// Created orders the file among others, so that one that comes late does
	// not undo a newer one. Zero orders it by its arrival.
	Created time.Time
	// Encoding is a compression that the name does not show: "gzip", "zstd"
	// or "br".
	Encoding string
}

// File returns the source for a local path. Its name is the path if that leads
// down from the working directory, and otherwise the path's last element.
func File(path string) Source {
	name := filepath.Clean(path)
	if !filepath.IsLocal(name) {
		name = filepath.Base(name)
	}
	info, err := os.Stat(path)
	return Source{
		Name: filepath.ToSlash(name),
		URL:  path,
		Once: err == nil && !info.Mode().IsRegular(), // a pipe
		Open: func(context.Context) (*Content, error) { return openFile(path) },
	}
}

func openFile(path string) (*Content, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = permanent.Errorf("it is a folder, not a file")
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &Content{ReadCloser: f, Size: info.Size()}, nil
}

// Reader returns the source that reads r as a file with the given name.
func Reader(name string, r io.Reader) Source {
	return Source{Name: name, Once: true, Open: func(context.Context) (*Content, error) {
		return &Content{ReadCloser: io.NopCloser(r)}, nil
	}}
}
