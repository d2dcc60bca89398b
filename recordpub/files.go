package recordpub

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/runbridge/runbridge/internal/ledger"
	"github.com/runbridge/runbridge/internal/permanent"
)

// skipReason says why the file with this name is not to be read, or "".
func (f *Files) skipReason(name string) string {
	matches := func(glob string) bool {
		subject := name
		if !strings.Contains(glob, "/") {
			subject = path.Base(name)
		}
		return doublestar.MatchUnvalidated(strings.ToLower(glob), strings.ToLower(subject))
	}
	switch excluded := slices.IndexFunc(f.Exclude, matches); {
	case strings.HasSuffix(name, "/") || strings.HasSuffix(name, "_$folder$"):
		return "it is a folder marker"
	case ledger.Owns(name):
		return "it is part of a ledger"
	case !strings.HasPrefix(name, f.OnlyPrefix):
		return fmt.Sprintf("its name does not begin with prefix_filter %q", f.OnlyPrefix)
	case f.SkipPrefix != "" && strings.HasPrefix(name, f.SkipPrefix):
		return fmt.Sprintf("its name begins with topic.prefix_filter %q", f.SkipPrefix)
	case len(f.Include) > 0 && !slices.ContainsFunc(f.Include, matches):
		return fmt.Sprintf("its name matches none of files.include %q", f.Include)
	case excluded >= 0:
		return fmt.Sprintf("its name matches files.exclude %q", f.Exclude[excluded])
	}
	return ""
}

// datasetOf returns the part of name that the pattern picks. An empty pattern
// puts all files in one dataset, "".
func datasetOf(pattern *regexp.Regexp, name string) (string, error) {
	match := pattern.FindStringSubmatch(name)
	switch len(match) {
	case 0:
		return "", permanent.Errorf("the name %q does not match state.dataset, the regular expression %q: widen that, or skip the file with files.exclude", name, pattern)
	case 1:
		return match[0], nil
	}
	return strings.Join(match[1:], "/"), nil
}
