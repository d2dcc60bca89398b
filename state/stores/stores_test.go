package stores_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/stores"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// echo answers a lookup with an error that says where it looked.
type echo struct {
	pb.UnimplementedDatastoreServer
}

func (echo) Lookup(_ context.Context, req *pb.LookupRequest) (*pb.LookupResponse, error) {
	return nil, status.Errorf(codes.InvalidArgument, "[%s|%s|%s]", req.ProjectId, req.DatabaseId, req.Keys[0].Path[0].Kind)
}

// emulate points every client at a local server. A search for credentials would
// end at a local metadata server, which fails the test.
func emulate(t *testing.T) *loopback.Storage {
	metadata := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the metadata server was asked for %s", r.URL)
	}))
	t.Cleanup(metadata.Close)
	gcs, err := loopback.NewStorage("bucket")
	must(t, err)
	t.Cleanup(func() { must(t, gcs.Close()) })
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	pb.RegisterDatastoreServer(server, echo{})
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)

	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	t.Setenv("STORAGE_EMULATOR_HOST", gcs.Addr)
	t.Setenv("DATASTORE_EMULATOR_HOST", l.Addr().String())
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "DATASTORE_PROJECT_ID"} {
		t.Setenv(name, "")
	}
	return gcs
}

// open opens url with a context that ends at once, which the store must outlive.
func open(t *testing.T, url string) stores.Store {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s, err := stores.Open(ctx, url)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func put(t *testing.T, s state.Store) {
	t.Helper()
	_, err := s.Put(t.Context(), "a", []byte("1"), state.Absent)
	must(t, err)
}

func TestMemoryStoresAreSeparate(t *testing.T) {
	put(t, open(t, "mem:"))
	put(t, open(t, "mem://"))
}

func TestDirectories(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	fileURL := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/") + "/a b#c"}
	for url, want := range map[string]string{
		"mem": "mem", "./100% sure": "100% sure", filepath.Join(dir, "abs"): "abs", fileURL.String(): "a b#c",
	} {
		s := open(t, url)
		put(t, s)
		if _, ok := s.(state.Locker); !ok {
			t.Errorf("%s is not a Locker", url)
		}
		_, err := os.Stat(filepath.Join(dir, want, "values", "k-a"))
		must(t, err)
	}
}

func TestBuckets(t *testing.T) {
	gcs := emulate(t)
	for url, want := range map[string]string{"gs://bucket": "a", "GS://bucket/x/y/": "x/y/a", "gs://bucket/50% #1": "50% #1/a"} {
		s := open(t, url)
		put(t, s)
		if _, ok := s.(state.Locker); ok {
			t.Errorf("%s is a Locker", url)
		}
		_, err := gcs.Server.GetObject("bucket", want)
		must(t, err)
	}
}

func TestDatastore(t *testing.T) {
	emulate(t)
	for _, tc := range []struct{ url, envProject, want string }{
		{"datastore://p/People", "other", "[p||People]"},
		{"datastore://example.com:p/Our People/?database=eu", "", "[example.com:p|eu|Our People]"},
		{"datastore://p/People?database=(default)", "", "[p||People]"},
		{"datastore:///People", "from-env", "[from-env||People]"},
		{"datastore:///People", "", "[runbridge-local||People]"},
	} {
		t.Setenv("GOOGLE_CLOUD_PROJECT", tc.envProject)
		if _, _, err := open(t, tc.url).Get(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: %v, want %s", tc.url, err, tc.want)
		}
	}
}

func TestBadURLs(t *testing.T) {
	emulate(t)
	for url, want := range map[string]string{
		"":                           "want mem:, a path",
		"s3://bucket":                "want mem:, a path",
		"memory:":                    "want mem:, a path",
		"mem:name":                   "want mem:, a path",
		"gs:/bucket":                 "want mem:, a path",
		"gs://":                      "want gs://bucket",
		"gs://Bucket":                "not a bucket's name",
		"file://relative/dir":        "three slashes",
		"file:dir":                   "three slashes",
		"file:///dir?x":              "escaped",
		"datastore://People":         "datastore:///Kind",
		"datastore://p/K?namespace=": "?database=",
		"datastore://p/__K__":        "reserves",
		"stores.go":                  "is a file",
	} {
		if s, err := stores.Open(t.Context(), url); s != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q): %v, want %q", url, err, want)
		}
	}
}
