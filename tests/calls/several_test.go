package calls

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// waitForEach calls WaitSome until nothing is left, and returns the indices in rising order.
func waitForEach(t *testing.T, requests ...*comm.Request) (all []int, failures error) {
	for {
		indices, err := comm.WaitSome(context.Background(), requests...)
		assert.True(t, slices.IsSorted(indices))
		all, failures = append(all, indices...), errors.Join(failures, err)
		if len(indices) == 0 {
			slices.Sort(all)
			return all, failures
		}
	}
}

// finished returns a request that the next test finds complete.
func finished(c *comm.Comm) *comm.Request {
	return harness.Get(comm.Irecv(c, []int{0}, comm.ProcNull, 0))
}

func checkWaitSome(t *testing.T, world *comm.Comm) {
	c, heard := harness.Listen(world)
	previous, next := harness.Neighbours(c)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	late, short, twice := harness.Get(comm.Irecv(c, make([]int, 3), previous, 0)), harness.Get(comm.Irecv(c, []int{0}, previous, 1)), finished(c)
	requests := []*comm.Request{late, nil, twice, short, twice, finished(c)}
	assert.Equal(t, []int{2, 5}, harness.Get(comm.WaitSome(ended, requests...)), "what is complete comes before the context's end")
	indices, err := comm.WaitSome(ended, requests...)
	assert.Empty(t, indices)
	assert.Equal(t, context.Canceled, err)
	assert.Empty(t, *heard)

	require.NoError(t, c.Barrier())
	require.NoError(t, errors.Join(comm.Send(c, []int{1, 2}, next, 0), comm.Send(c, []int{1, 2}, next, 1)))
	indices, err = waitForEach(t, requests...)
	assert.Equal(t, []int{0, 3}, indices)
	assert.ErrorContains(t, err, "request 3 of 0..5")
	assert.ErrorIs(t, harness.Second(short.Wait(context.Background())), errhandler.ErrTruncate)
	assert.Equal(t, comm.Status{Source: previous, Count: 2}, harness.Get(late.Wait(context.Background())))
	assert.Len(t, *heard, 1)
	assert.Empty(t, harness.Get(comm.WaitSome(context.Background())))
	require.NoError(t, c.Free())
}

// checkThrowKeepsSuccesses has WaitSome throw, which returns no indices.
func checkThrowKeepsSuccesses(t *testing.T, world *comm.Comm) {
	c := harness.Get(world.Dup())
	require.NoError(t, c.SetErrhandler(errhandler.Throw))
	requests := []*comm.Request{finished(c), harness.Get(comm.Irecv(c, []int{0}, c.Rank(), 0))}
	require.NoError(t, comm.Send(c, []int{1, 2}, c.Rank(), 0))
	var indices []int
	wait := func() error {
		for {
			some := harness.Get(comm.WaitSome(context.Background(), requests...))
			if len(some) == 0 {
				return nil
			}
			indices = append(indices, some...)
		}
	}
	assert.ErrorIs(t, errhandler.Try(wait), errhandler.ErrTruncate)
	require.NoError(t, wait())
	assert.Equal(t, []int{0}, indices)
	require.NoError(t, c.Free())
}

func checkTestAll(t *testing.T, world *comm.Comm) {
	c, heard := harness.Listen(world)
	previous, next := harness.Neighbours(c)
	assert.True(t, harness.Get(comm.TestAll()) && harness.Get(comm.TestAll(nil, nil)))
	early, short, late := finished(c), harness.Get(comm.Irecv(c, []int{0}, c.Rank(), 1)), harness.Get(comm.Irecv(c, []int{0}, previous, 0))
	require.NoError(t, comm.Send(c, []int{1, 2}, c.Rank(), 1))
	assert.False(t, harness.Get(comm.TestAll(early, short, late)))
	assert.Empty(t, *heard)
	assert.Equal(t, []int{0}, harness.Get(comm.WaitSome(context.Background(), early)), "TestAll has not reported it")
	require.NoError(t, errors.Join(c.Barrier(), comm.Send(c, []int{1}, next, 0)))
	assert.ErrorContains(t, testUntilDone(early, nil, short, late, late), "request 2 of 0..4")
	done, err := comm.TestAll(short, late)
	assert.True(t, done)
	assert.ErrorIs(t, err, errhandler.ErrTruncate)
	assert.Empty(t, harness.Get(comm.WaitSome(context.Background(), short, late)))
	assert.Len(t, *heard, 1)
	require.NoError(t, c.Free())
}

