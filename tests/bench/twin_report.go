package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// fewestSamples is more than one job gives of a row in the whole table.
const fewestSamples = 4

// of returns the median time, or NaN if the machine was too seldom in that mode.
func (t twinTimes) of(r twinRow, mode, program string) float64 {
	if samples := t.Samples[twinKey(r, mode, program)]; len(samples) >= fewestSamples {
		return median(samples)
	}
	return math.NaN()
}

func (t twinTimes) ratio(r twinRow, mode, program, against string) float64 {
	return t.of(r, mode, program) / t.of(r, mode, against)
}

func figure(value float64) string {
	if math.IsNaN(value) {
		return "–"
	}
	return fmt.Sprintf("%.2f", value)
}

func markdown(lines [][]string) string {
	var text strings.Builder
	for i, cells := range lines {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "%s|\n", strings.Repeat("|---", len(cells)))
		}
	}
	return text.String()
}

// details gives one library's times, and how many samples each has.
func (t twinTimes) details(rows []twinRow, programs []string) string {
	lines := [][]string{slices.Concat([]string{"µs (samples)", "Mode"}, programs, []string{"× " + plainC, "× " + threadedC})}
	for _, r := range rows {
		for _, mode := range modes {
			cells := []string{r.name, mode}
			for _, program := range programs {
				cells = append(cells, fmt.Sprintf("%.4g (%d)", 1e6*t.of(r, mode, program), len(t.Samples[twinKey(r, mode, program)])))
			}
			if !math.IsNaN(t.of(r, mode, ours)) {
				lines = append(lines, append(cells, figure(t.ratio(r, mode, ours, plainC)), figure(t.ratio(r, mode, ours, threadedC))))
			}
		}
	}
	var trips []string
	for _, mode := range modes {
		if count := len(t.Samples[mode]); count > 0 {
			trips = append(trips, fmt.Sprintf("%.0f ns %s (%d times)", 1e9*t.Samples.of("%s", mode), mode, count))
		}
	}
	return markdown(lines) + "\nA cache line's round trip took " + strings.Join(trips, ", and ") + ".\n"
}

// ratioTables gives the first two tables of docs/speed.md.
func ratioTables(libraries []twinTimes) string {
	short := slices.DeleteFunc(twinRows(), func(r twinRow) bool { return r.bytes > 8 || r.work == "solver" })
	return ratioTable(libraries, twinRows(), "mpiguard ÷ C, near / far", ours, plainC) + "\n" +
		ratioTable(libraries, short, "mpiguard ÷ C with threads", ours, threadedC) + "\n" +
		ratioTable(libraries, twinRows(), "C with threads ÷ C", threadedC, plainC)
}

// ratioTable has a column for each library, and the worst ratio in bold.
func ratioTable(libraries []twinTimes, rows []twinRow, title, program, against string) string {
	lines, worst := [][]string{{title}}, 0.0
	for _, t := range libraries {
		lines[0] = append(lines[0], t.Library)
	}
	for _, r := range rows {
		cells := []string{r.name}
		for _, t := range libraries {
			var both []string
			for _, mode := range modes {
				ratio := t.ratio(r, mode, program, against)
				both = append(both, figure(ratio))
				if ratio > worst {
					worst = ratio
				}
			}
			cells = append(cells, strings.Join(both, " / "))
		}
		lines = append(lines, cells)
	}
	return strings.ReplaceAll(markdown(lines), " "+figure(worst)+" ", " **"+figure(worst)+"** ")
}
