// Package permanent marks and recognises errors that a retry cannot mend.
package permanent

import (
	"errors"
	"fmt"
)

// Wrap marks err, which is not nil, as permanent.
func Wrap(err error) error { return marked{err} }

// Errorf is [fmt.Errorf] for a permanent error.
func Errorf(format string, args ...any) error { return marked{fmt.Errorf(format, args...)} }

// Is reports what the outermost error in err's chain that has a Permanent
// method says of itself.
func Is(err error) bool {
	var declared interface{ Permanent() bool }
	return errors.As(err, &declared) && declared.Permanent()
}

type marked struct{ error }

func (marked) Permanent() bool { return true }
func (e marked) Unwrap() error { return e.error }
