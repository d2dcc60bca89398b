package ledger

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/runbridge/runbridge/state"
)

// A layout is what all shares and runs of a ledger must agree on. The first run
// writes it, and it never changes; a rebuild writes another.
type layout struct {
	// The identity is recorded for people who look at the store.
	Name        string `json:"name"`
	Destination string `json:"destination"`
	Dataset     string `json:"dataset"`

	KeyFields []string `json:"key_fields"`
	HoldsKeys bool     `json:"holds_keys"`
	Shares    int      `json:"shares"`
	// RunFloor is the highest run number used before the rebuild.
	RunFloor int64 `json:"run_floor"`
}

func (l *Ledger) layoutDir() string       { return l.base + "layout/" }
func (l *Ledger) layoutKey(n int) string  { return l.layoutDir() + strconv.Itoa(n) }
func (l *Ledger) rebuildDir(n int) string { return l.base + strconv.Itoa(n) + "/" }

// openLayout checks the config against the ledger's layout, writing that first
// if it is new, and removes what earlier rebuilds left.
func (l *Ledger) openLayout(ctx context.Context) (*layout, error) {
	retired, err := l.earlierRebuilds(ctx)
	if err != nil {
		return nil, err
	}
	lay, err := l.readOrCreateLayout(ctx, retired)
	if errors.Is(err, state.ErrConflict) { // Another run created it first.
		lay, err = l.readOrCreateLayout(ctx, retired)
	}
	if err != nil {
		return nil, err
	}
	if err := l.checkLayout(lay); err != nil || l.cfg.ReadOnly {
		return lay, err
	}
	for _, n := range retired {
		// This also fences any run that is still using the old ledger.
		if err := l.deleteAll(ctx, l.rebuildDir(n), everything); err != nil {
			return nil, err
		}
		if err := l.store.Delete(ctx, l.layoutKey(n), state.Any); err != nil {
			return nil, fmt.Errorf("deleting %s: %w", l.layoutKey(n), err)
		}
	}
	return lay, nil
}

// earlierRebuilds lists the rebuilds before the configured one that are still
// stored, and refuses a config that is behind the store.
func (l *Ledger) earlierRebuilds(ctx context.Context) ([]int, error) {
	keys, err := list(ctx, l.store, l.layoutDir())
	if err != nil {
		return nil, err
	}
	var earlier []int
	for _, key := range keys {
		switch n, err := strconv.Atoi(path.Base(key)); {
		case err != nil: // Not ours.
		case n > l.cfg.Rebuild:
			return nil, fmt.Errorf("state.rebuild is %d, but %w: set it to %d", l.cfg.Rebuild, errRebuilt, n)
		case n < l.cfg.Rebuild:
			earlier = append(earlier, n)
		}
	}
	return earlier, nil
}

func (l *Ledger) readOrCreateLayout(ctx context.Context, retired []int) (*layout, error) {
	cfg, key, lay := l.cfg, l.layoutKey(l.cfg.Rebuild), new(layout)
	version, err := getDocument(ctx, l, key, l.rebuildDir(cfg.Rebuild), lay)
	if err != nil || version != state.Absent {
		return lay, err
	}
	*lay = layout{
		Name: cfg.Name, Destination: cfg.Destination, Dataset: cfg.Dataset,
		KeyFields: cfg.KeyFields, HoldsKeys: cfg.Snapshots, Shares: cfg.Shares,
	}
	if cfg.ReadOnly {
		return lay, nil
	}
	for _, n := range retired {
		run, err := l.highestRun(ctx, l.rebuildDir(n))
		if err != nil {
			return nil, err
		}
		lay.RunFloor = max(lay.RunFloor, run)
	}
	_, err = putDocument(ctx, l.store, key, lay, state.Absent)
	return lay, err
}

// highestRun returns the highest run number that is still legible under dir.
func (l *Ledger) highestRun(ctx context.Context, dir string) (int64, error) {
	keys, err := list(ctx, l.store, dir)
	if err != nil {
		return 0, err
	}
	var highest int64
	for _, key := range keys {
		if path.Base(key) != headName {
			highest = max(highest, shardRun(key))
			continue
		}
		var h head
		if _, err := getDocument(ctx, l, key, key, &h); err != nil && !errors.Is(err, errUnusable) {
			return 0, err
		}
		highest = max(highest, h.Run)
	}
	return highest, nil
}

func (l *Ledger) checkLayout(lay *layout) error {
	var problem string
	switch cfg := l.cfg; {
	case !slices.Equal(lay.KeyFields, cfg.KeyFields):
		problem = fmt.Sprintf("is keyed by %q, but state.property is %q", lay.KeyFields, cfg.KeyFields)
	case lay.HoldsKeys != cfg.Snapshots:
		problem = fmt.Sprintf("was built with state.deletes %t, which is now %t", lay.HoldsKeys, cfg.Snapshots)
	case lay.Shares != cfg.Shares:
		problem = fmt.Sprintf("was built for a task count of %d, which is now %d", lay.Shares, cfg.Shares)
	default:
		return nil
	}
	return l.needsRebuild(problem, "change that back")
}
