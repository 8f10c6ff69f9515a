package main

import (
	"bytes"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/comm"
)

const ours = "mpiguard"

type contenders map[string]func()

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func filled(n int) []byte { return bytes.Repeat([]byte{7}, n) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func timed(fn func()) float64 {
	began := time.Now()
	fn()
	return time.Since(began).Seconds()
}

// emit passes a figure to the driver.
func emit(c *comm.Comm, value float64, format string, args ...any) {
	if c.Rank() == 0 {
		fmt.Printf("%s = %g\n", fmt.Sprintf(format, args...), value)
	}
}

// race runs the contenders in turn, in rotating order, so that noise hits all
// alike. Each does so many operations in a round.
func race(c *comm.Comm, work string, rounds, operations int, all contenders) {
	names, seconds := slices.Sorted(maps.Keys(all)), map[string][]float64{}
	for round := -1; round < rounds; round++ {
		for i := range names {
			name := names[(round+1+i)%len(names)]
			must(c.Barrier())
			took := timed(all[name])
			if round >= 0 {
				seconds[name] = append(seconds[name], took/float64(operations))
			}
		}
	}
	for _, name := range names {
		emit(c, median(seconds[name]), "%s: %s", work, name)
		for _, other := range names {
			ratios := slices.Clone(seconds[name])
			for i := range ratios {
				ratios[i] /= seconds[other][i]
			}
			emit(c, median(ratios), "%s: %s/%s", work, name, other)
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	all[ours]()
	runtime.ReadMemStats(&after)
	emit(c, float64((after.Mallocs-before.Mallocs)/uint64(operations)), "%s: allocations", work)
	emit(c, float64(after.TotalAlloc-before.TotalAlloc)/kib, "%s: KiB", work)
}
