package jobenv

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/runbridge/runbridge/internal/permanent"
)

// maxArgs is Cloud Run's limit on one container.
const maxArgs = 1000

// ParseArgs reads a JSON array of strings, as in the job_args attribute. The
// result is never nil: an empty one clears the container's arguments. The error
// is permanent, and does not quote the text.
func ParseArgs(text string) ([]string, error) {
	var items []*string // A null item must not become an empty argument.
	if err := json.Unmarshal([]byte(text), &items); err != nil || items == nil || !utf8.ValidString(text) {
		if text = strings.TrimSpace(text); strings.HasPrefix(text, "[") && !strings.HasSuffix(text, "]") {
			return nil, permanent.Errorf("the JSON array is cut short: gcloud splits --attributes at commas, so choose another delimiter, as in --attributes='^;^job_name=NAME;job_args=[...]'")
		}
		return nil, permanent.Errorf("not a JSON array of strings")
	}
	if len(items) > maxArgs {
		return nil, permanent.Errorf("%d arguments are over Cloud Run's limit of %d", len(items), maxArgs)
	}
	args := make([]string, len(items))
	for i, item := range items {
		if item == nil || strings.IndexByte(*item, 0) >= 0 {
			return nil, permanent.Errorf("argument %d is null or holds a NUL", i+1)
		}
		args[i] = *item
	}
	return args, nil
}
