package records

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
)

// A block is a run of whole records, not yet parsed.
type block struct {
	data  []byte
	store []byte // the allocation that data is part of
	line  int    // on which data starts
	first bool   // of the blocks of a JSON array
	last  bool   // of the blocks of a table
	table *table // for rows
	items []item // from a plug-in
	cells []cell // of those items
	parse parser
}

// A parser adds the records of w's block to w's chunk, from at until the block
// ends or the chunk is full.
type parser func(w *worker, at cursor) (next cursor, done bool, err error)

// A cursor is a place in a block.
type cursor struct{ pos, line int }

// A feed is a producer's end of the pipeline.
type feed struct {
	*block // to be filled next
	ctx    context.Context
	opts   *Options
	yield  func(error) bool
}

var errStopped = errors.New("the scan has stopped")

// send hands the block to its worker, and waits for the next empty one.
func (f *feed) send() error {
	if !f.yield(nil) {
		return errStopped
	}
	return nil
}

// A source notes the errors of the caller's reader, which decompressors and
// plug-ins may report as faults of the file.
type source struct {
	ctx context.Context
	r   io.Reader
	err error
}

func (s *source) Read(p []byte) (n int, err error) {
	if s.err != nil {
		return 0, s.err
	}
	if err = s.ctx.Err(); err == nil {
		n, err = s.r.Read(p)
	}
	s.err = err
	return n, err
}

type consumer struct {
	work func(*Chunk)
	emit func(*Chunk) error
}

type pipeline struct {
	ctx         context.Context
	opts        *Options
	source      *source
	newConsumer func() consumer
	workers     sync.WaitGroup

	mu      sync.Mutex // held while the producer runs
	feed    feed
	next    func() (error, bool)
	stop    func()
	started int           // workers
	last    chan struct{} // closed when the latest block has had its turn

	// habits is what the chunks emitted so far showed about their columns.
	habits atomic.Pointer[[]byte]
	// failed is set, during a turn, to the first error in file order.
	failed atomic.Pointer[failure]
	// related is set, during a turn, once the file has shown a mapped field.
	related bool
}

type failure struct {
	err      error
	fromEmit bool
	panicked bool
}

// mostWorkers bounds memory. Past it the serial parts set the pace anyway.
const mostWorkers = 12

func (p *pipeline) run() error {
	p.habits.Store(new([]byte))
	p.last = make(chan struct{})
	close(p.last)
	p.startWorker()
	p.workers.Wait()

	f := p.failed.Load()
	switch readErr := p.source.err; {
	case f != nil && f.panicked:
		panic(f.err)
	case f != nil && f.fromEmit:
		return f.err
	case readErr != nil && readErr != io.EOF: //nolint:errorlint // a wrapped EOF is a failure
		return fmt.Errorf("reading the file: %w", readErr)
	case f != nil:
		return f.err
	}
	return nil
}

func (p *pipeline) startWorker() {
	p.started++
	p.workers.Go(func() {
		w := &worker{consumer: p.newConsumer(), opts: p.opts}
		for p.serve(w) {
		}
	})
}

// serve takes one block through the pipeline, and reports whether to go on.
func (p *pipeline) serve(w *worker) (more bool) {
	var t turn
	fail := &failure{err: errors.New("a goroutine exited")}
	defer func() {
		if v := recover(); v != nil {
			fail = &failure{err: fmt.Errorf("%v\n\n%s", v, debug.Stack()), panicked: true}
		}
		<-t.begin
		if fail != nil {
			p.failed.CompareAndSwap(nil, fail)
		}
		close(t.end)
		if !more {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.stop()
		}
	}()
	switch ok, err := p.take(w, &t); {
	case err != nil:
		fail = &failure{err: err}
	case !ok:
		fail = nil
	default:
		fail = p.process(w, t)
		return fail == nil
	}
	return false
}

// A turn is a block's place in file order.
type turn struct{ begin, end chan struct{} }

