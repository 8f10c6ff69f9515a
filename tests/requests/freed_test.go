package requests

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// startEveryKind starts requests of every kind on c. Finish completes them, checks what they give, and frees them.
func startEveryKind(c *comm.Comm) (finish func()) {
	n, rank := c.Size(), c.Rank()
	previous, next := harness.Neighbours(c)
	ones := func(count int) []int { return slices.Repeat([]int{1}, count) }
	var requests []*comm.Request
	var got, want [][]int
	expect := func(values []int) []int {
		got, want = append(got, make([]int, len(values))), append(want, values)
		return got[len(got)-1]
	}
	onRoot := func(values []int) []int {
		if rank != 0 {
			return nil
		}
		return expect(values)
	}
	fromRoot := func() []int {
		if rank == 0 {
			return ones(1)
		}
		return expect(ones(1))
	}
	add := func(r *comm.Request, err error) { requests = append(requests, harness.Get(r, err)) }
	const long = 20_000
	add(c.Ibarrier())
	add(comm.Ibcast(c, fromRoot(), 0))
	add(comm.Ireduce(c, ones(1), onRoot([]int{n}), comm.Sum, 0))
	add(comm.Iallreduce(c, ones(long), expect(slices.Repeat([]int{n}, long)), comm.Sum))
	add(comm.Iscan(c, ones(1), expect([]int{rank + 1}), comm.Sum))
	add(comm.Iexscan(c, ones(1), expect([]int{rank}), comm.Sum))
	add(comm.IreduceScatter(c, ones(n), expect([]int{n}), ones(n), comm.Sum))
	add(comm.IreduceScatterBlock(c, ones(n), expect([]int{n}), comm.Sum))
	add(comm.Igather(c, ones(1), onRoot(ones(n)), 0))
	add(comm.Iscatter(c, ones(n), expect(ones(1)), 0))
	add(comm.Iallgather(c, ones(1), expect(ones(n))))
	add(comm.Ialltoall(c, ones(n), expect(ones(n))))
	add(comm.Igatherv(c, ones(1), onRoot(ones(n)), ones(n), 0))
	add(comm.Iscatterv(c, ones(n), ones(n), expect(ones(1)), 0))
	add(comm.Iallgatherv(c, ones(1), expect(ones(n)), ones(n)))
	add(comm.Ialltoallv(c, ones(n), ones(n), expect(ones(n)), ones(n)))
	add(comm.Irecv(c, expect(ones(long)), previous, 0))
	add(comm.Isend(c, ones(long), next, 0))
	batch := harness.Get(comm.NewBatch(
		harness.Get(comm.RecvInit(c, expect(ones(1)), previous, 1)), harness.Get(comm.SendInit(c, ones(1), next, 1)),
		harness.Get(comm.AllreduceInit(c, ones(1), expect([]int{n}), comm.Sum))))
	idle := harness.Get(comm.BcastInit(c, fromRoot(), 0))
	harness.Must(batch.Start())
	return func() {
		harness.Must(errors.Join(comm.WaitAll(context.Background(), requests...), batch.Wait(context.Background()), batch.Run(context.Background()), batch.Free()))
		harness.Must(errors.Join(idle.Start(), harness.Second(idle.Wait(context.Background())), idle.Free()))
		if !slices.EqualFunc(got, want, slices.Equal) {
			panic("a request has given a wrong result")
		}
	}
}

// sumAfter calls free under a collective that is the only request.
func sumAfter(c *comm.Comm, free func()) {
	sum := []int{1}
	request := harness.Get(comm.Iallreduce(c, sum, sum, comm.Sum))
	free()
	harness.Get(request.Wait(context.Background()))
	if sum[0] != c.Size() {
		panic("the sum is wrong")
	}
}

