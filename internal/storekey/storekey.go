// Package storekey validates what every state backend is given.
package storekey

import (
	"fmt"
	"strings"
)

// Limits of every store. Package state documents them.
const (
	MaxKeySize   = 512
	MaxValueSize = 1_000_000
)

// Check reports why key is not a legal store key, if it is not.
func Check(key string) error {
	if len(key) > MaxKeySize {
		return fmt.Errorf("state: a key of %d bytes is over the limit of %d", len(key), MaxKeySize)
	}
	for segment := range strings.SplitSeq(key, "/") {
		if segment == "" || strings.ContainsFunc(segment, illegal) {
			return fmt.Errorf(`state: key %q is not segments of a-z, 0-9, "-" and "_" joined by "/"`, key)
		}
	}
	return nil
}

// CheckPut reports why value cannot be stored under key, if it cannot.
func CheckPut(key string, value []byte) error {
	if len(value) > MaxValueSize {
		return fmt.Errorf("state: the value of %q has %d bytes, over the limit of %d", key, len(value), MaxValueSize)
	}
	return Check(key)
}

func illegal(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
}
