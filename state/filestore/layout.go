package filestore

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/runbridge/runbridge/internal/storekey"
	"github.com/runbridge/runbridge/state"
)

// These names and the header are a stored format, which docs/stores.md
// describes. Every later version must open it.
const (
	valuesDir = "values"
	draftsDir = "drafts"
	locksDir  = "locks"

	// namePrefix keeps clear of the names that Windows reserves, such as "con".
	namePrefix  = "k-"
	draftSuffix = ".runbridge-draft"
	// maxPlainKey leaves room for a hash in the 255 bytes of a file's name.
	maxPlainKey = 160
	hashMark    = "~"

	magic         = "runbridge-state-1"
	maxHeaderSize = 128 + state.MaxKeySize
)

// fileName flattens key, so that one directory holds every value: one sync
// covers any change, and deletes leave no empty directories behind.
func fileName(key string) string {
	name := strings.ReplaceAll(key, "/", ".")
	if len(key) > maxPlainKey {
		name = fmt.Sprintf("%s%s%x", name[:maxPlainKey], hashMark, sha256.Sum256([]byte(key)))
	}
	return namePrefix + name
}

// keyOf returns the key that a file holds, or "" if it is not one of ours.
func (s *Store) keyOf(name string) (string, error) {
	if strings.Index(name, hashMark) == len(namePrefix)+maxPlainKey {
		h, _, err := s.read(name, maxHeaderSize)
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		}
		return h.key, err
	}
	key := strings.ReplaceAll(strings.TrimPrefix(name, namePrefix), ".", "/")
	if storekey.Check(key) == nil && fileName(key) == name {
		return key, nil
	}
	return "", nil
}

// A header is the first line of a value's file.
type header struct {
	version state.Version
	key     string
}

// read returns a file's header, and what follows it in the first limit bytes.
func (s *Store) read(name string, limit int64) (header, []byte, error) {
	// On Windows, only a file opened through a root can be replaced while open.
	f, err := os.OpenInRoot(filepath.Join(s.dir, valuesDir), name)
	if err != nil {
		return header{}, nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return header{}, nil, err
	}
	data := make([]byte, min(info.Size(), limit))
	if _, err := io.ReadFull(f, data); err != nil {
		return header{}, nil, fmt.Errorf("filestore: reading %s: %w", f.Name(), err)
	}
	line, value, whole := bytes.Cut(data, []byte("\n"))
	fields := strings.SplitN(string(line), " ", 3)
	if !whole || len(fields) != 3 || fields[0] != magic || fields[1] == "" || fileName(fields[2]) != name || len(value) > state.MaxValueSize {
		return header{}, nil, fmt.Errorf("filestore: %s is damaged, or was written by a later version; restore the directory from a copy, or remove it to start afresh", f.Name())
	}
	return header{version: state.Version(fields[1]), key: fields[2]}, value, nil
}

// version returns the version in a file, or Absent if there is no such file.
func (s *Store) version(name string) (state.Version, error) {
	h, _, err := s.read(name, maxHeaderSize)
	if errors.Is(err, fs.ErrNotExist) {
		return state.Absent, nil
	}
	return h.version, err
}

func writeSynced(path string, h header, value []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, magic, h.version, h.key)
	if err == nil {
		_, err = f.Write(value)
	}
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// create makes those of the store's directories that are missing. A copy of a
// store may well have lost the empty ones.
func (s *Store) create() error {
	for _, sub := range []string{valuesDir, draftsDir, locksDir} {
		if err := makeSynced(filepath.Join(s.dir, sub)); err != nil {
			return fmt.Errorf("filestore: %w", err)
		}
	}
	return nil
}

// makeSynced is os.MkdirAll, with each new entry made durable.
func makeSynced(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeSynced(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // It cannot sync a directory.
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
