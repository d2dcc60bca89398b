package records_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func encode(t testing.TB, enc encoding.Encoding, text string) string {
	t.Helper()
	data, err := enc.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Every way of saving one table must give the same records, with a mapping, with
// only a key, and with neither.
func TestSavedForms(t *testing.T) {
	const clean = "id,name,city\n007,\"Zoë, Z\",Köln\n8,NA,\n"
	const want = "{'id':'007','name':'Zoë, Z','city':'Köln'}\n{'id':'8','name':'NA','city':null}"
	with := func(sep string) string {
		return strings.ReplaceAll("id,name,city\n007,Zoë~ Z,Köln\n8,NA,\n", ",", sep)
	}
	forms := map[string]string{
		"clean":                  clean,
		"bom":                    "\ufeff" + clean,
		"bom and quotes":         "\ufeff\"id\"" + clean[2:],
		"utf-16le":               encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), clean),
		"utf-16be":               encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"utf-32":                 encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean),
		"crlf":                   strings.ReplaceAll(clean, "\n", "\r\n"),
		"cr":                     strings.ReplaceAll(clean, "\n", "\r"),
		"cr cr lf":               strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"mixed line ends":        strings.Replace(clean, "\n", "\r\n", 1),
		"no final newline":       strings.TrimSpace(clean),
		"dos end mark":           clean + "\x1a",
		"fenced":                 "```csv\n" + clean + "```\n",
		"semicolons":             with(";"),
		"tabs":                   with("\t"),
		"bars":                   with("|"),
		"sep line":               "sep=;\r\n" + with(";"),
		"odd sep line":           "\"SEP=^\"\n" + with("^"),
		"spaces":                 "id, name, city\n007, \"Zoë, Z\", Köln\n8, NA, \n",
		"all quoted":             "\"id\",\"name\",\"city\"\n\"007\",\"Zoë, Z\",\"Köln\"\n\"8\",\"NA\",\"\"\n",
		"blank rows":             "\n,,\nid,name,city\n\n007,\"Zoë, Z\",Köln\n  \n,,\n8,NA,\n,,,,,\n\n",
		"short row":              strings.Replace(clean, "NA,", "NA", 1),
		"trailing sep":           strings.ReplaceAll(clean, "\n", ",\n"),
		"trailing in rows":       "id,name,city\n007,\"Zoë, Z\",Köln,\n8,NA,,\n",
		"leading sep":            ",id,name,city\n,007,\"Zoë, Z\",Köln\n,8,NA,\n",
		"header spaces":          " id ,name\u00a0,city \n" + clean[13:],
		"title":                  "Staff\n" + clean,
		"padded title":           "Staff list,,\n,,\n" + clean,
		"title with comma":       "Exported Jan 2, 2027\n" + clean,
		"title semicolons":       "Exported Jan 2, 2027\n\n" + with(";"),
		"metadata":               "Report,Staff\nCreated,2027-01-02\n\n" + clean,
		"padded metadata":        "Report,Staff,\nBy,Ann,\n,,\n" + clean,
		"blank after header":     "Report,Staff,\nBy,Ann,\n,,\n" + strings.Replace(clean, "\n", "\n,,\n", 1),
		"comment lines":          "# made by a tool\n# version 2, final\n" + clean,
		"group row":              "Who,,\n" + clean,
		"joined and quoted":      "id,name,city\n007,\"Zoë, Z\",Köln\n\ufeff\"id\",\"name\",\"city\"\n8,NA,\n",
		"joined in another case": "id,name,city\n007,\"Zoë, Z\",Köln\nID,Name , CITY\n8,NA,\n",
		"rule under the header":  strings.Replace(clean, "\n", "\n--,----,:---:\n", 1),
		"rules around":           "+----+------+\n" + strings.Replace(clean, "\n", "\n=====\n", 1) + "----+----\n",
		"joined files":           "id,name,city\n007,\"Zoë, Z\",Köln\n\ufeffid,name,city\n8,NA,\n",
	}
	for _, config := range []string{"", "key: id", "format: {id: , name: , city: }"} {
		var cases []fileCase
		for name, data := range forms {
			for _, file := range []string{"a.csv", "A.CSV", ""} {
				cases = append(cases, fileCase{name: name, file: file, config: config, data: strings.ReplaceAll(data, "~", ","), want: want})
			}
		}
		t.Run(config, func(t *testing.T) { run(t, "", cases) })
	}
}

