package cloudlog_test

import (
	"log/slog"
	"os"

	"github.com/runbridge/runbridge/dispatch/cloudlog"
)

func ExampleNewHandler() {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(cloudlog.NewHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	logger.Warn("low stock", "level", 3, slog.Group("supplier", "msg", "late"))
	logger.Error("sold out")
	// Output:
	// {"severity":"WARNING","message":"low stock","level":3,"supplier":{"msg":"late"}}
	// {"severity":"ERROR","message":"sold out"}
}
