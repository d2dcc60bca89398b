package recordpub

import (
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"
)

const digestBlock = 1 << 20

var errFileChanged = errors.New("the file changed while it was being published")

// blockDigests is a writer that remembers a hash of each block of a file, so
// that a second reading can be held to the bytes that were planned.
type blockDigests struct {
	sums   []uint64
	hasher xxh3.Hasher
	filled int
}

func (d *blockDigests) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n, _ := d.hasher.Write(rest[:min(len(rest), digestBlock-d.filled)])
		if rest, d.filled = rest[n:], d.filled+n; d.filled == digestBlock {
			d.closeBlock()
		}
	}
	return len(p), nil
}

func (d *blockDigests) closeBlock() {
	d.sums, d.filled = append(d.sums, d.hasher.Sum64()), 0
	d.hasher.Reset()
}

// end closes the last block, which is short or empty, and returns a text that
// identifies the whole content.
func (d *blockDigests) end() string {
	d.closeBlock()
	return fmt.Sprint(d.sums)
}

// verify returns a reader that gives out no block of r before it has matched.
func (d *blockDigests) verify(r io.Reader) io.Reader {
	return &verifier{r: r, sums: d.sums, buf: make([]byte, digestBlock)}
}

type verifier struct {
	r      io.Reader
	sums   []uint64 // of the blocks still to read
	buf    []byte
	unread []byte
}

func (v *verifier) Read(p []byte) (int, error) {
	for len(v.unread) == 0 {
		if len(v.sums) == 0 {
			return 0, io.EOF
		}
		n, err := io.ReadFull(v.r, v.buf)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return 0, err
		}
		if xxh3.Hash(v.buf[:n]) != v.sums[0] {
			return 0, errFileChanged
		}
		v.sums, v.unread = v.sums[1:], v.buf[:n]
	}
	n := copy(p, v.unread)
	v.unread = v.unread[n:]
	return n, nil
}
