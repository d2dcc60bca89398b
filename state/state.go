// Package state defines the small versioned store that runbridge keeps its
// claims and record ledgers in, and implements it in memory.
//
// A backend only has to get, put, delete and list; everything that makes state
// survive a crash is built once on top of [Store]. The backends that outlive a
// process are in the packages filestore, gcsstore and dsstore, the package
// stores opens any of them from a URL, and statetest checks one of your own.
package state

import (
	"context"
	"errors"
	"iter"

	"github.com/runbridge/runbridge/internal/storekey"
)

// Limits that every [Store] supports. Callers stay within them.
const (
	// MaxKeySize is the longest key: 512 bytes.
	MaxKeySize = storekey.MaxKeySize
	// MaxValueSize is the largest value: 1,000,000 bytes, which fit one
	// Datastore entity.
	MaxValueSize = storekey.MaxValueSize
)

var (
	// ErrNotFound means that a key has no value.
	ErrNotFound = errors.New("state: key not found")
	// ErrConflict means that a key was not at the expected version, and that
	// the call changed nothing.
	ErrConflict = errors.New("state: version conflict")
)

// A Version identifies one write of one key. It is opaque, and a store never
// gives a key the same version twice, even after a delete.
type Version string

const (
	// Absent is the version of a key that has no value.
	Absent Version = ""
	// Any makes [Store.Delete] unconditional. Put does not take it.
	Any Version = "*"
)

// A Store is a strongly consistent map from keys to versioned values. Its
// methods are safe for concurrent use.
//
// A key is one or more non-empty segments joined by "/". A segment holds
// lower-case ASCII letters, digits, "-" and "_".
//
// After an error other than [ErrConflict], a write may or may not have happened.
type Store interface {
	// Get returns the key's value, which the caller may change, and its
	// version, or [ErrNotFound].
	Get(ctx context.Context, key string) ([]byte, Version, error)

	// Put durably stores value if the key is at version prev, and returns the
	// new version. Otherwise it returns [ErrConflict]. It does not keep value.
	Put(ctx context.Context, key string, value []byte, prev Version) (Version, error)

	// Delete removes the key if it is at version prev, and returns
	// [ErrConflict] if it is at another. A key with no value is not an error.
	Delete(ctx context.Context, key string, prev Version) error

	// List yields the keys that begin with prefix, in ascending order. The
	// loop's body may use the store. An error ends the sequence.
	List(ctx context.Context, prefix string) iter.Seq2[string, error]
}

// A Locker is a [Store] whose users all run on one machine, so that it can tell
// when one of them has died. A run that follows a killed one then starts at
// once, without waiting for a lease to expire.
type Locker interface {
	// Lock waits for the lock named by key, and holds it until unlock is
	// called or the process ends.
	Lock(ctx context.Context, key string) (unlock func(), err error)
}
