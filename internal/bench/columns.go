package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for the time zone case
)

// A column says what a file holds, how runbridge and DuckDB are told to map
// it, and what must come out.
type column struct {
	from string
	cell func(*account) value

	to         string // empty if the column is dropped
	conversion string // YAML
	sql        string // with @ for the column; the default is the column itself
	sqlType    string // the default is VARCHAR
	// want is worked out from the account and not from the cell, so that it
	// shares no parsing with the programs. The default is the cell.
	want func(*account) value

	// subfields maps the members of a nested cell in place of the column itself.
	subfields columns
}

type columns []column

const sqlISO = "'%Y-%m-%dT%H:%M:%SZ'"

func textOf(f func(*account) string) func(*account) value {
	return func(a *account) value { return text(f(a)) }
}

func joinedAs(layout string) func(*account) value {
	return textOf(func(a *account) string { return a.joined.Format(layout) })
}

func point(a *account) value {
	return object{{"type", text("Point")}, {"coordinates", raw("[" + a.lon + "," + a.lat + "]")}}
}

var (
	id     = column{from: "Account", to: "id", cell: textOf(func(a *account) string { return a.id })}
	given  = column{from: "Given", to: "given", cell: textOf(func(a *account) string { return a.given })}
	family = column{from: "Family", to: "family", cell: textOf(func(a *account) string { return a.family })}
	remark = column{from: "Remark", to: "remark", cell: textOf(func(a *account) string { return a.remark })}
	plan   = column{from: "Plan", to: "plan", cell: textOf(func(a *account) string { return a.plan })}
	mail   = column{
		from: "Mail", to: "mail", conversion: "{type: lowercase}", sql: "lower(@)",
		cell: textOf(func(a *account) string { return a.mail }),
		want: textOf(func(a *account) string { return strings.ToLower(a.mail) }),
	}
	joined = column{
		from: "Joined", to: "joined", conversion: "{type: datetime}", sqlType: "TIMESTAMP", sql: "strftime(@, " + sqlISO + ")",
		cell: joinedAs(time.DateTime), want: joinedAs(time.RFC3339),
	}
	balance = column{
		from: "Balance", to: "balance", conversion: "{type: numeric}", sqlType: "DOUBLE",
		cell: textOf((*account).balance), want: func(a *account) value { return number(a.balance()) },
	}
	lon = column{
		from: "Lon", to: "location", conversion: "{type: geojson, format: longitude}", sqlType: "DOUBLE",
		sql:  "{'type': 'Point', 'coordinates': [Lon, Lat]}",
		cell: func(a *account) value { return a.lon }, want: point,
	}
	lat = column{
		from: "Lat", to: "location", conversion: "{type: geojson, format: latitude}", sqlType: "DOUBLE",
		cell: func(a *account) value { return a.lat },
	}

	// export is the reference workload, which ./plain also maps.
	export = columns{id, given, family, mail, joined, balance, lon, lat, remark, plan}

	nested = columns{id,
		{from: "Holder", subfields: columns{given, family, {from: "Contact", subfields: columns{mail, remark}}}},
		{from: "Terms", subfields: columns{joined, balance, plan}},
		{from: "Tags", sqlType: "VARCHAR[]", to: "tags", cell: func(a *account) value { return raw(`["` + a.prose(words, 3, 0, `","`) + `"]`) }},
	}

	longText = columns{id, {from: "Letter", to: "letter", cell: textOf(func(a *account) string {
		return a.prose(words, 80, 0, " ") + ",\n\"" + a.prose(words, 20, 1, ", ") + "\"\n" + a.prose(words, 80, 2, " ")
	})}}

	nonASCII = columns{id,
		{from: "Name", to: "name", cell: textOf(func(a *account) string { return a.prose(worldWords, 2, 0, " ") })},
		{from: "Remark", to: "remark", cell: textOf(func(a *account) string { return a.prose(worldWords, 6, 1, ", ") })},
		{
			from: "Town", to: "town", conversion: "{type: lowercase}", sql: "lower(@)",
			cell: textOf(func(a *account) string { return a.prose(worldWords, 2, 2, " ") }),
			want: textOf(func(a *account) string { return strings.ToLower(a.prose(worldWords, 2, 2, " ")) }),
		},
	}
)

// wide has 200 columns, with five mapped ones spread among them.
func wide() columns {
	cols := make(columns, 200)
	for i := range cols {
		cols[i] = column{from: fmt.Sprint("Extra", i), cell: textOf(func(a *account) string {
			return strconv.FormatUint(a.dice>>(i%40)%99991, 10)
		})}
	}
	cols[0], cols[40], cols[90], cols[150], cols[199] = id, mail, joined, balance, remark
	return cols
}

// unmapped returns the columns as they come out when there is no mapping.
func (cols columns) unmapped() (out columns) {
	for _, c := range cols {
		out = append(out, column{from: c.from, to: c.from, cell: textOf(func(a *account) string { return member{value: c.cell(a)}.cell() })})
	}
	return out
}