func TestHeaders(t *testing.T) {
	run(t, "a.csv", []fileCase{
		{name: "repeated", data: "id,id,id_2,id\n1,2,3,4", want: "{'id':'1','id_3':'2','id_2':'3','id_4':'4'}"},
		{name: "unnamed", data: "a,,b\nx,,y\nx,z,y", want: "{'a':'x','b':'y'}\n{'a':'x','column_2':'z','b':'y'}"},
		{name: "unnamed name taken", data: "column_2,,c\n1,2,3", want: "{'column_2':'1','column_2_2':'2','c':'3'}"},
		{name: "index column", data: ",name\n0,Ann\n1,Bo", want: "{'column_1':'0','name':'Ann'}\n{'column_1':'1','name':'Bo'}"},
		{name: "only a header", data: "a,b\n"},
		{name: "only a title and a header", config: "format: {a: , b: }", data: "Report\na,b\n"},
		{name: "years", data: "Sales\ncountry,2020,2021\nNL,1,2", want: "{'country':'NL','2020':'1','2021':'2'}"},
		{name: "one column", data: "name\nAnn\nBo; jr\nCy", want: "{'name':'Ann'}\n{'name':'Bo; jr'}\n{'name':'Cy'}"},
		{name: "one column of lists", data: "tags\na|b\nc|d", want: "{'tags':'a|b'}\n{'tags':'c|d'}"},
		{name: "one column with commas", data: "name\nSmith,John\nDoe,Jane", want: "bad 2 2 cells\nbad 3 2 cells"},
		{name: "narrow header is not a title", data: "a,b\nx,y,z\nu,v,w", want: "bad 2 3 cells\nbad 3 3 cells"},
		{name: "half unnamed", data: "a,,b,\nw,x,y,z", want: "{'a':'w','column_2':'x','b':'y','column_4':'z'}"},
		{name: "one of two unnamed", data: "a,\nw,x\ny,z", want: "{'a':'w','column_2':'x'}\n{'a':'y','column_2':'z'}"},
		{name: "title above text", data: "Staff list,\nname,city\nAnn,Rome", want: "{'name':'Ann','city':'Rome'}"},
		{name: "double spaced", data: "name\n\nSmith,John\n\nDoe,Jane", want: "bad 3 2 cells\nbad 5 2 cells"},
		{name: "a table above a wider one", data: "x,y\n" + strings.Repeat("1,2\n", 25) + "\na,b,c\n" + strings.Repeat("1,2,\n", 30), want: strings.Repeat("{'x':'1','y':'2'}\n", 25) + "bad 28 3 cells\n" + strings.Repeat("{'x':'1','y':'2'}\n", 30)},
		{name: "a stray last separator", data: "a,b\n1,2\n3,4,\n5,6", want: "{'a':'1','b':'2'}\n{'a':'3','b':'4'}\n{'a':'5','b':'6'}"},
		{name: "or a shifted cell", data: "a,b\nx,\ny,z,\nu,v", want: "{'a':'x','b':null}\nbad 3 3 cells\n{'a':'u','b':'v'}"},
		{name: "or one with a space", data: "a,b,c\n1,x,y\n2,Smith, Bob,\n3,u,v", want: "{'a':'1','b':'x','c':'y'}\nbad 3 4 cells\n{'a':'3','b':'u','c':'v'}"},
		{name: "dashes in one column", data: "a\nx\n-----", want: "{'a':'x'}\n{'a':'-----'}"},
		{name: "dashes with no header", config: "csv: {header: null}", data: "---,---\n1,2", want: "{'column_1':'---','column_2':'---'}\n{'column_1':'1','column_2':'2'}"},
		{name: "dashes for no value", data: "a,b\n-,--\n---,x", want: "{'a':'-','b':'--'}\n{'a':'---','b':'x'}"},
		{name: "joined in another order", data: "id,net,gross\n1,100,121\nid,Gross,net\n2,242,200", err: "line 3: the header is repeated here with its columns in another order"},
		{name: "some of the names", data: "id,net,gross\nid,net,net", want: "{'id':'id','net':'net','gross':'net'}"},
		{name: "tags as names", data: "<BRAND>,<ENTRY_DAY>\nx,1", want: "{'<BRAND>':'x','<ENTRY_DAY>':'1'}"},
		{name: "an underscore at the start", config: "key: id", data: "_id,n\nx,1", err: "header lacks"},
		{name: "all rows short", data: "a,b,c,d\nx,y\nu,v", want: "{'a':'x','b':'y','c':null,'d':null}\n{'a':'u','b':'v','c':null,'d':null}"},
		{name: "no header", data: "1,Ann,2021-03-04\n2,Bo,2021-03-05", err: "header: null"},
		{name: "numbered header", config: "csv: {header: 0}", data: "n,1,2\nx,3,4", want: "{'n':'x','1':'3','2':'4'}"},
		{name: "other case", config: "format: {FirstName: f, É: e}", data: "first name ,e\u0301\nAnn,1", want: "{'f':'Ann','e':'1'}"},
		{name: "exact wins", config: "format: {id: a, ID: b}", data: "ID,id\n1,2", want: "{'a':'2','b':'1'}"},
		{name: "several alike", config: "format: {Id: a}", data: "ID,id\n1,2", err: "several headers"},
		{name: "missing", config: "format: {id: , age: }", data: "id,name\n1,Ann", err: `"age", which the header lacks; it has "id", "name"`},
		{name: "key takes the config's spelling", config: "key: id", data: "Staff\n ID ,Name\n1,Ann", want: "{'id':'1','Name':'Ann'}"},
		{name: "key missing", config: "key: id", data: "a,b\n1,2", err: `state.property names the column "id"`},
		{name: "a value that is a wanted name", config: "key: id", data: "field,type\nid,int\nname,text", err: "header lacks"},
		{name: "wide preamble", config: "format: {id: , n: }", data: "by,Ann\non,Monday\nid,n\n1,2", want: "{'id':'1','n':'2'}"},
		{name: "pandas' names", config: "format: {'Unnamed: 0': i, a.1: b}", data: ",a,a\n0,1,2", want: "{'i':'0','b':'2'}"},
		{name: "too many columns", data: strings.Repeat("a,", 70_000) + "\n1", err: "limit"},
	})
}