func checkSeveralPersistent(t *testing.T, c *comm.Comm) {
	previous, next := harness.Neighbours(c)
	out, in, sum := []int{0}, []int{0}, []int{0}
	receive, send, reduce := harness.Get(comm.RecvInit(c, in, previous, 0)), harness.Get(comm.SendInit(c, out, next, 0)), harness.Get(comm.AllreduceInit(c, []int{1}, sum, comm.Sum))
	batch := harness.Get(comm.NewBatch(receive, send))
	assert.Empty(t, harness.Get(comm.WaitSome(context.Background(), receive, send, reduce)), "none is started")
	assert.True(t, harness.Get(comm.TestAll(receive, send, reduce)))
	for round := range 4 {
		out[0], sum[0] = round, 0
		require.NoError(t, errors.Join(batch.Start(), reduce.Start()))
		requests := []*comm.Request{receive, harness.Get(c.Ibarrier()), send, reduce}
		if round%2 == 0 {
			assert.Equal(t, []int{0, 1, 2, 3}, harness.Get(waitForEach(t, requests...)))
		} else {
			require.NoError(t, testUntilDone(requests...))
		}
		assert.Equal(t, []int{round, c.Size()}, []int{in[0], sum[0]})
	}
	require.NoError(t, errors.Join(batch.Free(), reduce.Free()))
	assert.ErrorIs(t, harness.Second(comm.WaitSome(context.Background(), nil, send)), errhandler.ErrFreed)
	assert.ErrorIs(t, harness.Second(comm.TestAll(nil, send)), errhandler.ErrFreed)
}

func checkGoroutinesShareAList(t *testing.T, c *comm.Comm) {
	var requests []*comm.Request
	var want []int
	for i := range 100 {
		requests, want = append(requests, harness.Get(comm.Irecv(c, []int{0}, c.Rank(), i))), append(want, i)
	}
	var wg sync.WaitGroup
	got := make([][]int, 3)
	for i := range got {
		wg.Go(func() { got[i] = harness.Get(waitForEach(t, requests...)) })
	}
	for i := range requests {
		require.NoError(t, comm.Send(c, []int{i}, c.Rank(), i))
	}
	wg.Wait()
	assert.ElementsMatch(t, want, slices.Concat(got...))
}

func checkIsendValue(t *testing.T, c *comm.Comm) {
	type message struct {
		Cells []float64
		Notes map[string]int
	}
	previous, next := harness.Neighbours(c)
	lengths := []int{300_000, 1, 5000, 0}
	of := func(rank, length int) *message {
		return &message{slices.Repeat([]float64{float64(rank + 1)}, length), map[string]int{"length": length}}
	}
	var sends []*comm.Request
	for _, length := range lengths {
		value := of(c.Rank(), length)
		sends = append(sends, harness.Get(comm.IsendValue(c, value, next, 7)))
		clear(value.Cells)
		clear(value.Notes)
	}
	require.NoError(t, sends[0].Free())
	var last sync.WaitGroup
	last.Go(func() { assert.NoError(t, comm.SendValue(c, of(c.Rank(), 2), next, 7)) })
	for _, length := range append(lengths, 2) {
		got, _, err := comm.RecvValue[*message](context.Background(), c, previous, 7)
		require.NoError(t, err)
		assert.Equal(t, of(previous, length), got)
	}
	last.Wait()
	require.NoError(t, comm.WaitAll(context.Background(), append(sends[1:], harness.Get(comm.IsendValue(c, 1, comm.ProcNull, 0)))...))
}

