package calls

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

func checkReductions(t *testing.T, c *comm.Comm) {
	rank, last := c.Rank(), c.Size()-1
	sum := func(ranks int) []int { return []int{ranks * (ranks + 1) / 2, ranks} }
	for _, inPlace := range []bool{false, true} {
		run := func(call func(send, recv []int) error) []int {
			send, recv := []int{rank + 1, 1}, make([]int, 2)
			if inPlace {
				recv = send
			}
			require.NoError(t, call(send, recv))
			return recv
		}
		assert.Equal(t, sum(c.Size()), run(func(s, r []int) error { return comm.Allreduce(c, s, r, comm.Sum) }))
		assert.Equal(t, sum(c.Size()), run(func(s, r []int) error {
			return harness.Second(harness.Get(comm.Iallreduce(c, s, r, comm.Sum)).Wait(context.Background()))
		}))
		assert.Equal(t, sum(rank+1), run(func(s, r []int) error { return comm.Scan(c, s, r, comm.Sum) }))
		got := run(func(s, r []int) error { return comm.Exscan(c, s, r, comm.Sum) })
		if rank > 0 {
			assert.Equal(t, sum(rank), got)
		}
		got = run(func(s, r []int) error { return comm.Reduce(c, s, r, comm.Sum, last) })
		if rank == last {
			assert.Equal(t, sum(c.Size()), got)
		}
	}
	long := slices.Repeat([]int{1}, 5000)
	require.NoError(t, comm.Reduce(c, long, long, comm.Sum, last))
	assert.True(t, rank != last || long[4999] == c.Size())

	buf := []int{rank}
	require.NoError(t, comm.Bcast(c, buf, last))
	assert.Equal(t, last, buf[0])
	buf[0] = rank
	require.NoError(t, comm.WaitAll(context.Background(), harness.Get(comm.Ibcast(c, buf, 0)), harness.Get(c.Ibarrier())))
	assert.Equal(t, 0, buf[0])
}

// checkBlocks tries a gather, scatter and allgather with separate buffers, and in place in both ways.
func checkBlocks(t *testing.T, c *comm.Comm, counts []int, gather, scatter, allgather func(part, whole []int) error) {
	var all []int
	start, root := 0, c.Size()-1
	for rank, count := range counts {
		if rank == c.Rank() {
			start = len(all)
		}
		all = append(all, harness.Sequence(count, func(i int) int { return 10*rank + i + 1 })...)
	}
	end := start + counts[c.Rank()]
	for _, way := range []string{"apart", "block", "same"} {
		buffers := func(usesWhole bool) (part, whole []int) {
			whole = make([]int, len(all))
			copy(whole[start:], all[start:end])
			if !usesWhole {
				return slices.Clone(all[start:end]), nil
			}
			return map[string][]int{"apart": slices.Clone(all[start:end]), "block": whole[start:end], "same": whole}[way], whole
		}
		part, whole := buffers(true)
		require.NoError(t, allgather(part, whole), way)
		assert.True(t, slices.Equal(all, whole), way)

		part, whole = buffers(c.Rank() == root)
		require.NoError(t, gather(part, whole), way)
		assert.True(t, c.Rank() != root || slices.Equal(all, whole), way)

		if c.Rank() != root || way == "apart" {
			clear(part)
		}
		require.NoError(t, scatter(part, whole), way)
		assert.True(t, slices.Equal(all[start:end], part) || way == "same" && slices.Equal(all, part), way)
	}
}

func checkAlltoall(t *testing.T, c *comm.Comm) {
	send, recv := harness.Sequence(c.Size(), func(to int) int { return 10*c.Rank() + to }), make([]int, c.Size())
	want := harness.Sequence(c.Size(), func(from int) int { return 10*from + c.Rank() })
	require.NoError(t, errors.Join(comm.Alltoall(c, send, recv), comm.Alltoall(c, send, send)))
	assert.Equal(t, [][]int{want, want}, [][]int{recv, send})

	counts := harness.Sequence(c.Size(), func(other int) int { return other + c.Rank() })
	send, want = nil, nil
	for other, count := range counts {
		send, want = append(send, slices.Repeat([]int{c.Rank()}, count)...), append(want, slices.Repeat([]int{other}, count)...)
	}
	recv = make([]int, len(send))
	require.NoError(t, errors.Join(comm.Alltoallv(c, send, counts, recv, counts), comm.Alltoallv(c, send, counts, send, counts)))
	assert.True(t, slices.Equal(want, recv) && slices.Equal(want, send))
}

