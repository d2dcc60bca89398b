package recordpub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/runbridge/runbridge/internal/ledger"
	"github.com/runbridge/runbridge/internal/records"
)

// verifyLimit is how much of a malformed file is read to reach its checksum.
const verifyLimit = 64 << 20

// A batch is what this task has to do with one chunk of the file.
type batch struct {
	good []goodRecord
	// keyed has the key and fingerprint of each good record, if there is state.
	keyed []ledger.Record
	bad   []BadRecord
	// badKeys are those keys of the bad records that could be read.
	badKeys   []ledger.Record
	keyUnread bool

	keyTexts, labels []byte
}

type goodRecord struct {
	index     int // in the chunk
	labelsEnd int
}

// labelValues returns those of good record i.
func (b *batch) labelValues(i int) []byte {
	if i == 0 {
		return b.labels[:b.good[0].labelsEnd]
	}
	return b.labels[b.good[i-1].labelsEnd:b.good[i].labelsEnd]
}

// firstRead reads the file to its end, copying its bytes to tap. It counts the
// records and reports the bad ones, and passes each chunk on in file order.
func (r *run) firstRead(ctx context.Context, content *Content, tap io.Writer, emit func(*records.Chunk, *batch) error) error {
	var read byteCount
	var emitErr error
	err := r.scan(ctx, io.TeeReader(content, io.MultiWriter(&read, tap)), content.Encoding, true, func(c *records.Chunk, b *batch) error {
		r.result.Read += int64(len(b.good) + len(b.bad))
		r.result.Bad += int64(len(b.bad))
		r.keyUnread = r.keyUnread || b.keyUnread
		for _, bad := range b.bad {
			if len(r.result.BadRecords) < keptBadRecords {
				r.result.BadRecords = append(r.result.BadRecords, bad)
			}
			if r.opts.OnBadRecord != nil {
				r.opts.OnBadRecord(r.src, bad)
			}
		}
		r.progress(Progress{Done: read.Load(), Total: content.Size})
		emitErr = emit(c, b)
		return emitErr
	})
	if errors.Is(err, records.ErrEmpty) {
		return skipEmpty
	}
	if err != nil && emitErr == nil && ctx.Err() == nil && !r.src.Once {
		// A source verifies its checksum at its end. Bytes that were damaged on
		// the way look like a malformed file, but are worth a retry.
		if _, readErr := io.Copy(io.Discard, io.LimitReader(content, verifyLimit)); readErr != nil {
			return fmt.Errorf("reading: %w", readErr)
		}
	}
	return err
}

type byteCount struct{ atomic.Int64 }

func (n *byteCount) Write(p []byte) (int, error) {
	n.Add(int64(len(p)))
	return len(p), nil
}

// scan maps and sorts the file's records on all cores, and emits them in order.
func (r *run) scan(ctx context.Context, file io.Reader, encoding string, fingerprints bool, emit func(*records.Chunk, *batch) error) error {
	opts := r.read
	opts.Name, opts.ContentEncoding = r.src.Name, encoding
	return records.Scan(ctx, file, &opts, func(c *records.Chunk, b *batch) { r.prepare(c, b, fingerprints) }, emit)
}

// prepare fills b from c. It depends on nothing else that changes.
func (r *run) prepare(c *records.Chunk, b *batch, fingerprints bool) {
	*b = batch{good: b.good[:0], keyed: b.keyed[:0], bad: b.bad[:0], badKeys: b.badKeys[:0], keyTexts: b.keyTexts[:0], labels: b.labels[:0]}
	for _, bad := range c.Bad {
		r.addBad(b, record{bad.Partial, bad.Ends}, BadRecord{bad.Line, bad.Field, bad.Reason})
	}
	shared := r.opts.Share.Count > 1
	for i := range c.Len() {
		var (
			rec         = record{c.Record(i), c.Ends(i)}
			labelsStart = len(b.labels)
			key         ledger.Key
			keyText     []byte
			field       string
			err         error
		)
		if len(rec.json) > r.maxRecord {
			err = fmt.Errorf("the record has %d bytes, and at most %d fit in a Pub/Sub message", len(rec.json), r.maxRecord)
		}
		if err == nil && len(r.labels.varying) > 0 {
			b.labels, field, err = r.labels.appendValues(b.labels, rec)
		}
		if err == nil && r.identity != nil {
			key, keyText, field, err = r.identity.readKey(rec, &b.keyTexts)
		}
		if err != nil {
			r.addBad(b, rec, BadRecord{c.Line(i), field, err.Error()})
		}
		if err != nil || shared && !r.owns(key, rec.json, b.labels[labelsStart:]) {
			b.labels = b.labels[:labelsStart]
			continue
		}
		b.good = append(b.good, goodRecord{i, len(b.labels)})
		if fingerprints && r.identity != nil {
			b.keyed = append(b.keyed, ledger.Record{Key: key, Text: keyText})
			b.keyed[len(b.keyed)-1].Fingerprint = r.identity.fingerprint(rec)
		}
	}
	slices.SortStableFunc(b.bad, func(x, y BadRecord) int { return x.Line - y.Line })
}

// addBad adds a bad record, of which rec is the part that can be trusted. The
// task that owns its key reports it, and every task if there is no telling.
func (r *run) addBad(b *batch, rec record, bad BadRecord) {
	share := r.opts.Share
	if r.identity == nil {
		if bad.Line%share.Count != share.Index {
			return
		}
	} else if key, _, _, err := r.identity.readKey(rec, &b.keyTexts); err != nil {
		b.keyUnread = true
	} else if key.Share(share.Count) == share.Index {
		b.badKeys = append(b.badKeys, ledger.Record{Key: key})
	} else {
		return
	}
	b.bad = append(b.bad, bad)
}

// owns reports whether a good record is in this task's share. With no state
// there is no key, so the record's ordering key decides, which keeps its order,
// or else its content.
func (r *run) owns(key ledger.Key, json, labelValues []byte) bool {
	switch {
	case r.identity != nil:
	case r.cfg.Topic.OrderingKey != "":
		key = key.With(r.labels.orderingValue(labelValues))
	default:
		key = key.With(json)
	}
	return key.Share(r.opts.Share.Count) == r.opts.Share.Index
}
