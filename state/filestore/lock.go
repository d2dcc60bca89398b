package filestore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/runbridge/runbridge/internal/storekey"
)

// The store's own lock files. Removing a lock file would let two holders in, so
// none is ever removed.
const (
	writeLock  = "write"  // held to compare and rename
	draftsLock = "drafts" // shared by the owners of drafts
)

// Waiting for a file lock cannot be cancelled, so it is polled for.
const (
	briefPoll = 500 * time.Microsecond
	longPoll  = 20 * time.Millisecond
)

// held keeps the locks that callers hold from the garbage collector, which
// would close their files.
var held sync.Map

// Lock implements [state.Locker]. It does not keep out Put or Delete.
func (s *Store) Lock(ctx context.Context, key string) (unlock func(), err error) {
	if err := errors.Join(ctx.Err(), storekey.Check(key)); err != nil {
		return nil, err
	}
	if err := s.create(); err != nil {
		return nil, err
	}
	lock := s.lockFile(fileName(key))
	if _, err := lock.TryLockContext(ctx, longPoll); err != nil {
		return nil, fmt.Errorf("filestore: locking %s: %w", key, err)
	}
	held.Store(lock, nil)
	return func() {
		held.Delete(lock)
		_ = lock.Close() // At worst it is held until the process ends.
	}, nil
}

func (s *Store) lockFile(name string) *flock.Flock {
	return flock.New(filepath.Join(s.dir, locksDir, name))
}

// exclusively runs change while no other process or goroutine changes a value.
func (s *Store) exclusively(ctx context.Context, change func(*os.Root) error) error {
	if err := makeSynced(filepath.Join(s.dir, locksDir)); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	lock := s.lockFile(writeLock)
	if _, err := lock.TryLockContext(ctx, briefPoll); err != nil {
		return err
	}
	defer lock.Close()
	return change(root)
}

// beginDraft protects the caller's draft from sweeps until done is called.
func (s *Store) beginDraft(ctx context.Context) (done func(), err error) {
	if err := s.create(); err != nil {
		return nil, err
	}
	s.swept.Do(s.sweep)
	lock := s.lockFile(draftsLock)
	if _, err := lock.TryRLockContext(ctx, briefPoll); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// sweep removes the drafts of writers that died. If any writer is at work, or
// anything fails, that is left to the next process.
func (s *Store) sweep() {
	lock := s.lockFile(draftsLock)
	if alone, _ := lock.TryLock(); !alone {
		return
	}
	defer lock.Close()
	files, _ := os.ReadDir(filepath.Join(s.dir, draftsDir))
	for _, file := range files {
		if strings.HasSuffix(file.Name(), draftSuffix) {
			_ = os.Remove(filepath.Join(s.dir, draftsDir, file.Name()))
		}
	}
}
