package requests

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Marks: short, race.
func TestOneOfThreeRequestsIsTruncated(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		c, heard := harness.Listen(world)
		previous, next := harness.Neighbours(world)
		first, last := make([]int, 2), make([]int, 2)
		requests := []*comm.Request{
			harness.Get(comm.Irecv(world, first, previous, 0)),
			harness.Get(comm.Irecv(c, make([]int, 1), previous, 1)), // at: short
			harness.Get(comm.Irecv(c, last, previous, 2)),
		}
		for tag, on := range []*comm.Comm{world, c, c} {
			require.NoError(t, comm.Send(on, []int{tag, 9}, next, tag))
		}
		err := comm.WaitAll(context.Background(), requests...)
		assert.ErrorIs(t, err, errhandler.ErrTruncate)
		assert.Regexp(t, `request 1 .*tag 1, made at `+harness.Place("short"), err.Error())
		assert.Equal(t, [][]int{{0, 9}, {2, 9}}, [][]int{first, last})
		assert.ErrorIs(t, harness.Second(requests[1].Wait(context.Background())), errhandler.ErrTruncate)
		assert.Equal(t, 2, harness.Get(requests[2].Wait(context.Background())).Count)
		assert.Len(t, *heard, 1)
		require.NoError(t, c.Free())
	})
}

var doomedWait = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	never, short := harness.Get(comm.Irecv(world, []int{0}, 0, 0)), harness.Get(comm.Irecv(world, []int{0}, 0, 1))
	harness.Must(comm.Send(world, []int{1, 2}, 0, 1))
	return comm.WaitAll(ctx, never, short)
})

// Marks: race.
func TestFatalHearsOfAFailedRequestAtOnce(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, doomedWait).Exits(1).Says("message truncated: request 1")
}

func TestWaitTestAndCancel(t *testing.T) {
	t.Setenv("MPIGUARD_ERRHANDLER", "return")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		c, heard := harness.Listen(world)
		other, buf := 1-world.Rank(), []int{0}
		late, never := harness.Get(comm.Irecv(c, buf, other, 0)), harness.Get(comm.Irecv(c, []int{0}, other, 1))

		brief, cancel := context.WithTimeout(context.Background(), 70*time.Millisecond)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, harness.Second(late.Wait(brief)))
		assert.Equal(t, context.DeadlineExceeded, comm.WaitAll(brief, late, never))
		assert.Equal(t, context.DeadlineExceeded, harness.Third(comm.WaitAny(brief, late, never)))
		_, done, err := late.Test()
		assert.True(t, !done && err == nil)
		assert.Empty(t, *heard)

		require.NoError(t, world.Barrier())
		require.NoError(t, comm.Send(c, []int{5}, other, 0))
		index, status, err := comm.WaitAny(context.Background(), never, late)
		require.NoError(t, err)
		assert.Equal(t, []int{1, other, 5}, []int{index, status.Source, buf[0]})
		require.NoError(t, late.Cancel())
		assert.False(t, harness.Get(late.Wait(brief)).Cancelled, "the message has won")

		require.NoError(t, errors.Join(never.Cancel(), never.Cancel()))
		assert.True(t, harness.Get(never.Wait(context.Background())).Cancelled)
		index, _, err = comm.WaitAny(context.Background(), never, late)
		assert.True(t, index == comm.Undefined && err == nil)

		send := harness.Get(comm.Isend(c, make([]byte, 1<<20), other, 2))
		assert.ErrorIs(t, send.Cancel(), errhandler.ErrUnsupportedOperation)
		require.NoError(t, world.Barrier())
		receive := harness.Get(comm.Irecv(c, make([]byte, 1<<20), other, 2))
		require.NoError(t, c.Free())
		assert.NoError(t, comm.WaitAll(context.Background(), send, receive), "requests outlive their communicator")

		assert.NoError(t, comm.WaitAll(context.Background()))
		assert.NoError(t, comm.WaitAll(context.Background(), send, nil))
		assert.ErrorIs(t, harness.Second(new(comm.Request).Wait(context.Background())), errhandler.ErrRequest)
	})
}

// Marks: race.
func TestPersistentRequests(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		previous, next := harness.Neighbours(world)
		out, in := []int{0}, []int{0}
		receive, send := harness.Get(comm.RecvInit(world, in, previous, 0)), harness.Get(comm.SendInit(world, out, next, 0))
		require.NoError(t, comm.WaitAll(context.Background(), receive, send), "one that is not started is complete")
		require.NoError(t, receive.Start())
		assert.ErrorIs(t, receive.Start(), errhandler.ErrRequest)
		assert.ErrorIs(t, receive.Free(), errhandler.ErrRequest)
		require.NoError(t, errors.Join(send.Start(), comm.WaitAll(context.Background(), receive, send)))

		assert.ErrorIs(t, harness.Second(comm.NewBatch(send, send)), errhandler.ErrRequest)
		batch := harness.Get(comm.NewBatch(receive, send))
		assert.ErrorIs(t, harness.Second(comm.NewBatch(send)), errhandler.ErrRequest)
		for round := range 10 {
			out[0] = 10*round + world.Rank()
			if round%2 == 0 {
				require.NoError(t, batch.Run(context.Background()))
			} else {
				require.NoError(t, errors.Join(batch.Start(), batch.Wait(context.Background())))
			}
			assert.Equal(t, 10*round+previous, in[0])
			assert.Equal(t, comm.Status{Source: previous, Count: 1}, harness.Get(receive.Wait(context.Background())))
		}
		require.NoError(t, batch.Free())
		assert.ErrorIs(t, batch.Run(context.Background()), errhandler.ErrFreed)
		assert.ErrorIs(t, harness.Second(send.Wait(context.Background())), errhandler.ErrFreed)

		// A failure names its request, and the batch works again afterwards.
		batch = harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(world, []int{0}, comm.ProcNull, 0)), harness.Get(comm.RecvInit(world, in, previous, 1))))
		for _, message := range [][]int{{1, 2}, {3}, {4, 5}, {6}} {
			request := harness.Get(comm.Isend(world, message, next, 1))
			err := batch.Run(context.Background())
			if len(message) == 1 {
				assert.True(t, err == nil && in[0] == message[0], "%v", err)
			} else {
				assert.ErrorIs(t, err, errhandler.ErrTruncate)
				assert.ErrorContains(t, err, "request 1")
			}
			harness.Get(request.Wait(context.Background()))
		}
		require.NoError(t, batch.Free())
	})
}
