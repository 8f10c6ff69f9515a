package tests

import (
	"context"
	"encoding/gob"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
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
			echoValue(t, world, sequence(20_000, func(i int) int { return i }))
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

// exact holds what a value could lose on its way.
type exact struct {
	time.Time
	body
	Level  float64
	Zero   *int
	Holes  []*bool
	Empty  []int
	Big    *big.Int
	Source *rand.PCG
	cells  []float64
	Self   *exact
	Notify func() `mpi:"-"`
}

func exactOf(cells int) *exact {
	e := &exact{
		Time: time.Unix(9, 1).UTC(), body: body{id: 4}, Level: math.Copysign(0, -1), Zero: new(0), Holes: []*bool{nil, new(false)}, Empty: []int{},
		Big: big.NewInt(-3), Source: rand.NewPCG(1, 2), cells: sequence(cells, func(i int) float64 { return float64(i) }),
	}
	e.Self = e
	return e
}

func requireExact(t *testing.T, cells int, got *exact) {
	require.True(t, reflect.DeepEqual(exactOf(cells), got))
	require.True(t, math.Signbit(got.Level))
	require.Same(t, got, got.Self)
}

func TestValuesArriveAsTheyLeft(t *testing.T) {
	t.Parallel()
	onRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, cells := range []int{1, 100_001} {
			value := exactOf(cells)
			value.Notify = t.Fail
			sent := make(chan error)
			for dest := range world.Size() {
				go func() { sent <- comm.SendValue(world, value, dest, 0) }()
			}
			for range world.Size() {
				got, _, err := comm.RecvValue[*exact](background, world, comm.AnySource, 0)
				require.NoError(t, err)
				requireExact(t, cells, got)
			}
			for range world.Size() {
				require.NoError(t, <-sent)
			}
			require.NoError(t, comm.SendValue(world, value, comm.ProcNull, 0))
			require.ErrorIs(t, comm.SendValue(world, value, 3, 0), errhandler.ErrRank)
			for _, got := range get(comm.AllgatherValue(world, value)) {
				requireExact(t, cells, got)
			}
			var variable exact
			if world.Rank() == 1 {
				variable = *value
				variable.Self = &variable
			}
			require.NoError(t, comm.BcastValue(world, &variable, 1))
			variable.Notify = nil
			requireExact(t, cells, &variable)
		}
		assert.Regexp(t, `field Hook: .*mpi:"-"`, second(comm.AllgatherValue(world, struct{ Hook func() }{})))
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
