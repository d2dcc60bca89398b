package recordpub_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/state"
)

func storedKeys(t testing.TB, store state.Store) (keys []string) {
	t.Helper()
	for key, err := range store.List(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, key)
	}
	return keys
}

func dump(t testing.TB, store state.Store) map[string][]byte {
	t.Helper()
	values := map[string][]byte{}
	for _, key := range storedKeys(t, store) {
		var err error
		if values[key], _, err = store.Get(t.Context(), key); err != nil {
			t.Fatal(err)
		}
	}
	return values
}

// restore returns a rig whose store holds the values that are not nil.
func restore(t *testing.T, config string, values map[string][]byte) *rig {
	t.Helper()
	r := newRig(t, config)
	for key, value := range values {
		if value == nil {
			continue
		}
		if _, err := r.store.Put(t.Context(), key, value, state.Absent); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func TestDamageIsAnError(t *testing.T) {
	src, r := numbered(12, func(id int) string { return fmt.Sprint(min(id, 1)) }), newRig(t, snapshots)
	r.Shrink(0, 10)
	for _, day := range []recordpub.Source{numbered(12, always("1")), src} {
		if _, err := r.Baseline(t.Context(), day); err != nil {
			t.Fatal(err)
		}
	}
	values := dump(t, r.store)
	if keys := storedKeys(t, r.store); len(keys) < 5 || !strings.Contains(fmt.Sprint(keys), "journal") {
		t.Fatalf("want a layout, a head, a journal and several shards, got %q", keys)
	}
	for key, intact := range values {
		damages := [][]byte{nil, {}, intact[:len(intact)/2]}
		for i := range intact {
			flipped := []byte(string(intact))
			flipped[i] ^= 1 << (i % 8)
			damages = append(damages, flipped)
		}
		for other, value := range values {
			if other != key {
				damages = append(damages, value)
			}
		}
		for _, values[key] = range damages {
			restore(t, snapshots, values).refuse(src, false, "is damaged…restore it from a backup, or set state.rebuild to 1")
		}

		rebuilt := restore(t, "state: {property: id, deletes: true, rebuild: 1}", values)
		rebuilt.expect(csv("a,1"), `{"id":"a","v":"1"}`)
		if keys := storedKeys(t, rebuilt.store); len(keys) != 3 {
			t.Errorf("the rebuild left %q", keys)
		}
		values[key] = intact
	}
}

func TestConfigThatDisagreesWithTheLedger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The clock stands still, so it cannot raise run numbers.
		r := newRig(t, keyed)
		r.expect(csv("a,1"), `{"id":"a","v":"1"}`)
		before := r.expect(csv("a,1"))
		r.with("state: {property: v}").refuse(csv("a,1"), false, `is keyed by ["id"], but state.property is ["v"]…set state.rebuild to 1`)
		r.with(snapshots).refuse(csv("a,1"), false, "state.deletes false, which is now true…set state.rebuild to 1")

		rebuilt := r.with("state: {property: v, rebuild: 1}")
		if after := rebuilt.expect(csv("a,1"), `{"id":"a","v":"1"}`); after.Run <= before.Run {
			t.Errorf("run %d followed run %d", after.Run, before.Run)
		}
		rebuilt.expect(csv("a,1"))
		r.refuse(csv("a,1"), false, "the ledger was rebuilt since: set it to 1")
	})
}

func TestRebuildStopsTheRunsThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, keyed)
		dead := &process{store: r.store, kind: diesAfter, at: 7, deliver: func(*envelope.Message) {}}
		_, _ = newPublisher(t, keyed, dead, recordpub.Options{Store: dead}).Run(t.Context(), csv("a,old"))
		waited := make(chan error)
		go func() {
			_, err := r.Run(t.Context(), csv("a,old"))
			waited <- err
		}()
		synctest.Wait()
		r.with("state: {property: id, rebuild: 1}").expect(csv("a,new"), `{"id":"a","v":"new"}`)
		wantError(t, <-waited, "the ledger was rebuilt since")
		equal(t, nil, r.sink.take())
		equal(t, 3, len(storedKeys(t, r.store)))
	})
}

func TestDeadShardsAreRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, keyed)
		for at := range 12 {
			p := &process{store: r.store, kind: diesAfter, at: at, deliver: func(*envelope.Message) {}}
			_, _ = newPublisher(t, keyed, p, recordpub.Options{Store: p}).Run(t.Context(), csv(fmt.Sprint("a,", at)))
			time.Sleep(time.Minute)
		}
		r.expect(csv("a,last"), `{"id":"a","v":"last"}`)
		if keys := storedKeys(t, r.store); len(keys) != 3 {
			t.Errorf("want a layout, a head and a shard, got %q", keys)
		}
	})
}

// Small changes go to the journal, until it or a patch is too large.
func TestPatchesGrowAndAreFoldedIn(t *testing.T) {
	for _, config := range []string{keyed, snapshots} {
		r, rng, values := newRig(t, config), rand.New(rand.NewPCG(1, 2)), make([]int, 400)
		r.Shrink(0, 50)
		src := func() recordpub.Source {
			return numbered(len(values), func(id int) string { return fmt.Sprint(values[id]) })
		}
		if _, err := r.Baseline(t.Context(), src()); err != nil {
			t.Fatal(err)
		}
		first := storedKeys(t, r.store)[1:]
		for day := range 100 {
			var want []string
			for _, id := range slices.Sorted(slices.Values(rng.Perm(len(values))[:4])) {
				values[id]++
				want = append(want, fmt.Sprintf(`{"id":"k%d","v":"%d"}`, id, values[id]))
			}
			r.expect(src(), want...)
			kept := slices.DeleteFunc(storedKeys(t, r.store), func(key string) bool { return !slices.Contains(first, key) })
			if day == 0 && len(kept) != len(first) || day == 99 && len(kept) != 1 {
				t.Errorf("%s: on day %d, these are as first stored: %q", config, day, kept)
			}
		}
	}
}

func TestLongKeysFitTheStore(t *testing.T) {
	rows := make([]string, 1000)
	for i := range rows {
		rows[i] = fmt.Sprint(strings.Repeat("k", 4000), i, ",1")
	}
	r := newRig(t, snapshots)
	if _, err := r.Baseline(t.Context(), csv(rows...)); err != nil {
		t.Fatal(err)
	}
	r.expect(csv(rows[1:]...), `{"id":"`+strings.Repeat("k", 4000)+`0","_deleted":true}`)
}

// The fixtures were written by format 1, and must never be written again. The
// first two are stores after the file a=1 b=1 c=1 d=1 f={...} of day 1, and a run of day 3,
// with a=2 b=2 d=1 e={...} f={...}, whose sink confirmed only a.
func TestFormat1(t *testing.T) {
	const e = `{"id":"e","v":{"list":[1,"two",{"three":[]},[4]],"text":"é\n"}}`
	day := func(n int, rows ...string) recordpub.Source {
		return created(n, file("rows.jsonl", strings.Join(rows, "\n")))
	}
	a1, a2, b1, c1, d1 := `{"id":"a","v":1}`, `{"id":"a","v":2}`, `{"id":"b","v":1}`, `{"id":"c","v":1}`, `{"id":"d","v":1}`
	f := strings.Replace(e, `"e"`, `"f"`, 1)
	open := func(name, config string) *rig {
		var values map[string][]byte
		data, err := os.ReadFile("testdata/ledger-format-1/" + name + ".json")
		if err == nil {
			err = json.Unmarshal(data, &values)
		}
		if err != nil {
			t.Fatal(err)
		}
		r := restore(t, config, values)
		equal(t, "this version of it was already published", r.expect(day(1, a1)).Skipped)
		return r
	}

	r := open("changes", keyed)
	equal(t, 2, r.expect(day(2, a1, c1, d1)).Late)
	r.expect(day(4, a2, b1, c1, d1, e, f), b1, e)

	r = open("snapshots", snapshots)
	equal(t, "a newer snapshot was already published", r.expect(day(2, a1)).Skipped)
	r.expect(day(4, a2, b1, c1, d1, f), b1, c1, `{"id":"e","_deleted":true}`)

	// These two had k0 to k39 as 1 on day 1. A run of day 3 changed k5 and k6 and
	// lacked k39, and its sink confirmed only k5. Those changes are in a journal.
	day4 := created(4, numbered(40, func(id int) string { return map[bool]string{true: "2", false: "1"}[id == 5] }))
	open("changes-patched", keyed).expect(day4, `{"id":"k6","v":"1"}`)
	equal(t, 2, open("changes-patched", keyed).expect(created(2, csv("k0,2", "k6,2", "k39,2")), `{"id":"k39","v":"2"}`).Late)
	open("snapshots-patched", snapshots).expect(day4, `{"id":"k6","v":"1"}`, `{"id":"k39","v":"1"}`)

	// This one has only a=1 b=1 of day 1, keyed by both fields.
	open("composite", "state: {property: [id, v], deletes: true}").expect(day(2, a1), `{"id":"b","v":1,"_deleted":true}`)
}

