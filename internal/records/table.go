package records

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/runbridge/runbridge/internal/convert"
	"github.com/runbridge/runbridge/internal/mapping"
	"github.com/runbridge/runbridge/internal/permanent"
)

// A table is the columns of delimited text or of a plug-in's rows. Once made,
// it is only read.
type table struct {
	dialect *dialect // nil for a plug-in
	header  []string // as the file has it, tidied; "" for an unnamed column
	names   []string // distinct
	taken   map[string]bool
	open    bool // a row may be wider than the header
	shift   shiftRisk
	repeat  *headerMatcher
	wanted  []int    // the column of each of Options.columns
	aliases []string // by column: the name that pandas would give it

	// unitsLine is that of a row of units under the header, or 0. headerIndex is
	// then the header's, as the setting counts rows.
	unitsLine, headerIndex int
}

func newTable(opts *Options, s sample) (*table, error) {
	t := &table{open: len(opts.CSV.Names) == 0}
	line := 1
	switch {
	case len(s.rows) == 0 && opts.CSV.SkipRows == 0 && len(opts.CSV.SkipRowsAt) == 0:
		return nil, ErrEmpty
	case len(s.rows) == 0 || s.header >= len(s.rows):
		return nil, permanent.Errorf("the table ends before its first row: check skiprows and header in csv_dialect_parameters")
	case s.doubt != nil:
		return nil, s.doubt
	case s.header >= 0 && s.rows[s.header].stray:
		return nil, errorAt(s.rows[s.header].line, "in the header, text follows a closing quote: check sep, quotechar and escapechar in csv_dialect_parameters")
	case len(opts.CSV.Names) > 0:
		t.header = opts.CSV.Names
	case s.header >= 0:
		line = s.rows[s.header].line
		for _, c := range s.rows[s.header].cells {
			t.header = append(t.header, mapping.Tidy(string(c.Bytes)))
		}
	}
	if len(t.header) >= mapping.MaxFields {
		return nil, errorAt(line, "the header has %d columns or more, which is the limit", mapping.MaxFields)
	}
	width := len(t.header)
	if t.open && (s.header < 0 || s.sheet) {
		for _, row := range s.rows {
			width = max(width, row.extent)
		}
	}
	t.nameColumns(width)
	if opts.CSV.Header == nil && s.header >= 0 && s.isUnits(s.header+1) {
		t.unitsLine, t.headerIndex = s.rows[s.header+1].line, s.rows[s.header].index
	}
	t.repeat = newHeaderMatcher(t.header)
	return t, t.findWanted(opts, line, s.sheet)
}

// nameColumns gives repeated headers a number, and unnamed columns a name.
func (t *table) nameColumns(width int) {
	t.taken = make(map[string]bool, width)
	for _, name := range t.header {
		t.taken[name] = true
	}
	seen, suffix := map[string]int{}, map[string]int{}
	for i := range width {
		name, alias := "", strconv.Itoa(i)
		if i < len(t.header) {
			name, alias = t.header[i], "Unnamed: "+alias
		}
		switch n := seen[name]; {
		case name == "":
			name = t.unnamed(i)
		case n == 0:
			seen[name], alias = 1, name
		default:
			base := name
			seen[base], alias = n+1, base+"."+strconv.Itoa(n)
			for suffix[base] = max(suffix[base], 1); t.taken[name]; {
				suffix[base]++
				name = base + "_" + strconv.Itoa(suffix[base])
			}
		}
		t.taken[name] = true
		t.names, t.aliases = append(t.names, name), append(t.aliases, alias)
	}
}

func (t *table) unnamed(i int) string {
	base := "column_" + strconv.Itoa(i+1)
	name := base
	for n := 2; t.taken[name]; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}

func (t *table) isUnnamed(i int) bool { return i >= len(t.header) || t.header[i] == "" }

// label returns the name of any column.
func (t *table) label(i int) string {
	if i < len(t.names) {
		return t.names[i]
	}
	return t.unnamed(i)
}

const (
	notFound  = -1
	ambiguous = -2
)

// find returns the column of each name, or notFound or ambiguous. Closer
// matches are made first, and each column is matched once.
func (t *table) find(names []string) []int {
	found, used := make([]int, len(names)), map[int]bool{}
	for i := range found {
		found[i] = notFound
	}
	same := func(s string) string { return s }
	for _, tier := range []struct {
		columns []string
		key     func(string) string
	}{{t.names, same}, {t.names, mapping.Tidy}, {t.aliases, same}, {t.names, mapping.Fold}, {t.names, mapping.Loose}} {
		if len(used) == len(names) {
			break
		}
		index := map[string]int{}
		for col, name := range tier.columns {
			if used[col] {
				continue
			}
			key := tier.key(name)
			if _, twice := index[key]; twice {
				col = ambiguous
			}
			index[key] = col
		}
		for i, name := range names {
			if col, ok := index[tier.key(name)]; ok && found[i] == notFound && !used[col] {
				if found[i] = col; col != ambiguous {
					used[col] = true
				}
			}
		}
	}
	return found
}

func (t *table) findWanted(opts *Options, line int, sheet bool) error {
	columns := opts.columns()
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	t.wanted = t.find(names)
	var setting string // the first that misses a column
	var missing []string
	for i, c := range columns {
		switch col := t.wanted[i]; {
		case col == ambiguous:
			return errorAt(line, "%s names the column %q, and several headers are like that: spell it as one of %s", c.Setting, c.Name, listNames(t.names))
		case col == notFound && c.Optional:
		case col == notFound:
			if setting = cmp.Or(setting, c.Setting); setting == c.Setting {
				missing = append(missing, c.Name)
			}
		case opts.Mapping == nil:
			t.names[col], t.taken[c.Name] = c.Name, true
		}
	}
	if len(missing) > 0 {
		hint := "sep,"
		if sheet {
			hint = "sheet, or"
		}
		return errorAt(line, "%s names the column %s, which the header lacks; it has %s (if that is not the header, see %s skiprows and header in csv_dialect_parameters)",
			setting, listNames(missing), listNames(t.names), hint)
	}
	return nil
}

const mostListed = 60

func listNames(names []string) string {
	var list []string
	for _, name := range names[:min(len(names), mostListed)] {
		list = append(list, convert.Excerpt([]byte(name)))
	}
	if len(names) > mostListed {
		list = append(list, "and more")
	}
	return cmp.Or(strings.Join(list, ", "), "nothing")
}
