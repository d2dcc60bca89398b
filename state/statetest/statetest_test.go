package statetest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/runbridge/runbridge/state"
)

func TestMemory(t *testing.T) {
	Run(t, func(*testing.T) state.Store { return state.NewMemory() })
}

// broken is a memory store with one fault.
type broken struct {
	state.Store
	fault string
	kept  sync.Map
}

func (b *broken) Get(ctx context.Context, key string) ([]byte, state.Version, error) {
	value, version, err := b.Store.Get(ctx, key)
	switch {
	case b.fault == "misses are empty values" && errors.Is(err, state.ErrNotFound):
		err = nil
	case b.fault == "empty values are misses" && len(value) == 0:
		err = state.ErrNotFound
	case b.fault == "illegal keys are misses" && err != nil:
		err = state.ErrNotFound
	case b.fault == "shares its buffer":
		shared, _ := b.kept.LoadOrStore(version, value)
		value = shared.([]byte)
	case b.fault == "tears reads" && len(value) > 0:
		value[len(value)/2]++
	case b.fault == "versions are contents" && err == nil:
		version = "v" + state.Version(value)
	}
	return value, version, err
}

func (b *broken) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	switch b.fault {
	case "ignores versions":
		_, prev, _ = b.Store.Get(ctx, key)
	case "ignores contexts":
		ctx = context.WithoutCancel(ctx)
	case "shortens keys":
		key = key[:min(len(key), 255)]
	case "shortens values":
		value = value[:min(len(value), state.MaxValueSize-1)]
	case "writes despite a conflict":
		if _, current, _ := b.Store.Get(ctx, key); current != prev {
			_, _ = b.Store.Put(ctx, key, value, current)
		}
	case "reports conflicts as success":
		_, _ = b.Store.Put(ctx, key, value, prev)
		return "v", nil
	case "counts versions from one":
		_, current, _ := b.Store.Get(ctx, key)
		_, err := b.Store.Put(ctx, key, value, current)
		return prev + "1", err
	}
	return b.Store.Put(ctx, key, value, prev)
}

func (b *broken) Delete(ctx context.Context, key string, prev state.Version) error {
	if b.fault == "deletes any version" || b.fault == "counts versions from one" {
		prev = state.Any
	}
	return b.Store.Delete(ctx, key, prev)
}

func (b *broken) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var keys []string
		for key := range b.Store.List(ctx, prefix) {
			keys = append(keys, key)
		}
		switch b.fault {
		case "lists one page":
			keys = keys[:min(len(keys), 1000)]
		case "lists folder by folder":
			slices.SortFunc(keys, func(x, y string) int { return slices.Compare(strings.Split(x, "/"), strings.Split(y, "/")) })
		case "lists values too":
			size := 0
			for _, key := range keys {
				value, _, _ := b.Get(ctx, key)
				size += len(value)
			}
			if size > 4<<20 {
				yield("", errors.New("the reply is too large"))
				return
			}
		}
		for i := 0; i < len(keys); i++ {
			if !yield(keys[i], nil) {
				return
			}
			if _, _, err := b.Get(ctx, keys[i]); err != nil && b.fault == "lists by offset" {
				i++
			}
		}
	}
}

func (b *broken) Lock(context.Context, string) (func(), error) { return func() {}, nil }

type failure struct{ message string }

func (*failure) Helper() {}

func (f *failure) Fatalf(format string, args ...any) {
	f.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestEachCheckCatchesItsFault(t *testing.T) {
	faults := map[string][]string{
		"MissingKey":       {"misses are empty values"},
		"Versions":         {"ignores versions", "writes despite a conflict"},
		"Delete":           {"deletes any version"},
		"NoVersionReused":  {"counts versions from one"},
		"Values":           {"empty values are misses", "shortens values"},
		"ValuesAreCopied":  {"shares its buffer"},
		"Keys":             {"shortens keys"},
		"IllegalArguments": {"illegal keys are misses"},
		"CancelledContext": {"ignores contexts"},
		"ListByPrefix":     {"lists folder by folder"},
		"ListManyKeys":     {"lists one page"},
		"ListLargeValues":  {"lists values too"},
		"UseInsideList":    {"lists by offset"},
		"OneCreatorWins":   {"reports conflicts as success"},
		"NoLostUpdate":     {"versions are contents"},
		"ReadsAreWhole":    {"tears reads"},
		"Locker":           {"locks nothing"},
	}
	for _, c := range checks {
		if len(faults[c.name]) == 0 {
			t.Errorf("%s has no fault to catch", c.name)
		}
		for _, fault := range faults[c.name] {
			var f failure
			var wg sync.WaitGroup
			wg.Go(func() { c.run(&probe{&f, t.Context(), &broken{Store: state.NewMemory(), fault: fault}}) })
			wg.Wait()
			if f.message == "" {
				t.Errorf("%s passes a store that %s", c.name, fault)
			}
			t.Logf("%s, %s: %.120s", c.name, fault, f.message)
		}
	}
}
