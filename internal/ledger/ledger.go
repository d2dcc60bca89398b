// Package ledger remembers which version of each record a destination was
// given, in a way that stays true whenever a run dies.
//
// A ledger is a head and the immutable shards that it names. A run takes the
// head's lease, compares its file with the shards ([Plan]), and writes new
// shards, or patches of them, in which each change is pending under its row
// number. One conditional write of the head then switches to those, before
// anything is published.
//
// From there on, progress is one number in the head: the row up to which the
// destination has confirmed. A later run reads a pending change at or below that
// row as sent, and one above it as in doubt, which equals no record.
//
// So a run writes a shard at most once, however often it commits progress, and a
// run that lost its lease can change nothing: every commit is conditional on the
// head's version. docs/state.md gives the stored formats.
package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/runbridge/runbridge/state"
)

// root is the first segment of every ledger's keys.
const root = "runbridge-ledger"

// storeCalls is how many shards are read, written or deleted at a time.
const storeCalls = 8

// ErrLeaseLost means that another run has taken the ledger over.
var ErrLeaseLost = errors.New("another run has taken over the ledger")

var (
	errUnusable = errors.New("cannot use the ledger")
	errRebuilt  = errors.New("the ledger was rebuilt since")
)

// Config says which ledger to open, and what its user expects of it.
type Config struct {
	// Name, Destination and Dataset together identify the ledger.
	Name, Destination, Dataset string
	// Rebuild counts the times that the ledger was started afresh.
	Rebuild int
	// KeyFields are the fields that make up a record's key.
	KeyFields []string
	// Snapshots says that a key missing from a file is a deletion, for which
	// the ledger has to hold the keys themselves.
	Snapshots bool
	// Share is the part of the key space to open, out of Shares.
	Share, Shares int
	// ReadOnly opens the ledger without its lease, for a plan that is never
	// committed.
	ReadOnly bool
	// ShardKeys is the most keys in a shard. Only tests set it.
	ShardKeys int
	Logger    *slog.Logger
}

// A Ledger is one run's hold on a ledger. It is used by one goroutine.
type Ledger struct {
	store state.Store
	cfg   Config
	base  string // the prefix of all the ledger's keys
	dir   string // the prefix of this share's head and shards

	lease    *lease
	table    *table
	journal  int64 // the run that stored the table's patches
	sweeping sync.WaitGroup
	finished bool
	version  string
}

// Open waits for the ledger's lease and takes the next run number. The returned
// context ends, with [ErrLeaseLost] as its cause, if the lease is found lost.
// The caller must call [Ledger.Close].
func Open(ctx context.Context, store state.Store, cfg Config) (context.Context, *Ledger, error) {
	l := &Ledger{store: store, cfg: cfg}
	l.base = root + "/" + digest(fmt.Sprintf("%d:%s%d:%s%s", len(cfg.Name), cfg.Name, len(cfg.Destination), cfg.Destination, cfg.Dataset)) + "/"
	l.dir = fmt.Sprintf("%s%d/", l.rebuildDir(cfg.Rebuild), cfg.Share)

	layout, err := l.openLayout(ctx)
	if err != nil {
		return nil, nil, err
	}
	leased, lease, err := l.acquire(ctx, layout.RunFloor)
	l.lease = lease
	// A rebuild may have deleted the ledger while this run waited for it.
	if _, again := l.earlierRebuilds(ctx); again != nil {
		if err == nil {
			_ = l.Close(ctx) // At worst, the lease runs out.
		}
		if errors.Is(again, errRebuilt) && !cfg.ReadOnly {
			_ = l.deleteAll(ctx, l.dir, everything) // This run may have made a new head.
		}
		return nil, nil, errors.Join(again, err)
	} else if err != nil {
		return nil, nil, err
	}
	l.table, l.journal = newTable(lease.opened.Shards, cfg.ShardKeys), lease.opened.Journal
	if err := l.readJournal(leased); err != nil {
		_ = l.Close(ctx)
		return nil, nil, err
	}
	return leased, l, nil
}

// Run returns the run's number, which is higher than that of any before it.
func (l *Ledger) Run() int64 { return l.lease.opened.Run }

// Finished reports whether a recent run finished the given version of a source.
func (l *Ledger) Finished(version string) bool {
	return slices.Contains(l.lease.opened.Finished, digest(version))
}

// Finish notes, for Close to record, that every change was confirmed. A version
// that is not empty is remembered for [Ledger.Finished].
func (l *Ledger) Finish(version string) { l.finished, l.version = true, version }

// Close records the progress made and gives up the lease, even if ctx has ended.
func (l *Ledger) Close(ctx context.Context) error {
	l.sweeping.Wait()
	return l.lease.release(ctx, func(h *head) {
		if l.finished {
			h.finish(l.version)
		}
	})
}

// Owns reports whether an object's name is that of a part of some ledger.
func Owns(name string) bool { return strings.Contains("/"+name, "/"+root+"/") }

// digest turns a user's text into a key segment of fixed length.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

// needsRebuild returns the error for a ledger that cannot be used as it is. It
// is not permanent: the file is fine, and a retry after the cure publishes it.
func (l *Ledger) needsRebuild(problem, otherCure string) error {
	return fmt.Errorf("%w: %s %s: %s, or set state.rebuild to %d to start it afresh (the next run then publishes every record, unless it is a baseline)",
		errUnusable, strings.TrimSuffix(l.base, "/"), problem, otherCure, l.cfg.Rebuild+1)
}

func (l *Ledger) damaged(key string, cause error) error {
	if errors.Is(cause, errNewerFormat) {
		return fmt.Errorf("%s: %w", key, cause)
	}
	return l.needsRebuild(fmt.Sprintf("is damaged (%s: %v)", strings.TrimPrefix(key, l.base), cause), "restore it from a backup")
}
