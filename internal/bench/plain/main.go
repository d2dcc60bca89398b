// Plain maps the benchmark's export the way a first Go program would: with
// encoding/csv and encoding/json, and a map for each record.
//
//	plain IN OUT
package main

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

type record = map[string]any

var readers = map[string]func(io.Reader, func(record) error) error{
	".csv":   readCSV,
	".jsonl": func(r io.Reader, emit func(record) error) error { return readValues(json.NewDecoder(r), emit) },
	".json":  readDocument,
}

func main() {
	if len(os.Args) != 3 || readers[filepath.Ext(os.Args[1])] == nil {
		log.Fatal("usage: plain IN.{csv,jsonl,json} OUT")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	defer out.Close()

	var batch []record
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		defer func() { batch = batch[:0] }()
		return json.NewEncoder(out).Encode(record{"rows": batch})
	}
	err = readers[filepath.Ext(from)](bufio.NewReaderSize(in, 1<<16), func(r record) error {
		mapped, err := convert(r)
		if batch = append(batch, mapped); err != nil || len(batch) < 100 {
			return err
		}
		return flush()
	})
	return errors.Join(err, flush(), out.Close())
}

func convert(r record) (record, error) {
	var errs []error
	text := func(name string) string {
		s, _ := r[name].(string)
		return s
	}
	number := func(name string) float64 {
		n, ok := r[name].(float64)
		if !ok {
			var err error
			if n, err = strconv.ParseFloat(text(name), 64); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
		return n
	}
	joined, err := time.Parse(time.DateTime, text("Joined"))
	mapped := record{
		"id":       r["Account"],
		"given":    r["Given"],
		"family":   r["Family"],
		"mail":     strings.ToLower(text("Mail")),
		"joined":   joined.Format(time.RFC3339),
		"balance":  number("Balance"),
		"location": record{"type": "Point", "coordinates": []float64{number("Lon"), number("Lat")}},
		"remark":   r["Remark"],
		"plan":     r["Plan"],
	}
	return mapped, errors.Join(append(errs, err)...)
}

func readCSV(r io.Reader, emit func(record) error) error {
	rows := csv.NewReader(r)
	header, err := rows.Read()
	rows.ReuseRecord = true
	for err == nil {
		var row []string
		if row, err = rows.Read(); err == nil {
			rec := make(record, len(header))
			for i, name := range header {
				rec[name] = row[i]
			}
			err = emit(rec)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readDocument reads the first array in the document.
func readDocument(r io.Reader, emit func(record) error) error {
	dec := json.NewDecoder(r)
	for {
		token, err := dec.Token()
		if err != nil {
			return err
		}
		if token == json.Delim('[') {
			return readValues(dec, emit)
		}
	}
}

func readValues(dec *json.Decoder, emit func(record) error) error {
	for dec.More() {
		var rec record
		if err := dec.Decode(&rec); err != nil {
			return err
		}
		if err := emit(rec); err != nil {
			return err
		}
	}
	return nil
}
