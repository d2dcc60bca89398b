package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

func printHeading(out io.Writer, reps int) {
	fmt.Fprintf(out, "%s, %s/%s, %d cores, medians of %d. ", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), reps)
	fmt.Fprint(out, "Ratio is the peer's wall time over runbridge's. Rows are calls in the envelope and call cases.\n\n")
	printRow(out, "Case", "Rows", "Program", "Wall s", "CPU s", "Peak MiB", "Rows/s", "Ratio", "Target")
	printRow(out, "---", "--:", "---", "--:", "--:", "--:", "--:", "--:", "---")
}

func printRow(out io.Writer, cells ...string) {
	fmt.Fprintln(out, "|", strings.Join(cells, " | "), "|")
}

// printCase prints a row for each result. A case that failed has none.
func printCase(out io.Writer, c benchCase, results []*result) {
	name, rows := c.name, fmt.Sprint(c.rows)
	if results == nil {
		printRow(out, name, rows, "**failed**", "", "", "", "", "", "")
		return
	}
	ourWall, _, _ := results[0].medians()
	for i, r := range results {
		if r.samples == nil {
			printRow(out, "", "", r.name+" (not installed)", "", "", "", "", "", "")
			continue
		}
		wall, cpu, peak := r.medians()
		var ratio, target string
		if i > 0 {
			name, rows, ratio = "", "", fmt.Sprintf("%.2f", wall/ourWall)
		}
		if r.target > 0 {
			target = verdict(wall/ourWall >= r.target, fmt.Sprintf("ratio ≥ %.2g", r.target))
		} else if i == 0 && c.maxMemory > 0 && peak > 0 {
			target = verdict(peak <= float64(c.maxMemory), fmt.Sprintf("≤ %d MiB", c.maxMemory))
		}
		printRow(out, name, rows, r.name, measured("%.3f", wall), measured("%.3f", cpu), measured("%.0f", peak),
			measured("%.0f", float64(c.rows)/wall), ratio, target)
	}
}

// medians returns seconds, seconds and MiB.
func (r *result) medians() (wall, cpu, peak float64) {
	median := func(of func(sample) float64) float64 {
		var values []float64
		for _, s := range r.samples {
			values = append(values, of(s))
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return median(func(s sample) float64 { return s.wall.Seconds() }),
		median(func(s sample) float64 { return s.cpu.Seconds() }),
		median(func(s sample) float64 { return float64(s.peak) / (1 << 20) })
}

func measured(layout string, x float64) string {
	if x == 0 {
		return ""
	}
	return fmt.Sprintf(layout, x)
}

func verdict(met bool, target string) string {
	if met {
		return target + ": met"
	}
	return target + ": **missed**"
}
