package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runbridge/runbridge/dispatch/internal/claim"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

// A batcher holds the batches that still take members.
type batcher struct {
	mu   sync.Mutex
	open map[batchKey]*batch
}

type batchKey struct {
	job, args string
	timeout   time.Duration
}

// A batch is the messages that will share an execution. The delivery that
// opened it starts it, and the others wait.
type batch struct {
	key     batchKey
	closeAt time.Time
	// hurry ends window, to start the batch before closeAt.
	window context.Context
	hurry  context.CancelFunc

	members []*member // guarded by batcher.mu while the batch is open
	bytes   int

	done      chan struct{} // closed when the rest, and each member's err, is set
	execution string
	err       error
}

type member struct {
	message *envelope.Message
	claim   *claim.Claim
	err     error // why it was left out
}

// startBatched returns when the execution that has m is accepted or has failed.
// A member stays in its batch even if its request ends, so that the redelivery
// is a duplicate and the order of the others stands.
func (j *Jobs) startBatched(ctx context.Context, t *target, m *member, until time.Time) (string, error) {
	// Some of the delivery's patience is kept for the quota.
	b, opened := j.batcher.join(t, m, until.Add(-time.Second))
	defer context.AfterFunc(ctx, b.hurry)()
	if opened {
		j.lead(context.WithoutCancel(ctx), t, b, until)
	}
	<-b.done
	if err := cmp.Or(m.err, b.err); err != nil {
		return "", err
	}
	return b.execution, nil
}

// join adds m to a batch that starts by latest, and reports whether it is new.
func (bs *batcher) join(t *target, m *member, latest time.Time) (b *batch, opened bool) {
	limits, key, size := t.route.Batch, t.batchKey(), sizeOf(m.message)
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if b = bs.open[key]; b != nil && b.bytes+size > limits.MaxBytes {
		b.hurry()
		b = nil
	}
	if opened = b == nil; opened {
		b = &batch{key: key, closeAt: earlier(time.Now().Add(limits.Window), latest), done: make(chan struct{})}
		b.window, b.hurry = context.WithDeadline(context.Background(), b.closeAt)
		if bs.open == nil {
			bs.open = map[batchKey]*batch{}
		}
		bs.open[key] = b
	}
	b.members, b.bytes = append(b.members, m), b.bytes+size
	if len(b.members) >= limits.MaxMessages || b.bytes >= limits.MaxBytes {
		delete(bs.open, key)
		b.hurry()
	} else if latest.Before(b.closeAt) {
		time.AfterFunc(time.Until(latest), b.hurry)
	}
	return b, opened
}

// seal stops b from taking members.
func (bs *batcher) seal(b *batch) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.open[b.key] == b {
		delete(bs.open, b.key)
	}
}

func sizeOf(m *envelope.Message) int {
	size := len(m.Data) + len(m.ID) + len(m.OrderingKey) + len(m.Subscription) + len(m.Topic)
	for key, value := range m.Attributes {
		size += len(key) + len(value)
	}
	return size
}

func (j *Jobs) lead(ctx context.Context, t *target, b *batch, until time.Time) {
	defer close(b.done)
	defer onDrain(ctx, b.hurry)()
	<-b.window.Done()
	// The batch stays open meanwhile, so batches grow when quota is short.
	b.err = j.pacer.wait(ctx, t, until)
	j.batcher.seal(b)
	if b.err == nil {
		b.err = errors.New("the start of the message's batch panicked")
		b.execution, b.err = j.startBatch(ctx, t, b.members)
	}
}

func (j *Jobs) startBatch(ctx context.Context, t *target, members []*member) (string, error) {
	deadlines := make([]time.Time, len(members))
	var g errgroup.Group
	g.SetLimit(100)
	for i, m := range members {
		g.Go(func() error {
			deadlines[i], m.err = m.claim.Hold(ctx, payloadTimeout+runTimeout)
			return nil
		})
	}
	_ = g.Wait() // Each member has its own error.

	var messages []*envelope.Message
	var claims []*claim.Claim
	deadline := time.Now().Add(claim.Lease)
	stalled := map[string]error{} // by ordering key
	for i, m := range members {
		// A message must not overtake an earlier one that was left out.
		key := m.message.OrderingKey
		if m.err = cmp.Or(m.err, stalled[key]); m.err == nil {
			messages, claims, deadline = append(messages, m.message), append(claims, m.claim), earlier(deadline, deadlines[i])
		} else if key != "" {
			stalled[key] = m.err
		}
	}
	if messages == nil {
		return "", nil
	}

	tasks := share(messages, t.route.Batch.MaxTasks)
	storing, cancel := context.WithTimeout(ctx, payloadTimeout)
	defer cancel()
	request := t.request
	request.Tasks = len(tasks)
	var err error
	if request.Env, err = (jobenv.Encoder{Payloads: j.payloads}).EncodeBatch(storing, tasks); err != nil {
		return "", err
	}
	return j.run(ctx, request, deadline, claims...)
}

// share deals messages evenly to at most n tasks, in the order in which they
// were published. Those with one ordering key go to one task.
func share(messages []*envelope.Message, n int) [][]*envelope.Message {
	slices.SortStableFunc(messages, func(a, b *envelope.Message) int { return a.PublishTime.Compare(b.PublishTime) })
	tasks := make([][]*envelope.Message, n)
	byKey := map[string]int{}
	for _, m := range messages {
		task, placed := byKey[m.OrderingKey]
		if !placed {
			for i := range tasks {
				if len(tasks[i]) < len(tasks[task]) {
					task = i
				}
			}
			if m.OrderingKey != "" {
				byKey[m.OrderingKey] = task
			}
		}
		tasks[task] = append(tasks[task], m)
	}
	return slices.DeleteFunc(tasks, func(task []*envelope.Message) bool { return task == nil })
}
