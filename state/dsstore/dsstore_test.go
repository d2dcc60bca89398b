package dsstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/datastore"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/internal/testenv"
	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/dsstore"
	"github.com/runbridge/runbridge/state/statetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is a store of a new kind, whose next commit can be tampered with.
type fixture struct {
	*dsstore.Store
	client     *datastore.Client
	kind       string
	nextCommit atomic.Pointer[func(commit func() error) error]
}

func newFixture(t *testing.T, addr string) *fixture {
	f := &fixture{kind: "People " + rand.Text()}
	intercept := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		call := func() error { return invoke(ctx, method, req, reply, cc, opts...) }
		if strings.HasSuffix(method, "/Commit") {
			if tamper := f.nextCommit.Swap(nil); tamper != nil {
				return (*tamper)(call)
			}
		}
		return call()
	}
	var err error
	f.client, err = datastore.NewClient(t.Context(), "project",
		append(loopback.GRPC(addr), option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(intercept)))...)
	must(t, err)
	t.Cleanup(func() { must(t, f.client.Close()) })
	f.Store, err = dsstore.New(f.client, f.kind)
	must(t, err)
	return f
}

// loseReply lets the next commit through, calls meanwhile, and fails it with code.
func (f *fixture) loseReply(code codes.Code, meanwhile func()) {
	f.nextCommit.Store(new(func(commit func() error) error {
		if err := commit(); err != nil {
			return err
		}
		if meanwhile(); code == codes.Unavailable {
			return commit() // as gRPC does, unseen by the client's caller
		}
		return status.Error(code, "the reply was lost")
	}))
}

func TestInProcess(t *testing.T) {
	addr, stop := startFake()
	defer stop()
	testAgainst(t, addr)
}

func TestEmulator(t *testing.T) { testAgainst(t, testenv.Datastore(t)) }

func testAgainst(t *testing.T, addr string) {
	statetest.Run(t, func(t *testing.T) state.Store { return newFixture(t, addr) })
	t.Run("Layout", func(t *testing.T) { testLayout(t, newFixture(t, addr)) })
	for _, code := range []codes.Code{codes.Unavailable, codes.DeadlineExceeded} {
		t.Run("LostReply"+code.String(), func(t *testing.T) { testLostReplies(t, newFixture(t, addr), code) })
	}
}

func testLayout(t *testing.T, f *fixture) {
	ctx := t.Context()
	theirs := datastore.PropertyList{{Name: "value", Value: "event-publisher's"}}
	for _, name := range []string{"a/b", "k-a.b", "k-c"} {
		_, err := f.client.Put(ctx, datastore.NameKey(f.kind, name, nil), &theirs)
		must(t, err)
	}
	ours := &datastore.Key{Namespace: "runbridge", Kind: f.kind, Name: "k-a.b"}
	_, err := f.client.Put(ctx, ours, &datastore.PropertyList{
		{Name: "value", Value: []byte("old"), NoIndex: true}, {Name: "versions", Value: []any{"FIRST"}, NoIndex: true},
	})
	must(t, err)
	if value, version, err := f.Get(ctx, "a/b"); string(value) != "old" || version != "FIRST" {
		t.Errorf("Get = %q, %q, %v", value, version, err)
	}

	version, err := f.Put(ctx, "a/b", []byte("new"), "FIRST")
	must(t, err)
	var got datastore.PropertyList
	must(t, f.client.Get(ctx, ours, &got))
	want := datastore.PropertyList{
		{Name: "value", Value: []byte("new"), NoIndex: true}, {Name: "versions", Value: []any{string(version), "FIRST"}, NoIndex: true},
	}
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(func(a, b datastore.Property) bool { return a.Name < b.Name })); diff != "" {
		t.Error(diff)
	}

	must(t, f.Delete(ctx, "a/b", state.Any))
	for key, err := range f.List(ctx, "") {
		t.Errorf("listed %q, %v", key, err)
	}
	for _, name := range []string{"a/b", "k-a.b", "k-c"} {
		got = nil
		must(t, f.client.Get(ctx, datastore.NameKey(f.kind, name, nil), &got))
		if diff := cmp.Diff(theirs, got); diff != "" {
			t.Error(diff)
		}
	}
}

func testLostReplies(t *testing.T, f *fixture, code codes.Code) {
	ctx := t.Context()
	overtake := func() {
		_, version, _ := f.Get(ctx, "a")
		_, err := f.Put(ctx, "a", []byte("theirs"), version)
		must(t, err)
	}
	wantValue := func(want string) state.Version {
		t.Helper()
		got, version, err := f.Get(ctx, "a")
		if string(got) != want {
			t.Fatalf("Get = %q, %v; want %q", got, err, want)
		}
		return version
	}

	f.loseReply(code, func() {})
	version, err := f.Put(ctx, "a", []byte("ours"), state.Absent)
	if stored := wantValue("ours"); version != stored {
		t.Fatalf("Put = %q, %v; it stored version %q", version, err, stored)
	}

	f.loseReply(code, overtake)
	_, err = f.Put(ctx, "a", []byte("ours again"), version)
	must(t, err)

	f.loseReply(code, overtake)
	if err := f.Delete(ctx, "a", wantValue("theirs")); err == nil || errors.Is(err, state.ErrConflict) {
		t.Errorf("a Delete that happened, and was overtaken: %v", err)
	}

	f.loseReply(code, func() { must(t, f.Delete(ctx, "a", state.Any)) })
	if _, err := f.Put(ctx, "a", nil, wantValue("theirs")); err == nil || errors.Is(err, state.ErrConflict) {
		t.Errorf("a Put that happened, and was deleted: %v", err)
	}

	overtake()
	f.loseReply(code, func() {})
	must(t, f.Delete(ctx, "a", wantValue("theirs")))
}

func TestPermissionErrorNamesTheRole(t *testing.T) {
	addr, stop := startFake()
	defer stop()
	f := newFixture(t, addr)
	f.nextCommit.Store(new(func(func() error) error { return status.Error(codes.PermissionDenied, "no") }))
	if _, err := f.Put(t.Context(), "a", nil, state.Absent); err == nil || !strings.Contains(err.Error(), "roles/datastore.user") {
		t.Errorf("Put: %v", err)
	}
}

func TestNewValidates(t *testing.T) {
	client, stop := localClient()
	defer stop()
	for _, kind := range []string{"", "__kind__", "\xff", strings.Repeat("x", 1501)} {
		if _, err := dsstore.New(client, kind); err == nil {
			t.Errorf("New(%.20q) succeeded", kind)
		}
	}
	if _, err := dsstore.New(nil, "People"); err == nil {
		t.Error("New took a nil client")
	}
}
