package recordpub_test

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/state"
)

var errInjected = errors.New("injected failure")

type faultKind int

const (
	noFault    faultKind = iota
	refused              // one call fails and has no effect
	replyLost            // one call has its effect and fails
	diesBefore           // the process dies as it makes a call
	diesAfter            // the process dies before a call's reply
	freezes              // the process stops at a call until it is thawed
	faultKinds
)

// A process stands between one run and the world, and suffers one fault at one
// of the run's calls to its store or sink.
type process struct {
	store   state.Store
	deliver func(*envelope.Message)
	// lazy makes the sink report failures only when it is waited for, so that
	// messages after a lost one still arrive.
	lazy bool

	kind faultKind
	thaw chan struct{}

	mu   sync.Mutex
	at   int // calls left before the fault
	dead bool
}

func (p *process) call(effect func() error) error {
	p.mu.Lock()
	p.at--
	now, past := p.at == -1, p.at < 0
	wasDead := p.dead
	p.dead = past && (p.kind == diesBefore || p.kind == diesAfter)
	p.mu.Unlock()
	switch {
	case wasDead, now && (p.kind == refused || p.kind == diesBefore):
		return errInjected
	case now && (p.kind == replyLost || p.kind == diesAfter):
		_ = effect()
		return errInjected
	case past && p.kind == freezes:
		<-p.thaw
	}
	return effect()
}

// struck reports whether the run has reached its fault.
func (p *process) struck() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.kind != noFault && p.at < 0
}

// The calls ignore their contexts, like requests that are already on the wire.

func (p *process) Get(_ context.Context, key string) (value []byte, version state.Version, err error) {
	err = p.call(func() error {
		value, version, err = p.store.Get(context.Background(), key)
		return err
	})
	return value, version, err
}

func (p *process) Put(_ context.Context, key string, value []byte, prev state.Version) (version state.Version, err error) {
	err = p.call(func() error {
		version, err = p.store.Put(context.Background(), key, value, prev)
		return err
	})
	return version, err
}

func (p *process) Delete(_ context.Context, key string, prev state.Version) error {
	return p.call(func() error { return p.store.Delete(context.Background(), key, prev) })
}

func (p *process) List(_ context.Context, prefix string) iter.Seq2[string, error] {
	if err := p.call(func() error { return nil }); err != nil {
		return func(yield func(string, error) bool) { yield("", err) }
	}
	return p.store.List(context.Background(), prefix)
}

func (*process) Destination() string { return "test" }

func (p *process) Publish(_ context.Context, m *envelope.Message) (func() error, error) {
	err := p.call(func() error {
		p.deliver(m)
		return nil
	})
	if p.lazy {
		return func() error { return err }, nil
	}
	return nil, err
}
