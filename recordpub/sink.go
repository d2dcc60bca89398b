package recordpub

import (
	"context"
	"io"
	"sync"

	"github.com/runbridge/runbridge/envelope"
)

// A Sink is where a publisher's messages go. Package pubsubsink has the one for
// Pub/Sub; [SinkFunc] makes one of a function.
type Sink interface {
	// Destination names where the messages go. It is part of a ledger's
	// identity, so that what went to one place is not taken as sent to another.
	Destination() string

	// Publish starts to send m, and returns a function that waits until the
	// destination has confirmed it. A sink that sends at once returns a nil
	// function. A record is taken as sent only if neither reports an error.
	//
	// A run calls Publish from one goroutine, in file order, and keeps at most
	// 16 MiB unconfirmed; several runs may call it at once. The sink may keep
	// m, but must not change its attributes, which messages share.
	Publish(ctx context.Context, m *envelope.Message) (wait func() error, err error)
}

// SinkFunc returns a [Sink] that sends each message by calling send.
func SinkFunc(destination string, send func(context.Context, *envelope.Message) error) Sink {
	return &funcSink{destination, send}
}

type funcSink struct {
	destination string
	send        func(context.Context, *envelope.Message) error
}

func (s *funcSink) Destination() string { return s.destination }

func (s *funcSink) Publish(ctx context.Context, m *envelope.Message) (func() error, error) {
	return nil, s.send(ctx, m)
}

// WriterSink returns a [Sink] that writes each message's body to w as a line.
// A message is confirmed when w has accepted it. After an error from w, the
// sink fails for good, since a line may have been left unfinished.
func WriterSink(destination string, w io.Writer) Sink {
	return &writerSink{destination: destination, w: w}
}

// writerBuffer is how many bytes of whole lines make a write.
const writerBuffer = 64 << 10

type writerSink struct {
	destination string

	mu     sync.Mutex
	w      io.Writer
	buf    []byte
	writes int // that succeeded
	err    error
	wait   func() error // for the lines now in buf
}

func (s *writerSink) Destination() string { return s.destination }

func (s *writerSink) Publish(_ context.Context, m *envelope.Message) (func() error, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	if s.buf = append(append(s.buf, m.Data...), '\n'); len(s.buf) >= writerBuffer {
		return nil, s.flush()
	}
	if s.wait == nil {
		writes := s.writes
		s.wait = func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.writes > writes {
				return nil
			}
			return s.flush()
		}
	}
	return s.wait, nil
}

func (s *writerSink) flush() error {
	if s.err != nil {
		return s.err
	}
	if _, s.err = s.w.Write(s.buf); s.err == nil {
		s.buf, s.wait = s.buf[:0], nil
		s.writes++
	}
	return s.err
}
