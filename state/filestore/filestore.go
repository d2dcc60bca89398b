// Package filestore keeps state in a directory, one file per key.
//
// Any number of processes on one machine may share the directory, and any of
// them may be killed at any point: a value is written aside, synced, and then
// renamed into place. The directory must be on a file system with working file
// locks and atomic renames, which a mounted bucket is not.
package filestore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/runbridge/runbridge/internal/storekey"
	"github.com/runbridge/runbridge/state"
)

// Store is a [state.Store] and a [state.Locker]. It holds no file open between
// calls, so there is nothing to close.
type Store struct {
	dir   string
	turn  chan struct{} // queues this Store's writers, so that only one polls the lock file
	swept sync.Once
}

// New returns the store in dir. Nothing is created until the first Put or Lock:
// until then a missing directory reads as an empty store.
func New(dir string) (*Store, error) {
	if dir == "" {
		return nil, errors.New("filestore: the directory's name is empty")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("filestore: %w", err)
	}
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("filestore: %w", err)
	case !info.IsDir():
		return nil, fmt.Errorf("filestore: %s is a file; the store needs a directory, or a name that is free", dir)
	}
	return &Store{dir: dir, turn: make(chan struct{}, 1)}, nil
}

// Get implements [state.Store]. It takes no lock.
func (s *Store) Get(ctx context.Context, key string) ([]byte, state.Version, error) {
	if err := errors.Join(ctx.Err(), storekey.Check(key)); err != nil {
		return nil, state.Absent, err
	}
	h, value, err := s.read(fileName(key), maxHeaderSize+state.MaxValueSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, state.Absent, state.ErrNotFound
	}
	return value, h.version, err
}

// Put implements [state.Store]. Writers sync their files side by side, and take
// turns only to compare and rename.
func (s *Store) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	if err := errors.Join(ctx.Err(), storekey.CheckPut(key, value)); err != nil {
		return state.Absent, err
	}
	h := header{version: state.Version(rand.Text()), key: key}
	if err := s.put(ctx, h, value, prev); err != nil {
		return state.Absent, err
	}
	return h.version, nil
}

func (s *Store) put(ctx context.Context, h header, value []byte, prev state.Version) error {
	done, err := s.beginDraft(ctx)
	if err != nil {
		return err
	}
	defer done()

	name, draft := fileName(h.key), filepath.Join(draftsDir, string(h.version)+draftSuffix)
	err = writeSynced(filepath.Join(s.dir, draft), h, value)
	if err == nil {
		err = s.exclusively(ctx, func(root *os.Root) error {
			if current, err := s.version(name); err != nil {
				return err
			} else if current != prev {
				return state.ErrConflict
			}
			return root.Rename(draft, filepath.Join(valuesDir, name))
		})
	}
	if err != nil {
		_ = os.Remove(filepath.Join(s.dir, draft)) // Otherwise a later sweep does.
		return err
	}
	return syncDir(filepath.Join(s.dir, valuesDir))
}

// Delete implements [state.Store]. A delete at [state.Any] is for garbage, and
// does not wait for the disk: a power cut may undo it, unless a Put followed.
func (s *Store) Delete(ctx context.Context, key string, prev state.Version) error {
	if err := errors.Join(ctx.Err(), storekey.Check(key)); err != nil {
		return err
	}
	name := fileName(key)
	if _, err := os.Lstat(filepath.Join(s.dir, valuesDir, name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err := s.exclusively(ctx, func(root *os.Root) error {
		if prev != state.Any {
			if current, err := s.version(name); err != nil || current == state.Absent {
				return err
			} else if current != prev {
				return state.ErrConflict
			}
		}
		if err := root.Remove(filepath.Join(valuesDir, name)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	if err != nil || prev == state.Any {
		return err
	}
	return syncDir(filepath.Join(s.dir, valuesDir))
}

// List implements [state.Store]. It reads the names of all the store's files.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		keys, err := s.keys(ctx, prefix)
		if err != nil {
			yield("", err)
			return
		}
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (s *Store) keys(ctx context.Context, prefix string) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(filepath.Join(s.dir, valuesDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var keys []string
	for _, file := range files {
		key, err := s.keyOf(file.Name())
		if err != nil {
			return nil, err
		}
		if key != "" && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil // A file replaced during the read can be seen twice.
}
