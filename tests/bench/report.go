package main

import (
	"fmt"
	"math"
	"strings"
)

// of returns a figure's median over the jobs, or NaN if it was not measured.
func (f figures) of(format string, args ...any) float64 {
	if values := f[fmt.Sprintf(format, args...)]; len(values) > 0 {
		return median(values)
	}
	return math.NaN()
}

func sizeName(bytes int) string {
	switch {
	case bytes >= mib:
		return fmt.Sprint(bytes/mib, " MiB")
	case bytes >= kib:
		return fmt.Sprint(bytes/kib, " KiB")
	}
	return fmt.Sprint(bytes, " B")
}

func (f figures) table() string {
	var text strings.Builder
	text.WriteString("| Work | Measure | Target | Value |\n|---|---|---|---|\n")
	row := func(work, measure, target string, value float64) {
		if !math.IsNaN(value) {
			fmt.Fprintf(&text, "| %s | %s | %s | %.2f |\n", work, measure, target, value)
		}
	}
	allocations := 0.0
	for _, r := range []struct{ work, key, toCgo, toC string }{
		{"Ping-pong, 8 B", "pingpong 8", "1.15", ""}, {"Ping-pong, 1 KiB", "pingpong 1024", "1.15", ""}, {"Allreduce, 8 B", "allreduce 8", "1.15", ""},
		{"Halo, 8 of 1 KiB", "halo", "", "1.10"}, {"Put and Flush, 8 B", "put", "1.15", ""},
	} {
		row(r.work, "× bare cgo", r.toCgo, f.of("%s: %s/cgo", r.key, ours))
		row(r.work, "× C", r.toC, f.of("%s: %s/C", r.key, ours))
		allocations += f.of("%s: allocations", r.key)
	}
	row("All of the above", "allocations", "0", allocations)
	for _, r := range []struct{ work, key, toC, allocations string }{
		{"4 Irecv, 4 Isend of 1 KiB, WaitAll", "exchange 4", "2.2", "8"}, {"Irecv, Isend of 8 B, WaitAll", "exchange 1", "2.2", "2"},
		{"WaitAny over 2,000 requests", "waitany", "1.5", "1"}, {"Iallreduce of 8 B, Wait", "iallreduce", "1.4", "1"},
		{"Alltoallv, 128 B a rank", "alltoallv", "1.35", "0"}, {"Sendrecv, 1 KiB", "sendrecv", "1.35", "0"}, {"Allgather, 8 B", "allgather", "1.35", "0"},
	} {
		row(r.work, "× C", r.toC, f.of("%s: %s/C", r.key, ours))
		row(r.work, "bare cgo × C", "", f.of("%s: cgo/C", r.key))
		row(r.work, "allocations", r.allocations, f.of("%s: allocations", r.key))
	}
	for _, h := range halos() {
		row(h.String(), "× C", "0.9", f.of("%v: %s/C", h, ours))
		row(h.String(), "allocations", "0", f.of("%v: allocations", h))
	}
	for _, axis := range transposedAxes {
		row(transposeName(axis), "× C", "1.0", f.of("%s: %s/C", transposeName(axis), ours))
		row(transposeName(axis), "allocations", "0", f.of("%s: allocations", transposeName(axis)))
	}
	for _, side := range fieldSides {
		row(fmt.Sprintf("A 7-point sweep of %d³ through Row", side), "× Data", "1.2", f.of("sweep %d: %s/Data", side, ours))
	}
	row("Ping-pong, 1,000 structs", "× the same bytes", "1.05", f.of("structs: %s/bytes", ours))
	for _, kind := range termKinds {
		row("ExactSum.Add, a million "+kind.name, "× a plain loop", "2", f.of("add %s: %s/plain", kind.name, ours))
	}
	for _, length := range productLengths {
		row(fmt.Sprintf("A new ExactSum of %d products", length), "× a plain loop", "", f.of("products %d: %s/plain", length, ours))
	}
	row("ExactSum.Add, one term at a time", "ns", "", 1e9*f.of("add singly: %s", ours))
	row("ExactSum.Allreduce", "× Allreduce of 8 B", "4", f.of("exact sum: %s/plain", ours))
	row("ExactSum.Allreduce", "allocations", "0", f.of("exact sum: allocations"))
	row("MinLoc", "× C", "1.5", f.of("minloc: %s/C", ours))
	row("Ping-pong, a small value", "× mpi4py", "below 1", f.of("value: %s/C", ours)/f.of("value: mpi4py/C"))
	row("A value with 100 MiB of floats", "× Send", "3", f.of("long value: %s/Send", ours))
	row("Max of floats, 8 B", "× Sum", "1.15", f.of("max 8: %s/Sum", ours))
	row("Max of floats, 1 MiB", "× C", "1.25", f.of("max %d: %s/C", mib, ours))
	row("check=on, 100,000 requests", "× 10,000", "about 10", f.of("requests 100000")/f.of("requests 10000"))
	row("check=on, 10,000 communicators", "× 1,000", "about 10", f.of("communicators 10000")/f.of("communicators 1000"))
	row("WriteAtAll, 64 MiB", "× C", "1.05", f.of("write: %s/C", ours))
	row("WriteAtAll, 64 MiB", "KiB allocated", "", f.of("write: KiB"))
	row("Init and Finalize", "× a C job", "1.10", f.of("init"))
	row("Idle poller", "% of a core", "1", f.of("idle"))
	row("Poller, in the 8 B ping-pong", "% added", "2", f.of("stalls")-f.of("no poller stalls"))
	row("Notify, slowest of 10", "ms", "100", f.of("notify"))
	row("Pool, 16 empty tasks", "× errgroup", "1.00", f.of("pool 16: %s/errgroup", ours))
	row("Pool, 256 empty tasks", "× errgroup", "1.00", f.of("pool 256: %s/errgroup", ours))
	row("check=on, heat at 1024", "× check=off", "1.10", f.of("check"))
	row("check=strict, heat at 1024", "× check=off", "1.5", f.of("strict"))
	row("Recorder, heat at 1024", "× without", "1.01", f.of("recorder"))
	row("Recorder, 8 B ping-pong", "× without", "1.25", f.of("recorded pingpong 8: %s/C", ours)/f.of("unrecorded pingpong 8: %s/C", ours))
	for _, work := range foreignWork {
		added := func(prefix string) float64 {
			return 1e9 * (f.of("%sforeign %s: %s", prefix, work.name, ours) - f.of("%sforeign %s: C", prefix, work.name))
		}
		row("From C: "+work.name, "ns added to a call", "20", added(""))
		row("From C: "+work.name, "the same, recorded", "", added("recorded "))
	}
	row("Checkpoint, 256 MiB", "× write and sync", "1.25", f.of("save 256: %s/plain", ours))
	row("Checkpoint, 256 MiB", "× 26 MiB", "about 10", f.of("save 256: %s", ours)/f.of("save 26: %s", ours))
	row("Checkpoint, 256 MiB", "KiB allocated", "", f.of("save 256: KiB"))
	row("Checkpoint, a Field of 256 MiB", "× write and sync", "1.5", f.of("save field: %s/plain", ours))
	row("Checkpoint, a Field of 256 MiB", "KiB allocated", "", f.of("save field: KiB"))
	for _, kind := range []string{"array", "field"} {
		row("Series, 128 MiB a rank in one "+kind, "the pause of Save, × a copy", "1.5", f.of("series %s: pause", kind))
		row("Series, 128 MiB a rank in one "+kind, "the first pause, × a copy", "", f.of("series %s: first pause", kind))
		row("Series, 128 MiB a rank in one "+kind, "until it is on two hosts, × a copy", "", f.of("series %s: completion", kind))
		row("Series, 128 MiB a rank in one "+kind, "Load from the hosts, × a copy", "3", f.of("series %s: load", kind))
		row("Series, 128 MiB a rank in one "+kind, "s that a Save takes from a busy core", "", f.of("series %s: taken", kind))
		row("Series, 128 MiB a rank in one "+kind, "s of work left after 2 s beside it", "", f.of("series %s: left", kind))
	}
	row("Heat, saving every 5 s", "% added by a plain Save", "", f.of("heat -checkpoint"))
	row("Heat, saving every 5 s", "% added by a series", "", f.of("heat -series"))
	row("tasks.Map, empty tasks", "a second", "20000", f.of("map"))
	row("tasks.Map, empty tasks", "a second, with a journal", "20000", f.of("map with a journal"))
	row("tasks.Map, empty tasks", "× mpi4py.futures, in time", "below 1", f.of("futures")/f.of("map"))
	row("From a kill to the next step, shrinking", "s", "1", f.of("recovery with 0 spares"))
	row("From a kill to the next step, with a spare", "s", "1", f.of("recovery with 1 spares"))
	row("From a kill to the next step, under mpiguard run", "s", "3 and a start", f.of("restart"))
	return text.String()
}
