package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runbridge/runbridge/state"
)

const headName = "head"

// finishedVersions is how many finished sources the head remembers. An older
// one that comes again is read as a late file, and so publishes nothing.
const finishedVersions = 100

// A head is the one mutable value of a ledger's share.
type head struct {
	// Run is the number of the latest run.
	Run int64 `json:"run"`
	// Holder identifies that run while it holds the lease, until Expires.
	Holder  string    `json:"holder,omitempty"`
	Expires time.Time `json:"expires,omitzero"`

	// Newest is the time of the newest file planned, in Unix nanoseconds.
	Newest int64 `json:"newest"`
	// Finished has the digests of the versions finished last, oldest first.
	Finished []string `json:"finished,omitempty"`
	// FullLoad is the digest of the file whose full load was cut short.
	FullLoad string `json:"full_load,omitempty"`
	// Confirmed has, for each unfinished run that wrote a live shard or patch,
	// the row up to which its changes were confirmed.
	Confirmed map[int64]uint32 `json:"confirmed,omitempty"`
	// Shards cover the key space, in order.
	Shards []shardRef `json:"shards"`
	// Journal is the run that stored the shards' patches, if they have any.
	Journal int64 `json:"journal,omitempty"`
}

// A shardRef names the shard for the next 2^-Bits of the key space.
type shardRef struct {
	Bits uint8 `json:"bits"`
	// Run wrote the shard. It is 0 for an empty shard, which is not stored.
	Run int64 `json:"run"`
	// Patch is the run that made the shard's patch, if it has one.
	Patch int64 `json:"patch,omitempty"`
}

func (h *head) clone() head {
	c := *h
	c.Finished, c.Confirmed, c.Shards = slices.Clone(h.Finished), maps.Clone(h.Confirmed), slices.Clone(h.Shards)
	return c
}

// confirmedRow returns the row up to which a run's changes are known as sent.
func (h *head) confirmedRow(run int64) uint32 {
	if row, unfinished := h.Confirmed[run]; unfinished {
		return row
	}
	return maxRow
}

// switchTo makes the head name new shards, with none of this run's changes
// confirmed.
func (h *head) switchTo(shards []shardRef, journal int64) {
	h.Shards, h.Journal = shards, journal
	confirmed := map[int64]uint32{h.Run: 0}
	for _, ref := range shards {
		for _, run := range [...]int64{ref.Run, ref.Patch} {
			if row, unfinished := h.Confirmed[run]; unfinished {
				confirmed[run] = row
			}
		}
	}
	h.Confirmed = confirmed
}

// finish confirms all of this run's changes, and remembers the source's
// version if there is one.
func (h *head) finish(version string) {
	delete(h.Confirmed, h.Run)
	h.FullLoad = ""
	if version != "" {
		h.Finished = append(h.Finished, digest(version))
		h.Finished = h.Finished[max(0, len(h.Finished)-finishedVersions):]
	}
}

func (l *Ledger) readHead(ctx context.Context) (head, state.Version, error) {
	var h head
	key := l.dir + headName
	version, err := getDocument(ctx, l, key, l.dir, &h)
	switch {
	case err != nil:
	case version == state.Absent:
		h.Shards = []shardRef{{}}
	case !coversKeySpace(h.Shards):
		err = l.damaged(key, errMalformed)
	}
	return h, version, err
}

func coversKeySpace(shards []shardRef) bool {
	next := 0
	for _, ref := range shards {
		width := 1 << maxBits >> ref.Bits
		if width == 0 || next%width != 0 {
			return false
		}
		next += width
	}
	return next == 1<<maxBits
}
