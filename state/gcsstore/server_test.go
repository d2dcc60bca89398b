package gcsstore_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/storage"
	"github.com/fsouza/fake-gcs-server/fakestorage"
	"google.golang.org/api/option"

	"github.com/runbridge/runbridge/state/gcsstore"
)

const bucket = "bucket"

// A fault takes over one request. serve gives it to the real handler, and
// returns the reply without sending it.
type fault func(w http.ResponseWriter, serve func() *httptest.ResponseRecorder)

// A server is fake-gcs-server with what it lacks: preconditions on delete,
// checked together with the write that they guard, and faults.
type server struct {
	fake   *fakestorage.Server
	client *storage.Client

	mu     sync.Mutex
	faults map[string][]fault // by method, in order
}

func newServer(t *testing.T) *server {
	t.Helper()
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true, PublicHost: "127.0.0.1"})
	must(t, err)
	fake.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: bucket})
	s := &server{fake: fake, faults: map[string][]fault{}}
	front := httptest.NewServer(s)
	t.Cleanup(front.Close)
	s.client, err = storage.NewClient(t.Context(), option.WithEndpoint(front.URL+"/storage/v1/"), option.WithoutAuthentication())
	must(t, err)
	t.Cleanup(func() { must(t, s.client.Close()) })
	return s
}

func (s *server) open(t *testing.T, bucket, prefix string) *gcsstore.Store {
	t.Helper()
	store, err := gcsstore.New(s.client, bucket, prefix)
	must(t, err)
	return store
}

func (s *server) inject(method string, faults ...fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[method] = faults
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handle := fault(func(w http.ResponseWriter, serve func() *httptest.ResponseRecorder) { send(w, serve()) })
	s.mu.Lock()
	if queue := s.faults[r.Method]; len(queue) > 0 {
		handle, s.faults[r.Method] = queue[0], queue[1:]
	}
	s.mu.Unlock()
	handle(w, func() *httptest.ResponseRecorder { return s.serve(r) })
}

func (s *server) serve(r *http.Request) *httptest.ResponseRecorder {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := httptest.NewRecorder()
	if want := r.URL.Query().Get("ifGenerationMatch"); r.Method == http.MethodDelete && want != "" {
		_, name, _ := strings.Cut(r.URL.Path, "/o/")
		// A missing object fails the precondition too, which is the harder answer.
		if object, _ := s.fake.GetObject(bucket, name); fmt.Sprint(object.Generation) != want {
			reply.WriteHeader(http.StatusPreconditionFailed)
			return reply
		}
	}
	s.fake.HTTPHandler().ServeHTTP(reply, r)
	return reply
}

func send(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

// refuse answers with code, having called meanwhile, and changes nothing.
func refuse(code int, meanwhile func()) fault {
	return func(w http.ResponseWriter, _ func() *httptest.ResponseRecorder) {
		meanwhile()
		w.WriteHeader(code)
	}
}

// loseReply serves the request, calls meanwhile, and drops the connection.
func loseReply(meanwhile func()) fault {
	return func(_ http.ResponseWriter, serve func() *httptest.ResponseRecorder) {
		serve()
		meanwhile()
		panic(http.ErrAbortHandler)
	}
}

func nothing() {}