var freesUnderRequests = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	underRequests := func(_ context.Context, parent *comm.Comm) error {
		first := harness.Get(parent.Dup())
		integer := harness.Get(first.Fortran())
		sumAfter(first, func() { harness.Must(first.Free()) })
		c := harness.Get(parent.Dup())
		finish := startEveryKind(c)
		harness.Must(c.Free())
		finish()
		// Open MPI gives out the lowest integer that is free.
		last := harness.Get(parent.Dup())
		next := harness.Get(parent.Dup())
		if harness.IsOpenMPI() && (harness.Get(last.Fortran()) != integer || harness.Get(next.Fortran()) != integer+1) {
			return errors.New("a native communicator is left")
		}
		return errors.Join(last.Free(), next.Free())
	}
	harness.Must(underRequests(ctx, world))
	harness.Must(ulfm.Run(ctx, world, underRequests))

	// The owner frees an adopted communicator, with or without our Free before that.
	for _, handBack := range []bool{false, true} {
		integer := foreign.Dup(harness.Get(world.Fortran()), false)
		adopted := harness.Get(comm.FromFortran(integer))
		sumAfter(adopted, func() {
			if handBack {
				harness.Must(adopted.Free())
			}
			foreign.FreeComm(integer)
		})
	}

	// Run frees its own communicator.
	var finish func()
	harness.Must(ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error { finish = startEveryKind(c); return nil }))
	finish()
	return nil
})

// Marks: race.
func TestRequestsOutliveTheirCommunicator(t *testing.T) {
	t.Parallel()
	for ranks, check := range map[int]string{1: "on", 2: "strict", 3: "off", 4: "on"} {
		t.Run(fmt.Sprint(ranks, " check=", check), func(t *testing.T) {
			harness.Launch(t, ranks, freesUnderRequests, "MPIGUARD_CHECK="+check).Succeeds()
		})
	}
	t.Run("ULFM", func(t *testing.T) {
		harness.NeedULFM(t)
		harness.Launch(t, 3, harness.Tolerant(freesUnderRequests)).Succeeds()
	})
}

// waitsOnFreedWhileOneDies has rank 0 wait for the live rank 1, which only a revocation can end.
var waitsOnFreedWhileOneDies = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if c.Size() < world.Size() {
			return nil
		}
		part := harness.Get(c.Dup())
		var message, barrier *comm.Request
		if c.Rank() == 0 {
			message, barrier = harness.Get(comm.Irecv(part, []int{0}, 1, 0)), harness.Get(part.Ibarrier())
			harness.Must(part.Free())
		}
		err := c.Barrier()
		switch c.Rank() {
		case 1:
			return errors.Join(err, c.Barrier())
		case 2:
			harness.Die()
		}
		for _, request := range []*comm.Request{message, barrier} {
			_, err := request.Wait(context.Background())
			if errors.Is(err, errhandler.ErrRevoked) || errors.Is(err, errhandler.ErrProcFailed) {
				fmt.Println("the wait was interrupted")
			}
		}
		return errhandler.ErrRevoked
	})
})

// Marks: race.
func TestDeathInterruptsRequestsOfAFreedCommunicator(t *testing.T) {
	harness.NeedULFM(t)
	harness.Launch(t, 3, harness.Tolerant(waitsOnFreedWhileOneDies)).Recovers().Times(2, "the wait was interrupted")
}

// usedRow gives use a row of a new array, and returns a weak pointer to the array.
func usedRow(length int, use func(out, in []float64)) weak.Pointer[float64] {
	array := make([]float64, 1<<16)
	use(array[1000:][:length], array[30_000:][:length])
	return weak.Make(&array[0])
}

