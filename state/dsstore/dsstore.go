// Package dsstore keeps state in Firestore in Datastore mode, one entity per key.
//
// Its entities are in a namespace of their own, "runbridge". Entities of the same
// kind in any other, such as event-publisher's, are never read or changed, and
// queries there do not see the store's. The caller needs roles/datastore.user,
// and no index. A call that keeps failing returns its error within a minute.
package dsstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runbridge/runbridge/internal/remotestore"
	"github.com/runbridge/runbridge/internal/storekey"
	"github.com/runbridge/runbridge/state"
)

// The names and the entity are a stored format, which docs/stores.md describes.
// Every later version must open it.
const (
	namespace = "runbridge"
	// namePrefix keeps clear of the names that Datastore reserves, such as "__a__".
	namePrefix = "k-"
)

// An entity has no indexed property: indexes cost writes and make hot spots.
type entity struct {
	Value []byte `datastore:"value,noindex"`
	// Versions holds the current version and then earlier ones. A Put
	// whose reply was lost finds itself there, even if others have followed.
	Versions []string `datastore:"versions,noindex"`
}

const (
	keptVersions = 32
	maxKindSize  = 1500 // Datastore's limit
	// pageSize keeps a page of the longest keys well within gRPC's 4 MiB.
	pageSize = 500
)

func (e *entity) version() state.Version {
	if len(e.Versions) == 0 {
		return state.Absent
	}
	return state.Version(e.Versions[0])
}

// Store is a [state.Store].
type Store struct {
	client *datastore.Client
	kind   string
}

// New returns the store whose entities are of the given kind. It makes no
// request. The client remains the caller's to close.
func New(client *datastore.Client, kind string) (*Store, error) {
	switch {
	case client == nil:
		return nil, errors.New("dsstore: the client is nil")
	case kind == "" || len(kind) > maxKindSize || !utf8.ValidString(kind):
		return nil, fmt.Errorf("dsstore: the kind %q is not 1 to %d bytes of text", kind, maxKindSize)
	case strings.HasPrefix(kind, "__") && strings.HasSuffix(kind[2:], "__"):
		return nil, fmt.Errorf("dsstore: Datastore reserves the kind %q", kind)
	}
	return &Store{client: client, kind: kind}, nil
}

// key names an entity. Google advises against "/" in names, and "." sorts the
// same way among a key's other characters.
func (s *Store) key(key string) *datastore.Key {
	return &datastore.Key{Namespace: namespace, Kind: s.kind, Name: namePrefix + strings.ReplaceAll(key, "/", ".")}
}

// Get implements [state.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, state.Version, error) {
	if err := storekey.Check(key); err != nil {
		return nil, state.Absent, err
	}
	var e entity
	err := s.call(ctx, "reading", key, func(ctx context.Context) error {
		e = entity{}
		err := s.client.Get(ctx, s.key(key), &e)
		if errors.Is(err, datastore.ErrNoSuchEntity) {
			return state.ErrNotFound
		}
		return err
	})
	return e.Value, e.version(), err
}

// Put implements [state.Store], with a transaction of one read and one write.
func (s *Store) Put(ctx context.Context, key string, value []byte, prev state.Version) (state.Version, error) {
	if err := storekey.CheckPut(key, value); err != nil {
		return state.Absent, err
	}
	version := rand.Text()
	err := s.update(ctx, "writing", key, prev, func(current *entity) (*datastore.Mutation, error) {
		switch {
		case slices.Contains(current.Versions, version):
			return nil, nil
		case current.version() != prev:
			return nil, state.ErrConflict
		}
		versions := append([]string{version}, current.Versions...)
		return datastore.NewUpsert(s.key(key), &entity{Value: value, Versions: versions[:min(len(versions), keptVersions)]}), nil
	})
	if err != nil {
		return state.Absent, err
	}
	return state.Version(version), nil
}

// Delete implements [state.Store].
func (s *Store) Delete(ctx context.Context, key string, prev state.Version) error {
	if err := storekey.Check(key); err != nil {
		return err
	}
	if prev == state.Any {
		return s.call(ctx, "deleting", key, func(ctx context.Context) error { return s.client.Delete(ctx, s.key(key)) })
	}
	return s.update(ctx, "deleting", key, prev, func(current *entity) (*datastore.Mutation, error) {
		switch current.version() {
		case state.Absent:
			return nil, nil
		case prev:
			return datastore.NewDelete(s.key(key)), nil
		}
		return nil, state.ErrConflict
	})
}

