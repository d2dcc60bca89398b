// Package cloudlog writes logs as the JSON lines that Cloud Logging reads from
// a container's output, so that they have a severity and a message there.
package cloudlog

import (
	"cmp"
	"io"
	"log/slog"
)

// NewHandler returns a [slog.JSONHandler] that uses Cloud Logging's field names
// and severities. A ReplaceAttr in opts sees the attributes before they are
// renamed. A nil opts means the defaults.
func NewHandler(w io.Writer, opts *slog.HandlerOptions) slog.Handler {
	own := *cmp.Or(opts, new(slog.HandlerOptions))
	replace := own.ReplaceAttr
	own.ReplaceAttr = func(groups []string, a slog.Attr) slog.Attr {
		if replace != nil {
			a = replace(groups, a)
		}
		if len(groups) > 0 {
			return a
		}
		switch a.Key {
		case slog.MessageKey:
			a.Key = "message"
		case slog.SourceKey:
			if _, ok := a.Value.Any().(*slog.Source); ok {
				a.Key = "logging.googleapis.com/sourceLocation"
			}
		case slog.LevelKey:
			if level, ok := a.Value.Any().(slog.Level); ok {
				return slog.String("severity", severity(level))
			}
		}
		return a
	}
	return slog.NewJSONHandler(w, &own)
}

func severity(level slog.Level) string {
	switch {
	case level < slog.LevelInfo:
		return "DEBUG"
	case level < slog.LevelWarn:
		return "INFO"
	case level < slog.LevelError:
		return "WARNING"
	}
	return "ERROR"
}
