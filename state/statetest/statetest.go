// Package statetest checks that a [state.Store] keeps the promises that claims
// and ledgers rely on. Every backend in this module passes it.
package statetest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/runbridge/runbridge/state"
)

// Run runs each check as a subtest, on an empty store from newStore. A store
// that is a [state.Locker] is checked as one too. The checks write about 1,200
// small values and 10 MB of large ones, and remove nothing afterwards.
func Run(t *testing.T, newStore func(t *testing.T) state.Store) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			c.run(&probe{reporter: t, ctx: t.Context(), store: newStore(t)})
		})
	}
}

var checks = []struct {
	name string
	run  func(*probe)
}{
	{"MissingKey", missingKey},
	{"Versions", versions},
	{"Delete", deletes},
	{"NoVersionReused", noVersionReused},
	{"Values", values},
	{"ValuesAreCopied", valuesAreCopied},
	{"Keys", keys},
	{"IllegalArguments", illegalArguments},
	{"CancelledContext", cancelledContext},
	{"ListByPrefix", listByPrefix},
	{"ListManyKeys", listManyKeys},
	{"ListLargeValues", listLargeValues},
	{"UseInsideList", useInsideList},
	{"OneCreatorWins", oneCreatorWins},
	{"NoLostUpdate", noLostUpdate},
	{"ReadsAreWhole", readsAreWhole},
	{"Locker", locker},
}

// reporter is the part of testing.T that checks use, so that they can be tested.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A probe makes calls that must succeed, and ends the check if one does not.
type probe struct {
	reporter
	ctx   context.Context
	store state.Store
}

func (p *probe) put(key, value string, prev state.Version) state.Version {
	p.Helper()
	version, err := p.store.Put(p.ctx, key, []byte(value), prev)
	if err != nil || version == state.Absent || version == state.Any || version == prev {
		p.Fatalf("Put(%q) at version %q = %q, %v; want a new version", key, prev, version, err)
	}
	return version
}

func (p *probe) delete(key string, prev state.Version) {
	p.Helper()
	if err := p.store.Delete(p.ctx, key, prev); err != nil {
		p.Fatalf("Delete(%q) at version %q: %v", key, prev, err)
	}
}

func (p *probe) wantValue(key, want string, wantVersion state.Version) {
	p.Helper()
	got, version, err := p.store.Get(p.ctx, key)
	if err != nil || !bytes.Equal(got, []byte(want)) || version != wantVersion {
		p.Fatalf("Get(%q) = %.40q (%d bytes), %q, %v; want %.40q (%d bytes), %q", key, got, len(got), version, err, want, len(want), wantVersion)
	}
}

func (p *probe) wantMissing(key string) {
	p.Helper()
	if got, version, err := p.store.Get(p.ctx, key); !errors.Is(err, state.ErrNotFound) || len(got) > 0 || version != state.Absent {
		p.Fatalf("Get(%q) = %.40q, %q, %v; want only ErrNotFound", key, got, version, err)
	}
}

func (p *probe) wantPutConflict(key string, prev state.Version) {
	p.Helper()
	if _, err := p.store.Put(p.ctx, key, []byte("refused"), prev); !errors.Is(err, state.ErrConflict) {
		p.Fatalf("Put(%q) at the wrong version %q: %v; want ErrConflict", key, prev, err)
	}
}

func (p *probe) wantDeleteConflict(key string, prev state.Version) {
	p.Helper()
	if err := p.store.Delete(p.ctx, key, prev); !errors.Is(err, state.ErrConflict) {
		p.Fatalf("Delete(%q) at the wrong version %q: %v; want ErrConflict", key, prev, err)
	}
}

func (p *probe) wantList(prefix string, want ...string) {
	p.Helper()
	var got []string
	for key, err := range p.store.List(p.ctx, prefix) {
		if err != nil {
			p.Fatalf("List(%q): %v", prefix, err)
		}
		got = append(got, key)
	}
	if !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		p.Fatalf("List(%q) gave %d keys, want %d; after the first %d it has %q, want %q",
			prefix, len(got), len(want), same, got[same:min(same+3, len(got))], want[same:min(same+3, len(want))])
	}
}
