package records_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/andybalholm/brotli"
	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/records"
	"github.com/runbridge/runbridge/recordpub/reader"
)

func compress(t testing.TB, ext, data string) string {
	t.Helper()
	var buf bytes.Buffer
	var w io.WriteCloser
	switch ext {
	case ".gz":
		w = gzip.NewWriter(&buf)
	case ".br":
		w = brotli.NewWriterLevel(&buf, 1)
	default:
		w, _ = zstd.NewWriter(&buf)
	}
	if _, err := io.WriteString(w, data); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return buf.String()
}

var compressions = []string{".gz", ".zst", ".br"}

func TestFormatsAndCompression(t *testing.T) {
	const table, want = "a,b\n1,2\n", "{'a':'1','b':'2'}"
	gz := func(s string) string { return compress(t, ".gz", s) }
	cases := []fileCase{
		{name: "already unzipped", file: "a.csv.gz", data: table, want: want},
		{name: "zipped unannounced", file: "a.csv", data: gz(table), want: want},
		{name: "zipped twice", file: "a.csv.gz", data: gz(gz(table)), want: want},
		{name: "zipped thrice", file: "a.csv.gz", data: gz(gz(gz(table))), err: "limit"},
		{name: "joined members", file: "a.csv.gz", data: gz(table[:4]) + gz(table[4:]), want: want},
		{name: "no name, table", data: "[a],b\n1,2", want: "{'[a]':'1','b':'2'}"},
		{name: "no name, array", data: ` [{"a":"1","b":"2"}]`, want: want},
		{name: "no name, lines", data: `{"a":"1","b":"2"}` + "\n", want: want},
		{name: "a date for an extension", file: "in.d/export.2027-01-02", data: table, want: want},
		{name: "unknown extension", file: "a.parquet", data: table, err: "unknown format"},
		{name: "an error page", file: "a.csv", data: "<!DOCTYPE html>\n<p>a,b", err: ".html"},
		{name: "a workbook with no reader", file: "a.csv", data: "PK\x03\x04", err: "recordpub/xlsx"},
	}
	for _, ext := range compressions {
		whole := compress(t, ext, table)
		cases = append(cases,
			fileCase{name: ext, file: "A.CSV" + strings.ToUpper(ext), data: whole, want: want},
			fileCase{name: ext + " alone", file: "a" + ext, data: whole, want: want},
			fileCase{name: ext + " and garbage", file: "a.csv" + ext, data: whole + "garbage, garbage", err: "the file is"})
		for n := 4; n < len(whole); n++ {
			cases = append(cases, fileCase{name: ext + " cut off", file: "a.csv" + ext, data: whole[:n], err: "the file is"})
		}
	}
	run(t, "", cases)

	opts := options(t, "a.csv", "")
	opts.ContentEncoding = "br"
	fileCase{data: compress(t, ".br", table), want: want}.check(t, opts)
}

