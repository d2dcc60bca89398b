package records_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/internal/testenv"
)

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// scanFile returns a file's good records, and counts the bad ones.
func scanFile(t *testing.T, path, config string) (good []map[string]any, bad int) {
	t.Helper()
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	results, err := scan(t, f, options(t, path, config))
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		var record map[string]any
		if r.Bad != "" {
			bad++
		} else if err := json.Unmarshal([]byte(r.JSON), &record); err == nil {
			good = append(good, record)
		}
	}
	return good, bad
}

// emptyAsNull adjusts an expectation that has "" for an empty cell.
func emptyAsNull(record map[string]any) map[string]any {
	for name, v := range record {
		if v == "" {
			record[name] = nil
		}
	}
	return record
}

func TestCorpus(t *testing.T) {
	for _, dir := range []string{"csvkit", "frictionless-py", "phpspreadsheet"} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Corpus(t, dir), "*.expect.json"))
		if len(paths) == 0 {
			t.Errorf("%s has no expectations", dir)
		}
		for _, path := range paths {
			var want struct {
				File        string
				Config      json.RawMessage
				Records     int
				First, Last map[string]any
			}
			readJSON(t, path, &want)
			wantBad := 0
			if want.File == "defective-rows.csv" { // its last row is too long
				want.Records, want.Last, wantBad = 1, want.First, 1
			}
			if strings.HasSuffix(want.File, ".csv") {
				want.First, want.Last = emptyAsNull(want.First), emptyAsNull(want.Last)
			}
			configs := []string{string(want.Config)}
			if strings.Contains(configs[0], "skiprows") {
				configs = append(configs, "") // the titles are found unaided
			}
			for _, config := range configs {
				got, bad := scanFile(t, filepath.Join(filepath.Dir(path), want.File), config)
				if len(got) != want.Records || bad != wantBad {
					t.Fatalf("%s: %d good and %d bad records, want %d and %d", want.File, len(got), bad, want.Records, wantBad)
				}
				if diff := cmp.Diff([]any{want.First, want.Last}, []any{got[0], got[len(got)-1]}); diff != "" {
					t.Errorf("%s (-want +got):\n%s", want.File, diff)
				}
			}
		}
	}
	got, _ := scanFile(t, testenv.Corpus(t, "frictionless-py/table.tsv"), "")
	if len(got) != 3 || got[1]["name"] != "中国人" || got[2]["name"] != `\N` {
		t.Errorf("table.tsv: %v", got)
	}
}

func TestCSVSpectrum(t *testing.T) {
	dir := testenv.Corpus(t, "csv-spectrum")
	paths, _ := filepath.Glob(filepath.Join(dir, "csvs", "*.csv"))
	if len(paths) == 0 {
		t.Error("no files")
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".csv")
		want := make([]map[string]any, 1)
		if expected := filepath.Join(dir, "json", name+".json"); name == "location_coordinates" {
			readJSON(t, expected, &want[0])
			want[0]["Contact Phone Number"] = "2095257564" // upstream's JSON disagrees with its CSV
		} else {
			readJSON(t, expected, &want)
		}
		for _, record := range want {
			emptyAsNull(record)
		}
		got, bad := scanFile(t, path, "")
		if diff := cmp.Diff(want, got); diff != "" || bad > 0 {
			t.Errorf("%s: %d bad records (-want +got):\n%s", name, bad, diff)
		}
	}
}
