package remotestore

import (
	"context"
	"iter"
	"strings"

	"github.com/runbridge/runbridge/internal/storekey"
)

// A Pager returns the names in the page at cursor, which is empty at first, and
// the next page's cursor, which is empty at the end.
type Pager func(ctx context.Context, cursor string) (names []string, next string, err error)

// List yields the names that are keys and begin with prefix. No request is open
// while the loop's body runs.
func List(ctx context.Context, prefix string, page Pager) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if storekey.Check(prefix) != nil && storekey.Check(prefix+"a") != nil {
			return // No key begins like this, and a server might refuse the query.
		}
		for cursor, more := "", true; more; more = cursor != "" {
			names, next, err := page(ctx, cursor)
			if err != nil {
				yield("", err)
				return
			}
			for _, name := range names {
				if strings.HasPrefix(name, prefix) && storekey.Check(name) == nil && !yield(name, nil) {
					return
				}
			}
			cursor = next
		}
	}
}