func TestEmptyFiles(t *testing.T) {
	for _, name := range []string{"", "a.csv", "a.json", "a.jsonl", "a.csv.gz", "a.csv.br"} {
		for _, data := range []string{"", "\ufeff", " \r\n\n", compress(t, ".gz", "")} {
			if name == "a.csv.br" && data != "" {
				continue
			}
			if _, err := scan(t, strings.NewReader(data), options(t, name, "")); !errors.Is(err, records.ErrEmpty) {
				t.Errorf("%q with %q: got %v, want ErrEmpty", name, data, err)
			}
		}
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestLimits(t *testing.T) {
	for _, c := range []struct{ name, start, rest, want string }{
		{"a.csv", "a,b\n1,2\n3,4\n5,\"", "x\n", "line 4: a record is larger than 32 MiB"},
		{"a.csv", "", "x", "line 1: a record is larger"},
		{"a.jsonl", "{}\n{\"a\":\"", "x", "line 2: a record is larger"},
		{"a.json", `{"rows":[`, `{"a":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"},`, "top_level_attribute"},
	} {
		rest := &endless{text: strings.Repeat(c.rest, 1<<12)}
		_, err := scan(t, io.MultiReader(strings.NewReader(c.start), rest), options(t, c.name, ""))
		if err == nil || !strings.Contains(err.Error(), c.want) || !permanent.Is(err) || rest.read > 33<<20 {
			t.Errorf("%s: after %d bytes got %v, want %q", c.name, rest.read, err, c.want)
		}
	}

	bomb := io.MultiReader(strings.NewReader(compress(t, ".zst", "[")), &endless{text: compress(t, ".zst", strings.Repeat(" ", 8<<20))})
	opts := options(t, "a.raw", "")
	opts.Readers = map[string]reader.Func{"raw": func(_ context.Context, r io.Reader, _ *reader.Options, _ reader.Output) error {
		_, err := io.Copy(io.Discard, r)
		return err
	}}
	if _, err := scan(t, bomb, opts); err == nil || !strings.Contains(err.Error(), "expands") || !permanent.Is(err) {
		t.Errorf("a bomb gave %v", err)
	}
}

// Short rows under a wide header make records far larger than the file.
func TestChunksStaySmall(t *testing.T) {
	var header []string
	for i := range 500 {
		header = append(header, fmt.Sprint("a long column name ", i))
	}
	n := 0
	data := strings.Join(header, ",") + "\n" + strings.Repeat("x\n", 1000)
	err := records.Scan(t.Context(), strings.NewReader(data), nil, nil, func(c *records.Chunk, _ *struct{}) error {
		if size := c.Len() * len(c.Record(0)); size > 3<<20 || c.Line(0) != n+2 {
			t.Errorf("after %d records, a chunk of %d bytes from line %d", n, size, c.Line(0))
		}
		n += c.Len()
		return nil
	})
	if err != nil || n != 1000 {
		t.Errorf("%d records, error %v", n, err)
	}
}

func numbered(n int) string {
	var b strings.Builder
	b.WriteString("id,n\n")
	for i := range n {
		fmt.Fprintf(&b, "\"row\n%d\",%d.%d%s\n", i, i%1000, i*7%1100, map[int]string{0: "x", 1: ",extra"}[i%97])
	}
	return b.String()
}

func TestSameWhateverTheCoresAndReads(t *testing.T) {
	records.SetBlockSize(t, 256)
	data, opts := numbered(3000), options(t, "a.csv", "format: {id: , n: {conversion: numeric}}")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want, err := scan(t, strings.NewReader(data), opts)
	if err != nil || len(want) != 3000 {
		t.Fatalf("%d records, error %v", len(want), err)
	}
	if first := (result{2, `{"id":"row\n0"}`, `n: "0.0x" is not a number; in a table, na_values lists the texts that mean null`}); want[0] != first || want[1].JSON != "" {
		t.Errorf("the bad records are %+v", want[:2])
	}
	runtime.GOMAXPROCS(8)
	for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		got, err := scan(t, wrap(strings.NewReader(data)), opts)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("error %v, difference:\n%s", err, diff)
		}
	}
}

func TestSourceErrorsAreNotPermanent(t *testing.T) {
	swallow := func(_ context.Context, r io.Reader, _ *reader.Options, _ reader.Output) error {
		if _, err := io.ReadAll(r); err != nil {
			return errors.New("not a valid file")
		}
		return nil
	}
	lazy := func(context.Context, io.Reader, *reader.Options, reader.Output) error { return nil }
	files := map[string]string{"a.csv": numbered(50), "a.json": `[{"a":1}]`, "a.jsonl": "{}\n", "a.swallow": "x", "a.lazy": numbered(9000)}
	for _, ext := range compressions {
		files["a.csv"+ext] = compress(t, ext, numbered(50))
	}
	for name, data := range files {
		opts := options(t, name, "")
		opts.Readers = map[string]reader.Func{".swallow": swallow, ".lazy": lazy}
		for _, cause := range []error{errors.New("checksum"), io.ErrUnexpectedEOF, fmt.Errorf("reset: %w", io.EOF)} {
			for _, n := range []int{0, len(data) / 2, len(data)} {
				_, err := scan(t, io.MultiReader(strings.NewReader(data[:n]), iotest.ErrReader(cause)), opts)
				if !errors.Is(err, cause) || permanent.Is(err) {
					t.Errorf("%s failing with %q after %d bytes: got %v", name, cause, n, err)
				}
			}
		}
	}
}

