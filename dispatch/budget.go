package dispatch

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/runbridge/runbridge/envelope"
)

// DefaultMaxOutstandingBytes has room for the largest batch, and keeps a job
// adapter within 1 GiB of memory.
const DefaultMaxOutstandingBytes = 96 << 20

const (
	// smallBody is the most that a request may have without being counted, so
	// that ordinary messages never queue behind large ones.
	smallBody = 64 << 10
	// budgetWait leaves half of [Serve]'s read timeout for reading the body.
	budgetWait = readTimeout / 2
)

// A budget bounds the bytes of the requests that are being handled.
type budget struct {
	size int64
	free *semaphore.Weighted
}

func newBudget(size int64) budget { return budget{size, semaphore.NewWeighted(size)} }

// admit waits, at most until the given time, for room to read r's body. It
// returns the body, and what it took of the budget, which the caller releases.
func (b budget) admit(r *http.Request, until time.Time) (body io.Reader, taken int64, err error) {
	body, size := r.Body, r.ContentLength
	if size < 0 {
		start := bufio.NewReaderSize(body, smallBody)
		switch _, err := start.Peek(smallBody); err {
		case nil:
			size = envelope.MaxBodySize
		case io.EOF:
		default:
			return nil, 0, fmt.Errorf("reading the request body: %w", err)
		}
		body = start
	}
	if size <= smallBody {
		return body, 0, nil
	}
	size = min(size, b.size) // A larger body goes alone.
	if !b.free.TryAcquire(size) {
		ctx, cancel := waitContext(r.Context(), earlier(until, time.Now().Add(budgetWait)))
		defer cancel()
		if err := b.free.Acquire(ctx, size); err != nil {
			return nil, 0, fmt.Errorf("other deliveries fill the %d bytes of MaxOutstandingBytes: raise that or the ack deadline: %w", b.size, err)
		}
	}
	return body, size, nil
}

func (b budget) release(taken int64) {
	if taken > 0 {
		b.free.Release(taken)
	}
}
