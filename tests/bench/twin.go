package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/mpi"
)

var (
	chosenRows = flag.String("rows", "", "with -twin, a regular expression for the rows to measure; such a run is not kept")
	duration   = flag.Duration("for", 30*time.Second, "with -twin, how long jobs go on alternating")
	sampleTime = flag.Duration("sample", usualSample, "with -twin, about how long a sample lasts; on a busy machine, fewer short ones are disturbed")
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

// usualSample is long enough to have its share of the wake-ups of Go's monitor thread and of our poller.
const usualSample = 10 * time.Millisecond

// times is how often a sample repeats the work. It goes by a guess of the time, which is the same for all programs.
func (r twinRow) times() int {
	guess := time.Duration(600 + r.bytes/8)
	if r.work == "solver" {
		guess = 50 * time.Microsecond
	}
	return max(int(*sampleTime/guess), 4)
}

// twinTimes holds one library's samples, in seconds, by twinKey.
type twinTimes struct {
	Library string
	// Build is the checksum of the executable that was measured.
	Build   uint32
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
	pattern := matching("rows", *chosenRows)
	rows := slices.DeleteFunc(twinRows(), func(r twinRow) bool { return !pattern.MatchString(r.name) })
	if len(rows) == 0 {
		panic(fmt.Sprintf("-rows %q matches none of the rows, which have names like %q", *chosenRows, twinRows()[0].name))
	}
	line := scratch + "/line"
	samples := max(int(400*time.Millisecond/max(*sampleTime, 2*time.Millisecond))/len(rows), 3)
	args := []string{line, strconv.Itoa(samples)}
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
	// What scripts/with-mpi sets for crowded tests would keep Open MPI from binding ranks to cores, and make MPICH yield them.
	launcher := []string{
		"env", "-u", "LD_PRELOAD", "-u", "OMPI_MCA_rmaps_base_oversubscribe", "-u", "PRTE_MCA_rmaps_default_mapping_policy",
		os.Getenv("MPITEST_LAUNCHER"), "-n", "2",
	}
	times := twinTimes{Samples: figures{}}
	began := time.Now()
	for job := 0; job == 0 || job%len(programs) != 0 || time.Since(began) < *duration; job++ {
		program := programs[job%len(programs)]
		must(os.WriteFile(line, make([]byte, 8), 0o600))
		times.collect(rows, program, run(slices.Concat(launcher, commands[program], args)...))
	}
	library := mpi.Library()
	major, _, _ := strings.Cut(library.Version, ".")
	times.Library = library.Vendor + " " + major
	fmt.Printf("%s %s\n\n%s\n", library.Vendor, library.Version, times.details(rows, programs))
	if *chosenRows == "" && *sampleTime == usualSample {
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

// keep stores these times beside the executable, and returns those of every library. Runs of one build add up, since each may see only one mode.
func (t twinTimes) keep() (all []twinTimes) {
	prefix := filepath.Dir(get(os.Executable())) + "/twin "
	own := prefix + t.Library + ".json"
	t.Build = crc32.ChecksumIEEE(get(os.ReadFile(get(os.Executable()))))
	if earlier := readTimes(own); earlier.Build == t.Build {
		for key, samples := range earlier.Samples {
			t.Samples[key] = append(t.Samples[key], samples...)
		}
	}
	must(os.WriteFile(own, get(json.Marshal(t)), 0o666))
	for _, path := range get(filepath.Glob(prefix + "*.json")) {
		all = append(all, readTimes(path))
	}
	return all
}

// readTimes gives no samples if there is no such file.
func readTimes(path string) (t twinTimes) {
	data, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		must(errors.Join(err, json.Unmarshal(data, &t)))
	}
	return t
}