func TestStopping(t *testing.T) {
	start := func(ctx context.Context, work func(*records.Chunk, *int), emit func(*records.Chunk, *int) error) error {
		return records.Scan(ctx, &endless{text: strings.Repeat("{}\n", 1000)}, nil, work, emit)
	}
	calls, stop := 0, errors.New("stop")
	err := start(t.Context(), nil, func(*records.Chunk, *int) error { calls++; return stop })
	if err != stop || calls != 1 { //nolint:errorlint // it must come back as it is
		t.Errorf("after %d calls of emit: %v", calls, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	if err := start(ctx, nil, func(*records.Chunk, *int) error { cancel(); return nil }); !errors.Is(err, context.Canceled) || permanent.Is(err) {
		t.Errorf("cancelled: %v", err)
	}

	defer func() {
		if v := recover(); !strings.Contains(fmt.Sprint(v), "boom") {
			t.Errorf("recovered %v", v)
		}
	}()
	_ = start(t.Context(), func(*records.Chunk, *int) { panic("boom") }, nil)
}

// sheet is a plug-in for lines of cells, each a letter for its kind and a value.
func sheet(_ context.Context, r io.Reader, _ *reader.Options, out reader.Output) error {
	data, err := io.ReadAll(r)
	kinds := map[byte]reader.Kind{'t': reader.Text, 'n': reader.Number, 'b': reader.Bool, 'd': reader.Date, 'e': reader.Error}
	for i, line := range strings.Split(string(data), "\n") {
		var cells []reader.Cell
		for _, cell := range strings.Fields(line) {
			cells = append(cells, reader.Cell{Kind: kinds[cell[0]], Value: cell[1:]})
		}
		switch {
		case err != nil:
		case line == "!":
			err = out.Bad(i+1, "f", "unreadable")
		case line == "fail":
			err = errors.New("not a sheet")
		case line == "disk":
			err = &fs.PathError{Op: "write", Err: errors.New("no space")}
		case strings.HasPrefix(line, "{"):
			err = out.Object(i+1, []byte(line))
		case cells != nil:
			err = out.Row(i+1, cells)
		}
	}
	return err
}

func TestPlugins(t *testing.T) {
	gap := strings.Repeat(" -", 1000)
	cases := []fileCase{
		{name: "kinds", data: "tTitle\n\nta tb tc td te\nn1.50 btrue d2021-03-04 - t7", want: "{'a':1.50,'b':true,'c':'2021-03-04','d':null,'e':'7'}"},
		{name: "totals", data: "ta tb\ntx n1\ntTotal n1\n", want: "{'a':'x','b':1}\nbad 3 totals"},
		{name: "a rule as footer", config: "csv: {skipfooter: 1}", data: "ta tb\nt--- t---\ntx n1\nt--- t---", want: "{'a':'x','b':1}"},
		{name: "right of the header", data: "ta tb\nn1 n2\nn3 - tx", want: "{'a':1,'b':2}\n{'a':3,'b':null,'column_3':'x'}"},
		{name: "late and wide", data: "ta\n" + strings.Repeat("n1\n", 150) + "n2 - n3", want: strings.Repeat("{'a':1}\n", 150) + "{'a':2,'column_3':3}"},
		{
			name: "far apart", config: "infer_numbers: true",
			data: "ta" + gap + " tb\nn1" + gap + " n2\nn3" + gap[:600] + " t4\nn5" + gap + " -" + gap + " n6\nn7",
			want: "{'a':1,'b':2}\n{'a':3,'column_302':4,'b':null}\n{'a':5,'b':null,'column_2003':6}\n{'a':7,'b':null}",
		},
		{name: "error cells", config: "format: {a: }", data: "ta tb\nn1 e#REF!\ne#N/A", want: "{'a':1}\nbad 3 #N/A"},
		{name: "error cells as nulls", config: "csv: {na_values: '#N/A'}", data: "ta tb\nn1 e#N/A", want: "{'a':1,'b':null}"},
		{name: "false cells", data: "ta\nn0x1\nbyes\nt\xff", want: "bad 2 a number\nbad 3 true or false\nbad 4 UTF-8"},
		{name: "skipping", config: "csv: {skiprows: 2, header: 1, skipfooter: 2}", data: "tx ty\n\ntu tv\nta tb\nn1 n2\n\nttotal", want: "{'a':1,'b':2}"},
		{name: "names", config: "csv: {names: [a, b], dtype: {b: str}}", data: "n1 n2\nn3 n4 n5", want: "{'a':1,'b':'2'}\nbad 2 3 cells"},
		{name: "dates beat input_format", config: "format: {a: {conversion: {type: datetime, input_format: '%d/%m/%Y'}}}", data: "ta\nd2021-03-04", want: "{'a':'2021-03-04T00:00:00Z'}"},
		{name: "objects", data: "{\"a\": 1}\n!\n{oops", want: "{'a':1}\nbad 2 f: unreadable\nbad 3 invalid JSON"},
		{name: "nothing", data: "\n"},
		{name: "no cells", data: "-", err: "empty"},
		{name: "failure", data: "ta\nn1\nfail", err: "not a sheet"},
	}
	read := func(t *testing.T, config string) *records.Options {
		opts := options(t, "a.SHEET.gz", config)
		opts.Readers = map[string]reader.Func{".sheet": sheet}
		return opts
	}
	for _, size := range []int{1 << 17, 1} {
		records.SetBlockSize(t, size)
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) { c.check(t, read(t, c.config)) })
		}
	}
	if _, err := scan(t, strings.NewReader("disk"), read(t, "")); err == nil || permanent.Is(err) {
		t.Errorf("a full disk gave %v", err)
	}
}
