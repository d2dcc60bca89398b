package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/runbridge/runbridge/recordpub"
)

const (
	barWidth    = 30
	redrawEvery = 100 * time.Millisecond
	sampleWidth = 400 // characters shown of a message in a dry run
)

// A report writes to standard error, and keeps a progress bar on its last line
// when that is a terminal.
type report struct {
	mu       sync.Mutex
	out      *os.File
	terminal bool
	drawn    time.Time
	showing  bool
}

func newReport(out *os.File) *report {
	return &report{out: out, terminal: term.IsTerminal(int(out.Fd())), drawn: time.Now()}
}

// shareTerminal turns the bar off if records are written to a terminal too.
func (r *report) shareTerminal(records *os.File) {
	r.terminal = r.terminal && !term.IsTerminal(int(records.Fd()))
}

// Write puts text where the bar was.
func (r *report) Write(text []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.showing {
		r.showing = false
		fmt.Fprint(r.out, "\r\x1b[K")
	}
	return r.out.Write(text)
}

func (r *report) progress(p recordpub.Progress) {
	if !r.terminal || time.Since(r.drawn) < redrawEvery {
		return
	}
	line := fmt.Sprintf("reading %.1f MB", float64(p.Done)/1e6)
	if p.Publishing {
		line = fmt.Sprintf("publishing %d of %d", p.Done, p.Total)
	}
	if p.Total > 0 {
		done := min(float64(p.Done)/float64(p.Total), 1)
		line = fmt.Sprintf("[%-*s] %3.0f%% %s", barWidth, strings.Repeat("=", int(done*barWidth)), 100*done, line)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprint(r.out, "\r\x1b[K", line)
	r.drawn, r.showing = time.Now(), true
}

func (r *report) badRecord(src recordpub.Source, bad recordpub.BadRecord) {
	fmt.Fprintf(r, "%s: %v\n", src.URL, bad)
}

func (r *report) finish(s settings, src recordpub.Source, res *recordpub.Result, err error) {
	for _, m := range res.Sample {
		text := fmt.Sprintf("%.*s", sampleWidth, m.Data)
		if len(text) < len(m.Data) {
			text += fmt.Sprintf("... (%d bytes)", len(m.Data))
		}
		fmt.Fprintf(r, "would send: %s\n", text)
	}
	outcome := fmt.Sprintf("published %d in %d messages", res.Published, res.Messages)
	switch failed := !finished(err); {
	case res.Skipped != "" || failed && res.Read == 0:
		fmt.Fprint(r) // Only take the bar away: the log or the error says it all.
		return
	case failed:
		fmt.Fprintf(r, "%s: stopped after reading %d; %s\n", src.URL, res.Read, outcome)
		return
	case s.dryRun:
		outcome = fmt.Sprintf("would publish %d in %d messages", res.Published, res.Messages)
	case s.baseline:
		outcome = "recorded as a baseline, and published nothing"
	}
	counts := fmt.Sprintf("read %d, new %d, changed %d, unchanged %d, deleted %d, bad %d", res.Read, res.New, res.Changed, res.Unchanged, res.Deleted, res.Bad)
	if res.Repeated > 0 {
		counts += fmt.Sprintf(", repeated %d", res.Repeated)
	}
	if res.Late > 0 {
		counts += fmt.Sprintf(", late %d", res.Late)
	}
	fmt.Fprintf(r, "%s: %s; %s\n", src.URL, counts, outcome)
}