func checkCollectives(t *testing.T, c *comm.Comm) {
	root := c.Size() - 1
	checkReductions(t, c)
	checkAlltoall(t, c)
	checkBlocks(t, c, slices.Repeat([]int{2}, c.Size()),
		func(part, whole []int) error { return comm.Gather(c, part, whole, root) },
		func(part, whole []int) error { return comm.Scatter(c, whole, part, root) },
		func(part, whole []int) error { return comm.Allgather(c, part, whole) })
	counts := harness.Sequence(c.Size(), func(rank int) int { return rank })
	checkBlocks(t, c, counts,
		func(part, whole []int) error { return comm.Gatherv(c, part, whole, counts, root) },
		func(part, whole []int) error { return comm.Scatterv(c, whole, counts, part, root) },
		func(part, whole []int) error { return comm.Allgatherv(c, part, whole, counts) })

	var none []float64
	zeros := make([]int, c.Size())
	require.NoError(t, errors.Join(
		comm.Bcast(c, none, 0), comm.Allreduce(c, none, none, comm.Sum), comm.Reduce(c, none, none, comm.Max, 0), comm.Scan(c, none, none, comm.Sum),
		comm.Gather(c, none, none, 0), comm.Scatter(c, none, none, 0), comm.Allgather(c, none, []float64{}), comm.Alltoall(c, none, none),
		comm.Alltoallv(c, none, zeros, none, zeros), harness.Second(harness.Get(comm.Iallreduce(c, none, none, comm.Sum)).Wait(context.Background())),
	))
}

// Marks: short, abi, race.
func TestCollectives(t *testing.T) { harness.OnOneToFourRanks(t, checkCollectives) }

func TestCorrectCallsPassCheck(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "on")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		checkCollectives(t, world)
		checkDerived(t, world)
		passAround(t, world, 1.5, 2.5)
	})
}

// compareWithGo uses a length that reaches a library's vector code.
func compareWithGo[T comm.Elem](t *testing.T, c *comm.Comm, value func(rank, i int) T, ops map[comm.Op]func(a, b T) T) {
	const length = 203
	for op := comm.Op(-1); op <= comm.NoOp+1; op++ {
		got := harness.Sequence(length, func(i int) T { return value(c.Rank(), i) })
		err := comm.Allreduce(c, got, got, op)
		if ops[op] == nil {
			assert.ErrorIs(t, err, errhandler.ErrOp, "%v on %T", op, got)
			continue
		}
		require.NoError(t, err)
		want := harness.Sequence(length, func(i int) T { return ops[op](value(0, i), value(1, i)) })
		assert.True(t, slices.Equal(want, got), "%v on %T", op, got)
	}
}

func compareIntegers[T harness.Integer](t *testing.T, c *comm.Comm) {
	compareWithGo(t, c, func(rank, i int) T { return T(uint64(i%7*(i+rank*31)) * 0x9e3779b97f4a7c15) }, map[comm.Op]func(a, b T) T{
		comm.Sum: func(a, b T) T { return a + b }, comm.Prod: func(a, b T) T { return a * b },
		comm.Min: func(a, b T) T { return min(a, b) }, comm.Max: func(a, b T) T { return max(a, b) },
		comm.BitAnd: func(a, b T) T { return a & b }, comm.BitOr: func(a, b T) T { return a | b }, comm.BitXor: func(a, b T) T { return a ^ b },
		comm.LogicalAnd: func(a, b T) T { return harness.Truth[T](a != 0 && b != 0) },
		comm.LogicalOr:  func(a, b T) T { return harness.Truth[T](a != 0 || b != 0) },
		comm.LogicalXor: func(a, b T) T { return harness.Truth[T]((a != 0) != (b != 0)) },
	})
}

func compareFloats[T ~float32 | ~float64](t *testing.T, c *comm.Comm) {
	compareWithGo(t, c, func(rank, i int) T { return T(i*(1-2*rank)+50) / 4 }, map[comm.Op]func(a, b T) T{
		comm.Sum: func(a, b T) T { return a + b }, comm.Prod: func(a, b T) T { return a * b },
		comm.Min: func(a, b T) T { return min(a, b) }, comm.Max: func(a, b T) T { return max(a, b) },
	})
}