// No row that could be a record is taken for a title or a header in silence.
func TestDoubtfulHeaders(t *testing.T) {
	const two, none = "line 1: the header could be this row or", "header: null"
	const joined = "id,name\n1,Ann\n\nid,name,zip\n2,Bo,5\n3,Cy,6"
	run(t, "a.csv", []fileCase{
		{name: "one column of names", data: "Full name\nSmith, John\nDoe, Jane", err: two},
		{name: "with a gap", data: "name\nAnn\n\nSmith, John\nDoe, Jane\nLee, Bo", err: two},
		{name: "one column of addresses", data: "Email list\na@x.org;b@x.org\nc@x.org;d@x.org", err: two},
		{name: "one column of lists", data: "tags\na;b;c\nd;e;f", err: "header: 0 for this one, or header: 1 for that"},
		{name: "set to the first", config: "csv: {header: 0}", data: "tags\na;b;c", want: "{'tags':'a;b;c'}"},
		{name: "set to the second", config: "csv: {header: 1}", data: "tags\na;b;c\nd;e;f", want: "{'a':'d','b':'e','c':'f'}"},
		{name: "the key decides", config: "key: a", data: "tags\na;b;c\nd;e;f", want: "{'a':'d','b':'e','c':'f'}"},
		{name: "a gap decides", data: "Staff\n\na;b;c\nd;e;f", want: "{'a':'d','b':'e','c':'f'}"},
		{name: "codes decide", data: "Staff\na;b;c\nd;E1;f", want: "{'a':'d','b':'E1','c':'f'}"},
		{name: "quotes decide", data: "Staff\na;b;c\nd;\"e\";f", want: "{'a':'d','b':'e','c':'f'}"},
		{name: "wider rows after a gap", data: "name,city\nAnn,Rome\n\nBo,Oslo,x\nCy,Bern,y\nDi,Riga,z", err: two},
		{name: "a note in the margin", data: "id,name,\n1,Ann,\n,,\nthree,Cy,check\nfour,Di,", err: two},
		{name: "a summary below", data: "name,city,n\nAnn,Rome,1\n\nSum,Mean,Max,Min\n1,1,1,1", err: two},
		{name: "joined to a wider file", data: joined, err: two},
		{name: "with a key", config: "key: id", data: joined, err: two},
		{name: "with the new column mapped", config: "format: {id: , zip: }", data: joined, err: two},
		{name: "a mapped table below another", config: "format: {Sum: }", data: "name,city,n\nAnn,Rome,1\n\nSum,Mean,Max,Min\n1,1,1,1", want: "{'Sum':'1'}"},
		{name: "a statement's preamble", data: "Account;Main\nBalance;5,00\n\nDay;Text;Sum\n04.01.2021;Rent;-8,00", want: "{'Day':'04.01.2021','Text':'Rent','Sum':'-8,00'}"},
		{name: "no header, and a blank below", data: "01/02/2021,-20.00,77,Shop\n01/03/2021,-5.00,,Cheque", err: none},
		{name: "no header, and a blank above", data: "1,Ann,\n2,Bo,x", err: none},
		{name: "no header, and keys like years", data: "2001,Ann\n2002,Bo", err: none},
		{name: "no header, and a null above a date", data: "Ann,1,NULL\nBo,2,2027-01-02", err: none},
		{name: "no header, and postcodes", data: "1,Ann,SW1A 1AA\n2,Bo,10115", err: none},
		{name: "a title across the table", data: "Sales,,Printed 4 Jan\n\nid,name,sum\n1,Ann,5", want: "{'id':'1','name':'Ann','sum':'5'}"},
		{name: "captions wider than it", data: "Firm:,Acme,Month:,Jan\n\nid,sum\n1,5", want: "{'id':'1','sum':'5'}"},
		{name: "a preamble as wide", data: "Account,123\nCurrency,GBP\n\nDay,Sum\n2027-01-02,-5", want: "{'Day':'2027-01-02','Sum':'-5'}"},
		{name: "a table is no preamble", data: "region,1,2\nnorth,5,6\n\nname,a,b\nx,1,2", err: none},
		{name: "of words alone", data: "Account,Main\nCurrency,GBP\n\nDay,Sum\n2027-01-02,-5", err: two},
		{name: "with the columns mapped", config: "format: {Sum: }", data: "Account,Main\nCurrency,GBP\n\nDay,Sum\n2027-01-02,-5", want: "{'Sum':'-5'}"},
		{name: "a gap among records", data: "name,n\nAnn,1\n\nBo,none\nCy,2", want: "{'name':'Ann','n':'1'}\n{'name':'Bo','n':'none'}\n{'name':'Cy','n':'2'}"},
		{name: "separators in every record", data: "sku,text\nA1,bolt,steel,long,cheap\nA2,nut,brass,short,dear", err: two},
		{name: "a server's warning", data: "<br />\n<b>Fatal error</b>: out of memory<br />\n", err: "content is .html"},
		{name: "a page in UTF-16", data: encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "<html>\n<body>Log in</body>"), err: "content is .html"},
		{name: "a feed with a prefix", data: "<a:feed>\n</a:feed>", err: "content is .xml"},
		{name: "a cross table", data: ",1,2\nx,3,4", want: "{'column_1':'x','1':'3','2':'4'}"},
		{name: "an error in JSON", data: `{"error":"denied"}`, err: "content is JSON"},
		{name: "records in JSON", data: `[{"id":1},{"id":2}]`, err: "content is JSON"},
		{name: "an error for a mapping", file: "a.json", config: "format: {id: }", data: `{"error":{"code":401}}`, err: `none of the fields "id"`},
	})
}

