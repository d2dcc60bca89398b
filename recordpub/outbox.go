package recordpub

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/runbridge/runbridge/envelope"
)

const (
	// maxWrapping bounds all that a request to Pub/Sub has beside the records,
	// the subject and the config's labels: the topic's name, our attributes
	// and gobits.
	maxWrapping = 16 << 10

	// The most that one run keeps unconfirmed.
	windowBytes    = 16 << 20
	windowMessages = 8192
)

// An outbox groups records into messages, publishes them, and learns in order
// which were confirmed.
type outbox struct {
	sink   Sink
	labels *labels
	// reuse says that the sink is done with a message when Publish returns.
	reuse bool

	before, after []byte // around a message's records
	batchSize     int
	maxData       int               // the most bytes of records in a message
	attributes    map[string]string // ours

	// The message being filled.
	body        []byte
	filling     load
	lastRow     uint32
	labelValues []byte
	labelled    *envelope.Message // with the labels for labelValues; nil if stale

	unconfirmed []receipt // oldest first, from index oldest
	oldest      int
	inFlight    load
	// A ledger narrows the window to step records, so that a crash repeats
	// little, but never below one request of the client, which would then sit
	// out its latency every time.
	step    int
	request load
	// confirmed is told that all rows up to row, n more than before, are.
	confirmed func(row uint32, n int)
}

// A load is an amount of traffic.
type load struct{ messages, records, bytes int }

func (l *load) add(other load, sign int) {
	l.messages += sign * other.messages
	l.records += sign * other.records
	l.bytes += sign * other.bytes
}

type receipt struct {
	load
	lastRow uint32
	wait    func() error
}

func (p *Publisher) newOutbox(sink Sink, eventID string, attributes map[string]string) *outbox {
	t := &p.cfg.Topic
	o := &outbox{
		sink: sink, labels: p.labels, attributes: attributes,
		batchSize: max(t.BatchSize, 1), maxData: p.maxRecord,
		request: load{messages: cmp.Or(t.BatchSettings.MaxMessages, 100), bytes: cmp.Or(t.BatchSettings.MaxBytes, 1e6)},
	}
	_, o.reuse = sink.(*writerSink)
	o.before, o.after = t.wrapping(eventID)
	return o
}

// add puts a record in the current message, or starts another for it.
func (o *outbox) add(ctx context.Context, row uint32, record, labelValues []byte) error {
	if relabel := !bytes.Equal(labelValues, o.labelValues); relabel || o.filling.bytes+len(record) > o.maxData {
		if err := o.send(ctx); err != nil {
			return err
		}
		if relabel {
			o.labelValues, o.labelled = append(o.labelValues[:0], labelValues...), nil
		}
	}
	if o.filling.records == 0 {
		o.body = append(o.body[:0], o.before...)
	} else {
		o.body = append(o.body, ',')
	}
	o.body, o.lastRow = append(o.body, record...), row
	o.filling.add(load{records: 1, bytes: len(record) + 1}, +1)
	if o.filling.records == o.batchSize {
		return o.send(ctx)
	}
	return nil
}

// beginDeletions makes the records that follow go in messages of their own.
func (o *outbox) beginDeletions(ctx context.Context) error {
	err := o.send(ctx)
	o.attributes[changeAttribute], o.labelled = changeDelete, nil
	return err
}

// send publishes the current message, if it has any records.
func (o *outbox) send(ctx context.Context) error {
	if o.filling.records == 0 {
		return nil
	}
	r := receipt{load: o.filling, lastRow: o.lastRow}
	r.messages, o.filling = 1, load{}
	for o.inFlight.messages > 0 && o.full(r.bytes) {
		if err := o.confirmOldest(); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var err error
	if r.wait, err = o.sink.Publish(ctx, o.message()); err != nil {
		_ = o.drain() // Keep what progress there is.
		return o.failed(err)
	}
	o.unconfirmed = append(o.unconfirmed, r)
	o.inFlight.add(r.load, +1)
	if r.wait == nil {
		return o.drain()
	}
	return nil
}

func (o *outbox) message() *envelope.Message {
	if o.labelled == nil {
		o.labelled = &envelope.Message{Attributes: maps.Clone(o.attributes)}
		o.labels.apply(o.labelled, o.labelValues)
	}
	o.body = append(o.body, o.after...)
	if o.reuse {
		o.labelled.Data = o.body
		return o.labelled
	}
	m := *o.labelled
	m.Data = bytes.Clone(o.body)
	return &m
}

// full reports whether the window has no room for a message of this size.
func (o *outbox) full(size int) bool {
	in := o.inFlight
	return in.bytes+size > windowBytes || in.messages >= windowMessages ||
		o.step > 0 && in.records >= o.step && (in.messages >= o.request.messages || in.bytes >= o.request.bytes)
}

// confirmOldest waits for the oldest message. One that fails stays the oldest,
// so that nothing after it is ever taken as confirmed.
func (o *outbox) confirmOldest() error {
	r := &o.unconfirmed[o.oldest]
	if r.wait != nil {
		if err := r.wait(); err != nil {
			r.wait = func() error { return err }
			return o.failed(err)
		}
	}
	o.inFlight.add(r.load, -1)
	o.confirmed(r.lastRow, r.records)
	*r = receipt{}
	if o.oldest++; o.oldest*2 >= len(o.unconfirmed) {
		o.unconfirmed, o.oldest = slices.Delete(o.unconfirmed, 0, o.oldest), 0
	}
	return nil
}

// drain waits for every message sent, up to the first that fails.
func (o *outbox) drain() error {
	for o.inFlight.messages > 0 {
		if err := o.confirmOldest(); err != nil {
			return err
		}
	}
	return nil
}

// close ends a run that has met err, or none, and returns the first error.
func (o *outbox) close(ctx context.Context, err error) error {
	if err == nil {
		err = o.send(ctx)
	}
	return cmp.Or(err, o.drain())
}

func (o *outbox) failed(err error) error {
	return fmt.Errorf("publishing to %s: %w", o.sink.Destination(), err)
}
