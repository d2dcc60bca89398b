package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/dispatch"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
)

type selfDeclared bool

func (selfDeclared) Error() string     { return "declared" }
func (s selfDeclared) Permanent() bool { return bool(s) }

func TestOutcomeTable(t *testing.T) {
	const good, malformed = `{"message":{"messageId":"1","data":"aGk="}}`, `{"message":`
	type statuses struct{ NoSink, Drop, Sink, BrokenSink, SinkAndDrop int }
	done, retry, reject := statuses{204, 204, 204, 204, 204}, statuses{503, 503, 503, 503, 503}, statuses{400, 204, 204, 503, 204}
	for name, tc := range map[string]struct {
		body string
		fn   func() error
		want statuses
		kept string
	}{
		"nil":            {good, func() error { return nil }, done, ""},
		"Permanent(nil)": {good, func() error { return dispatch.Permanent(nil) }, done, ""},
		"an error":       {good, func() error { return errDown }, retry, ""},
		"a panic":        {good, func() error { panic(dispatch.Permanent(errDown)) }, retry, ""},
		"not permanent":  {good, func() error { return selfDeclared(false) }, retry, ""},
		"wrapped":        {good, func() error { return fmt.Errorf("x: %w", dispatch.Permanent(errDown)) }, reject, "hi"},
		"self-declared":  {good, func() error { return selfDeclared(true) }, reject, "hi"},
		"malformed":      {malformed, nil, statuses{400, 400, 204, 503, 204}, malformed},
	} {
		var kept string
		sink := sinkFunc(func(l dispatch.DeadLetter) error {
			if kept += string(l.Message.Data); l.Reason == "" || l.Malformed != (tc.body == malformed) {
				t.Errorf("%s: the letter is %+v", name, l)
			}
			return nil
		})
		status := func(opts dispatch.Options) int {
			var results []dispatch.Result
			opts.Logger, opts.OnResult = quiet, func(_ context.Context, r dispatch.Result) { results = append(results, r) }
			w := httptest.NewRecorder()
			dispatch.NewHandler(func(context.Context, *envelope.Message) error { return tc.fn() }, &opts).
				ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(tc.body)))
			if len(results) != 1 || results[0].Ack != (w.Code == 204) || (results[0].Outcome == dispatch.Retry) != (w.Code == 503) {
				t.Errorf("%s: status %d was reported as %+v", name, w.Code, results)
			}
			return w.Code
		}
		got := statuses{
			status(dispatch.Options{}), status(dispatch.Options{Drop: true}), status(dispatch.Options{DeadLetters: sink}),
			status(dispatch.Options{DeadLetters: sinkFunc(func(dispatch.DeadLetter) error { return dispatch.Permanent(errDown) })}),
			status(dispatch.Options{DeadLetters: sink, Drop: true}),
		}
		if diff := cmp.Diff(tc.want, got); diff != "" || kept != tc.kept+tc.kept {
			t.Errorf("%s: kept %q (-want +got):\n%s", name, kept, diff)
		}
	}
}

func TestUnreadBodyIsNeverAcknowledged(t *testing.T) {
	h := dispatch.NewHandler(nil, &dispatch.Options{Logger: quiet, Drop: true, DeadLetters: sinkFunc(func(dispatch.DeadLetter) error { return nil })})
	broken := iotest.ErrReader(io.ErrUnexpectedEOF)
	huge := httptest.NewRequest(http.MethodPost, "/", broken)
	huge.ContentLength = 100e6
	for want, r := range map[int]*http.Request{
		503: httptest.NewRequest(http.MethodPost, "/", broken),
		413: huge,
		405: httptest.NewRequest(http.MethodGet, "/", nil),
	} {
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, r); w.Code != want {
			t.Errorf("got %d, want %d", w.Code, want)
		}
	}
}

func TestStartUpAdvice(t *testing.T) {
	for _, drop := range []bool{false, true} {
		log := new(logBuffer)
		dispatch.NewHandler(nil, &dispatch.Options{Drop: drop, Logger: log.logger()})
		if advised := strings.Contains(log.String(), "needs a dead-letter policy and a retry policy"); advised == drop {
			t.Errorf("with Drop %t the log is %q", drop, log)
		}
	}
}

// serve runs h on a loopback port. stop drains it and returns Serve's error.
func serve(t *testing.T, h http.Handler, drain time.Duration) (url string, stop func() error) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() {
		served <- dispatch.Serve(ctx, h, &dispatch.ServerOptions{Listener: l, DrainTimeout: drain, Logger: quiet})
	}()
	return "http://" + l.Addr().String(), func() error {
		cancel()
		return <-served
	}
}

// pushTo delivers m once in the background. The status is 0 for no answer.
func pushTo(url string, m *envelope.Message) <-chan int {
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if r, err := envelopetest.NewRequest(context.Background(), url, m, envelopetest.Push); err == nil {
			if response, err := http.DefaultClient.Do(r); err == nil && response.Body.Close() == nil {
				status <- response.StatusCode
			}
		}
	}()
	return status
}

func TestHugeBodyIsNotBuffered(t *testing.T) {
	refused := make(chan error, 1)
	h := dispatch.NewHandler(nil, &dispatch.Options{Logger: quiet, OnResult: func(_ context.Context, r dispatch.Result) { refused <- r.Err }})
	url, stop := serve(t, h, time.Minute)
	body := strings.Repeat(" ", 100e6)
	// A body of unknown length is read to the limit.
	for most, r := range map[uint64]io.Reader{2e6: strings.NewReader(body), 50e6: struct{ io.Reader }{strings.NewReader(body)}} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		// The server may hang up before the client reads its answer.
		if response, err := http.Post(url, "application/json", r); err == nil && response.Body.Close() == nil && response.StatusCode != 413 {
			t.Errorf("got status %d", response.StatusCode)
		}
		err := <-refused
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, envelope.ErrTooLarge) || used > most {
			t.Errorf("got %v after allocating %d bytes, want at most %d", err, used, most)
		}
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestServeReportsDeliveriesCutOff(t *testing.T) {
	entered := make(chan bool)
	url, stop := serve(t, dispatch.NewHandler(func(ctx context.Context, _ *envelope.Message) error {
		close(entered)
		<-ctx.Done()
		return ctx.Err()
	}, &dispatch.Options{Logger: quiet}), 10*time.Millisecond)
	status := pushTo(url, message("1"))
	<-entered
	if err := stop(); err == nil || <-status == 204 {
		t.Errorf("Serve returned %v, or the message was acknowledged", err)
	}
}
