package gcsstore_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/storage"
	"github.com/fsouza/fake-gcs-server/fakestorage"

	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/gcsstore"
	"github.com/runbridge/runbridge/state/statetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, s state.Store, want string) state.Version {
	t.Helper()
	got, version, err := s.Get(t.Context(), "a")
	if string(got) != want || err != nil {
		t.Fatalf("Get = %.20q, %v; want %.20q", got, err, want)
	}
	return version
}

// seeded returns a store in which "a" is "first", and a function by which
// someone else makes it "theirs".
func seeded(t *testing.T) (srv *server, s state.Store, first state.Version, overtake func()) {
	srv = newServer(t)
	s = srv.open(t, bucket, "state")
	first, err := s.Put(t.Context(), "a", []byte("first"), state.Absent)
	must(t, err)
	return srv, s, first, func() {
		srv.fake.CreateObject(fakestorage.Object{ObjectAttrs: fakestorage.ObjectAttrs{BucketName: bucket, Name: "state/a"}, Content: []byte("theirs")})
	}
}

func TestConformance(t *testing.T) {
	statetest.Run(t, func(t *testing.T) state.Store { return newServer(t).open(t, bucket, "Some state/v1.0") })
}

func TestLayout(t *testing.T) {
	srv, s, _, _ := seeded(t)
	object, err := srv.fake.GetObject(bucket, "state/a")
	if string(object.Content) != "first" || err != nil {
		t.Errorf("the object state/a holds %q, %v", object.Content, err)
	}
	for _, name := range []string{"state/", "state/Notes.txt", "state-2/b", "stateb"} {
		srv.fake.CreateObject(fakestorage.Object{ObjectAttrs: fakestorage.ObjectAttrs{BucketName: bucket, Name: name}})
	}
	for key, err := range s.List(t.Context(), "") {
		if key != "a" || err != nil {
			t.Errorf("listed %q, %v", key, err)
		}
	}
	wantValue(t, srv.open(t, bucket, "/state/"), "first")
}

func TestPutSurvivesThrottlingAndLostReplies(t *testing.T) {
	throttled := refuse(http.StatusTooManyRequests, nothing)
	for name, faults := range map[string][]fault{
		"throttled":        {throttled, throttled},
		"unavailable":      {refuse(http.StatusServiceUnavailable, nothing)},
		"reply lost":       {loseReply(nothing)},
		"two replies lost": {loseReply(nothing), throttled, loseReply(nothing)},
	} {
		t.Run(name, func(t *testing.T) {
			srv, s, first, _ := seeded(t)
			srv.inject(http.MethodPost, faults...)
			version, err := s.Put(t.Context(), "a", []byte("ours"), first)
			must(t, err)
			if stored := wantValue(t, s, "ours"); stored != version {
				t.Errorf("Put returned version %q, and stored %q", version, stored)
			}
		})
	}
}

func TestConflictMeansThatNothingChanged(t *testing.T) {
	for _, method := range []string{http.MethodPost, http.MethodDelete} {
		for _, applied := range []bool{false, true} {
			srv, s, first, overtake := seeded(t)
			if srv.inject(method, refuse(http.StatusTooManyRequests, overtake)); applied {
				srv.inject(method, loseReply(overtake))
			}
			var err error
			if method == http.MethodPost {
				_, err = s.Put(t.Context(), "a", []byte("ours"), first)
			} else {
				err = s.Delete(t.Context(), "a", first)
			}
			if err == nil || errors.Is(err, state.ErrConflict) == applied {
				t.Errorf("%s, applied %t, then overtaken: %v", method, applied, err)
			}
			wantValue(t, s, "theirs")
		}
	}
}

func TestDeleteSurvivesALostReply(t *testing.T) {
	srv, s, first, _ := seeded(t)
	srv.inject(http.MethodDelete, loseReply(nothing))
	must(t, s.Delete(t.Context(), "a", first))
}

func TestGetRepeatsADamagedDownload(t *testing.T) {
	srv, s, _, overtake := seeded(t)
	srv.inject(http.MethodGet, func(w http.ResponseWriter, serve func() *httptest.ResponseRecorder) {
		reply := serve()
		reply.Body.Bytes()[0]++
		send(w, reply)
	})
	wantValue(t, s, "first")

	// The client resumes the generation that it began, which is gone by then.
	srv.inject(http.MethodGet, func(w http.ResponseWriter, serve func() *httptest.ResponseRecorder) {
		reply := serve()
		reply.Body.Truncate(2)
		overtake()
		send(w, reply)
	})
	wantValue(t, s, "theirs")
}

func TestErrorsNameTheCure(t *testing.T) {
	srv := newServer(t)
	check := func(s state.Store, want string) {
		t.Helper()
		errs := make([]error, 4)
		_, _, errs[0] = s.Get(t.Context(), "a")
		_, errs[1] = s.Put(t.Context(), "a", nil, state.Absent)
		errs[2] = s.Delete(t.Context(), "a", state.Any)
		for _, errs[3] = range s.List(t.Context(), "") {
			break
		}
		for i, err := range errs {
			if err == nil || errors.Is(err, state.ErrNotFound) || !strings.Contains(err.Error(), want) {
				t.Errorf("call %d: %v; want %q", i, err, want)
			}
		}
	}
	check(srv.open(t, "missing", ""), "create the bucket")
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		srv.inject(method, slices.Repeat([]fault{refuse(http.StatusForbidden, nothing)}, 2)...)
	}
	check(srv.open(t, bucket, ""), "roles/storage.objectUser")
}

func TestCancellationEndsRetries(t *testing.T) {
	srv, s, first, _ := seeded(t)
	ctx, cancel := context.WithCancel(t.Context())
	srv.inject(http.MethodPost, refuse(http.StatusServiceUnavailable, cancel))
	if _, err := s.Put(ctx, "a", nil, first); !errors.Is(err, context.Canceled) {
		t.Errorf("Put: %v", err)
	}
}

func TestNewValidates(t *testing.T) {
	client := newServer(t).client
	for _, tc := range []struct {
		client         *storage.Client
		bucket, prefix string
	}{
		{nil, "b", ""}, {client, "", ""}, {client, "gs://b", ""}, {client, "a/b", ""},
		{client, "b", "a\nb"}, {client, "b", "\xff"}, {client, "b", strings.Repeat("x", 512)},
	} {
		if _, err := gcsstore.New(tc.client, tc.bucket, tc.prefix); err == nil {
			t.Errorf("New(%q, %.20q) succeeded", tc.bucket, tc.prefix)
		}
	}
}