func TestSeparators(t *testing.T) {
	run(t, "a.csv", []fileCase{
		{name: "decimal commas", data: "a;b\n1,5;2,5\n3,5;4", want: "{'a':'1,5','b':'2,5'}\n{'a':'3,5','b':'4'}"},
		{name: "comma in a header", data: "name;net, EUR;n\nx;1,5;2", want: "{'name':'x','net, EUR':'1,5','n':'2'}"},
		{name: "semicolons in cells", data: "id,tags\n1,a;b;c\n2,d;e;f", want: "{'id':'1','tags':'a;b;c'}\n{'id':'2','tags':'d;e;f'}"},
		{name: "short rows with lists", data: "a;b;c\n1;x|y\n2;u|v\n3;w|z", want: "{'a':'1','b':'x|y','c':null}\n{'a':'2','b':'u|v','c':null}\n{'a':'3','b':'w|z','c':null}"},
		{name: "comma in prose", data: "name;net, EUR\nx;1,5", want: "{'name':'x','net, EUR':'1,5'}"},
		{name: "two readings", data: "name;net,EUR\nx;1,5", err: "set csv_dialect_parameters.sep"},
		{name: "short rows or another separator", data: "id;net,EUR;a;b\n1;1,5\n2;2,5", err: "set csv_dialect_parameters.sep"},
		{name: "the mapping decides", config: "format: {name: }", data: "name;net,EUR\nx;1,5", want: "{'name':'x'}"},
		{name: "the name decides", file: "a.tsv", data: "a,b\tc\n1,2\t3", want: "{'a,b':'1,2','c':'3'}"},
		{name: "commas in a tsv", file: "a.tsv", data: "a,b\n1,2", want: "{'a':'1','b':'2'}"},
		{name: "set", config: "csv: {delimiter: ';'}", data: "a,b;c\n1,2;3", want: "{'a,b':'1,2','c':'3'}"},
		{name: "spelled tab", config: `csv: {sep: '\t'}`, data: "a\tb\n1\t2", want: "{'a':'1','b':'2'}"},
		{name: "long", config: "csv: {sep: '||'}", data: "a||b\n1|2||\"x||y\"", want: "{'a':'1|2','b':'x||y'}"},
		{name: "not ASCII", config: "csv: {sep: §}", data: "a§b\n©§2", want: "{'a':'©','b':'2'}"},
		{name: "white space", config: `csv: {sep: '\s+'}`, data: " a  \tb\n  x \"y z\"  \n", want: "{'a':'x','b':'y z'}"},
	})
}

