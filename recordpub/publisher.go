package recordpub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"

	"github.com/runbridge/runbridge/format"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/pubsublimit"
	"github.com/runbridge/runbridge/internal/records"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/state"
)

// Options are the optional settings of [New].
type Options struct {
	// Store keeps the ledger. A config with a state section needs one, unless
	// its type is memory.
	Store state.Store
	// Share is the part of the key space that this publisher owns.
	Share Share

	// Readers add file formats, by extension: {".xlsx": xlsx.Read}.
	Readers map[string]reader.Func
	// Conversions add conversions to the config's format section, by type.
	Conversions map[string]format.Func

	// OnBadRecord is given every bad record, in file order.
	OnBadRecord func(src Source, bad BadRecord)
	// OnProgress is called many times a second, and should be quick. One run
	// never calls it, or OnBadRecord, from two goroutines at once.
	OnProgress func(Progress)
	// Logger is told of skipped files and of waits for the ledger. The default
	// is [slog.Default].
	Logger *slog.Logger
}

// A Share is one of Count parts of the key space. Publishers that are given the
// same files, one for each Index from 0, publish each change once between them,
// and each keeps its own part of the ledger. The zero Share is the whole.
type Share struct{ Index, Count int }

// A Publisher publishes files. It is safe for concurrent use: runs that share a
// ledger take turns, also across processes.
type Publisher struct {
	cfg         Config
	opts        Options
	sink        Sink
	destination string

	read           records.Options
	labels         *labels
	identity       *identity // nil with no state
	datasetPattern *regexp.Regexp
	maxRecord      int

	holdBudget int // the most bytes of changed records kept in memory
	shardKeys  int // 0 for the ledger's default
}

// New checks cfg and returns a publisher that sends to sink. It keeps cfg's
// maps and slices, which must not change afterwards.
//
// A nil sink stands for the config's topic, in a publisher that makes only dry
// runs and baselines.
func New(cfg *Config, sink Sink, opts *Options) (*Publisher, error) {
	p := &Publisher{cfg: *cmp.Or(cfg, &Config{}), opts: *cmp.Or(opts, &Options{}), sink: sink, holdBudget: 32 << 20}
	cfg, opts = &p.cfg, &p.opts
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	mapping, err := format.Compile(cfg.Format, &format.Options{Conversions: opts.Conversions})
	if err != nil {
		return nil, err
	}
	var outputs []string
	if mapping != nil {
		outputs = mapping.Fields()
	}
	p.labels = newLabels(&cfg.Topic)
	named, err := cfg.namedFields(outputs, p.labels)
	if err != nil {
		return nil, err
	}
	p.read = records.Options{Mapping: mapping, Named: named, Options: cfg.Read, Readers: opts.Readers}
	p.maxRecord = pubsublimit.RequestSize - maxWrapping - p.labels.maxSize()

	if p.destination = cfg.Topic.Name(); sink != nil {
		p.destination = sink.Destination()
	}
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if opts.Share.Count = cmp.Or(opts.Share.Count, 1); opts.Share.Index < 0 || opts.Share.Index >= opts.Share.Count {
		return nil, fmt.Errorf("recordpub: there is no share %d of %d", opts.Share.Index, opts.Share.Count)
	}
	if err := p.setUpState(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Publisher) setUpState() error {
	if p.cfg.State == nil {
		if p.opts.Store != nil {
			return errors.New("a store was given, but the config has no state section: add one whose property names the key")
		}
		return nil
	}
	if p.sink == nil && p.destination == "" {
		return p.cfg.errorf("topic", "with no sink, it needs an id and a project_id, which say whose ledger to use")
	}
	s := *p.cfg.State
	p.cfg.State = &s
	if p.opts.Store == nil {
		if s.Type != "memory" {
			return p.cfg.errorf("state.type", "no store was given to keep the ledger in")
		}
		p.opts.Store = state.NewMemory()
	}
	p.identity = &identity{key: newFields(s.Key), ignored: newFields(slices.Compact(slices.Sorted(slices.Values(s.Ignore))))}
	p.datasetPattern = regexp.MustCompile(s.Dataset) // It was validated.
	p.read.Key = s.Key
	return nil
}

// Run publishes the file's new and changed records, and its deletions.
//
// The result is never nil, and after an error says how far the run came. Bad
// records do not stop the good ones; they end the run in a [*BadRecordsError].
func (p *Publisher) Run(ctx context.Context, src Source) (*Result, error) {
	if p.sink == nil {
		return &Result{}, errors.New("recordpub: Run needs a sink")
	}
	return p.run(ctx, src, publishing)
}

// DryRun reports what [Publisher.Run] would do, with a sample of the messages.
// It publishes nothing and writes nothing.
func (p *Publisher) DryRun(ctx context.Context, src Source) (*Result, error) {
	return p.run(ctx, src, dryRun)
}

// Baseline records the file as sent, and publishes nothing. It starts a ledger
// for consumers that already have the file's records.
func (p *Publisher) Baseline(ctx context.Context, src Source) (*Result, error) {
	if p.cfg.State == nil {
		return &Result{}, permanent.Errorf("a baseline needs a state section in the config")
	}
	return p.run(ctx, src, baseline)
}
