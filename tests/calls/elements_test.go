package calls

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// particle has padding, nesting and unexported fields, and its size is no power of two.
type particle struct {
	alive    bool
	Position [3]float64
	inner    struct{ kind, flags int16 }
}

func particleOf(n int) (p particle) {
	p.alive, p.Position[2], p.inner.flags = true, float64(n), int16(n)
	return p
}

func TestRecordsGoWhereverElementsAreMoved(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		previous, next := harness.Neighbours(world)
		mine, theirs, got := []particle{particleOf(world.Rank()), {}}, []particle{particleOf(previous), {}}, make([]particle, 3)
		assert.Equal(t, 2, harness.Get(comm.Sendrecv(world, mine, next, 0, got, previous, 0)).Count)
		assert.Equal(t, theirs, got[:2])
		send := harness.Get(comm.Isend(world, mine, next, 0))
		assert.Equal(t, 2, harness.Get(comm.Probe[particle](world, previous, 0)).Count)
		assert.ErrorIs(t, harness.Second(comm.Probe[[3]byte](world, previous, 0)), errhandler.ErrType)
		assert.ErrorContains(t, harness.Second(comm.Recv(world, got[:1], previous, 0)), "the buffer of 1 calls.particle")
		harness.Get(send.Wait(context.Background()))

		w, own := harness.AllocateWindow[particle](world, 3)
		require.NoError(t, errors.Join(w.Fence(), win.Put(w, mine, next, 1), w.Fence()))
		assert.Equal(t, theirs, own[1:])
		assert.ErrorIs(t, win.Put(w, mine, next, 2), errhandler.ErrRMARange)
		assert.ErrorIs(t, win.Put(w, make([][5]float64, 1), next, 0), errhandler.ErrType)
		require.NoError(t, w.Free())

		f := harness.Get(file.Open(world, harness.SharedDir(t, world)+"/particles", file.ReadWrite|file.Create))
		require.NoError(t, file.SetView[particle](f, 0, file.Block{Shape: []int{2, world.Size()}, Start: []int{0, world.Rank()}, Count: []int{2, 1}}))
		assert.Equal(t, 2, harness.Get(file.WriteAtAll(f, mine, 0)))
		require.NoError(t, errors.Join(f.Sync(), file.SetView[particle](f, 0, file.Block{})))
		all := make([]particle, world.Size())
		harness.Get(file.ReadAtAll(f, all, 0))
		assert.Equal(t, harness.Sequence(world.Size(), particleOf), all)
		require.NoError(t, f.Close())
	})
}

func refusals[T any](world *comm.Comm, w *win.Win, f *file.File) []error {
	buf := make([]T, 1)
	return []error{
		comm.Send(world, buf, 0, 0), harness.Second(comm.Recv(world, buf, comm.ProcNull, 0)), harness.Second(comm.Isend(world, buf, 0, 0)), harness.Second(comm.RecvInit(world, buf, 0, 0)),
		harness.Second(comm.Sendrecv(world, buf, 0, 0, nil, 0, 0)), harness.Third(comm.RecvAlloc[T](world, 0, 0)), harness.Second(comm.Probe[T](world, 0, 0)), comm.Bcast(world, buf[:0], 0),
		harness.Second(comm.AllgatherAlloc(world, buf)), harness.Second(comm.AlltoallAlloc(world, [][]T{buf})), comm.AllreduceFunc(world, buf, buf, func(a, _ T) T { return a }),
		harness.Third(win.Allocate[T](world, 1)), harness.Second(win.Create(world, buf)), win.Put(w, buf, 0, 0),
		harness.Second(file.WriteAt(f, buf, 0)), harness.Second(file.ReadAtAll(f, buf, 0)), harness.Second(file.WriteOrdered(f, buf)), file.SetView[T](f, 0, file.Block{}),
	}
}

