package tests

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func valuesOf(t require.TestingT, results []tasks.Result[int]) (values []int) {
	for _, r := range results {
		require.NoError(t, r.Err)
		values = append(values, r.Value)
	}
	return values
}

func squares(n int) []int { return harness.Sequence(n, func(i int) int { return i * i }) }

// Marks: logic.
func TestMapKeepsEachFailureToItsTask(t *testing.T) {
	t.Setenv("MPIGUARD_VALUE_LIMIT", "4KiB")
	t.Setenv("MPIGUARD_CHECK", "strict")
	for _, ranks := range []int{1, 3} {
		mpitest.Run(t, ranks, func(t *testing.T, world *comm.Comm) {
			inputs := []string{"fine", "error", "panic", "goexit", "slow", "nil", "long", strings.Repeat("x", 5000), "fine"}
			results, err := tasks.Map(context.Background(), world, inputs[:len(inputs)*harness.Truth[int](world.Rank() == 0)], func(ctx context.Context, in string) (*string, error) {
				switch in {
				case "error":
					return nil, harness.Second(os.Open("/no/such/file"))
				case "panic":
					panic("a bad input") // at: task
				case "goexit":
					runtime.Goexit()
				case "slow":
					<-ctx.Done()
				case "nil":
					return nil, nil
				case "long":
					return new(strings.Repeat("x", 5000)), nil
				}
				return new(fmt.Sprint(world.Rank())), nil
			}, tasks.WithTimeout(time.Second))
			require.NoError(t, err)
			if world.Rank() != 0 {
				assert.Nil(t, results)
				return
			}
			for _, r := range results {
				assert.Equal(t, []bool{true, true}, []bool{r.Tries == 1, (r.Rank == 0) == (ranks == 1)})
			}
			assert.Equal(t, fmt.Sprint(results[0].Rank, results[8].Rank), *results[0].Value+" "+*results[8].Value)
			assert.ErrorIs(t, results[1].Err, fs.ErrNotExist)
			assert.Regexp(t, `panic: a bad input\n.*`+harness.Place("task"), results[2].Err)
			assert.ErrorContains(t, results[3].Err, "Goexit")
			assert.ErrorIs(t, results[4].Err, context.DeadlineExceeded)
			assert.Equal(t, tasks.Result[*string]{Rank: results[5].Rank, Tries: 1}, results[5])
			for _, r := range results[6:8] {
				assert.Equal(t, ranks > 1, errors.Is(r.Err, errhandler.ErrValueTooLarge))
			}
		})
	}
}

// Marks: logic.
func TestMapInOrderAndCancelled(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		for _, n := range []int{0, 1, 300} {
			assert.True(t, slices.Equal(squares(n*harness.Truth[int](world.Rank() == 0)), valuesOf(t, harness.Get(tasks.Map(context.Background(), world, harness.UpTo(n), harness.Square)))))
		}
		assert.ErrorIs(t, harness.Second(tasks.Map(context.Background(), world, harness.UpTo(1), harness.Square, tasks.WithRetries(-1))), errhandler.ErrArg)
		assert.ErrorIs(t, harness.Second(tasks.Map(context.Background(), world, nil, func(context.Context, int) (struct{ F func() }, error) { panic("never") })), errhandler.ErrType)

		// The tasks from 5 on return a part of their work when the context ends, which it does on one rank alone.
		for _, canceller := range []int{0, world.Size() - 1} {
			ctx, cancel := context.WithCancel(context.Background())
			if world.Rank() == canceller {
				time.AfterFunc(time.Second, cancel)
			}
			results, err := tasks.Map(ctx, world, harness.UpTo(20), func(ctx context.Context, n int) (int, error) {
				if n >= 5 {
					<-ctx.Done()
				}
				return harness.Square(ctx, n)
			})
			assert.ErrorIs(t, err, context.Canceled)
			cancel()
			if world.Rank() == 0 {
				assert.Equal(t, squares(5), valuesOf(t, results[:5]))
				assert.ErrorIs(t, results[5].Err, context.Canceled)
				assert.Equal(t, tasks.Result[int]{Err: context.Canceled, Rank: -1}, results[19])
			}
		}
	})
}

// Marks: long, logic, race.
func TestMapSurvivesItsWorkers(t *testing.T) {
	t.Parallel()
	mpitest.Config{ULFM: true, Inject: "rank=1 call=SendValue do=kill"}.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, retried := range []int{1, 0} { // The second starts without rank 1.
			results := harness.Get(tasks.Map(context.Background(), world, harness.UpTo(50), harness.Square))
			if world.Rank() == 0 {
				assert.Equal(t, squares(50), valuesOf(t, results))
				assert.Len(t, slices.DeleteFunc(results, func(r tasks.Result[int]) bool { return r.Tries == 1 && r.Rank == 2 }), retried)
			}
		}
	})
}

var hasAPoisonousInput = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	results, err := tasks.Map(ctx, world, harness.UpTo(30), func(ctx context.Context, n int) (int, error) {
		if n == 7 {
			harness.Die()
		}
		return harness.Square(ctx, n)
	}, tasks.WithRetries(harness.Get(strconv.Atoi(harness.Arg(0)))))
	for i, r := range results {
		fmt.Println("result", r.Value == i*i, r.Tries, errors.Is(r.Err, errhandler.ErrProcFailed))
	}
	return err
})

func TestOneInputCannotKillAll(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 4, harness.Tolerant(hasAPoisonousInput.With("1"))).Recovers().Times(29, "result true 1 false").Says("result false 2 true")
	harness.Launch(t, 3, hasAPoisonousInput.With("9").Flagged(harness.ULFMForAll...), "MPIGUARD_PEERS=off").Recovers().Times(29, "result true 1 false").Says("result false 2 true")
	harness.Launch(t, 3, harness.Tolerant(hasAPoisonousInput.With("0")), "MPIGUARD_INJECT=rank=0 call=RecvValue nth=3 do=kill").Fails().Times(0, "result true")
}

var hasALongTask = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return harness.Second(tasks.Map(ctx, world, []time.Duration{0, 5500 * time.Millisecond}, func(_ context.Context, d time.Duration) (bool, error) {
		time.Sleep(d)
		return true, nil
	}, tasks.WithTimeout(time.Minute)))
})

// Marks: long, logic.
func TestMapShowsProgress(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, hasALongTask, "MPIGUARD_HANG_TIMEOUT=2s").Succeeds().Times(1, `tasks: 1 of 2 done \(0 failed\)`)
}
