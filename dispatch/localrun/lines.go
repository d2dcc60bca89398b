package localrun

import (
	"bytes"
	"io"
	"sync"
)

// A lineWriter passes on whole lines, so that those of concurrent tasks do not mix.
type lineWriter struct {
	mu      *sync.Mutex // shared by all writers to w
	w       io.Writer
	pending []byte
}

func (l *lineWriter) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	var err error
	if end > 0 {
		l.pending = append(l.pending, p[:end]...)
		err = l.flush()
	}
	l.pending = append(l.pending, p[end:]...)
	return len(p), err
}

func (l *lineWriter) flush() error {
	if len(l.pending) == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.w.Write(l.pending)
	l.pending = l.pending[:0]
	return err
}