func TestTypesWithPointersAreRefused(t *testing.T) {
	t.Setenv("MPIGUARD_ERRHANDLER", "return")
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		type labelled struct {
			Mass  float64
			Bonds [2]struct{ label string }
		}
		w, _ := harness.AllocateWindow[int](world, 1)
		f := harness.Get(file.Open(world, t.TempDir()+"/f", file.ReadWrite|file.Create))
		for pattern, errs := range map[string][]error{
			`field Bonds\[i\]\.label of calls.labelled is a string.*SendValue`: refusals[labelled](world, w, f),
			`type \*int.*SendValue`: refusals[*int](world, w, f),
			`type error`:            refusals[error](world, w, f),
			`has 0 bytes`:           refusals[struct{}](world, w, f),
		} {
			for i, err := range errs {
				require.ErrorIs(t, err, errhandler.ErrType, "case %d", i)
				assert.Regexp(t, pattern, err.Error())
			}
		}
		require.NoError(t, errors.Join(w.Free(), f.Close()))
	})
}

type (
	countFirst struct {
		N int32
		X float32
	}
	countLast struct {
		X float32
		N int32
	}
)

var mixesLayouts = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	switch first := world.Rank() == 0; {
	case harness.Arg(0) == "Send" && first:
		return comm.Send(world, make([]countFirst, 2), 1, 0)
	case harness.Arg(0) == "Send":
		return harness.Second(comm.Recv(world, make([]countLast, 2), 0, 0))
	case first:
		return comm.Bcast(world, make([]countFirst, 2), 0)
	}
	return comm.Bcast(world, make([]countLast, 2), 0)
})

func TestLayoutsMustAgree(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, mixesLayouts.With("Bcast")).Exits(1).Says("ranks disagree")
	harness.Launch(t, 2, mixesLayouts.With("Bcast"), "MPIGUARD_CHECK=on").Exits(1).Says(`the type is .*calls\.count(First|Last) \(layout`)
	harness.Launch(t, 2, mixesLayouts.With("Send"), "MPIGUARD_CHECK=on").Exits(1).Says(`the buffer is of calls\.countLast`)
}

func TestAllocForms(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, c *comm.Comm) {
		rank, root := c.Rank(), c.Size()-1
		part := func(from, to int) []particle {
			return slices.Repeat([]particle{particleOf(10*from + to)}, (from+2*to)%3)
		}
		all := harness.Sequence(c.Size(), func(from int) []particle { return part(from, 0) })
		got := harness.Get(comm.AllgatherAlloc(c, part(rank, 0)))
		_ = append(got[0], particle{})
		assert.Equal(t, all, got)
		got = harness.Get(comm.GatherAlloc(c, part(rank, 0), root))
		if rank != root {
			all = nil
		}
		assert.Equal(t, all, got)
		parts := harness.Sequence(c.Size(), func(to int) []particle { return part(rank, to) })
		assert.Equal(t, harness.Sequence(c.Size(), func(from int) []particle { return part(from, rank) }), harness.Get(comm.AlltoallAlloc(c, parts)))
		assert.ErrorIs(t, harness.Second(comm.AlltoallAlloc(c, parts[harness.Truth[int](rank == root):])), errhandler.ErrCount, "one rank's mistake is an error on all")

		if c.Size() > 1 {
			// These pages are never touched.
			assert.ErrorIs(t, harness.Second(comm.GatherAlloc(c, make([]byte, 1<<30), 0)), errhandler.ErrCount)
		}
		_, next := harness.Neighbours(c)
		send := harness.Get(comm.Isend(c, []int{1}, next, 0))
		assert.ErrorIs(t, harness.Second(comm.RecvFull(c, make([]int, 2), comm.AnySource, 0)), errhandler.ErrCount)
		assert.NoError(t, errors.Join(harness.Second(comm.RecvFull(c, make([]int, 2), comm.ProcNull, 0)), harness.Second(send.Wait(context.Background()))))
	})
}

func checkLocation[T interface {
	harness.Integer | float32 | float64
}](t *testing.T, c *comm.Comm, values ...T) {
	for shift := range values {
		column := harness.Sequence(c.Size(), func(rank int) T { return values[(shift+rank*rank)%len(values)] })
		describe := func(v T) string {
			return fmt.Sprint(v, slices.IndexFunc(column, func(other T) bool { return fmt.Sprint(other) == fmt.Sprint(v) }), nil)
		}
		require.Equal(t, describe(slices.Min(column)), fmt.Sprint(comm.MinLoc(c, column[c.Rank()])), column)
		require.Equal(t, describe(slices.Max(column)), fmt.Sprint(comm.MaxLoc(c, column[c.Rank()])), column)
	}
}