// countingStore counts the calls made to a store.
type countingStore struct {
	state.Store
	calls atomic.Int64
}

func (s *countingStore) Get(ctx context.Context, key string) ([]byte, state.Version, error) {
	s.calls.Add(1)
	return s.Store.Get(ctx, key)
}

func (s *countingStore) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	s.calls.Add(1)
	return s.Store.Put(ctx, key, value, prev)
}

func (s *countingStore) Delete(ctx context.Context, key string, prev state.Version) error {
	s.calls.Add(1)
	return s.Store.Delete(ctx, key, prev)
}

func (s *countingStore) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	s.calls.Add(1)
	return s.Store.List(ctx, prefix)
}

// storeCalls runs src, which must publish so many records, and counts its calls.
func storeCalls(t testing.TB, config string, store state.Store, src recordpub.Source, published int) int64 {
	t.Helper()
	counted := &countingStore{Store: store}
	sink := recordpub.SinkFunc("test", func(context.Context, *envelope.Message) error {
		runtime.Gosched() // Let every progress commit happen.
		return nil
	})
	res, err := newPublisher(t, config+"\ntopic: {batch_size: 100}", sink, recordpub.Options{Store: counted}).Run(t.Context(), src)
	if err != nil || res.Published != int64(published) {
		t.Fatalf("published %d, want %d; %v", res.Published, published, err)
	}
	return counted.calls.Load()
}

func onePercentChanged(id int) string { return []string{"2", "1"}[min(id%100, 1)] }

func TestStoreCalls(t *testing.T) {
	const rows = 1_000_000
	day1, day2 := numbered(rows, always("1")), numbered(rows, onePercentChanged)
	for _, config := range []string{snapshots, keyed} {
		store := state.NewMemory()
		storeCalls(t, config, store, day1, rows)
		calls := storeCalls(t, config, store, day2, rows/100)
		if worst := storeCalls(t, config, store, numbered(rows, always("3")), rows); worst > 300 {
			t.Errorf("%s: rewriting every shard took %d calls", config, worst)
		}
		if t.Logf("%s: a million rows with 1%% changed took %d calls", config, calls); calls > 300 {
			t.Error("that is more than 300")
		}
		if config == keyed {
			calls = storeCalls(t, config, store, numbered(10, always("4")), 10)
			if t.Logf("ten rows took %d calls", calls); calls > 50 {
				t.Error("that is more than 50")
			}
		}
	}
}

func BenchmarkTenMillionKeys(b *testing.B) {
	const rows = 10_000_000
	days, store := []recordpub.Source{numbered(rows, always("1")), numbered(rows, onePercentChanged)}, state.NewMemory()
	storeCalls(b, keyed, store, days[0], rows)
	var calls int64
	for day := 1; b.Loop(); day++ {
		calls = storeCalls(b, keyed, store, days[day%2], rows/100)
	}
	b.ReportMetric(float64(calls), "store-calls/op")
}
