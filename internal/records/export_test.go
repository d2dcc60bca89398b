package records

import "testing"

// SetBlockSize makes small files span many blocks, until the test ends.
func SetBlockSize(t testing.TB, n int) {
	oldBlock, oldHead := blockSize, headSize
	t.Cleanup(func() { blockSize, headSize = oldBlock, oldHead })
	blockSize, headSize = n, min(n+16, headSize)
}
