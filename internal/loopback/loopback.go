// Package loopback connects Google's real clients to servers on this machine,
// for tests and demos. No client made here looks for credentials.
package loopback

import (
	"google.golang.org/api/option"

	"github.com/runbridge/runbridge/dispatch/cloudrun"
)

// GRPC returns the options that point any gRPC client at addr, in plain text and
// with no authentication.
func GRPC(addr string) []option.ClientOption { return cloudrun.EmulatorOptions(addr) }
