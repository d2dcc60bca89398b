package main

import (
	"maps"
	"slices"
	"time"
)

// A benchCase is one piece of work, and the programs that race to do it.
type benchCase struct {
	name  string
	scale float64 // the case's rows, or calls, for each of the -rows flag; 0 if the workload fixes them
	optIn bool    // runs only when -cases is given
	workload
	// The first is runbridge.
	entrants  []entrant
	maxMemory int // the target in MiB, if there is one
}

// A workload is an input file and what is to be done with it.
type workload struct {
	rows      int
	columns   columns
	encoding  encoding
	noMapping bool
	state     stateMode
	deletes   bool
}

type stateMode int

const (
	stateless stateMode = iota
	firstLoad
	secondDay
)

// An entrant is a program, and how many times as fast as it runbridge should be.
type entrant struct {
	name   string
	setUp  func(*trial) (*runner, error)
	target float64
}

func (e entrant) by(target float64) entrant {
	e.target = target
	return e
}

var (
	ours       = entrant{name: "runbridge", setUp: publishToFile}
	oursNoDiff = entrant{name: "runbridge, no state", setUp: publishStateless}
	duck       = entrant{name: "DuckDB", setUp: duckDB}
	plain      = entrant{name: "plain Go", setUp: plainGo}
	rowLoop    = entrant{name: "excelize row loop", setUp: excelizeLoop}
	bareClient = entrant{name: "bare client", setUp: sendReadyMade("client")}
)

func allCases() []benchCase {
	csv := workload{columns: export, encoding: asCSV}
	in := func(e encoding) workload { return workload{columns: export, encoding: e} }
	of := func(cols columns) workload { return workload{columns: cols, encoding: asCSV} }
	keeping := func(mode stateMode, deletes bool) workload {
		return workload{columns: export, encoding: asCSV, state: mode, deletes: deletes}
	}
	race := func(entrants ...entrant) []entrant { return entrants }
	oursAs := func(setUp func(*trial) (*runner, error)) entrant { return entrant{name: ours.name, setUp: setUp} }
	envelopes := func(size int) []entrant {
		return race(oursAs(parseEnvelope(size)), entrant{"encoding/json", unmarshalEnvelope(size), 2})
	}

	cases := []benchCase{
		{name: "csv", scale: 1, workload: csv, entrants: race(ours, duck.by(2), plain), maxMemory: 64},
		{name: "csv-10x", scale: 10, workload: csv, entrants: race(ours, duck.by(2)), maxMemory: 64, optIn: true},
		{name: "day-2", scale: 1, workload: keeping(secondDay, false), entrants: race(ours, duck.by(2)), maxMemory: 128},
		{name: "first-load", scale: 1, workload: keeping(firstLoad, false), entrants: race(ours, oursNoDiff.by(1/3.5)), maxMemory: 192},
		{name: "jsonl", scale: 1, workload: in(asJSONLines), entrants: race(ours, duck.by(2), plain), maxMemory: 64},
		{name: "json", scale: 1, workload: in(asJSON), entrants: race(ours, plain.by(8)), maxMemory: 64},
		{name: "xlsx", scale: 0.1, workload: in(asXLSX), entrants: race(ours, rowLoop.by(1/1.25)), maxMemory: 300},
		{name: "envelope-1KB", scale: 0.05, entrants: envelopes(1e3)},
		{name: "envelope-1MB", scale: 0.0001, entrants: envelopes(1e6)},
		{name: "pubsub-sink", scale: 1, workload: csv, entrants: race(oursAs(sendReadyMade("sink")), bareClient.by(0.8))},
		{name: "pubsub-file", scale: 1, workload: csv, entrants: race(oursAs(publishToTopic(0)), bareClient.by(0.8))},
		{name: "pubsub-stall", scale: 1, workload: csv, entrants: race(oursAs(publishToTopic(3 * time.Second)))},

		{name: "shape/200-columns", scale: 0.2, workload: of(wide()), entrants: race(ours, duck)},
		{name: "shape/semicolons-crlf", scale: 1, workload: in(asSemicolon), entrants: race(ours, duck)},
		{name: "shape/long-text", scale: 0.1, workload: of(longText), entrants: race(ours, duck)},
		{name: "shape/non-ascii", scale: 1, workload: of(nonASCII), entrants: race(ours, duck)},
		{name: "shape/nested-json", scale: 0.5, workload: workload{columns: nested, encoding: asJSONLines}, entrants: race(ours, duck)},
		{name: "shape/no-mapping", scale: 1, workload: workload{columns: export.unmapped(), encoding: asCSV, noMapping: true}, entrants: race(ours, duck)},
		{name: "shape/gzip", scale: 1, workload: in(asGzip), entrants: race(ours, duck)},
		{name: "shape/utf-16", scale: 0.5, workload: in(asUTF16), entrants: race(ours, duck)},
		{name: "shape/atom", scale: 0.1, workload: in(asAtom), entrants: race(ours)},
		{name: "shape/deletes", scale: 1, workload: keeping(secondDay, true), entrants: race(ours, duck)},
		{name: "shape/ten-rows", workload: workload{rows: 10, columns: export, encoding: asCSV}, entrants: race(ours, duck, plain)},

		{name: "call/format", scale: 0.2, workload: csv, entrants: race(oursAs(applyMapping))},
		{name: "call/handler", scale: 0.05, entrants: race(oursAs(serveHandler))},
		{name: "call/jobenv", scale: 0.02, entrants: race(oursAs(roundTripEnv))},

		{name: "convert/timezone", scale: 1, workload: of(thrice(inZone())), entrants: race(ours)},
	}
	for _, name := range slices.Sorted(maps.Keys(conversions)) {
		cases = append(cases, benchCase{name: "convert/" + name, scale: 1, workload: of(thrice(conversions[name])), entrants: race(ours, duck)})
	}
	return cases
}
