// Package stores opens any state backend from a URL.
//
// It links the Cloud Storage and Datastore clients. A program that needs only
// one backend is smaller if it imports that backend's package.
package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	neturl "net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"cloud.google.com/go/datastore"
	"cloud.google.com/go/storage"

	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/dsstore"
	"github.com/runbridge/runbridge/state/filestore"
	"github.com/runbridge/runbridge/state/gcsstore"
)

// A Store is a [state.Store] that owns its client. It is also a [state.Locker]
// when its backend is.
type Store interface {
	state.Store
	io.Closer
}

const forms = "mem:, a path, file:///path, gs://bucket/prefix or datastore://project/Kind"

// A scheme has two letters or more, unlike a Windows drive.
var schemePattern = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+:`)

// Open returns the store that url names:
//
//	mem:                        a new, empty store in memory
//	a path, or file:///path     a directory, made at the first write
//	gs://bucket/prefix          Cloud Storage; the prefix is optional
//	datastore://project/Kind    Datastore; with no project, the credentials' own
//
// A Datastore URL may end in ?database=name. Only the last two forms make a
// client. It uses the default credentials, unless STORAGE_EMULATOR_HOST or
// DATASTORE_EMULATOR_HOST is set: then none are looked for.
func Open(ctx context.Context, url string) (Store, error) {
	// Clients keep their context to refresh tokens, so it must outlive this call.
	store, err := open(context.WithoutCancel(ctx), url)
	if err != nil {
		return nil, fmt.Errorf("opening the store %q: %w", url, err)
	}
	return store, nil
}

func open(ctx context.Context, url string) (Store, error) {
	scheme := schemePattern.FindString(url)
	rest, slashes := strings.CutPrefix(url[len(scheme):], "//")
	switch scheme = strings.ToLower(scheme); {
	case scheme == "" && url != "":
		return openDir(url)
	case scheme == "mem:" && rest == "":
		return owned{state.NewMemory(), noClient{}}, nil
	case scheme == "file:":
		return openFileURL(url)
	case scheme == "gs:" && slashes:
		return openBucket(ctx, rest)
	case scheme == "datastore:" && slashes:
		return openDatastore(ctx, rest)
	}
	return nil, errors.New("want " + forms)
}

type owned struct {
	state.Store
	io.Closer
}

type noClient struct{}

func (noClient) Close() error { return nil }

func openDir(dir string) (Store, error) {
	store, err := filestore.New(dir)
	return struct {
		*filestore.Store
		noClient
	}{Store: store}, err
}

func openFileURL(url string) (Store, error) {
	u, err := neturl.Parse(url)
	if err != nil {
		return nil, err
	}
	if u.Path == "" || u.Host != "" && u.Host != "localhost" || strings.ContainsAny(url, "?#") {
		return nil, errors.New(`want file:///absolute/path, with three slashes and any "?" or "#" escaped; a relative path needs no "file:"`)
	}
	if filepath.VolumeName(u.Path[1:]) != "" { // file:///C:/state
		u.Path = u.Path[1:]
	}
	return openDir(filepath.FromSlash(u.Path))
}

func openBucket(ctx context.Context, location string) (Store, error) {
	bucket, prefix, _ := strings.Cut(location, "/")
	if bucket == "" {
		return nil, errors.New("want gs://bucket/prefix")
	}
	client, err := storage.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	store, err := gcsstore.New(client, bucket, prefix)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return owned{store, client}, nil
}

func openDatastore(ctx context.Context, location string) (Store, error) {
	location, database, _ := strings.Cut(location, "?database=")
	project, kind, _ := strings.Cut(strings.TrimSuffix(location, "/"), "/")
	if kind == "" || strings.ContainsAny(kind+database, "?&") {
		return nil, errors.New("want datastore://project/Kind or datastore:///Kind, and at most ?database=name after it")
	}
	if database == "(default)" {
		database = datastore.DefaultDatabaseID
	}
	client, err := datastore.NewClientWithDatabase(ctx, cmp.Or(project, defaultProject()), database)
	if err != nil {
		return nil, err
	}
	store, err := dsstore.New(client, kind)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return owned{store, client}, nil
}

func defaultProject() string {
	fallback := datastore.DetectProjectID
	if os.Getenv("DATASTORE_EMULATOR_HOST") != "" {
		// Asked to detect a project, the client looks for credentials even
		// when it talks to an emulator.
		fallback = "runbridge-local"
	}
	return cmp.Or(os.Getenv("DATASTORE_PROJECT_ID"), os.Getenv("GOOGLE_CLOUD_PROJECT"), fallback)
}
