package state

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/runbridge/runbridge/internal/storekey"
)

// NewMemory returns an empty store that lasts as long as the process.
func NewMemory() Store { return NewBoundedMemory(0) }

// NewBoundedMemory is like [NewMemory], but past maxKeys keys the store forgets
// the one written longest ago. That suits duplicate suppression, where
// forgetting costs a repeat. It does not suit a record ledger, which reports a
// forgotten key as damage. Zero means no bound.
func NewBoundedMemory(maxKeys int) Store {
	return &memory{maxKeys: maxKeys, entries: map[string]*list.Element{}}
}

type memory struct {
	maxKeys int

	mu      sync.Mutex
	entries map[string]*list.Element // of entry
	byAge   list.List                // oldest write first
	writes  uint64
}

type entry struct {
	key     string
	value   []byte
	version Version
}

func (m *memory) Get(ctx context.Context, key string) ([]byte, Version, error) {
	if err := errors.Join(ctx.Err(), storekey.Check(key)); err != nil {
		return nil, Absent, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.lookup(key)
	if e.version == Absent {
		return nil, Absent, ErrNotFound
	}
	return bytes.Clone(e.value), e.version, nil
}

func (m *memory) Put(ctx context.Context, key string, value []byte, prev Version) (Version, error) {
	if err := errors.Join(ctx.Err(), storekey.CheckPut(key, value)); err != nil {
		return Absent, err
	}
	value = bytes.Clone(value)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lookup(key).version != prev {
		return Absent, ErrConflict
	}
	m.remove(key)
	m.writes++
	version := Version(strconv.FormatUint(m.writes, 36))
	m.entries[key] = m.byAge.PushBack(entry{key, value, version})
	if m.maxKeys > 0 && len(m.entries) > m.maxKeys {
		m.remove(m.byAge.Front().Value.(entry).key)
	}
	return version, nil
}

func (m *memory) Delete(ctx context.Context, key string, prev Version) error {
	if err := errors.Join(ctx.Err(), storekey.Check(key)); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if v := m.lookup(key).version; v != Absent && prev != Any && v != prev {
		return ErrConflict
	}
	m.remove(key)
	return nil
}

func (m *memory) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := ctx.Err(); err != nil {
			yield("", err)
			return
		}
		for _, key := range m.keys(prefix) {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (m *memory) keys(prefix string) []string {
	var keys []string
	m.mu.Lock()
	for key := range m.entries {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	m.mu.Unlock()
	slices.Sort(keys)
	return keys
}

// lookup returns the key's entry, or one whose version is Absent.
func (m *memory) lookup(key string) entry {
	if el, ok := m.entries[key]; ok {
		return el.Value.(entry)
	}
	return entry{}
}

func (m *memory) remove(key string) {
	if el, ok := m.entries[key]; ok {
		m.byAge.Remove(el)
		delete(m.entries, key)
	}
}
