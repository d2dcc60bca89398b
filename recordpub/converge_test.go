package recordpub_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/state"
)

// TestConsumersConverge plays random histories of files, faults and overlapping
// runs, and after every step holds a model consumer to the package's promise.
func TestConsumersConverge(t *testing.T) {
	struck := map[faultKind]int{}
	const histories = 1500
	for seed := range uint64(histories) {
		synctest.Test(t, func(t *testing.T) {
			h := newHistory(t, seed)
			defer h.thawAll()
			h.play()
			for _, p := range h.processes {
				if p.struck() {
					struck[p.kind]++
				}
			}
		})
		if t.Failed() {
			return
		}
	}
	for kind := refused; kind < faultKinds; kind++ {
		if struck[kind] < histories/4 {
			t.Errorf("fault %d struck only %d times", kind, struck[kind])
		}
	}
}

// A modelFile is a file as the model knows it.
type modelFile struct {
	src     recordpub.Source
	good    map[string]int
	badKeys []string
	keyless bool

	tried, succeeded bool
}

// A version is what the consumer keeps of a key.
type version struct {
	run     int64
	value   int
	deleted bool
}

type history struct {
	t       *testing.T
	seed    uint64
	rng     *rand.Rand
	config  string
	deletes bool
	keys    int
	calm    bool // few changes and large shards, which makes for patches
	store   state.Store
	running sync.WaitGroup

	processes []*process
	frozen    []*process

	mu       sync.Mutex
	files    []*modelFile // oldest first
	consumer map[string]version
	runs     map[int64]*process
	log      []string
}

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{t: t, seed: seed, rng: rand.New(rand.NewPCG(seed, 4)), store: state.NewMemory(), consumer: map[string]version{}, runs: map[int64]*process{}}
	h.deletes = h.rng.IntN(2) == 0
	h.keys = []int{3, 8, 50, 50}[h.rng.IntN(4)] // Fifty are enough for progress commits.
	h.calm = h.keys > 8 && h.rng.IntN(2) == 0
	h.config = fmt.Sprintf(`
topic: {batch_size: %d, batch_settings: {max_messages: 2}}
state: {property: id, deletes: %t, max_delete_fraction: 1}
full_load: %t
format: {id: {name: id}, v: {conversion: {type: numeric}}}`, 1+h.rng.IntN(4), h.deletes, h.rng.IntN(8) == 0)
	return h
}

func (h *history) unlessCalm(usual, calm int) int {
	if h.calm {
		return calm
	}
	return usual
}

func (h *history) play() {
	for range 4 + h.rng.IntN(10) {
		switch n := h.rng.IntN(10); {
		case n < 5 || len(h.files) == 0:
			h.start(h.newFile(), faultKind(h.rng.IntN(int(faultKinds))))
		case n < 6:
			h.newFile() // Its event is late.
		case n < 8 || len(h.frozen) == 0:
			h.start(h.files[h.rng.IntN(len(h.files))], faultKind(h.rng.IntN(2)*h.rng.IntN(int(faultKinds))))
		default:
			close(h.frozen[0].thaw)
			h.frozen = h.frozen[1:]
		}
		// Sometimes the next step overlaps this one, or waits for its lease.
		if h.rng.IntN(4) > 0 {
			time.Sleep(time.Duration(h.rng.IntN(3)) * 20 * time.Second)
			h.check()
		}
	}
	// In the end every event is retried until it succeeds.
	h.thawAll()
	for _, i := range h.rng.Perm(len(h.files)) {
		if !h.files[i].succeeded {
			h.start(h.files[i], noFault)
			h.running.Wait()
			h.check()
		}
	}
}

func (h *history) thawAll() {
	for _, p := range h.frozen {
		close(p.thaw)
	}
	h.frozen = nil
	h.running.Wait()
	h.check()
}