// Marks: short.
func TestEveryOperationOnEveryType(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, compare := range []func(*testing.T, *comm.Comm){
			compareIntegers[int], compareIntegers[int8], compareIntegers[int16], compareIntegers[int32], compareIntegers[uint],
			compareIntegers[uint8], compareIntegers[uint16], compareIntegers[uint32], compareFloats[celsius], compareFloats[float64],
		} {
			compare(t, world)
		}
		compareWithGo(t, world, func(rank, i int) complex128 { return complex(float64(i), float64(rank+1)) }, map[comm.Op]func(a, b complex128) complex128{
			comm.Sum: func(a, b complex128) complex128 { return a + b }, comm.Prod: func(a, b complex128) complex128 { return a * b },
		})
		compareWithGo(t, world, func(rank, i int) bool { return i>>rank&1 == 1 }, map[comm.Op]func(a, b bool) bool{
			comm.LogicalAnd: func(a, b bool) bool { return a && b }, comm.LogicalOr: func(a, b bool) bool { return a || b },
			comm.LogicalXor: func(a, b bool) bool { return a != b },
		})
	})
}

func TestBadBuffers(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, c *comm.Comm) {
		a, b := make([]int, 8), make([]int, 8)
		for class, errs := range map[errhandler.Class][]error{
			errhandler.ErrCount: {
				comm.Allreduce(c, a, b[:7], comm.Sum), comm.Scan(c, a[:1], b, comm.Sum), harness.Second(comm.Iallreduce(c, a, nil, comm.Sum)),
				comm.Reduce(c, a, b[:1], comm.Sum, c.Rank()), comm.Allgather(c, a[:3], b), comm.Alltoall(c, a[:3], b[:3]),
				comm.Scatter(c, a, b, c.Rank()), comm.Allgatherv(c, a[:4], b, []int{4}), comm.Allgatherv(c, a[:4], b, []int{-1, 9}),
				comm.Allgatherv(c, a[:3], b, []int{4, 4}), comm.Alltoallv(c, a, []int{4, 1<<32 + 4}, b, []int{4, 4}),
			},
			errhandler.ErrBuffer: {
				comm.Allreduce(c, a[:4], a[1:5], comm.Sum), comm.Allgather(c, a[1:5], a), comm.Alltoall(c, a[:4], a[2:6]),
				comm.Alltoallv(c, a, []int{3, 5}, a, []int{5, 3}), harness.Second(comm.Sendrecv(c, a, 0, 0, a, 0, 0)),
			},
		} {
			for i, err := range errs {
				assert.ErrorIs(t, err, class, "case %d", i)
			}
		}
	})
}

func checkDerived(t *testing.T, world *comm.Comm) {
	rank, size := world.Rank(), world.Size()
	backwards := harness.Sequence(size, func(i int) int { return size - 1 - i })
	for _, c := range []struct {
		made       *comm.Comm
		rank, size int
	}{
		{harness.Get(world.Dup()), rank, size}, {harness.Get(world.SplitShared()), rank, size},
		{harness.Get(world.Split(rank%2, -rank)), (size - 1 - rank) / 2, (size + 1 - rank%2) / 2},
		{harness.Get(world.Create(backwards)), size - 1 - rank, size},
	} {
		assert.Equal(t, []int{c.rank, c.size}, []int{c.made.Rank(), c.made.Size()})
		assert.Same(t, errhandler.Return, c.made.Errhandler())
		assert.Regexp(t, `^\w+ at collectives_test\.go:\d+$`, c.made.Name())
		passAround(t, c.made, 1)
		require.NoError(t, c.made.Free())
	}
	assert.Nil(t, harness.Get(world.Split(comm.Undefined, 0)))
	assert.Nil(t, harness.Get(world.Create(nil)))
	assert.ErrorIs(t, harness.Second(world.Create([]int{0, 0})), errhandler.ErrRank)
	assert.ErrorIs(t, harness.Second(world.Split(1<<32, 0)), errhandler.ErrArg)
	assert.ErrorIs(t, harness.Second(world.Split(0, 1<<32)), errhandler.ErrArg)
}

// Marks: short.
func TestDerivedCommunicators(t *testing.T) { harness.OnOneToFourRanks(t, checkDerived) }

