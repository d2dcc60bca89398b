package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/runbridge/runbridge/state"
)

// Every stored value is a line that names the format, a body, and a checksum.
const (
	formatName   = "runbridge ledger "
	formatLine   = formatName + "1\n"
	checksumSize = 8
)

var (
	errMissing     = errors.New("it is missing")
	errChecksum    = errors.New("its checksum does not match")
	errMalformed   = errors.New("its content is malformed")
	errNewerFormat = errors.New("the ledger was written in a newer format: upgrade runbridge")
)

// checksum covers the key too, so that a value under the wrong key is damage.
func checksum(key string, value []byte) uint64 {
	return xxh3.HashSeed(value, xxh3.HashString(key))
}

// seal completes a value that begins with formatLine.
func seal(key string, value []byte) []byte {
	return binary.LittleEndian.AppendUint64(value, checksum(key, value))
}

// unseal verifies a stored value and returns its body.
func unseal(key string, value []byte) ([]byte, error) {
	end := len(value) - checksumSize
	if end < 0 || checksum(key, value[:end]) != binary.LittleEndian.Uint64(value[end:]) {
		return nil, errChecksum
	}
	body, ok := bytes.CutPrefix(value[:end], []byte(formatLine))
	if !ok {
		return nil, errNewerFormat
	}
	return body, nil
}

// A document is a stored value whose body is JSON.
type document interface{ *head | *layout }

func putDocument[D document](ctx context.Context, store state.Store, key string, doc D, prev state.Version) (state.Version, error) {
	body, err := json.Marshal(doc)
	if err != nil {
		return state.Absent, err
	}
	version, err := store.Put(ctx, key, seal(key, append([]byte(formatLine), body...)), prev)
	if err != nil {
		return state.Absent, fmt.Errorf("writing %s: %w", key, err)
	}
	return version, nil
}

// getDocument reads key into doc. A document that was never written has the
// version Absent. It is written before any key that begins with dependents, so
// if there is such a key, the document was lost.
func getDocument[D document](ctx context.Context, l *Ledger, key, dependents string, doc D) (state.Version, error) {
	value, version, err := l.store.Get(ctx, key)
	if errors.Is(err, state.ErrNotFound) {
		var found []string
		if found, err = list(ctx, l.store, dependents); err != nil || len(found) == 0 {
			return state.Absent, err
		}
		// Another run may have written both since the first look.
		if value, version, err = l.store.Get(ctx, key); errors.Is(err, state.ErrNotFound) {
			return state.Absent, l.damaged(key, errMissing)
		}
	}
	if err != nil {
		return state.Absent, fmt.Errorf("reading %s: %w", key, err)
	}
	body, err := unseal(key, value)
	if err == nil {
		err = json.Unmarshal(body, doc)
	}
	if err != nil {
		return state.Absent, l.damaged(key, err)
	}
	return version, nil
}

func list(ctx context.Context, store state.Store, prefix string) ([]string, error) {
	var keys []string
	for key, err := range store.List(ctx, prefix) {
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", prefix, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}
