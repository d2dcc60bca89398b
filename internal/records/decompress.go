package records

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/runbridge/runbridge/internal/permanent"
)

// The limits on decompression.
const (
	maxLayers     = 2 // a .gz that is also stored with a Content-Encoding
	maxZstdWindow = 128 << 20
	// A file may expand to freeExpansion, plus maxRatio times the bytes read.
	freeExpansion = 64 << 20
	maxRatio      = 500
)

// A plainFile is a file with its compression removed.
type plainFile struct {
	*bufio.Reader
	name    string          // without the extensions of compression
	layers  []*bufio.Reader // that the decompressors read
	closers []func()
}

// decompress trusts the first bytes over the name, since a bucket may or may
// not have unzipped an object. Brotli alone has no mark to know it by.
func decompress(r io.Reader, name, contentEncoding string) (*plainFile, error) {
	stored := &counter{r: r}
	f := &plainFile{Reader: bufio.NewReaderSize(stored, 32<<10)}
	var isBrotli bool
	f.name, isBrotli = cutCompression(name)
	isBrotli = isBrotli || strings.EqualFold(strings.TrimSpace(contentEncoding), "br")
	for {
		head, err := peek(f.Reader)
		if err != nil {
			return f, err
		}
		layer := &expander{stored: stored}
		switch {
		case bytes.HasPrefix(head, []byte("\x1f\x8b")):
			layer.kind = "gzip"
			layer.r, err = gzip.NewReader(f.Reader)
		case isZstd(head):
			var d *zstd.Decoder
			if d, err = zstd.NewReader(f.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)); err == nil {
				layer.kind, layer.r, f.closers = "zstd", d, append(f.closers, d.Close)
			}
		case isBrotli && len(head) > 0:
			layer.kind, layer.r, isBrotli = "Brotli", brotli.NewReader(f.Reader), false
		default:
			return f, nil
		}
		if err != nil {
			return f, layer.damaged(err)
		}
		if len(f.layers) == maxLayers {
			return f, permanent.Errorf("the file is compressed more than %d times over, which is the limit", maxLayers)
		}
		f.layers, f.Reader = append(f.layers, f.Reader), bufio.NewReader(layer)
	}
}

func cutCompression(name string) (rest string, isBrotli bool) {
	for {
		switch ext := path.Ext(name); ext {
		case ".gz", ".gzip", ".zst", ".zstd", ".br":
			name, isBrotli = strings.TrimSuffix(name, ext), isBrotli || ext == ".br"
		default:
			return name, isBrotli
		}
	}
}

// isZstd also knows the skippable frame that pzstd starts with.
func isZstd(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) || bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18"))
}

// finish reads every layer to its end, which is where checksums are verified.
func (f *plainFile) finish() error {
	if _, err := io.Copy(io.Discard, f.Reader); err != nil {
		return err
	}
	for i := len(f.layers) - 1; i >= 0; i-- {
		if rest, err := peek(f.layers[i]); err != nil {
			return err
		} else if len(rest) > 0 {
			return permanent.Errorf("the file is damaged: other bytes follow its compressed data")
		}
	}
	return nil
}

func (f *plainFile) close() {
	for _, release := range f.closers {
		release()
	}
}

// A counter counts the stored bytes. It fills each read, so that nothing after
// it depends on how the source happens to deliver them.
type counter struct {
	r io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := readFull(c.r, p)
	c.n += int64(n)
	return n, err
}

// readFull is io.ReadFull, except that the end of r stays distinct from r's own
// io.ErrUnexpectedEOF.
func readFull(r io.Reader, p []byte) (n int, err error) {
	for idle := 0; n < len(p) && err == nil; idle++ {
		if idle == 100 {
			return n, io.ErrNoProgress
		}
		var got int
		if got, err = r.Read(p[n:]); got > 0 {
			n, idle = n+got, 0
		}
	}
	return n, err
}

// An expander is a decompressor with a limit, whose errors are the file's.
type expander struct {
	kind   string
	r      io.Reader
	stored *counter
	n      int64
	err    error
}

func (e *expander) Read(p []byte) (n int, err error) {
	if e.err != nil {
		return 0, e.err
	}
	n, err = e.r.Read(p)
	switch e.n += int64(n); {
	case e.n > freeExpansion+maxRatio*e.stored.n:
		err = permanent.Errorf("the %s data expands to more than %d times its size plus %d MiB, which is the limit", e.kind, maxRatio, freeExpansion>>20)
	case err != nil && err != io.EOF: //nolint:errorlint // as io.Reader has it
		err = e.damaged(err)
	}
	e.err = err
	return n, err
}

func (e *expander) damaged(err error) error {
	switch {
	case permanent.Is(err):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return permanent.Errorf("the file is cut off: its %s data ends early", e.kind)
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return permanent.Errorf("the zstd data needs a window of more than %d MiB, which is the limit", maxZstdWindow>>20)
	}
	return permanent.Errorf("the file is not valid %s data: %w", e.kind, err)
}