// errCommit marks a commit whose outcome is unknown, whatever its code: the
// client repeats a commit that got no reply, and the repeat is then refused.
var errCommit = errors.New("the commit failed")

// update reads an entity, which is empty if there is none, and makes the change
// that decide returns, if any, in one transaction.
func (s *Store) update(ctx context.Context, doing, key string, prev state.Version, decide func(*entity) (*datastore.Mutation, error)) error {
	commitSent := false
	return s.call(ctx, doing, key, func(ctx context.Context) error {
		// BeginLater would save a request, but on the emulator the commit then
		// waits for its own read's lock.
		tx, err := s.client.NewTransaction(ctx)
		if err != nil {
			return err
		}
		// This frees the entity's lock sooner than its expiry would. After a
		// commit it makes no request.
		defer func() { _ = tx.Rollback() }()
		var current entity
		if err := tx.Get(s.key(key), &current); err != nil && !errors.Is(err, datastore.ErrNoSuchEntity) {
			return err
		}
		change, err := decide(&current)
		// Even "aborted" can be the answer to the client's repeat of a commit
		// that succeeded. The entity's history rules that out, unless it was
		// deleted since.
		if err != nil && commitSent && prev != state.Absent && !slices.Contains(current.Versions, string(prev)) {
			return remotestore.ErrOvertaken
		}
		if change == nil {
			return err
		}
		if _, err := tx.Mutate(change); err != nil {
			return err
		}
		commitSent = true
		if _, err := tx.Commit(); err != nil {
			return fmt.Errorf("%w: %w", errCommit, err)
		}
		return nil
	})
}

// List implements [state.Store], with queries that return keys only.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	const afterAll = "~" // sorts after every character of a key
	query := datastore.NewQuery(s.kind).Namespace(namespace).KeysOnly().Order("__key__").Limit(pageSize).
		FilterField("__key__", "<", s.key(prefix+afterAll))
	return remotestore.List(ctx, prefix, func(ctx context.Context, last string) (names []string, next string, err error) {
		page := query.FilterField("__key__", ">=", s.key(prefix))
		if last != "" {
			page = query.FilterField("__key__", ">", s.key(last))
		}
		var keys []*datastore.Key
		err = s.call(ctx, "listing", prefix, func(ctx context.Context) (err error) {
			keys, err = s.client.GetAll(ctx, page, nil)
			return err
		})
		for _, key := range keys {
			names = append(names, strings.ReplaceAll(strings.TrimPrefix(key.Name, namePrefix), ".", "/"))
		}
		if len(names) == pageSize {
			next = names[pageSize-1]
		}
		return names, next, err
	})
}

// call retries attempt, and says in its error what failed and what would cure it.
func (s *Store) call(ctx context.Context, doing, key string, attempt func(context.Context) error) error {
	err := remotestore.Retry(ctx, classify, attempt)
	cure := ""
	switch {
	case err == nil || errors.Is(err, state.ErrNotFound) || errors.Is(err, state.ErrConflict):
		return err
	case status.Code(err) == codes.PermissionDenied:
		cure = " (the store needs roles/datastore.user on the project)"
	}
	return fmt.Errorf("dsstore: %s %q in kind %s: %w%s", doing, key, s.kind, err, cure)
}

func classify(err error) remotestore.Failure {
	if errors.Is(err, datastore.ErrConcurrentTransaction) {
		return remotestore.Refused
	}
	switch code := status.Code(err); {
	case code == codes.PermissionDenied || code == codes.Unauthenticated:
		return remotestore.Final
	case errors.Is(err, errCommit):
		return remotestore.Unknown
	case slices.Contains([]codes.Code{codes.Aborted, codes.Unavailable, codes.DeadlineExceeded, codes.Internal, codes.ResourceExhausted}, code):
		return remotestore.Refused // a read, or a delete that may safely be repeated
	}
	return remotestore.Final
}