func TestQuotes(t *testing.T) {
	run(t, "a.csv", []fileCase{
		{name: "escapes", data: "a,b\n\"x \"\"y\"\"\r\nz\",c:\\d\te\x01", want: `{'a':'x \'y\'\r\nz','b':'c:\\d\te\u0001'}`},
		{name: "bare", data: "a,b\n15\" screen,x\"\n\"Big\" Jim,\"y\" \n", want: `{'a':'15\' screen','b':'x\''}` + "\n" + `{'a':'\'Big\' Jim','b':'y'}`},
		{name: "never closed", data: "a,b\n1,2\n3,\"x\n4,5\n", err: "line 3: a quote opens here and is never closed"},
		{name: "never closed in the header", data: "a,\"b\n1,2\n", err: "line 1: a quote"},
		{name: "never closed in a footer", config: "csv: {skipfooter: 1}", data: "a,b\n1,\"x\n4,5\n", err: "line 2: a quote"},
		{name: "closed by the next row's", data: "a,b\n1,\"x\n2,\"y\"\n", err: "line 2: a quote opens here and is closed"},
		{name: "closed by a later row's inches", data: "id\tnote\n1\t\"Good\n2\tok\n3\t15\"\n4\tok\n", err: "line 2: a quote opens here and runs over lines"},
		{name: "in the last row", data: "id|note\n1|\"Good\n3|15\"", err: "set csv_dialect_parameters.quotechar"},
		{name: "unless quotechar is set", config: `csv: {quotechar: '"'}`, data: "id|note\n1|\"a\n3|b\"", want: `{'id':'1','note':'a\n3|b'}`},
		{name: "lines in a cell between tabs", data: "id\tnote\n1\t\"a\nb\"\n", want: `{'id':'1','note':'a\nb'}`},
		{name: "not doubled", data: "a,b\n1,\"say \"hi\" now\"\n2,x", want: "bad 2 b: text follows\n{'a':'2','b':'x'}"},
		{name: "backslashes", data: "a,b\n1,\"say \\\"hi\\\"\"", want: "bad 2 escapechar"},
		{name: "escapechar", config: `csv: {escapechar: \}`, data: "a,b\nx\\,y\\\nz,\"say \\\"hi\\\" \\\\\"", want: `{'a':'x,y\nz','b':'say \'hi\' \\'}`},
		{name: "quotechar", config: `csv: {quotechar: "'"}`, data: "a,b\n'x,y',\"z", want: `{'a':'x,y','b':'\'z'}`},
		{name: "no quotes", config: "csv: {quotechar: ''}", data: "a,b\n\"x,y\"", want: `{'a':'\'x','b':'y\''}`},
		{name: "lines count through cells", data: "a,b\n\"x\n\ny\",1\n\n1,2,3", want: `{'a':'x\n\ny','b':'1'}` + "\nbad 6 3 cells"},
		{name: "lines count in CR files", data: "a,b\r\"x\ry\",1\r1,2,3", want: `{'a':'x\ry','b':'1'}` + "\nbad 4 3 cells"},
	})
}