// thrice returns a key and three copies of c, so that its conversion is most of the work.
func thrice(c column) columns {
	cols := columns{id}
	for _, name := range []string{"a", "b", "c"} {
		c.from, c.to = "In_"+name, name
		cols = append(cols, c)
	}
	return cols
}

// conversions has a column for each conversion, by the name of its case.
var conversions = map[string]column{
	"lowercase": mail,
	"numeric":   balance,
	"datetime":  joined,
	"uppercase": {
		conversion: "{type: uppercase}", sql: "upper(@)", cell: family.cell,
		want: textOf(func(a *account) string { return strings.ToUpper(a.family) }),
	},
	"capitalize": {
		conversion: "{type: capitalize}", sql: "upper(@[1]) || lower(@[2:])", want: family.cell,
		cell: textOf(func(a *account) string { return strings.ToUpper(a.family) }),
	},
	"trim": {
		conversion: "{type: trim}", sql: "trim(@)", want: family.cell,
		cell: textOf(func(a *account) string { return "  " + a.family + " " }),
	},
	"boolean": {
		conversion: "{type: boolean}", sqlType: "BOOLEAN",
		cell: textOf(func(a *account) string { return [...]string{"no", "Yes", "FALSE", "true", "0", "1"}[a.dice%6] }),
		want: func(a *account) value { return raw(strconv.FormatBool(a.dice%2 == 1)) },
	},
	"input-format": {
		conversion: `{type: datetime, input_format: "%d %b %Y %H.%M.%S"}`, sql: "strftime(strptime(@, '%d %b %Y %H.%M.%S'), " + sqlISO + ")",
		cell: joinedAs("02 Jan 2006 15.04.05"), want: joined.want,
	},
	"day-first": {
		conversion: `{type: datetime, day_first: true, format: "%Y%m%d"}`, sql: "strftime(strptime(@, '%d/%m/%Y'), '%Y%m%d')",
		cell: joinedAs("02/01/2006"), want: joinedAs("20060102"),
	},
	"epoch": {
		conversion: "{type: datetime}", sqlType: "BIGINT", sql: "strftime(epoch_ms(@), " + sqlISO + ")",
		cell: func(a *account) value { return number(fmt.Sprint(a.joined.UnixMilli())) }, want: joined.want,
	},
	"geojson-point": {
		conversion: "{type: geojson_point}", sql: "{'type': 'Point', 'coordinates': string_split(@, ',')::DOUBLE[]}",
		cell: func(a *account) value { return text(a.lon + "," + a.lat) }, want: point,
	},
	"prefix": {
		conversion: "{type: prefix_value, format: 'urn:account:'}", sql: "'urn:account:' || @", cell: id.cell,
		want: textOf(func(a *account) string { return "urn:account:" + a.id }),
	},
	"hash": {
		conversion: "{type: hash}", sql: "sha256(@)", cell: mail.cell,
		want: textOf(func(a *account) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(a.mail))) }),
	},
}

// inZone is the conversion that DuckDB needs an extension for.
func inZone() column {
	zone, err := time.LoadLocation("Europe/Lisbon")
	if err != nil {
		panic(err) // The zones are linked in.
	}
	return column{
		conversion: `{type: datetime, timezone: Europe/Lisbon, format: "%Y-%m-%d %H:%M:%S"}`, cell: joinedAs(time.RFC3339),
		want: textOf(func(a *account) string { return a.joined.In(zone).Format(time.DateTime) }),
	}
}

// row returns an account as the file holds it.
func (cols columns) row(a *account) object {
	row := make(object, len(cols))
	for i, c := range cols {
		if c.subfields != nil {
			row[i] = member{c.from, c.subfields.row(a)}
		} else {
			row[i] = member{c.from, c.cell(a)}
		}
	}
	return row
}

// outputs returns a column for each output field, with its sql complete.
func (cols columns) outputs(parent string) (out columns) {
	for _, c := range cols {
		// Of the two columns that make a point, the first speaks for both.
		if c.to != "" && !slices.ContainsFunc(out, func(o column) bool { return o.to == c.to }) {
			c.sql = strings.ReplaceAll(cmp.Or(c.sql, "@"), "@", parent+c.from)
			if c.want == nil {
				c.want = c.cell
			}
			out = append(out, c)
		}
		out = append(out, c.subfields.outputs(parent+c.from+".")...)
	}
	return out
}

// yaml returns the format section of a config.
func (cols columns) yaml() string {
	var fields []string
	for _, c := range cols {
		switch {
		case c.subfields != nil:
			fields = append(fields, fmt.Sprintf("%s: {subfields: %s}", c.from, c.subfields.yaml()))
		case c.conversion != "":
			fields = append(fields, fmt.Sprintf("%s: {name: %s, conversion: %s}", c.from, c.to, c.conversion))
		case c.to != "":
			fields = append(fields, fmt.Sprintf("%s: {name: %s}", c.from, c.to))
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
