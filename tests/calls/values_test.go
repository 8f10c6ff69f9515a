package calls

import (
	"context"
	"encoding/gob"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

type order struct {
	Name   string
	Counts map[string]int
	Next   *order
	Due    time.Time
}

func orderOf(n int) order {
	if n%2 == 0 {
		return order{Name: strings.Repeat("x", 40_000*n)}
	}
	return order{Counts: map[string]int{"n": n}, Next: &order{Name: fmt.Sprint(n)}, Due: time.Unix(int64(n), 0).UTC()}
}

// wrapped can be encoded only if what it holds is registered.
type wrapped struct{ Content fmt.Stringer }

func init() { gob.Register(time.Second) }

func echoValue[T any](t *testing.T, c *comm.Comm, values ...T) {
	for _, v := range values {
		if c.Rank() == 0 {
			require.NoError(t, comm.SendValue(c, v, 1, 5))
			continue
		}
		got, status, err := comm.RecvValue[T](context.Background(), c, comm.AnySource, comm.AnyTag)
		require.NoError(t, err)
		assert.Equal(t, v, got)
		assert.Equal(t, []int{0, 5}, []int{status.Source, status.Tag})
	}
}

// Marks: race.
func TestValueMessages(t *testing.T) {
	for _, check := range []string{"off", "on"} {
		t.Setenv("MPIGUARD_CHECK", check)
		t.Setenv("MPIGUARD_VALUE_LIMIT", " 0.5 m ")
		harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
			echoValue(t, world, orderOf(1), orderOf(0), orderOf(4), orderOf(3), orderOf(0))
			echoValue(t, world, 7, 0, -1)
			echoValue(t, world, harness.Sequence(20_000, func(i int) int { return i }))
			echoValue(t, world, wrapped{time.Hour}, wrapped{}, wrapped{time.Minute})
			echoValue(t, world, new(0), nil, new(3))
			assert.ErrorIs(t, comm.SendValue(world, func() {}, 0, 0), errhandler.ErrType)

			if world.Rank() == 0 {
				harness.Must(comm.Send(world, []float64{1, 2}, 1, 0))
				harness.Must(comm.Send(world, []byte{}, 1, 0))
				harness.Must(comm.SendValue(world, "text", 1, 0))
				harness.Must(comm.SendValue(world, orderOf(20), 1, 0))
			} else {
				for _, class := range []errhandler.Class{errhandler.ErrType, errhandler.ErrType, errhandler.ErrType, errhandler.ErrValueTooLarge} {
					assert.ErrorIs(t, harness.Third(comm.RecvValue[order](context.Background(), world, 0, 0)), class)
				}
			}
			echoValue(t, world, orderOf(1))

			c, heard := harness.Listen(world)
			brief, cancel := context.WithTimeout(context.Background(), 30*time.Millisecond)
			defer cancel()
			assert.Equal(t, context.DeadlineExceeded, harness.Third(comm.RecvValue[int](brief, c, comm.AnySource, 0)))
			assert.Empty(t, *heard)
			assert.NoError(t, harness.Third(comm.RecvValue[int](context.Background(), c, comm.ProcNull, 0)))
			require.NoError(t, c.Free())
		})
	}
}

// Marks: race.
func TestValueCollectives(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, c *comm.Comm) {
		rank, root := c.Rank(), c.Size()-1
		all, v := harness.Sequence(c.Size(), orderOf), order{Name: "old", Counts: map[string]int{"old": 1}}
		if rank == root {
			v = orderOf(1)
		}
		require.NoError(t, comm.BcastValue(c, &v, root))
		assert.Equal(t, orderOf(1), v, "nothing old shows through")
		assert.Equal(t, all, harness.Get(comm.AllgatherValue(c, all[rank])))
		assert.Equal(t, all[rank], harness.Get(comm.ScatterValue(c, all[:len(all)*harness.Truth[int](rank == root)], root)))
		got := harness.Get(comm.GatherValue(c, all[rank], root))
		if rank == root {
			assert.Equal(t, all, got)
		} else {
			assert.Nil(t, got)
		}

		boxes := make([]wrapped, c.Size())
		boxes[root].Content = time.January
		for i, err := range []error{
			comm.BcastValue(c, &boxes[rank], root), harness.Second(comm.AllgatherValue(c, boxes[rank])), harness.Second(comm.GatherValue(c, boxes[rank], 0)), harness.Second(comm.ScatterValue(c, boxes, 0)),
		} {
			assert.ErrorIs(t, err, errhandler.ErrType, "case %d", i)
		}
		assert.ErrorIs(t, harness.Second(comm.ScatterValue(c, all[1:], root)), errhandler.ErrCount)
		if c.Size() > 1 && rank == root {
			assert.ErrorIs(t, comm.BcastValue(c, new(""), 0), errhandler.ErrType)
		} else if c.Size() > 1 {
			assert.ErrorIs(t, comm.BcastValue(c, new(5), 0), errhandler.ErrType, "one rank cannot decode it")
		}
	})
}

// Marks: race.
func TestValuesArriveAsTheyLeft(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, cells := range []int{1, 100_001} {
			value := harness.ExactOf(cells)
			value.Notify = t.Fail
			sent := make(chan error)
			for dest := range world.Size() {
				go func() { sent <- comm.SendValue(world, value, dest, 0) }()
			}
			for range world.Size() {
				got, _, err := comm.RecvValue[*harness.Exact](context.Background(), world, comm.AnySource, 0)
				require.NoError(t, err)
				harness.RequireExact(t, cells, got)
			}
			for range world.Size() {
				require.NoError(t, <-sent)
			}
			require.NoError(t, comm.SendValue(world, value, comm.ProcNull, 0))
			require.ErrorIs(t, comm.SendValue(world, value, 3, 0), errhandler.ErrRank)
			for _, got := range harness.Get(comm.AllgatherValue(world, value)) {
				harness.RequireExact(t, cells, got)
			}
			var variable harness.Exact
			if world.Rank() == 1 {
				variable = *value
				variable.Self = &variable
			}
			require.NoError(t, comm.BcastValue(world, &variable, 1))
			variable.Notify = nil
			harness.RequireExact(t, cells, &variable)
		}
		assert.Regexp(t, `field Hook: .*mpi:"-"`, harness.Second(comm.AllgatherValue(world, struct{ Hook func() }{})))
	})
}

var awaitsValue = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return nil
	}
	return harness.Third(comm.RecvValue[int](ctx, world, 0, 3)) // at: listener
})

var broadcastsTooMuch = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	return comm.BcastValue(world, new(orderOf(2)), 0)
}, mpi.WithParam("value_limit", "64KiB"))

// Marks: race.
func TestValuesInReports(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, awaitsValue).Exits(3).Says(`RecvValue from 0, tag 3 on "world".*` + harness.Place("listener"))
	harness.Launch(t, 3, broadcastsTooMuch).Exits(1).Times(1, `value_limit allows 65536`)
}