func TestPandasOptions(t *testing.T) {
	run(t, "a.csv", []fileCase{
		{name: "skiprows", config: "csv: {skiprows: 2}", data: "x,y\n\na,b\n1,2,3", want: "bad 4 3 cells"},
		{name: "skiprows with a sep line", config: "csv: {skiprows: 1}", data: "sep=;\na;b\n1;2", want: "{'a':'1','b':'2'}"},
		{name: "skiprows list", config: "csv: {skiprows: [3, 1]}", data: "a;\"b\nc\"\nkg;m\n1;2\n3;4\n5;6", want: `{'a':'1','b\nc':'2'}` + "\n" + `{'a':'5','b\nc':'6'}`},
		{name: "skiprows past the end", config: "csv: {skiprows: 9}", data: "a,b\n1,2", err: "skiprows"},
		{name: "many skiprows", config: "csv: {skiprows: 50000}", data: strings.Repeat("junk, junk, junk\n", 50000) + "a;b\n1;2", want: "{'a':'1','b':'2'}"},
		{name: "skipfooter", config: "csv: {skipfooter: 2}", data: "a,b\n1,2\n\ntotal,2\n\n", want: "{'a':'1','b':'2'}"},
		{name: "header", config: "csv: {header: 1}", data: "x,y\n\na,b\n1,2", want: "{'a':'1','b':'2'}"},
		{name: "header past the end", config: "csv: {header: 5}", data: "a,b\n1,2", err: "header"},
		{name: "header null", config: "csv: {header: null}", data: "1;2\n3;;5", want: "{'column_1':'1','column_2':'2'}\n{'column_1':'3','column_3':'5'}"},
		{name: "header null mapped", config: "csv: {header: null}\nformat: {0: a, column_2: b}", data: "1,2", want: "{'a':'1','b':'2'}"},
		{name: "names", config: "csv: {names: [a, b]}", data: "1,2\n3\n4,5,6", want: "{'a':'1','b':'2'}\n{'a':'3','b':null}\nbad 3 3 cells"},
		{name: "names and header", config: "csv: {names: [a, b], header: 0}", data: "x,y\n1,2", want: "{'a':'1','b':'2'}"},
		{name: "comment", config: "csv: {comment: '#'}", data: "#x,\"y\na,b\n1,\"#2\"# no, \"\n#\n3,4#5", want: "{'a':'1','b':'#2'}\n{'a':'3','b':'4'}"},
		{name: "skipinitialspace", config: "csv: {skipinitialspace: true}", data: "a,b\n1,  \"x,y\"", want: "{'a':'1','b':'x,y'}"},
		{name: "spaces kept", config: "csv: {skipinitialspace: false}", data: "a, b\n1, x", want: "{'a':'1','b':' x'}"},
		{name: "spaces in some cells are text", data: "a,b\n1, x \n2,y", want: "{'a':'1','b':' x '}\n{'a':'2','b':'y'}"},
		{name: "na_values", config: "csv: {na_values: ['-', -999]}", data: "a,b,c\n-,-999,NA", want: "{'a':null,'b':null,'c':'NA'}"},
		{name: "na_values by column", config: "csv: {na_values: {A: x, gone: y}}", data: "a,b\nx,x", want: "{'a':null,'b':'x'}"},
		{name: "default nulls", config: "csv: {keep_default_na: true}", data: "a,b,c\nNA,null,none", want: "{'a':null,'b':null,'c':'none'}"},
		{name: "no nulls", config: "csv: {keep_default_na: false}", data: "a,b\nNA,", want: "{'a':'NA','b':''}"},
		{
			name: "dtype", config: "csv: {dtype: {a: Int64, b: float, c: bool, d: str}}\ninfer_numbers: true",
			data: "a,b,c,d,e\n007,1.50,True,5,5\n1.5,1,no,,x",
			want: "{'a':7,'b':1.5,'c':true,'d':'5','e':5}\nbad 3 whole number",
		},
		{name: "infer_numbers", config: "infer_numbers: true", data: "a,b,c,d,e\n007,1.50,-2e3,+1,1.", want: "{'a':'007','b':1.50,'c':-2e3,'d':'+1','e':'1.'}"},
		{
			name: "infer_numbers with marks", config: "infer_numbers: true\ncsv: {decimal: ',', thousands: .}",
			data: "a;b;c;d\n1.234,50;1.234;1.2.3;01,5", want: "{'a':1234.50,'b':1234,'c':'1.2.3','d':'01,5'}",
		},
		{name: "subfields of a cell", config: "format: {a: {subfields: {x: }}}", data: "a,b\n\"{\"\"x\"\": 1}\",1\n,2\nno,3", want: "{'x':1}\n{}\nbad 4 a.x"},
	})
}

