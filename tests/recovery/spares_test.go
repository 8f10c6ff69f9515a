package recovery

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// seating returns the world ranks of the last attempt in which this rank has worked.
func seating(t *testing.T, world *comm.Comm, spares int) (last []int) {
	require.NoError(t, ulfm.Config{Spares: spares}.Run(context.Background(), world, func(_ context.Context, c *comm.Comm) error {
		last = make([]int, c.Size())
		if err := c.Barrier(); err != nil {
			return err
		}
		return comm.Allgather(c, []int{world.Rank()}, last)
	}))
	return last
}

func TestSparesTakeDeadRanksNumbers(t *testing.T) {
	for faults, want := range map[string][]int{
		"rank=1 call=Barrier do=kill":                                                                   {0, 3, 2},
		"rank=0 call=Barrier do=panic; rank=3 call=Allgather do=kill":                                   {4, 1, 2},
		"rank=3 call=Split do=kill; rank=2 call=Barrier do=kill":                                        {0, 1, 4},
		"rank=0 call=Barrier do=kill; rank=2 call=Barrier nth=2 do=kill; rank=1 call=Allgather do=kill": {3, 4},
	} {
		t.Run(faults, func(t *testing.T) {
			t.Parallel()
			mpitest.Config{ULFM: true, Inject: faults}.Run(t, 5, func(t *testing.T, world *comm.Comm) {
				last := seating(t, world, 2)
				if slices.Contains(want, world.Rank()) {
					assert.Equal(t, want, last)
				} else {
					assert.Nil(t, last)
				}
			})
		})
	}
}

// Rank 0 is done at once, and rank 1 takes its time. The last spare may die meanwhile.
var hasIdleSpares = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	if harness.Arg(0) == "ulfm" && world.Rank() == 3 {
		time.AfterFunc(time.Second, harness.Die)
	}
	before, attempts := harness.ProcessorTime(), 0
	err := ulfm.Config{Spares: 2}.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		attempts++
		for i := 0; i < 25 && c.Rank() == 1; i++ {
			time.Sleep(100 * time.Millisecond)
			harness.Must(comm.Send(c, []int{}, comm.ProcNull, 0))
		}
		return map[int]error{1: harness.ErrDiverged}[c.Rank()]
	})
	fmt.Printf("rank %d: %d attempts, %v, idle: %v\n", world.Rank(), attempts, err, harness.ProcessorTime()-before < 600*time.Millisecond)
	return nil
})

func TestWaitingSpares(t *testing.T) {
	check := func(ended harness.Result, ranks int) {
		ended.Times(ranks, "rank 1: diverged").Says("rank 1: 1 attempts", "rank 2: 0 attempts.*idle: true")
	}
	settings := []string{"MPIGUARD_HANG_REPORT=1s", "MPIGUARD_CHECK=strict"}
	t.Run("plain", func(t *testing.T) {
		t.Parallel()
		check(harness.Launch(t, 4, hasIdleSpares.With("plain"), settings...).Succeeds(), 4)
	})
	t.Run("ulfm", func(t *testing.T) {
		harness.NeedULFM(t)
		t.Parallel()
		check(harness.Launch(t, 4, harness.Tolerant(hasIdleSpares.With("ulfm")), settings...).Recovers(), 3)
	})
}

func TestNumbersOfSpares(t *testing.T) {
	for _, config := range []mpitest.Config{{}, {ULFM: true}} {
		t.Run(fmt.Sprint(config.ULFM), func(t *testing.T) {
			t.Parallel()
			config.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				require.NoError(t, world.SetErrhandler(errhandler.Return))
				for _, c := range []struct {
					spares int
					class  errhandler.Class
				}{{-1, errhandler.ErrArg}, {3, errhandler.ErrArg}, {world.Rank() / 2, errhandler.ErrNotSame}} {
					assert.ErrorIs(t, ulfm.Config{Spares: c.spares}.Run(context.Background(), world, func(context.Context, *comm.Comm) error { panic("called") }), c.class)
				}
				last := seating(t, world, 2)
				assert.Equal(t, map[int][]int{0: {0}}[world.Rank()], last)
			})
		})
	}
}
