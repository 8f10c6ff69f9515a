package tests

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestACancelledTaskIsNotJournalled(t *testing.T) {
	t.Parallel()
	for ranks := 1; ranks <= 2; ranks++ {
		harness.OnRanks(t, ranks, func(t *testing.T, world *comm.Comm) {
			opts := []tasks.Option{tasks.WithJournal(harness.SharedDir(t, world) + "/journal"), tasks.WithKey("square")}
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			results, err := tasks.Map(ctx, world, harness.UpTo(4), func(ctx context.Context, n int) (int, error) {
				if n == 2 {
					cancel()
					return -1, nil
				}
				return harness.Square(ctx, n)
			}, opts...)
			assert.ErrorIs(t, err, context.Canceled)
			resumed := harness.Get(tasks.Map(context.Background(), world, harness.UpTo(4), harness.Square, opts...))
			if world.Rank() == 0 {
				assert.Equal(t, tasks.Result[int]{Err: context.Canceled, Rank: ranks - 1, Tries: 1}, results[2])
				assert.Equal(t, squares(4), valuesOf(t, resumed))
			}
		})
	}
}

// ignoresItsTimeout has task 0 run until the second of three Maps is over.
var ignoresItsTimeout = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	var running atomic.Int32
	release := make(chan struct{})
	fn := func(ctx context.Context, n int) (int, error) {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			fmt.Println("side by side")
		}
		<-release
		return harness.Square(ctx, n)
	}
	for round, opts := range [][]tasks.Option{{tasks.WithTimeout(300 * time.Millisecond)}, nil} {
		for i, r := range harness.Get(tasks.Map(ctx, world, harness.UpTo(3), fn, opts...)) {
			fmt.Printf("round %d, task %d: late %t, no rank %t, tries %d.\n", round, i, errors.Is(r.Err, context.DeadlineExceeded), errors.Is(r.Err, errhandler.ErrBusy), r.Tries)
		}
	}
	close(release)
	for running.Load() > 0 {
		time.Sleep(time.Millisecond)
	}
	results, err := tasks.Map(ctx, world, harness.UpTo(3), fn, tasks.WithTimeout(time.Hour))
	printResults(results)
	return err
})

func TestATaskThatIgnoresItsTimeoutKeepsItsRank(t *testing.T) {
	t.Parallel()
	for ranks := 1; ranks <= 2; ranks++ {
		harness.Launch(t, ranks, ignoresItsTimeout).Succeeds().Times(0, "side by side").Says("round 0, task 0: late true").Times(5, "no rank true, tries 0").
			Times(1, "tasks: task 0 is still running").Says("tasks: task 0 of an earlier Map is still running").Times(3, "right true")
	}
}

func TestLongResultsAreNotCopiedAbout(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		const bytes = 8 << 20
		journal := tasks.WithJournal(harness.SharedDir(t, world) + "/journal")
		fn := func(context.Context, int) ([]float64, error) { return make([]float64, bytes/8), nil }
		for range 2 { // The second has them from the journal.
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			results := harness.Get(tasks.Map(context.Background(), world, harness.UpTo(2), fn, journal))
			runtime.ReadMemStats(&after)
			if world.Rank() == 0 {
				assert.Len(t, results[1].Value, bytes/8)
				assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(3*2*bytes))
			}
		}
	})
}