func TestEncodings(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	run(t, "a.csv", []fileCase{
		{name: "not UTF-8", data: "a,b\n1,2\n3,caf\xe9\n", err: "line 3: the text is not valid in its encoding"},
		{name: "not UTF-8 in the header", data: "a,caf\xe9\n1,2\n", err: "line 1: the text is not valid"},
		{name: "latin-1", config: "csv: {encoding: latin-1}", data: "a\ncaf\xe9", want: "{'a':'café'}"},
		{name: "cp1252", config: "csv: {encoding: cp1252}", data: "a\n\x80", want: "{'a':'€'}"},
		{name: "not cp1252", config: "csv: {encoding: cp1252}", data: "a\nx\n\x81", err: "line 3: the text is not valid"},
		{name: "cp850", config: "csv: {encoding: cp850}", data: encode(t, charmap.CodePage850, "a\né"), want: "{'a':'é'}"},
		{name: "shift_jis", config: "csv: {encoding: cp932}", data: encode(t, japanese.ShiftJIS, "a\n表"), want: "{'a':'表'}"},
		{name: "the mark wins", config: "csv: {encoding: latin-1}", data: "\ufeffa\né", want: "{'a':'é'}"},
		{name: "UTF-16 with no mark", data: encode(t, utf16, "a,b\n1,2")[2:], err: "encoding"},
		{name: "UTF-16 as set", config: "csv: {encoding: utf-16-le}", data: encode(t, utf16, "a,b\n1,2")[2:], want: "{'a':'1','b':'2'}"},
		{name: "UTF-16 cut off", data: encode(t, utf16, "a,b\n1,22")[:17], err: "line 2: the text is not valid"},
		{name: "half a character", data: encode(t, utf16, "a\nx") + "\x00\xd8y\x00", err: "line 2: the text is not valid"},
		{name: "a real U+FFFD", data: encode(t, utf16, "a\n\ufffd"), want: "{'a':'\ufffd'}"},
	})
}

func TestAmbiguousColumns(t *testing.T) {
	const number, date = "format: {n: {conversion: numeric}}", "format: {n: {conversion: datetime}}"
	run(t, "a.csv", []fileCase{
		{name: "point", config: number, data: "n,x\n1.234,", want: "{'n':1.234}"},
		{name: "comma", config: number, data: "n,x\n\"1,234\",\n\"1,5\",", want: "bad 2 set decimal\n{'n':1.5}"},
		{name: "point among semicolons", config: number, data: "n;x\n1.234;", want: "bad 2 set decimal"},
		{name: "point shown later", config: number, data: "n;x\n1.234;\n2.5;", want: "{'n':1.234}\n{'n':2.5}"},
		{name: "comma shown later", config: number, data: "n\tx\n1.234\t\n2,5\t", want: "bad 2 set decimal\n{'n':2.5}"},
		{name: "grouping shown later", config: number, data: "n,x\n1.234,\n1.234.567,", want: "bad 2 set decimal\n{'n':1234567}"},
		{name: "comma in another column", config: "format: {n: {conversion: numeric}, x: {conversion: numeric}}", data: "n\tx\n1.234\t2,5", want: "bad 2 set decimal"},
		{name: "inferred, with a comma shown later", config: "infer_numbers: true", data: "n;x\n1.234;1.234\n12,50;0.5\n0.125;", want: "bad 2 set decimal\n{'n':'12,50','x':0.5}\n{'n':0.125,'x':null}"},
		{
			name: "milliseconds around 1970", config: date, data: "n,x\n5097600000,\n-2678400000,\n631152000000,\n0,",
			want: "bad 2 epoch_milliseconds\nbad 3 epoch_milliseconds\n{'n':'1990-01-01T00:00:00Z'}\n{'n':'1970-01-01T00:00:00Z'}",
		},
		{name: "recent seconds and milliseconds", config: date, data: "n,x\n1700000000,\n1700000000000,", want: "{'n':'2023-11-14T22:13:20Z'}\n{'n':'2023-11-14T22:13:20Z'}"},
		{name: "decimal", config: number + "\ncsv: {decimal: ','}", data: "n;x\n1.234;\n1,234;\n1.5;", want: "{'n':1234}\n{'n':1.234}\nbad 4 decimal is"},
		{name: "thousands", config: number + "\ncsv: {thousands: ','}", data: "n;x\n1.234;\n1,234;", want: "{'n':1.234}\n{'n':1234}"},
		{
			name: "dates", config: date, data: "n\n25/12/2021\n03/04/2021\n12/25/2021\n04/04/2021",
			want: "{'n':'2021-12-25T00:00:00Z'}\nbad 3 day_first\nbad 4 other order\n{'n':'2021-04-04T00:00:00Z'}",
		},
	})
}