// take runs the producer until it has filled w's block.
func (p *pipeline) take(w *worker, t *turn) (ok bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*t = turn{p.last, make(chan struct{})}
	p.last = t.end
	if p.next == nil {
		p.next, p.stop = iter.Pull(p.produce)
	}
	if p.failed.Load() != nil {
		return false, nil
	}
	w.block = block{store: w.store, items: w.items[:0], cells: w.cells[:0]}
	p.feed.block = &w.block
	if err, ok = p.next(); err == nil {
		err = p.ctx.Err()
	}
	// Spare workers keep the cores busy while others wait for their turn.
	if ok && p.started < min(runtime.GOMAXPROCS(0)+2, mostWorkers) {
		p.startWorker()
	}
	return ok, err
}

func (p *pipeline) produce(yield func(error) bool) {
	p.feed.ctx, p.feed.opts = p.ctx, p.opts
	stopped := false
	p.feed.yield = func(err error) bool {
		stopped = stopped || !yield(err)
		return !stopped
	}
	if err := p.feed.readFile(p.source); err != nil {
		p.feed.yield(err)
	}
}

// process maps w's block ahead of its turn, with the habits known so far. If
// earlier blocks have changed them by then, which happens a few times a file,
// it maps the block again, so the result is that of reading in order.
func (p *pipeline) process(w *worker, t turn) *failure {
	for at := (cursor{0, w.line}); ; {
		habits := p.habits.Load()
		next, done, err := w.fill(at, *habits)
		<-t.begin
		if f := p.failed.Load(); f != nil {
			return f
		}
		if p.habits.Load() != habits {
			continue
		}
		if err != nil {
			return &failure{err: err}
		}
		if !bytes.Equal(w.conv.Habits, *habits) {
			p.habits.Store(new(slices.Clone(w.conv.Habits)))
		}
		if err := p.checkRelated(w); err != nil {
			return &failure{err: err}
		}
		if w.chunk.Len()+len(w.chunk.Bad) > 0 {
			if err := w.emit(&w.chunk); err != nil {
				return &failure{err: err, fromEmit: true}
			}
		}
		if at = next; done {
			return nil
		}
	}
}

// checkRelated refuses a file whose first chunk of objects has none of the mapped
// fields, as a table is refused whose header lacks one. It runs in w's turn.
func (p *pipeline) checkRelated(w *worker) error {
	c := &w.chunk
	if p.related || c.Len() == 0 {
		return nil
	}
	if p.related = w.table != nil || c.unrelated < c.Len() || slices.ContainsFunc(c.Bad, func(b Bad) bool { return b.Field != "" }); p.related {
		return nil
	}
	return errorAt(c.Line(0), "none of the first %d records has any of the fields %s: check the file, format and top_level_attribute, which JSON Lines ignores",
		c.Len(), listNames(p.opts.wanted()))
}

// A worker is the memory of one goroutine.
type worker struct {
	block
	consumer
	opts  *Options
	chunk Chunk
	conv  convert.Context

	objects *mapping.Mapper
	rows    *rowMapper
	split   splitter
}

// fill makes the chunk that starts at a place in the block.
func (w *worker) fill(at cursor, habits []byte) (next cursor, done bool, err error) {
	w.conv.Habits, w.conv.Unsure = append(w.conv.Habits[:0], habits...), false
	w.conv.Locale = w.locale()
	w.chunk.reset()
	next, done, err = w.parse(w, at)
	if err == nil && w.conv.Unsure && !bytes.Equal(w.conv.Habits, habits) {
		// Later rows may have shown how to read an earlier 1.234.
		w.conv.Rewind(habits)
		w.chunk.reset()
		next, done, err = w.parse(w, at)
	}
	if err == nil {
		w.work(&w.chunk)
	}
	return next, done, err
}

func (w *worker) locale() convert.Locale {
	return convert.Locale{
		Decimal:    firstRune(w.opts.CSV.Decimal),
		Thousands:  firstRune(w.opts.CSV.Thousands),
		Semicolons: w.table != nil && w.table.dialect != nil && w.table.dialect.sep == ";",
	}
}

func firstRune(s string) rune {
	for _, r := range s {
		return r
	}
	return 0
}
