package tests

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

// boxed can be encoded only if what it holds is registered.
type boxed struct{ Content fmt.Stringer }

func init() { gob.Register(time.Second) }

func echoValue[T any](t *testing.T, c *comm.Comm, values ...T) {
	for _, v := range values {
		if c.Rank() == 0 {
			require.NoError(t, comm.SendValue(c, v, 1, 5))
			continue
		}
		got, status, err := comm.RecvValue[T](background, c, comm.AnySource, comm.AnyTag)
		require.NoError(t, err)
		assert.Equal(t, v, got)
		assert.Equal(t, []int{0, 5}, []int{status.Source, status.Tag})
	}
}

func TestValueMessages(t *testing.T) {
	for _, check := range []string{"off", "on"} {
		t.Setenv("MPIGUARD_CHECK", check)
		t.Setenv("MPIGUARD_VALUE_LIMIT", " 0.5 m ")
		onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
			echoValue(t, world, orderOf(1), orderOf(0), orderOf(4), orderOf(3), orderOf(0))
			echoValue(t, world, 7, 0, -1)
			echoValue(t, world, boxed{time.Hour}, boxed{}, boxed{time.Minute})
			echoValue(t, world, new(0), nil, new(3))
			assert.ErrorIs(t, comm.SendValue(world, func() {}, 0, 0), errhandler.ErrType)

			if world.Rank() == 0 {
				must(comm.Send(world, []float64{1, 2}, 1, 0))
				must(comm.Send(world, []byte{}, 1, 0))
				must(comm.SendValue(world, "text", 1, 0))
				must(comm.SendValue(world, orderOf(20), 1, 0))
			} else {
				for _, class := range []errhandler.Class{errhandler.ErrType, errhandler.ErrType, errhandler.ErrType, errhandler.ErrValueTooLarge} {
					assert.ErrorIs(t, third(comm.RecvValue[order](background, world, 0, 0)), class)
				}
			}
			echoValue(t, world, orderOf(1))

			c, heard := listen(world)
			brief, cancel := context.WithTimeout(background, 30*time.Millisecond)
			defer cancel()
			assert.Equal(t, context.DeadlineExceeded, third(comm.RecvValue[int](brief, c, comm.AnySource, 0)))
			assert.Empty(t, *heard)
			assert.NoError(t, third(comm.RecvValue[int](background, c, comm.ProcNull, 0)))
			require.NoError(t, c.Free())
		})
	}
}

func TestValueCollectives(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, c *comm.Comm) {
		rank, root := c.Rank(), c.Size()-1
		all, v := sequence(c.Size(), orderOf), order{Name: "old", Counts: map[string]int{"old": 1}}
		if rank == root {
			v = orderOf(1)
		}
		require.NoError(t, comm.BcastValue(c, &v, root))
		assert.Equal(t, orderOf(1), v, "nothing old shows through")
		assert.Equal(t, all, get(comm.AllgatherValue(c, all[rank])))
		assert.Equal(t, all[rank], get(comm.ScatterValue(c, all[:len(all)*truth[int](rank == root)], root)))
		if got := get(comm.GatherValue(c, all[rank], root)); rank == root {
			assert.Equal(t, all, got)
		} else {
			assert.Nil(t, got)
		}

		boxes := make([]boxed, c.Size())
		boxes[root].Content = time.January
		for i, err := range []error{
			comm.BcastValue(c, &boxes[rank], root), second(comm.AllgatherValue(c, boxes[rank])), second(comm.GatherValue(c, boxes[rank], 0)), second(comm.ScatterValue(c, boxes, 0)),
		} {
			assert.ErrorIs(t, err, errhandler.ErrType, "case %d", i)
		}
		assert.ErrorIs(t, second(comm.ScatterValue(c, all[1:], root)), errhandler.ErrCount)
		if c.Size() > 1 && rank == root {
			assert.ErrorIs(t, comm.BcastValue(c, new(""), 0), errhandler.ErrType)
		} else if c.Size() > 1 {
			assert.ErrorIs(t, comm.BcastValue(c, new(5), 0), errhandler.ErrType, "one rank cannot decode it")
		}
	})
}

var awaitsValue = defineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return nil
	}
	return third(comm.RecvValue[int](ctx, world, 0, 3)) // at: listener
})

var broadcastsTooMuch = defineRun(func(_ context.Context, world *comm.Comm) error {
	return comm.BcastValue(world, new(orderOf(2)), 0)
}, mpi.WithParam("value_limit", "64KiB"))

func TestValuesInReports(t *testing.T) {
	t.Parallel()
	launch(t, 2, awaitsValue).exits(3).says(`RecvValue from 0, tag 3 on "world".*` + place("listener"))
	launch(t, 3, broadcastsTooMuch).exits(1).times(1, `value_limit allows 65536`)
}
