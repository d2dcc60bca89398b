package main

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
)

// An output is the file of -out. It is replaced when the first line comes, so
// a run that fails before then leaves it alone.
//
// With state, a line that was written counts as sent and does not come again.
// So a marker file stands beside the output until a run finishes, and while it
// does, the next run adds to the lines instead of replacing them.
type output struct {
	path     string
	stateful bool
	file     *os.File
}

func (o *output) marker() string { return o.path + ".unfinished" }

func (o *output) Write(lines []byte) (int, error) {
	if err := o.open(); err != nil {
		return 0, err
	}
	return o.file.Write(lines)
}

func (o *output) open() (err error) {
	if o.file != nil {
		return nil
	}
	if info, err := os.Stat(o.path); !o.stateful || err == nil && !info.Mode().IsRegular() {
		o.stateful = false
		o.file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		return err
	}
	if o.file, err = os.OpenFile(o.path, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return err
	}
	var keep int64
	if _, err = os.Stat(o.marker()); err == nil {
		keep, err = wholeLines(o.file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, err = o.file.Seek(keep, io.SeekStart)
	return errors.Join(err, o.file.Truncate(keep), os.WriteFile(o.marker(), nil, 0o666))
}

// wholeLines returns the size of f without any line that a kill cut short.
func wholeLines(f *os.File) (int64, error) {
	end, err := f.Seek(0, io.SeekEnd)
	for block := make([]byte, 64<<10); err == nil && end > 0; {
		block = block[:min(end, int64(len(block)))]
		end -= int64(len(block))
		_, err = f.ReadAt(block, end)
		if i := bytes.LastIndexByte(block, '\n'); i >= 0 {
			return end + int64(i) + 1, err
		}
	}
	return 0, err
}

// finish ends a run that has written all its lines, which may be none.
func (o *output) finish() error {
	if err := o.open(); err != nil {
		return err
	}
	if err := o.file.Close(); err != nil || !o.stateful {
		return err
	}
	return os.Remove(o.marker())
}
