package claim_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runbridge/runbridge/dispatch/internal/claim"
	"github.com/runbridge/runbridge/state"
)

var quiet = slog.New(slog.DiscardHandler)

func take(t *testing.T, b *claim.Book, key string) *claim.Claim {
	t.Helper()
	c, err := b.Take(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDamagedRecordIsNoClaim(t *testing.T) {
	for _, value := range []string{"", "{", `{"state":"other","until":99999999999999}`} {
		store, key := state.NewMemory(), claim.Key("a")
		if _, err := store.Put(t.Context(), key, []byte(value), state.Absent); err != nil {
			t.Fatal(err)
		}
		c := take(t, claim.NewBook(store, time.Hour, quiet), key)
		if c.Release(t.Context()); c.Done {
			t.Errorf("%q was taken for done", value)
		}
	}
}

func TestEvictedClaimIsStillFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, key := state.NewMemory(), claim.Key("a")
		book := claim.NewBook(store, time.Hour, quiet)
		c := take(t, book, key)
		if _, err := book.Take(t.Context(), key); !errors.Is(err, claim.ErrHeld) {
			t.Errorf("a second owner got %v", err)
		}
		if err := store.Delete(t.Context(), key, state.Any); err != nil {
			t.Fatal(err)
		}
		c.Finish(t.Context(), "result")
		if again := take(t, book, key); !again.Done || again.Result != "result" {
			t.Errorf("got %+v", again)
		}
	})
}

type countingStore struct {
	state.Store
	lists atomic.Int32
}

func (s *countingStore) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	s.lists.Add(1)
	return s.Store.List(ctx, prefix)
}

func TestBooksShareTheirSweeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: state.NewMemory()}
		for range 23 { // An instance an hour, as when a service scales to zero.
			take(t, claim.NewBook(store, 24*time.Hour, quiet), claim.Key("a")).Release(t.Context())
			time.Sleep(time.Hour)
		}
		if n := store.lists.Load(); n != 2 {
			t.Errorf("%d sweeps in a day, want 2", n)
		}
	})
}
