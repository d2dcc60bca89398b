// Package pubsublimit holds Pub/Sub's limits on a message.
package pubsublimit

import "strings"

// Sizes are in bytes.
const (
	RequestSize = 10_000_000
	Attributes  = 100
	KeySize     = 256
	ValueSize   = 1024 // of an attribute, and of an ordering key
)

// FitValue makes any text fit an attribute's value.
func FitValue(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), ValueSize)], "")
}
