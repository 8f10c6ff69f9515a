package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/mpi"
)

var (
	chosenRows = flag.String("rows", "", "with -twin, a regular expression for the rows to measure; such a run is not kept")
	duration   = flag.Duration("for", 30*time.Second, "with -twin, how long jobs go on alternating")
	variant    = flag.String("variant", "", "with -twin, a further command to race, such as \"env NAME=VALUE build/bench\" or another build")
	farFrom    = flag.Duration("far", 250*time.Nanosecond, "with -twin, the round trip of a cache line from which two cores count as far apart")
)

// The programs that take turns, beside ours.
const plainC, threadedC, variantOfOurs = "C", "C with threads", "variant"

var modes = []string{"near", "far"}

// twinRow is a work of twin/twin.c at one size.
type twinRow struct {
	name, work string
	bytes      int
}

func twinRows() (rows []twinRow) {
	works := [][2]string{{"Ping-pong", "pingpong"}, {"Exchange", "exchange"}, {"Allreduce", "allreduce"}, {"Alltoall", "alltoall"}}
	for _, work := range works {
		for _, bytes := range []int{8, 64 * kib, mib, 16 * mib} {
			if bytes > 8 || work[1] != "alltoall" {
				rows = append(rows, twinRow{work[0] + ", " + sizeName(bytes), work[1], bytes})
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b twinRow) int { return min(a.bytes, 9) - min(b.bytes, 9) })
	return append(rows, twinRow{"A solver's step", "solver", 8})
}

// times makes a sample last for about 10 ms, so that it has its share of garbage collection and of Go's monitor thread.
func (r twinRow) times() int {
	if r.work == "solver" {
		return 100
	}
	return max(80*mib/(r.bytes+5*kib), 4)
}

// twinTimes holds one library's samples, in seconds, by twinKey.
type twinTimes struct {
	Library string
	Samples figures
}

func twinKey(r twinRow, mode, program string) string { return r.name + ": " + mode + ": " + program }

func modeOf(roundTrip float64) string {
	switch {
	case roundTrip < farFrom.Seconds():
		return "near"
	case roundTrip < 10*farFrom.Seconds():
		return "far"
	}
	return "on one core"
}

// compareWithTwin lets whole jobs of each program take turns. All have the same launcher and environment.
func compareWithTwin(scratch string) {
	pattern, err := regexp.Compile("(?i)" + *chosenRows)
	if err != nil {
		log.Panicf("-rows: %v", err)
	}
	rows := slices.DeleteFunc(twinRows(), func(r twinRow) bool { return !pattern.MatchString(r.name) })
	if len(rows) == 0 {
		log.Panicf("-rows %q matches none of the rows, which have names like %q", *chosenRows, twinRows()[0].name)
	}
	line := scratch + "/line"
	args := []string{line, strconv.Itoa(max(40/len(rows), 3))}
	for _, r := range rows {
		args = append(args, r.work, strconv.Itoa(r.bytes), strconv.Itoa(r.times()))
	}
	compile(scratch+"/twin", "tests/bench/twin/twin.c")
	programs := []string{plainC, threadedC, ours}
	commands := map[string][]string{
		plainC: {scratch + "/twin", "single"}, threadedC: {scratch + "/twin", "multiple"}, ours: {get(os.Executable()), "-part", "twin"},
	}
	if *variant != "" {
		programs, commands[variantOfOurs] = append(programs, variantOfOurs), append(strings.Fields(*variant), "-part", "twin")
	}
	times := twinTimes{Samples: figures{}}
	for began := time.Now(); len(times.Samples) == 0 || time.Since(began) < *duration; {
		for _, program := range programs {
			must(os.WriteFile(line, make([]byte, 8), 0o600))
			times.collect(rows, program, launch(2, slices.Concat(commands[program], args)...))
		}
	}
	library := mpi.Library()
	major, _, _ := strings.Cut(library.Version, ".")
	times.Library = library.Vendor + " " + major
	fmt.Printf("%s %s\n\n%s\n", library.Vendor, library.Version, times.details(rows, programs))
	if *chosenRows == "" {
		fmt.Print(ratioTables(times.keep()))
	}
}

// collect takes the samples at whose start and end the machine was in the same mode.
func (t twinTimes) collect(rows []twinRow, program, output string) {
	for line := range strings.Lines(output) {
		var work string
		var bytes int
		var seconds, before, after float64
		if _, err := fmt.Sscanf(strings.Trim(line, "\x00"), "sample %s %d %g %g %g", &work, &bytes, &seconds, &before, &after); err != nil {
			continue
		}
		t.Samples[modeOf(after)] = append(t.Samples[modeOf(after)], after)
		if modeOf(before) == modeOf(after) {
			row := rows[slices.IndexFunc(rows, func(r twinRow) bool { return r.work == work && r.bytes == bytes })]
			key := twinKey(row, modeOf(after), program)
			t.Samples[key] = append(t.Samples[key], seconds)
		}
	}
}

// keep stores these times beside the executable, and returns the last of every library.
func (t twinTimes) keep() (all []twinTimes) {
	prefix := filepath.Dir(get(os.Executable())) + "/twin "
	must(os.WriteFile(prefix+t.Library+".json", get(json.Marshal(t)), 0o666))
	for _, path := range get(filepath.Glob(prefix + "*.json")) {
		var kept twinTimes
		must(json.Unmarshal(get(os.ReadFile(path)), &kept))
		all = append(all, kept)
	}
	return all
}
