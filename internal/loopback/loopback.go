// Package loopback connects Google's real clients to servers on this machine,
// for tests and demos. No client made here looks for credentials.
package loopback

import (
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// GRPC returns the options that point a gRPC client at addr, in plain text and
// with no authentication.
func GRPC(addr string) []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint(addr),
		option.WithoutAuthentication(),
		option.WithTelemetryDisabled(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}
}
