package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/runbridge/runbridge/state"
)

// shardKey leads with the key range, which spreads a run's writes over the
// store, and ends with the run, so that no name is ever written twice.
func (l *Ledger) shardKey(s *shard) string {
	return fmt.Sprintf("%sshards/%x-%d-%d", l.dir, s.prefix, s.Bits, s.Run)
}

// shardRun returns the number of the run that wrote the shard with this key.
func shardRun(key string) int64 {
	name := path.Base(key)
	run, _ := strconv.ParseInt(name[strings.LastIndexByte(name, '-')+1:], 10, 64)
	return run
}

// inParallel calls do for each item, a few at a time, until one fails. Calls
// with the same worker number never overlap.
func inParallel[T any](ctx context.Context, items []T, do func(ctx context.Context, worker int, item T) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for worker := range min(storeCalls, len(items)) {
		g.Go(func() error {
			for i := worker; i < len(items); i += storeCalls {
				if err := do(ctx, worker, items[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

func (l *Ledger) load(ctx context.Context, shards []*shard) error {
	h := &l.lease.opened
	return inParallel(ctx, shards, func(ctx context.Context, _ int, s *shard) error {
		if s.loaded = true; s.Run == 0 {
			return nil
		}
		return l.read(ctx, l.shardKey(s), func(body []byte) error {
			if err := s.decodeBody(body, l.cfg.Snapshots, h.confirmedRow(s.Run)); err != nil || s.Patch == 0 {
				return err
			}
			return s.decodeBody(s.patch, l.cfg.Snapshots, h.confirmedRow(s.Patch))
		})
	})
}

// read passes the body of a shard or of the journal to decode.
func (l *Ledger) read(ctx context.Context, key string, decode func(body []byte) error) error {
	value, _, err := l.store.Get(ctx, key)
	if errors.Is(err, state.ErrNotFound) {
		return l.missing(ctx, key)
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", key, err)
	}
	body, err := unseal(key, value)
	if err == nil {
		err = decode(body)
	}
	if err != nil {
		return l.damaged(key, err)
	}
	return nil
}

// missing tells a lost value from one that a later run has replaced.
func (l *Ledger) missing(ctx context.Context, key string) error {
	h, _, err := l.readHead(ctx)
	if err != nil {
		return err
	}
	if !slices.Equal(h.Shards, l.lease.opened.Shards) {
		return ErrLeaseLost
	}
	return l.damaged(key, errMissing)
}

// save stores the dirty shards under this run's number. No head names them yet.
func (l *Ledger) save(ctx context.Context) error {
	dirty := slices.DeleteFunc(slices.Collect(l.table.all()), func(s *shard) bool { return !s.dirty })
	if len(dirty) == 0 {
		return nil
	}
	var buffers [storeCalls][]byte
	err := inParallel(ctx, l.patchOrRewrite(dirty), func(ctx context.Context, worker int, s *shard) error {
		if len(s.entries) == 0 {
			s.Run = 0
			return nil
		}
		s.Run = l.Run()
		b := append(slices.Grow(buffers[worker][:0], s.maxSize()), formatLine...)
		buffers[worker] = s.appendBody(b, l.cfg.Snapshots, 0, math.MaxInt)
		return l.create(ctx, l.shardKey(s), buffers[worker])
	})
	if err != nil {
		return err
	}
	return l.saveJournal(ctx)
}

// create seals a value that begins with formatLine, and stores it under a new key.
func (l *Ledger) create(ctx context.Context, key string, value []byte) error {
	if _, err := l.store.Put(ctx, key, seal(key, value), state.Absent); err != nil {
		return fmt.Errorf("writing %s: %w", key, err)
	}
	return nil
}

// sweep starts to delete the shards that were replaced or that dead runs left.
// The stored head must name the table's shards. A shard of a later run may be
// about to come into use, and is left alone.
func (l *Ledger) sweep(ctx context.Context) {
	live := map[string]bool{l.journalKey(l.journal): true}
	for s := range l.table.all() {
		live[l.shardKey(s)] = true
	}
	l.sweeping.Go(func() {
		err := l.deleteAll(ctx, l.dir+"shards/", func(key string) bool { return !live[key] && shardRun(key) <= l.Run() })
		if err != nil && ctx.Err() == nil {
			l.cfg.Logger.WarnContext(ctx, "could not remove old ledger shards; the next run will", "error", err)
		}
	})
}

func everything(string) bool { return true }

func (l *Ledger) deleteAll(ctx context.Context, prefix string, dead func(key string) bool) error {
	keys, err := list(ctx, l.store, prefix)
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !dead(key) })
	return inParallel(ctx, keys, func(ctx context.Context, _ int, key string) error {
		if err := l.store.Delete(ctx, key, state.Any); err != nil {
			return fmt.Errorf("deleting %s: %w", key, err)
		}
		return nil
	})
}
