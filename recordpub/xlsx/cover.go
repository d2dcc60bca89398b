package xlsx

import (
	"context"
	"errors"
	"slices"

	"github.com/runbridge/runbridge/recordpub/reader"
)

// Exports often open with a sheet of a few lines about the data that follows.
// Those lines must not be published as records, and the first sheet could also be
// a short list, so such a workbook needs its sheet named.
const (
	maxCoverRows = 5
	// maxPeeks is how many sheets are looked at for a table.
	maxPeeks = 8
)

// A shape sums up the rows of a sheet that have values.
type shape struct {
	rows    int
	tabular bool // whether a row has anything but one text
}

func (s *shape) add(cells []reader.Cell) {
	s.rows++
	s.tabular = s.tabular || isWide(cells) || cells[len(cells)-1].Kind != reader.Text
}

func (s *shape) isCover() bool { return s.rows <= maxCoverRows && !s.tabular }

// isWide reports whether a row, which ends in a value, has another.
func isWide(cells []reader.Cell) bool {
	return slices.ContainsFunc(cells[:len(cells)-1], func(c reader.Cell) bool { return c.Kind != reader.Null })
}

// hasTable reports whether a visible sheet has a row of several values.
func (b *workbook) hasTable(ctx context.Context, a *archive) bool {
	return slices.ContainsFunc(b.sheets[:min(len(b.sheets), maxPeeks)], func(s sheet) bool {
		if s.hidden {
			return false
		}
		_, err := b.readRows(ctx, a, s, untilWide{})
		return errors.Is(err, errWide)
	})
}

var errWide = errors.New("a row has several values")

// untilWide stops a sheet at its first wide row. A sheet has only rows.
type untilWide struct{ reader.Output }

func (untilWide) Row(_ int, cells []reader.Cell) error {
	if isWide(cells) {
		return errWide
	}
	return nil
}