func checkSeveral(t *testing.T, world *comm.Comm) {
	checkWaitSome(t, world)
	checkThrowKeepsSuccesses(t, world)
	checkTestAll(t, world)
	checkSeveralPersistent(t, world)
	checkGoroutinesShareAList(t, world)
	checkIsendValue(t, world)
}

// Marks: race.
func TestWaitSomeTestAllAndIsendValue(t *testing.T) { harness.OnOneThreeAndSixRanks(t, checkSeveral) }

// Marks: long, logic, race.
func TestSumsAndSeveralRequestsUnderSettings(t *testing.T) {
	for _, setting := range []string{"CHECK=strict", "PEERS=off"} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv("MPIGUARD_"+name, value)
			harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
				checkSeveral(t, world)
				checkExactSums(t, world)
				checkWorldRanks(t, world)
			})
		})
	}
}

// Marks: race.
func TestFaultsInSumsAndSeveralRequests(t *testing.T) {
	t.Parallel()
	const faults = "call=MPI_Waitsome do=ErrIO; call=TestAll do=ErrIO; call=IsendValue do=ErrIO; call=comm.ExactSum.Allreduce do=ErrIO"
	mpitest.Config{Inject: faults}.Run(t, 1, func(t *testing.T, world *comm.Comm) {
		c, heard := harness.Listen(world)
		request := finished(c)
		assert.ErrorIs(t, harness.Second(comm.TestAll(request)), errhandler.ErrIO)
		assert.ErrorIs(t, harness.Second(comm.WaitSome(context.Background(), request)), errhandler.ErrIO)
		assert.Equal(t, []int{0}, harness.Get(comm.WaitSome(context.Background(), request)), "the failed calls have lost nothing")
		assert.ErrorIs(t, harness.Second(comm.IsendValue(c, 1, 0, 0)), errhandler.ErrIO)
		assert.ErrorIs(t, harness.Second(sumOfShare(c, 1)), errhandler.ErrIO)
		assert.Len(t, *heard, 4)
		require.NoError(t, c.Free())
	})
}

var misusesSeveral = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	switch {
	case harness.Arg(0) == "drop":
		harness.Get(comm.IsendValue(world, make([]int, 100_000), 0, 0)) // at: dropped
		return harness.Third(comm.RecvValue[[]int](ctx, world, 0, 0))
	case harness.Arg(0) == "fatal":
		return testUntilDone(harness.Get(comm.Irecv(world, []int{0}, 0, 1)), truncatedRequest(world))
	case world.Rank() == 0:
		return harness.Second(new(comm.ExactSum).Allreduce(world)) // at: exact sum
	}
	send := harness.Get(comm.IsendValue(world, make([]int, 100_000), 0, 3))
	return harness.Second(comm.WaitSome(ctx, send)) // at: some
})

// Marks: long, logic, race.
func TestReportsOfSumsAndSeveralRequests(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, misusesSeveral.With("drop")).Exits(0).Says(`leak: IsendValue on "world" at ` + harness.Place("dropped"))
	harness.Launch(t, 1, misusesSeveral.With("fatal")).Exits(1).Says("message truncated: request 1")
	dir := harness.ReportFolder(t)
	harness.Launch(t, 2, misusesSeveral.With("hang"), "MPIGUARD_HANG_TIMEOUT=1s", "MPIGUARD_REPORT_DIR="+dir).Exits(3).
		Says(`rank 0 +ExactSum.Allreduce on "world".*`+harness.Place("exact sum"), `rank 1 .*IsendValue to 0, tag 3.*`+harness.Place("some"))
	harness.Tool(t, "trace", dir).Says("ExactSum.Allreduce", "IsendValue", "WaitSome")
}