// newFile derives a file from the last one. Values are few, so that changes
// often revert.
func (h *history) newFile() *modelFile {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := &modelFile{good: map[string]int{}, keyless: h.rng.IntN(12) == 0}
	var last map[string]int
	if len(h.files) > 0 {
		last = h.files[len(h.files)-1].good
	}
	var rows []string
	for _, i := range h.rng.Perm(h.keys) {
		key := fmt.Sprint("k", i)
		value, had := last[key]
		switch n := h.rng.IntN(h.unlessCalm(40, 300)); {
		case n < 6:
			continue
		case n == 6:
			f.badKeys, rows = append(f.badKeys, key), append(rows, key+",oops")
			continue
		case n == 7:
			rows = append(rows, fmt.Sprint(key, ",", h.rng.IntN(3))) // The next row repeats it.
		case n < 24 || !had:
			value = h.rng.IntN(3)
		}
		f.good[key], rows = value, append(rows, fmt.Sprint(key, ",", value))
	}
	if f.keyless {
		rows = append(rows, ",1")
	}
	f.src = created(len(h.files)+1, csv(rows...))
	f.src.Once = h.rng.IntN(30) == 0
	h.files = append(h.files, f)
	h.log = append(h.log, fmt.Sprintf("%s is %q", f.src.Version, rows))
	return f
}

// start begins a run of f in a process of its own.
func (h *history) start(f *modelFile, kind faultKind) {
	p := &process{store: h.store, lazy: h.rng.IntN(2) == 0, kind: kind, at: h.rng.IntN(h.unlessCalm(12+h.keys, 20)), thaw: make(chan struct{})}
	p.deliver = func(m *envelope.Message) { h.receive(p, f, m) }
	if h.processes = append(h.processes, p); kind == freezes {
		h.frozen = append(h.frozen, p)
	}
	publisher := newPublisher(h.t, h.config, p, recordpub.Options{Store: p})
	publisher.Shrink(h.rng.IntN(2), h.unlessCalm(max(2, h.keys/4), 20))

	h.mu.Lock()
	defer h.mu.Unlock()
	f.tried = true
	h.log = append(h.log, fmt.Sprintf("%s starts, with fault %d at call %d", f.src.Version, kind, p.at))
	h.running.Go(func() {
		res, err := publisher.Run(h.t.Context(), f.src)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.log = append(h.log, fmt.Sprintf("%s ends as run %d: %v", f.src.Version, res.Run, err))
		if err == nil || errors.As(err, new(*recordpub.BadRecordsError)) {
			f.succeeded = true
		} else if !p.struck() || strings.Contains(err.Error(), "damaged") {
			h.fail("a run failed with no cause: %v", err)
		}
	})
}

func (h *history) receive(p *process, f *modelFile, m *envelope.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	batch, err := recordpub.Decode[struct {
		ID string
		V  int
	}](m)
	if err != nil {
		h.fail("%v", err)
		return
	}
	if owner, used := h.runs[batch.Run]; used && owner != p {
		h.fail("two runs have the number %d", batch.Run)
	}
	h.runs[batch.Run] = p
	for _, r := range batch.Records {
		if batch.Deleted && (!h.deletes || f.keyless || slices.Contains(f.badKeys, r.ID)) {
			h.fail("%s must not delete %s", f.src.Version, r.ID)
		}
		if batch.Run == h.consumer[r.ID].run {
			h.fail("run %d published %s twice", batch.Run, r.ID)
		} else if batch.Run > h.consumer[r.ID].run {
			h.consumer[r.ID] = version{batch.Run, r.V, batch.Deleted}
		}
	}
}

// check compares the consumer with each key's newest file, where a run of that
// file has succeeded.
func (h *history) check() {
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.keys {
		key := fmt.Sprint("k", i)
		got, received := h.consumer[key]
		has := received && !got.deleted
		for _, f := range slices.Backward(h.files) {
			want, inFile := f.good[key]
			if !f.tried || !inFile && !h.deletes {
				continue
			}
			switch {
			case !f.succeeded:
			case inFile && (!has || got.value != want):
				h.fail("the consumer has %s as %+v, and %s has %d", key, got, f.src.Version, want)
			case !inFile && has && !f.keyless && !slices.Contains(f.badKeys, key):
				h.fail("the consumer has %s, and %s has only %q", key, f.src.Version, slices.Sorted(maps.Keys(f.good)))
			}
			break
		}
	}
}

func (h *history) fail(format string, args ...any) {
	if !h.t.Failed() {
		h.t.Errorf("seed %d: %s\n%s\n%s", h.seed, fmt.Sprintf(format, args...), h.config, strings.Join(h.log, "\n"))
	}
}
