//go:build soak

package campaign

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

const soakSamples = 10

// The ranks get no flags, so the duration is a variable.
const soakVariable = "SOAK_FOR"

// usage is what a rank holds between two programs.
type usage struct{ ResidentKiB, HeapKiB, Threads, Descriptors, Goroutines int }

func measure(t *testing.T) usage {
	debug.FreeOSMemory()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var mapped, resident int
	_, err = fmt.Sscan(string(statm), &mapped, &resident)
	require.NoError(t, err)
	entries := func(dir string) int {
		list, err := os.ReadDir(dir)
		require.NoError(t, err)
		return len(list)
	}
	return usage{resident * os.Getpagesize() >> 10, int(heap.HeapAlloc >> 10), entries("/proc/self/task"), entries("/proc/self/fd"), runtime.NumGoroutine()}
}

// runProgram runs a seed's steps within the job, and then a few tasks.
func runProgram(t *testing.T, world *comm.Comm, seed uint64, dir string) {
	p := newPlan(seed, false)
	if p.slow != nil {
		return
	}
	require.NoError(t, ulfm.Run(t.Context(), world, func(ctx context.Context, c *comm.Comm) error {
		return turn{ctx: ctx, c: c, path: dir + "/soak"}.perform(p.steps)
	}), "seed %d", seed)
	_, err := tasks.Map(t.Context(), world, []int{1, 2, 3, 4}, func(_ context.Context, n int) (int, error) { return n, nil })
	require.NoError(t, err)
}

// One job runs program after program with the recorder on. What a rank holds must not grow in the second half.
func TestSoak(t *testing.T) {
	// A test binary has Go's heap profiler on, unlike a plain program. That keeps a record of each stack for good, and random programs never run out of stacks.
	runtime.MemProfileRate = 0
	duration, err := time.ParseDuration(os.Getenv(soakVariable))
	require.NoError(t, err, soakVariable)
	dir := mpitest.TempDir(t)
	require.NoError(t, os.WriteFile(dir+"/empty", nil, 0o666))
	t.Setenv("MPIGUARD_REPORT_DIR", dir)
	mpitest.Config{Timeout: duration + 2*time.Minute}.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		var samples []usage
		for seed, began := uint64(1), time.Now(); len(samples) < soakSamples; seed++ {
			runProgram(t, world, seed, dir)
			due := []bool{time.Since(began) > duration*time.Duration(len(samples)+1)/soakSamples}
			require.NoError(t, comm.Bcast(world, due, 0))
			if due[0] {
				samples = append(samples, measure(t))
				t.Logf("at seed %d: %+v", seed, samples[len(samples)-1])
			}
		}
		half, last := samples[soakSamples/2-1], samples[soakSamples-1]
		assert.LessOrEqual(t, last.ResidentKiB, half.ResidentKiB*11/10, "resident KiB")
		assert.LessOrEqual(t, last.HeapKiB, half.HeapKiB+2048, "KiB on Go's heap")
		assert.LessOrEqual(t, last.Threads, half.Threads+2, "threads")
		assert.LessOrEqual(t, last.Descriptors, half.Descriptors, "descriptors")
		assert.LessOrEqual(t, last.Goroutines, half.Goroutines+2, "goroutines")
	})
}
