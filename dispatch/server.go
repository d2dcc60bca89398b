package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// DefaultDrainTimeout fits the ten seconds between Cloud Run's SIGTERM and its SIGKILL.
const DefaultDrainTimeout = 9 * time.Second

const readTimeout = time.Minute

// ServerOptions adjusts [Serve]. A nil *ServerOptions means the defaults.
type ServerOptions struct {
	// Listener is closed by Serve. Nil means every interface, at the port in the
	// variable PORT or else 8080.
	Listener net.Listener
	// DrainTimeout is how long deliveries have to finish at shutdown. Zero means
	// [DefaultDrainTimeout].
	DrainTimeout time.Duration
	// Logger is [slog.Default] if nil.
	Logger *slog.Logger
}

// Serve gives every POST to h and answers GET /health, until ctx ends or the
// process gets SIGTERM or an interrupt. Then it drains: open batches start at
// once, deliveries that wait for quota or memory are nacked, and the rest may
// finish. It returns nil if they all did.
func Serve(ctx context.Context, h http.Handler, opts *ServerOptions) error {
	opts = cmp.Or(opts, new(ServerOptions))
	logger := cmp.Or(opts.Logger, slog.Default())
	draining, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener := opts.Listener
	if listener == nil {
		var err error
		if listener, err = net.Listen("tcp", ":"+cmp.Or(os.Getenv("PORT"), "8080")); err != nil {
			return fmt.Errorf("dispatch: listening on PORT: %w", err)
		}
	}

	mux := http.NewServeMux()
	mux.Handle("POST /", h)
	// Cloud Run reserves some paths that end in z, such as /healthz.
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	base := context.WithValue(context.WithoutCancel(ctx), drainKey{}, draining)
	// There is no write timeout, because it would count the Func's own time.
	server := &http.Server{
		Handler:           mux,
		BaseContext:       func(net.Listener) context.Context { return base },
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       readTimeout,
		IdleTimeout:       620 * time.Second, // Longer than Google's front ends keep a connection.
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	logger.InfoContext(ctx, "listening", "address", listener.Addr().String())
	select {
	case err := <-failed:
		return fmt.Errorf("dispatch: %w", err)
	case <-draining.Done():
	}

	stop() // A second signal kills the process.
	logger.InfoContext(base, "draining")
	deadline, cancel := context.WithTimeout(base, cmp.Or(opts.DrainTimeout, DefaultDrainTimeout))
	defer cancel()
	if err := server.Shutdown(deadline); err != nil {
		return errors.Join(fmt.Errorf("dispatch: deliveries were cut off at shutdown, and will be redelivered: %w", err), server.Close())
	}
	return nil
}