func TestAgree(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, world.SetErrhandler(errhandler.Fatal))
		require.NoError(t, world.Agree(nil))
		// Each rank numbers the class differently.
		for i := range world.Rank() {
			_ = errhandler.NewClass(fmt.Sprint("filler", i))
		}
		class, text := errhandler.NewClass("too hot"), string(slices.Repeat([]byte("\xffé"), 1<<19))
		c := harness.Get(world.Split(0, -world.Rank()))
		local := map[int]error{0: errors.New("other"), 2: fmt.Errorf("%s: %w", text, class)}[world.Rank()]
		failure := harness.FailureOf(t, c.Agree(local))
		assert.Equal(t, class, failure.Class)
		assert.Equal(t, []int{2, 2, 0}, append([]int{failure.Rank}, failure.Ranks...))
		assert.True(t, strings.Contains(failure.Err.Error(), text))
		require.NoError(t, c.Free())
	})
}

func checkNaN[T float32 | float64](t *testing.T, c *comm.Comm) {
	nan, rank := T(math.NaN()), c.Rank()
	// In turn each rank has the NaN, the negative zero, and the extreme, in the vector code and behind it.
	value := func(rank, i int) T {
		if i/4%c.Size() == rank {
			return []T{nan, T(math.Copysign(0, -1)), T(math.Inf(1)), -7}[i%4]
		}
		return []T{T(rank), 0, -1, T(rank)}[i%4]
	}
	for _, length := range []int{1, 19, 5003} {
		mine := harness.Sequence(length, func(i int) T { return value(rank, i) })
		for _, op := range []comm.Op{comm.Min, comm.Max} {
			check := func(name string, ranks int, call func(got []T) error) {
				got := make([]T, length)
				require.NoError(t, call(got))
				for i := 0; i < length && ranks > 0; i++ {
					column := harness.Sequence(ranks, func(rank int) T { return value(rank, i) })
					want := map[comm.Op]T{comm.Min: slices.Min(column), comm.Max: slices.Max(column)}[op]
					require.Equal(t, fmt.Sprint(want), fmt.Sprint(got[i]), "%s %v of %v", name, op, column)
				}
			}
			check("Allreduce", c.Size(), func(got []T) error { return comm.Allreduce(c, mine, got, op) })
			check("Iallreduce", c.Size(), func(got []T) error {
				return harness.Second(harness.Get(comm.Iallreduce(c, mine, got, op)).Wait(context.Background()))
			})
			check("Reduce", c.Size()*harness.Truth[int](rank == 0), func(got []T) error { return comm.Reduce(c, mine, got, op, 0) })
			check("Scan", rank+1, func(got []T) error { return comm.Scan(c, mine, got, op) })
			check("Exscan", rank, func(got []T) error { return comm.Exscan(c, mine, got, op) })
		}
	}
}

// Marks: short.
func TestMinAndMaxKeepNaN(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		checkNaN[float32](t, world)
		checkNaN[float64](t, world)
	})
}

func TestTheLibrarysMinAndMaxRefuseNaN(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		shared, short, long := harness.Get(world.Dup()), []float64{1, math.NaN()}, append(make([]float32, 1<<20), float32(math.NaN()))
		harness.Get(shared.Fortran())
		w, _, err := win.Allocate[float64](world, 2)
		require.NoError(t, err)
		require.NoError(t, errors.Join(w.SetErrhandler(errhandler.Return), w.LockAll()))
		persistent := harness.Get(comm.AllreduceInit(shared, short, short, comm.Min))
		for i, err := range []error{
			comm.Allreduce(shared, short, short, comm.Max), comm.Allreduce(shared, long, long, comm.Min), comm.Scan(shared, short, make([]float64, 2), comm.Max),
			harness.Second(comm.Ireduce(shared, short, short, comm.Max, 0)), persistent.Start(),
			win.Accumulate(w, short, 0, 0, comm.Max), harness.Second(win.FetchAndOp(w, short[1], 0, 0, comm.Min)),
		} {
			assert.ErrorIs(t, err, errhandler.ErrArg, "case %d", i)
			assert.ErrorContains(t, err, "NaN")
		}
		require.NoError(t, errors.Join(win.Accumulate(w, short, 0, 0, comm.Sum), w.UnlockAll(), w.Free()))
		short[1] = float64(world.Rank())
		require.NoError(t, errors.Join(persistent.Start(), harness.Second(persistent.Wait(context.Background())), persistent.Free()))
		assert.Equal(t, []float64{1, 0}, short)
		require.NoError(t, shared.Free())
	})
}

