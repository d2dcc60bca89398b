package reader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/internal/charset"
	"github.com/runbridge/runbridge/internal/yamlconf"
)

// CSV is a config's csv_dialect_parameters, whose keys are those of pandas'
// read_csv. The zero value reads most files.
type CSV struct {
	// Sep (sep or delimiter) is the text between cells, or `\s+` for any run
	// of spaces and tabs. Empty finds a comma, semicolon, tab or bar.
	Sep string
	// QuoteChar encloses a cell that holds separators or line ends. The
	// default is a double quote.
	QuoteChar string
	// NoQuotes (quotechar: '') makes quotes ordinary text.
	NoQuotes bool
	// EscapeChar makes the character after it ordinary text.
	EscapeChar string
	// Comment is a character that, outside quotes, discards the rest of its line.
	Comment string
	// SkipInitialSpace drops the spaces after a separator. Nil drops them if
	// the file has them after every separator.
	SkipInitialSpace *bool
	// Encoding is a name such as latin-1 or cp1252. The default is UTF-8, and
	// a byte-order mark overrides it.
	Encoding string

	// SkipRows is the number of rows to drop from the top, blank ones included.
	SkipRows int
	// SkipRowsAt (skiprows as a list) drops single rows, counted from 0.
	SkipRowsAt []int
	// SkipFooter is the number of rows to drop from the bottom, counted from
	// the last that is not blank. Nil drops none, and makes a bad record of a
	// last row that looks like totals.
	SkipFooter *int
	// Header is the header's row, counted from 0 among those not skipped.
	// Nil finds the header, or with Names means that there is none.
	Header *int
	// NoHeader (header: null) says that the first row is already a record.
	NoHeader bool
	// Names are the columns' names, in place of the header's.
	Names []string

	// Decimal is the decimal mark of numbers written as text: "." or ",".
	Decimal string
	// Thousands is the character that groups their digits.
	Thousands string
	// NAValues are the texts that mean null, by column. The key "" stands for
	// every column.
	NAValues map[string][]string
	// KeepDefaultNA, if true, also makes null of the texts that pandas does
	// (NA, NULL, NaN and others). If false, even an empty cell stays text.
	// Nil makes null of empty cells only.
	KeepDefaultNA *bool
	// DType gives columns a type: "str", "int", "float" or "bool". The key ""
	// stands for every other column.
	DType map[string]string
}

const section = "csv_dialect_parameters"

// UnmarshalYAML reads csv_dialect_parameters. A key that pandas has and CSV
// lacks is refused by name, and each error gives its line.
func (c *CSV) UnmarshalYAML(n *yaml.Node) error {
	*c = CSV{}
	err := yamlconf.Decode(n, section, yamlconf.Fields{
		"sep":              c.decodeSep,
		"delimiter":        c.decodeSep,
		"quotechar":        c.decodeQuote,
		"escapechar":       &c.EscapeChar,
		"comment":          &c.Comment,
		"skipinitialspace": &c.SkipInitialSpace,
		"encoding":         &c.Encoding,
		"skiprows":         c.decodeSkipRows,
		"skipfooter":       &c.SkipFooter,
		"header":           c.decodeHeader,
		"names":            &c.Names,
		"decimal":          &c.Decimal,
		"thousands":        &c.Thousands,
		"na_values":        c.decodeNAValues,
		"keep_default_na":  &c.KeepDefaultNA,
		"dtype":            c.decodeDType,
	})
	if err != nil {
		return err
	}
	key, err := c.check()
	if err == nil {
		return nil
	}
	line := n.Line
	pairs, _ := yamlconf.Pairs(n, section) // Decode has accepted them
	for _, p := range pairs {
		if p.Key == key || p.Key == "delimiter" && key == "sep" {
			line = p.Line
		}
	}
	return yamlconf.Errorf(line, "%s.%s: %w", section, key, err)
}

func (c *CSV) decodeSep(n *yaml.Node) error {
	before := c.Sep
	if err := yamlconf.Value(n, section+".sep", &c.Sep); err != nil {
		return err
	}
	// pandas takes a long separator as a pattern, in which these are spelled so.
	c.Sep = strings.NewReplacer(`\t`, "\t", `\|`, "|").Replace(c.Sep)
	if before != "" && before != c.Sep {
		return errors.New("sep and delimiter are one setting, and they disagree")
	}
	return nil
}

func (c *CSV) decodeQuote(n *yaml.Node) error {
	err := yamlconf.Value(n, section+".quotechar", &c.QuoteChar)
	c.NoQuotes = c.QuoteChar == "" && !yamlconf.IsNull(n)
	return err
}