var dropsItsBuffers = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	harness.Must(world.SetErrhandler(errhandler.Return))
	other := 1 - world.Rank()
	w, _ := harness.AllocateWindow[float64](world, 4000)
	var finished []*comm.Request
	keep := func(r *comm.Request, err error) *comm.Request {
		finished = append(finished, r)
		return harness.Get(r, err)
	}
	uses := []func(out, in []float64){
		func(out, in []float64) {
			harness.Must(comm.WaitAll(ctx, keep(comm.Irecv(world, in, other, 0)), keep(comm.Isend(world, out, other, 0))))
		},
		func(out, in []float64) { harness.Get(keep(comm.Iallreduce(world, out, in, comm.Sum)).Wait(ctx)) },
		func(out, in []float64) {
			batch := harness.Get(comm.NewBatch(keep(comm.RecvInit(world, in, other, 0)), keep(comm.SendInit(world, out, other, 0))))
			harness.Must(errors.Join(batch.Run(ctx), batch.Free()))
		},
		func(_, in []float64) {
			cancelled := keep(comm.Irecv(world, in, other, 1))
			harness.Must(errors.Join(cancelled.Cancel(), harness.Second(cancelled.Wait(ctx))))
		},
		func(out, in []float64) {
			err := comm.WaitAll(ctx, keep(comm.Irecv(world, in[:1], other, 0)), keep(comm.Isend(world, out[:2], other, 0)))
			if !errors.Is(err, errhandler.ErrTruncate) {
				panic(fmt.Sprint("a truncation gave ", err))
			}
		},
		func(out, in []float64) {
			harness.Must(errors.Join(w.Fence(), win.Put(w, out, other, 0), win.Get(w, in, other, 2000), w.Fence()))
		},
	}
	for _, length := range []int{2, 2000} {
		for i, use := range uses {
			array := usedRow(length, use)
			runtime.GC()
			if array.Value() != nil {
				return fmt.Errorf("use %d of %d elements keeps its array", i, length)
			}
		}
	}

	// Nothing tells the program when a detached send has finished. The job's deadline bounds the loop.
	array := usedRow(2000, func(out, _ []float64) { harness.Must(keep(comm.Issend(world, out, other, 2)).Free()) })
	harness.Must(world.Barrier())
	harness.Get(comm.Recv(world, make([]float64, 2000), other, 2))
	for ; array.Value() != nil; runtime.GC() {
		time.Sleep(10 * time.Millisecond)
	}
	runtime.KeepAlive(finished)
	return w.Free()
})

// Marks: race.
func TestFinishedRequestsKeepNoBuffer(t *testing.T) {
	t.Parallel()
	for _, check := range []string{"off", "strict"} {
		t.Run(check, func(t *testing.T) { harness.Launch(t, 2, dropsItsBuffers, "MPIGUARD_CHECK="+check).Succeeds() })
	}
}

// Marks: race.
func TestBurstOfRequestsIsCollected(t *testing.T) {
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		requests := make([]*comm.Request, 1000)
		for i := range requests {
			requests[i] = harness.Get(comm.Irecv(world, []int{0}, comm.ProcNull, 0))
		}
		first := weak.Make(requests[0])
		assert.NoError(t, comm.WaitAll(context.Background(), requests...))
		clear(requests)
		assert.Eventually(t, func() bool { runtime.GC(); return first.Value() == nil }, time.Minute, time.Millisecond)
	})
}

// A short buffer travels as a copy, and there are more requests here than copies.
func TestReceivesChangeOnlyWhatHasArrived(t *testing.T) {
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		const messages, unused = 300, -1
		other := 1 - world.Rank()
		for _, length := range []int{3, 128, 129} {
			got, want := slices.Repeat([]int{unused}, (messages+1)*length), slices.Repeat([]int{unused}, (messages+1)*length)
			cancelled := harness.Get(comm.Irecv(world, got[messages*length:], other, messages))
			assert.NoError(t, cancelled.Cancel())
			requests := []*comm.Request{cancelled}
			for tag := range messages {
				values := slices.Repeat([]int{tag}, tag%(length+1))
				copy(want[tag*length:], values)
				requests = append(requests, harness.Get(comm.Irecv(world, got[tag*length:][:length], other, tag)), harness.Get(comm.Isend(world, values, other, tag)))
			}
			assert.NoError(t, comm.WaitAll(context.Background(), requests...))
			assert.Equal(t, want, got)
		}
	})
}
