package statetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runbridge/runbridge/state"
)

const workers = 4

// together runs work in several goroutines that start at the same moment.
func (p *probe) together(work func(worker int) error) {
	p.Helper()
	var wg sync.WaitGroup
	var errs [workers]error
	start := make(chan struct{})
	for worker := range workers {
		wg.Go(func() {
			<-start
			errs[worker] = work(worker)
		})
	}
	close(start)
	wg.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		p.Fatalf("%v", err)
	}
}

func oneCreatorWins(p *probe) {
	for _, key := range []string{"a", "b"} {
		var won [workers]state.Version
		p.together(func(worker int) error {
			version, err := p.store.Put(p.ctx, key, []byte(strconv.Itoa(worker)), state.Absent)
			if err == nil {
				won[worker] = version
			} else if !errors.Is(err, state.ErrConflict) {
				return err
			}
			return nil
		})
		winners := 0
		for worker, version := range won {
			if version != state.Absent {
				winners++
				p.wantValue(key, strconv.Itoa(worker), version)
			}
		}
		if winners != 1 {
			p.Fatalf("%d of %d Puts created %q, want 1", winners, workers, key)
		}
	}
}

// Each worker appends its mark a few times. A lost update leaves too few marks,
// and a conflict that did change the value leaves too many.
func noLostUpdate(p *probe) {
	const each = 3
	p.put("marks", "", state.Absent)
	p.together(func(worker int) error {
		for done, conflicts := 0, 0; done < each; {
			marks, version, err := p.store.Get(p.ctx, "marks")
			if err == nil {
				_, err = p.store.Put(p.ctx, "marks", append(marks, byte(worker)), version)
			}
			switch {
			case err == nil:
				done++
			case !errors.Is(err, state.ErrConflict):
				return err
			case conflicts == workers*each:
				return errors.New("more conflicts than there were writes to conflict with")
			default:
				conflicts++
			}
		}
		return nil
	})
	marks, _, err := p.store.Get(p.ctx, "marks")
	for worker := range workers {
		if n := bytes.Count(marks, []byte{byte(worker)}); n != each || err != nil {
			p.Fatalf("%d Puts by one worker succeeded, and the value shows %d (%v)", each, n, err)
		}
	}
}

// While one worker replaces a value, the others must see each value whole, with
// its own version.
func readsAreWhole(p *probe) {
	const size, writes = 100_000, 5
	value := func(n byte) []byte { return bytes.Repeat([]byte{n}, size) }
	var seen sync.Map // from a version to its value's byte
	var finished atomic.Bool
	note := func(version state.Version, n byte) error {
		if before, _ := seen.LoadOrStore(version, n); before != n {
			return fmt.Errorf("version %q came with two different values", version)
		}
		return nil
	}
	version := p.put("a", string(value(0)), state.Absent)
	p.together(func(worker int) (err error) {
		if worker == 0 {
			defer finished.Store(true)
			for n := byte(1); n <= writes && err == nil; n++ {
				if version, err = p.store.Put(p.ctx, "a", value(n), version); err == nil {
					err = note(version, n)
				}
			}
			return err
		}
		for last := false; !last && err == nil; {
			last = finished.Load()
			got, version, getErr := p.store.Get(p.ctx, "a")
			if getErr != nil || len(got) == 0 || !bytes.Equal(got, value(got[0])) {
				return errors.Join(errors.New("a Get during a Put gave neither the old value nor the new"), getErr)
			}
			err = note(version, got[0])
		}
		return err
	})
}

func locker(p *probe) {
	locker, ok := p.store.(state.Locker)
	if !ok {
		return
	}
	lock := func(key string) func() {
		ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
		defer cancel() // The lock must outlast it.
		unlock, err := locker.Lock(ctx, key)
		if err != nil {
			p.Fatalf("Lock(%q), which is free: %v", key, err)
		}
		return unlock
	}
	unlock := lock("a")
	lock("a/b")()
	p.wantList("")
	p.delete("a", p.put("a", "a lock does not keep out writes", state.Absent))

	brief, cancel := context.WithTimeout(p.ctx, 50*time.Millisecond)
	defer cancel()
	if _, err := locker.Lock(brief, "a"); !errors.Is(err, context.DeadlineExceeded) {
		p.Fatalf("Lock of a key that is held: %v; want it to wait until the context ends", err)
	}
	unlock()

	var holders atomic.Int32
	p.together(func(int) error {
		unlock, err := locker.Lock(p.ctx, "a")
		if err != nil {
			return err
		}
		defer unlock()
		defer holders.Add(-1)
		if holders.Add(1) > 1 {
			return errors.New("two callers hold one lock")
		}
		time.Sleep(time.Millisecond)
		return nil
	})
}