func (c *CSV) decodeSkipRows(n *yaml.Node) error {
	if n.Kind != yaml.SequenceNode {
		return yamlconf.Value(n, section+".skiprows", &c.SkipRows)
	}
	c.SkipRowsAt = make([]int, len(n.Content))
	for i, item := range n.Content {
		if err := yamlconf.Value(item, section+".skiprows", &c.SkipRowsAt[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *CSV) decodeHeader(n *yaml.Node) error {
	c.NoHeader = yamlconf.IsNull(n) || n.Value == "None"
	if c.NoHeader || n.Value == "infer" {
		return nil
	}
	if items := yamlconf.Items(n); len(items) == 1 {
		n = items[0]
	}
	return yamlconf.Value(n, section+".header", &c.Header)
}

func (c *CSV) decodeNAValues(n *yaml.Node) (err error) {
	if yamlconf.IsNull(n) && n.Value == "NULL" { // YAML's null, but surely meant as text
		c.NAValues = map[string][]string{"": {n.Value}}
		return nil
	}
	c.NAValues, err = byColumn[[]string](n, section+".na_values")
	return err
}

func (c *CSV) decodeDType(n *yaml.Node) (err error) {
	c.DType, err = byColumn[string](n, section+".dtype")
	for column, name := range c.DType {
		switch strings.TrimRight(strings.ToLower(name), "0123456789") {
		case "str", "string", "object", "category":
			c.DType[column] = "str"
		case "int", "uint":
			c.DType[column] = "int"
		case "float", "double":
			c.DType[column] = "float"
		case "bool", "boolean":
			c.DType[column] = "bool"
		}
	}
	return err
}

// byColumn reads a setting that has one value per column, or one for all.
func byColumn[T any](n *yaml.Node, what string) (map[string]T, error) {
	if yamlconf.IsNull(n) {
		return nil, nil
	}
	pairs := []yamlconf.Pair{{Value: n}}
	if n.Kind == yaml.MappingNode {
		var err error
		if pairs, err = yamlconf.Pairs(n, what); err != nil {
			return nil, err
		}
	}
	values := map[string]T{}
	for _, p := range pairs {
		var v T
		if err := yamlconf.Value(p.Value, what, &v); err != nil {
			return nil, err
		}
		values[p.Key] = v
	}
	return values, nil
}

// Validate reports a setting that is not valid, or that conflicts with another.
func (c *CSV) Validate() error {
	if key, err := c.check(); err != nil {
		return yamlconf.Errorf(0, "%s.%s: %w", section, key, err)
	}
	return nil
}

// check returns the first fault and the key that it belongs to.
func (c *CSV) check() (string, error) {
	if key, err := c.checkMarks(); err != nil {
		return key, err
	}
	if _, err := charset.Lookup(c.Encoding); err != nil {
		return "encoding", err
	}
	negative := errors.New("must not be negative")
	switch {
	case c.SkipRows < 0 || len(c.SkipRowsAt) > 0 && slices.Min(c.SkipRowsAt) < 0:
		return "skiprows", negative
	case c.SkipFooter != nil && *c.SkipFooter < 0:
		return "skipfooter", negative
	case c.Header != nil && *c.Header < 0:
		return "header", errors.New("must not be negative; null says that there is no header")
	case c.Header != nil && c.NoHeader:
		return "header", errors.New("both Header and NoHeader are set")
	case c.Decimal != "" && c.Decimal != "." && c.Decimal != ",":
		return "decimal", fmt.Errorf(`want "." or ",", got %q`, c.Decimal)
	case utf8.RuneCountInString(c.Thousands) > 1 || strings.ContainsFunc(c.Thousands, unicode.IsDigit):
		return "thousands", fmt.Errorf("want one character that is not a digit, got %q", c.Thousands)
	case c.Thousands != "" && c.Thousands == c.Decimal:
		return "thousands", errors.New("must differ from decimal")
	}
	seen := map[string]bool{}
	for _, name := range c.Names {
		if seen[name] && name != "" {
			return "names", fmt.Errorf("%q is given twice", name)
		}
		seen[name] = true
	}
	for _, name := range c.DType {
		if !slices.Contains([]string{"str", "int", "float", "bool"}, name) {
			return "dtype", fmt.Errorf("want str, int, float or bool, got %q", name)
		}
	}
	return "", nil
}

// checkMarks checks the characters that give a file its structure.
func (c *CSV) checkMarks() (string, error) {
	pattern := len(c.Sep) > 1 && c.Sep != `\s+` && strings.ContainsAny(c.Sep, `\[(+?`)
	if pattern || strings.ContainsAny(c.Sep, "\r\n") || !utf8.ValidString(c.Sep) {
		return "sep", fmt.Errorf(`want plain text on one line or \s+, got %q`, c.Sep)
	}
	quote := cmp.Or(c.QuoteChar, `"`)
	if c.NoQuotes {
		quote = ""
	}
	taken := c.Sep
	if taken == `\s+` {
		taken = ""
	}
	for _, mark := range [][2]string{{"quotechar", quote}, {"escapechar", c.EscapeChar}, {"comment", c.Comment}} {
		key, char := mark[0], mark[1]
		switch {
		case char == "" || key == "escapechar" && char == quote: // a doubled quote is always an escape
		case len(char) > 1 || char[0] <= ' ' || char[0] > '~':
			return key, fmt.Errorf("want one visible ASCII character, got %q", char)
		case strings.Contains(taken, char):
			return key, fmt.Errorf("%q already has another meaning", char)
		}
		taken += char
	}
	return "", nil
}
