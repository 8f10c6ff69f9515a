package recovery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const leftReceive = "a receive that is left"

// Each of these moves long messages into a and b, and returns as a program would, without waiting for what is left.
var longTransfers = map[string]func(ctx context.Context, c *comm.Comm, a, b []float64) error{
	"Allreduce": func(_ context.Context, c *comm.Comm, a, _ []float64) error { return comm.Allreduce(c, a, a, comm.Sum) },
	"Bcast":     func(_ context.Context, c *comm.Comm, a, _ []float64) error { return comm.Bcast(c, a, 0) },
	"Alltoall":  func(_ context.Context, c *comm.Comm, a, b []float64) error { return comm.Alltoall(c, b, a) },
	"Allgather": func(_ context.Context, c *comm.Comm, a, b []float64) error {
		return comm.Allgather(c, b[:len(b)/c.Size()], a)
	},
	"WaitAll": func(_ context.Context, c *comm.Comm, a, b []float64) error {
		sum, err := comm.Iallreduce(c, a, a, comm.Sum)
		spread, other := comm.Ibcast(c, b, 0)
		return errors.Join(err, other, comm.WaitAll(context.Background(), sum, spread))
	},
	leftReceive: func(ctx context.Context, c *comm.Comm, a, b []float64) error {
		receive, err := comm.Irecv(c, a, (c.Rank()+1)%c.Size(), 0)
		if err != nil {
			return err
		}
		if err := comm.Send(c, b, (c.Rank()+c.Size()-1)%c.Size(), 0); err != nil {
			return err
		}
		return comm.WaitAll(ctx, receive)
	},
	"a batch that is freed": func(ctx context.Context, c *comm.Comm, a, b []float64) error {
		sum, err := comm.AllreduceInit(c, a, a, comm.Sum)
		if err != nil {
			return err
		}
		spread, err := comm.BcastInit(c, b, 0)
		if err != nil {
			return errors.Join(err, sum.Free())
		}
		batch := harness.Get(comm.NewBatch(sum, spread))
		return errors.Join(batch.Run(ctx), batch.Free())
	},
	"a plan": func(ctx context.Context, c *comm.Comm, a, b []float64) error {
		part := func(rank int) file.Block {
			return file.Block{Shape: []int{c.Size() * len(a)}, Start: []int{rank % c.Size() * len(a)}, Count: []int{len(a)}}
		}
		plan, err := grid.NewPlan[float64](c, part(c.Rank()), part(c.Rank()+1))
		if err != nil {
			return err
		}
		for err == nil {
			err = plan.Run(ctx, b, a)
		}
		return errors.Join(err, plan.Free())
	},
}

// Rank 0 fails, and frees the communicator, while the others are about to send it long messages there.
// Marks: long.
func TestDeferredFreeLeavesNoSenderWaiting(t *testing.T) {
	mpitest.Config{ULFM: true}.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		a, b := make([]float64, 3<<16), make([]float64, 3<<16)
		transfers := maps.Clone(longTransfers)
		delete(transfers, "Bcast") // Its root is sent nothing.
		transfers["BcastValue"] = func(_ context.Context, c *comm.Comm, a, _ []float64) error { return comm.BcastValue(c, &a, 1) }
		transfers["Fold"] = func(_ context.Context, c *comm.Comm, a, b []float64) error {
			return comm.AllreduceFunc(c, a, b, func(x, y float64) float64 { return x + y })
		}
		for _, name := range slices.Sorted(maps.Keys(transfers)) {
			err := ulfm.Run(t.Context(), world, func(ctx context.Context, c *comm.Comm) error {
				part, err := c.Split(0, 0)
				if err != nil {
					return err
				}
				defer func() { _ = part.Free() }()
				if name != "a plan" { // That goes on until it fails.
					err = transfers[name](ctx, part, a, b)
				}
				if c.Rank() == 0 {
					return harness.ErrDiverged
				}
				for err == nil {
					err = transfers[name](ctx, part, a, b)
				}
				return err
			})
			assert.ErrorIs(t, err, harness.ErrDiverged, name)
		}
	})
}

// The library has room for only so many communicators, so those that an attempt keeps must not add up.
func TestAttemptReleasesFreedCommunicators(t *testing.T) {
	mpitest.Config{ULFM: true}.Run(t, 1, func(t *testing.T, world *comm.Comm) {
		var highest f2c.Fint
		for range 20 {
			require.NoError(t, ulfm.Run(t.Context(), world, func(_ context.Context, c *comm.Comm) error {
				for range 50 {
					part := harness.Get(c.Dup())
					highest = max(highest, harness.Get(part.Fortran()))
					harness.Must(part.Free())
				}
				return nil
			}))
		}
		assert.Less(t, highest, f2c.Fint(20), "the library reuses the integers of those that it has freed")
	})
}

// A revocation does not stop a long message that has begun to arrive. It would spoil the state that the next attempt has loaded.
// Marks: long.
func TestNothingIsWrittenAfterAnInterruption(t *testing.T) {
	for name, transfer := range longTransfers {
		t.Run(name, func(t *testing.T) {
			mpitest.Config{ULFM: true}.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				const rounds, length, loaded = 30, 3 << 18, -7
				for round := range rounds {
					state, attempts := make([]float64, 2*length), 0
					require.NoError(t, ulfm.Run(t.Context(), world, func(ctx context.Context, c *comm.Comm) (err error) {
						attempts++
						// Only a request that is left may write until the function is called again.
						if (attempts > 1) == (name == leftReceive) {
							defer copy(state, slices.Repeat([]float64{loaded}, len(state)))
						}
						if attempts > 1 {
							return nil
						}
						if c.Rank() == round%c.Size() {
							defer time.AfterFunc(time.Duration(2000+370*round)*time.Microsecond, func() { _ = ulfm.Revoke(c) }).Stop()
						}
						for err == nil {
							err = transfer(ctx, c, state[:length], state[length:])
						}
						return err
					}))
					time.Sleep(5 * time.Millisecond)
					require.NoError(t, world.Barrier())
					assert.Equal(t, -1, slices.IndexFunc(state, func(x float64) bool { return x != loaded }), "the first element that was written late in round %d", round)
				}
			})
		})
	}
}
