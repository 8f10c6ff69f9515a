package calls

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// disagreements are collectives in which rank 1, for which odd is 1, differs.
// With small messages, all of them complete.
var disagreements = map[string]struct {
	call    func(c *comm.Comm, odd int) error
	verdict string
}{
	"root": {func(c *comm.Comm, odd int) error { return comm.Bcast(c, []int{1}, odd) }, "root is 0 on rank 0; 1 on rank 1"},
	"operation": {func(c *comm.Comm, odd int) error {
		return comm.Allreduce(c, []int{1}, []int{0}, []comm.Op{comm.Sum, comm.Max}[odd])
	}, "operation is Sum on rank 0; Max on rank 1"},
	"type": {func(c *comm.Comm, odd int) error {
		if odd == 1 {
			return comm.Bcast(c, []float64{1}, 0)
		}
		return comm.Bcast(c, []int64{1}, 0)
	}, "type is int64 on rank 0; float64 on rank 1"},
	"count": {func(c *comm.Comm, odd int) error { return comm.Bcast(c, make([]int, 1+odd), 0) }, "count is 1 on rank 0; 2 on rank 1"},
	"kind": {func(c *comm.Comm, odd int) error {
		if odd == 1 {
			return comm.Reduce(c, []int{1}, nil, comm.Sum, 0)
		}
		return comm.Bcast(c, []int{1}, 0)
	}, "call is .*Bcast on rank 0"},
	"counts of a v form": {func(c *comm.Comm, odd int) error {
		return comm.Gatherv(c, make([]int, 1), make([]int, 3), []int{1, 2}, 0)
	}, "count is 1 on rank 1, which sends; 2 on rank 0"},
}

var disagrees = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := harness.Get(world.Dup())
	harness.Must(errors.Join(c.SetName("mesh"), c.SetErrhandler(errhandler.Return)))
	if d, known := disagreements[harness.Arg(0)]; known {
		_ = d.call(c, world.Rank())
	} else if world.Rank() == 0 {
		harness.Must(comm.Bcast(c, []int{1}, 0))
	}
	if harness.Arg(1) == "freed" {
		return c.Free()
	}
	return nil
})

func TestDisagreementEndsTheJob(t *testing.T) {
	for _, args := range [][]string{
		{"root", "freed"}, {"operation", "leaked"}, {"type", "freed"}, {"count", "leaked"}, {"kind", "freed"}, {"counts of a v form", "freed"}, {"extra", "freed"},
	} {
		t.Run(fmt.Sprint(args), func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, disagrees.With(args...)).Exits(1).Times(1, `mpiguard: rank \d .*ranks disagree on "mesh".*check=on`)
		})
	}
}

func TestCheckFindsTheCall(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "on")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, name := range slices.Sorted(maps.Keys(disagreements)) {
			err := disagreements[name].call(world, world.Rank())
			assert.ErrorIs(t, err, errhandler.ErrNotSame, name)
			assert.Regexp(t, disagreements[name].verdict, err)
		}
		checkReductions(t, world)

		c, cell := harness.Get(world.Dup()), []int{1}
		request := harness.Get(comm.Iallreduce(c, cell, cell, []comm.Op{comm.Sum, comm.Max}[world.Rank()]))
		assert.ErrorIs(t, harness.Second(request.Wait(context.Background())), errhandler.ErrNotSame)
		require.NoError(t, c.Free())
	})
}

func TestCheckOfMessages(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "on")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		other, floats := 1-world.Rank(), make([]float64, 4)
		for _, receive := range []func() error{
			func() error { return harness.Second(comm.Recv(world, floats, comm.AnySource, comm.AnyTag)) },
			func() error { return harness.Third(comm.RecvAlloc[float64](world, other, 0)) },
			func() error {
				return harness.Second(harness.Get(comm.Irecv(world, floats, other, 0)).Wait(context.Background()))
			},
		} {
			require.NoError(t, comm.Send(world, []int64{1}, other, 0))
			err := receive()
			assert.ErrorIs(t, err, errhandler.ErrType)
			assert.Regexp(t, "int64.*float64", err)
		}

		// Equal bytes of different types, completed out of order, are fine.
		first, last := harness.Get(comm.Irecv(world, []int64{0}, other, 1)), harness.Get(comm.Irecv(world, floats[:2], other, 1))
		for _, err := range []error{
			harness.Second(comm.Irecv(world, floats[1:], other, 2)), harness.Second(comm.Isend(world, floats, other, 2)),
			comm.Send(world, floats, other, 2), comm.Bcast(world, floats, 0),
		} {
			assert.ErrorIs(t, err, errhandler.ErrBuffer)
		}
		sends := []*comm.Request{harness.Get(comm.Isend(world, []int64{0}, other, 1)), harness.Get(comm.Isend(world, floats[3:], other, 1)), harness.Get(comm.Isend(world, floats[3:], comm.ProcNull, 1))}
		require.NoError(t, comm.WaitAll(context.Background(), append(sends, last, first)...))
		require.NoError(t, comm.Bcast(world, floats, 0))
	})
}

// Among many pending receives, labels take another way on some libraries. Cancelled receives leave theirs waiting.
//
// Marks: short.
func TestCheckOfManyPendingMessages(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "on")
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		const posted, sent, mistyped = 1000, 800, 700
		next, previous := (world.Rank()+1)%3, (world.Rank()+2)%3
		for _, source := range []int{previous, comm.AnySource} {
			cells, receives := make([]int64, posted), make([]*comm.Request, posted)
			for i := range receives {
				receives[i] = harness.Get(comm.Irecv(world, cells[i:i+1], source, i))
			}
			require.NoError(t, world.Barrier())
			for i := range sent {
				if i == mistyped {
					require.NoError(t, comm.Send(world, []float64{1}, next, i))
				} else {
					require.NoError(t, comm.Send(world, []int64{int64(i)}, next, i))
				}
			}
			for i, r := range receives[:sent] {
				_, err := r.Wait(context.Background())
				if i == mistyped {
					assert.ErrorIs(t, err, errhandler.ErrType)
				} else {
					require.NoError(t, err)
					assert.EqualValues(t, i, cells[i])
				}
			}
			for _, r := range receives[sent:] {
				require.NoError(t, r.Cancel())
			}
			require.NoError(t, comm.WaitAll(context.Background(), receives[sent:]...))
			require.NoError(t, world.Barrier())
		}
	})
}