func TestMinLocAndMaxLoc(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, c *comm.Comm) {
		checkLocation(t, c, 0, math.Copysign(0, -1), math.NaN(), math.Inf(-1), -2.5, -2.5, math.Inf(1))
		checkLocation(t, c, 1.5, -3, float32(math.NaN()), -4)
		checkLocation(t, c, math.MinInt64, math.MaxInt64, -1, 0)
		checkLocation[uint64](t, c, math.MaxUint64, 1<<63, 0)
		checkLocation[int8](t, c, -128, 127, 5)
		checkLocation[uint16](t, c, 65535, 3, 40000)
		assert.ErrorIs(t, harness.Third(comm.MinLoc(c, 1i)), errhandler.ErrOp)
	})
}

// span is a run of ranks. Joining two that are out of order spoils it.
type span struct{ first, last int }

func joinSpans(a, b span) span {
	if a.last+1 != b.first {
		return span{-9, -9}
	}
	return span{a.first, b.last}
}

func TestFunctionsCombineInRankOrder(t *testing.T) {
	t.Parallel()
	for _, ranks := range []int{1, 2, 7} {
		harness.OnRanks(t, ranks, func(t *testing.T, world *comm.Comm) {
			c := harness.Get(world.Dup())
			listener := harness.Get(comm.Irecv(c, []int{0}, comm.AnySource, comm.AnyTag))
			mine, want := slices.Repeat([]span{{c.Rank(), c.Rank()}}, 3000), slices.Repeat([]span{{0, ranks - 1}}, 3000)
			for _, root := range []int{0, ranks / 2} {
				got := make([]span, len(mine)*harness.Truth[int](c.Rank() == root))
				require.NoError(t, comm.ReduceFunc(c, mine, got, joinSpans, root))
				assert.True(t, slices.Equal(want[:len(got)], got))
			}
			require.NoError(t, comm.AllreduceFunc(c, mine, mine, joinSpans))
			assert.True(t, slices.Equal(want, mine))
			assert.ErrorIs(t, comm.AllreduceFunc(c, mine, want[harness.Truth[int](c.Rank() == 0):], joinSpans), errhandler.ErrCount)
			require.NoError(t, listener.Cancel())
			assert.True(t, harness.Get(listener.Wait(context.Background())).Cancelled, "the tree's messages meet no wildcard")
			require.NoError(t, c.Free())
		})
	}
}

var panicsInCombine = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	return comm.AllreduceFunc(world, []int{1}, []int{0}, func(a, _ int) int { panic(fmt.Sprint("cannot combine ", a)) }) // at: combine
}, mpi.WithErrhandler(errhandler.Return))

func TestPanicInCombineIsOrdinary(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, panicsInCombine).Exits(2).Says("panic: cannot combine 1", harness.Place("combine"))
}

func TestTruncAndWriteOrdered(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		path := harness.SharedDir(t, world) + "/log"
		line := func(rank int) string { return "abcd"[:rank] }
		var round string
		for rank := range world.Size() {
			round += line(rank) + "."
		}
		for _, c := range []struct {
			mode   file.Mode
			rounds int
		}{{file.Create, 1}, {0, 2}, {file.Trunc, 1}} {
			f := harness.Get(file.Open(world, path, file.WriteOnly|c.mode))
			assert.Equal(t, world.Rank()+1, harness.Get(file.WriteOrdered(f, []byte(line(world.Rank())+"."))))
			assert.Zero(t, harness.Get(file.WriteOrdered[int](f, nil)))
			require.NoError(t, file.SetView[byte](f, int64(world.Rank()+1)%2, file.Block{}))
			assert.ErrorIs(t, harness.Second(file.WriteOrdered(f, []byte("no"))), errhandler.ErrUnsupportedOperation)
			require.NoError(t, f.Close())
			assert.Equal(t, (round + round)[:c.rounds*len(round)], string(harness.Get(os.ReadFile(path))))
		}
		assert.ErrorIs(t, harness.Second(file.Open(world, path, file.ReadOnly|file.Trunc)), errhandler.ErrAmode)
		assert.Error(t, harness.Second(file.Open(world, path+"/missing"[:8*harness.Truth[int](world.Rank() == world.Size()-1)], file.WriteOnly|file.Trunc)))
		assert.Equal(t, round, string(harness.Get(os.ReadFile(path))), "an Open that fails empties nothing")
	})
}