// The first order in a column holds for the whole file, whichever worker is
// first to see another.
func TestOrderHoldsAcrossChunks(t *testing.T) {
	const each = 30_000
	for _, c := range []struct{ conversion, first, filler, later string }{
		{"datetime", "25/12/2021", "2021-01-01", "12/25/2021"},
		{"numeric", "1.234", "1000000000", "10000000,5"},
	} {
		data := "n\tx\n" + strings.Repeat(c.filler+"\t\n", each) + c.first + "\t\n" + strings.Repeat(c.filler+"\t\n", each/2) + strings.Repeat(c.later+"\t\n", each)
		got, err := scan(t, strings.NewReader(data), options(t, "a.tsv", fmt.Sprintf("format: {n: {conversion: %s}}", c.conversion)))
		if err != nil || len(got) != each*5/2+1 {
			t.Fatalf("%s: %d records, error %v", c.conversion, len(got), err)
		}
		for i, r := range got {
			if r.Line != i+2 || (r.Bad != "") != (i > each*3/2) {
				t.Fatalf("%s: record %d is %+v", c.conversion, i, r)
			}
		}
	}
}

func TestRowsThatMayNotBeRecords(t *testing.T) {
	const head, rows, two = "id,name,kg\n", "1,Ann,5\n2,Bo,6\n", "{'id':'1','name':'Ann','kg':'5'}\n{'id':'2','name':'Bo','kg':'6'}\n"
	run(t, "a.csv", []fileCase{
		{name: "totals", data: head + rows + "Total,,11", want: two + "bad 4 skipfooter: 1"},
		{name: "before blank rows", data: head + rows + "\n,SUMME:,1.234.567\r\n,,\n\n", want: two + "bad 5 skipfooter: 1"},
		{name: "left out", config: "csv: {skipfooter: 1}", data: head + rows + "Total,,11", want: two},
		{name: "a rule counts as footer", config: "csv: {skipfooter: 1}", data: head + rows + "------\n\x1a", want: two},
		{name: "kept", config: "csv: {skipfooter: 0}", data: head + rows + "Total,,11", want: two + "{'id':'Total','name':null,'kg':'11'}"},
		{name: "a firm of that name", data: head + rows + "3,Total,11", want: two + "{'id':'3','name':'Total','kg':'11'}"},
		{name: "not last", data: head + "Total,,11\n" + rows, want: "{'id':'Total','name':null,'kg':'11'}\n" + two},
		{name: "after many blocks", data: head + strings.Repeat(rows, 40_000) + "Total,,11\n", want: strings.Repeat(two, 40_000) + "bad 80002 totals"},
		{name: "units", data: head + ",,(kg)\n" + rows, want: "bad 2 skiprows, or set header: 0\n" + two},
		{name: "units left out", config: "csv: {skiprows: [1]}", data: head + ",,(kg)\n" + rows, want: two},
		{name: "units kept", config: "csv: {header: 0}", data: head + ",,(kg)\n" + rows, want: "{'id':null,'name':null,'kg':'(kg)'}\n" + two},
		{name: "words among words", data: head + ",Cy,none\n" + rows, want: "{'id':null,'name':'Cy','kg':'none'}\n" + two},
	})
}
