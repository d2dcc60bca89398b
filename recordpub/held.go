package recordpub

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

const (
	heldBlock  = 256 << 10
	heldHeader = 12 // the row, and the sizes of the record and its label values
)

// held keeps the records that a plan may publish. Past its budget it drops them
// all, and the file is read again: on Cloud Run, disk is memory too. Only for a
// file that cannot be read again does it spill to disk.
type held struct {
	budget int
	spills bool

	blocks  [][]byte
	size    int
	spill   *os.File
	dropped bool
}

func (h *held) add(row uint32, record, labelValues []byte) error {
	if h.dropped {
		return nil
	}
	size := heldHeader + len(record) + len(labelValues)
	if n := len(h.blocks); n == 0 || cap(h.blocks[n-1])-len(h.blocks[n-1]) < size {
		h.blocks = append(h.blocks, make([]byte, 0, max(size, min(h.size, heldBlock), 4<<10)))
		h.size += cap(h.blocks[n])
	}
	b := h.blocks[len(h.blocks)-1]
	for _, n := range []uint32{row, uint32(len(record)), uint32(len(labelValues))} {
		b = binary.LittleEndian.AppendUint32(b, n)
	}
	h.blocks[len(h.blocks)-1] = append(append(b, record...), labelValues...)
	if h.size <= h.budget {
		return nil
	}

	defer func() { h.blocks, h.size = nil, 0 }()
	if h.dropped = !h.spills; h.dropped {
		return nil
	}
	if err := h.writeBlocks(); err != nil {
		return fmt.Errorf("holding changed records: %w", err)
	}
	return nil
}

func (h *held) writeBlocks() (err error) {
	if h.spill == nil {
		if h.spill, err = os.CreateTemp("", "runbridge-held-"); err != nil {
			return err
		}
		// Where an open file can be removed, a killed run now leaves nothing.
		_ = os.Remove(h.spill.Name())
	}
	for _, block := range h.blocks {
		if _, err := h.spill.Write(block); err != nil {
			return err
		}
	}
	return nil
}

// each passes the records to yield in the order added.
func (h *held) each(yield func(row uint32, record, labelValues []byte) error) error {
	var parts []io.Reader
	if h.spill != nil {
		parts = append(parts, bufio.NewReaderSize(io.NewSectionReader(h.spill, 0, math.MaxInt64), heldBlock))
	}
	for _, block := range h.blocks {
		parts = append(parts, bytes.NewReader(block))
	}
	all := io.MultiReader(parts...)
	var header [heldHeader]byte
	var body []byte
	for {
		_, err := io.ReadFull(all, header[:])
		if errors.Is(err, io.EOF) {
			return nil
		}
		recordSize := binary.LittleEndian.Uint32(header[4:])
		if size := int(recordSize + binary.LittleEndian.Uint32(header[8:])); err == nil {
			body = slices.Grow(body[:0], size)[:size]
			_, err = io.ReadFull(all, body)
		}
		if err != nil {
			return fmt.Errorf("reading held records: %w", err)
		}
		if err := yield(binary.LittleEndian.Uint32(header[:]), body[:recordSize], body[recordSize:]); err != nil {
			return err
		}
	}
}

func (h *held) close() {
	if h.spill != nil {
		_ = h.spill.Close()
		_ = os.Remove(h.spill.Name())
	}
}