// Marks: race.
func TestAdoptedObjects(t *testing.T) {
	t.Setenv("MPIGUARD_ERRHANDLER", "throw")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		parent, other := harness.Get(world.Fortran()), 1-world.Rank()
		theirs := foreign.Dup(parent, true)
		c := harness.Get(comm.FromFortran(theirs))
		assert.Same(t, c, harness.Get(comm.FromFortran(theirs)))
		assert.Same(t, errhandler.Return, c.Errhandler())
		assert.Equal(t, "theirs", c.Name())
		checkCollectives(t, c)
		require.NoError(t, errors.Join(c.SetErrhandler(errhandler.Fatal), c.Free()))
		assert.NotZero(t, foreign.BadSend(theirs), "its owner has it back, with its handler")
		c = harness.Get(comm.FromFortran(theirs))
		foreign.FreeComm(theirs)
		assert.ErrorIs(t, c.Barrier(), errhandler.ErrFreed)

		theirs = foreign.MakeWin(parent)
		w, back := harness.Get(win.FromFortran(theirs)), []int32{0}
		assert.Same(t, errhandler.Throw, w.Errhandler())
		require.NoError(t, errors.Join(w.SetErrhandler(errhandler.Return), w.Fence(), win.Put(w, []int32{7}, other, 3), w.Fence(), win.Get(w, back, other, 3), w.Fence()))
		assert.EqualValues(t, 7, back[0])
		assert.ErrorIs(t, win.Put(w, back, world.Rank(), 4), errhandler.ErrRMARange)
		foreign.FreeWin(theirs)
		assert.ErrorIs(t, w.Fence(), errhandler.ErrFreed)

		theirs = foreign.OpenFile(parent, harness.SharedDir(t, world)+"/theirs")
		f := harness.Get(file.FromFortran(theirs))
		harness.Get(file.WriteAtAll(f, []int32{int32(world.Rank()) + 5}, int64(4*world.Rank())))
		harness.Publish(t, world, f)
		harness.Get(file.ReadAt(f, back, int64(4*other)))
		assert.EqualValues(t, other+5, back[0])
		require.NoError(t, f.Close())
		assert.Zero(t, foreign.CloseFile(theirs))

		ours := harness.Get(world.Dup())
		foreign.FreeComm(harness.Get(ours.Fortran()))
		assert.ErrorIs(t, ours.Free(), errhandler.ErrFreed)
	})
}

// Marks: vendor.
func TestStrictFindsBuffersThatAreWritten(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "strict")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		checkCollectives(t, world)
		harness.CheckPersistentCollectives(t, world)
		other, out, in := 1-world.Rank(), []int{1}, []int{0}
		for _, spoilt := range [][]int{out, in} {
			receive, send := harness.Get(comm.Irecv(world, in, other, 0)), harness.Get(comm.Isend(world, out, other, 0)) // at: pending
			spoilt[0] += 7
			err := comm.WaitAll(context.Background(), receive, send)
			assert.ErrorIs(t, err, errhandler.ErrBuffer)
			assert.Regexp(t, harness.Place("pending"), err.Error())

			sum := harness.Get(comm.Iallreduce(world, out, in, comm.Sum))
			spoilt[0]++
			assert.ErrorIs(t, harness.Second(sum.Wait(context.Background())), errhandler.ErrBuffer)
		}

		w, _ := harness.AllocateWindow[int](world, 4)
		require.NoError(t, w.LockAll())
		require.NoError(t, win.Put(w, out, other, 0)) // at: put
		out[0]++
		err := w.Flush(other)
		assert.ErrorIs(t, err, errhandler.ErrBuffer)
		assert.Regexp(t, harness.Place("put"), err.Error())
		require.NoError(t, win.Get(w, in, other, 1))
		assert.ErrorIs(t, win.Get(w, in, other, 2), errhandler.ErrBuffer)
		require.NoError(t, win.Accumulate(w, []int{5}, other, 3, comm.Sum))
		assert.Equal(t, 5, harness.Get(win.FetchAndOp(w, 0, other, 3, comm.NoOp)))
		require.NoError(t, errors.Join(w.UnlockAll(), w.Free()))
	})
}
