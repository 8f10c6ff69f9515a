package tests

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
)

// listen makes a communicator whose handler collects its errors.
func listen(world *comm.Comm) (*comm.Comm, *[]*errhandler.Error) {
	c, heard := get(world.Dup()), new([]*errhandler.Error)
	must(c.SetErrhandler(errhandler.New("listener", func(_ *comm.Comm, failure *errhandler.Error) { *heard = append(*heard, failure) })))
	return c, heard
}

func TestOneOfThreeRequestsIsTruncated(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		c, heard := listen(world)
		previous, next := neighbours(world)
		first, last := make([]int, 2), make([]int, 2)
		requests := []*comm.Request{
			get(comm.Irecv(world, first, previous, 0)),
			get(comm.Irecv(c, make([]int, 1), previous, 1)), // at: short
			get(comm.Irecv(c, last, previous, 2)),
		}
		for tag, on := range []*comm.Comm{world, c, c} {
			require.NoError(t, comm.Send(on, []int{tag, 9}, next, tag))
		}
		err := comm.WaitAll(background, requests...)
		assert.ErrorIs(t, err, errhandler.ErrTruncate)
		assert.Regexp(t, `request 1 .*tag 1, made at `+place("short"), err.Error())
		assert.Equal(t, [][]int{{0, 9}, {2, 9}}, [][]int{first, last})
		assert.ErrorIs(t, second(requests[1].Wait(background)), errhandler.ErrTruncate)
		assert.Equal(t, 2, get(requests[2].Wait(background)).Count)
		assert.Len(t, *heard, 1)
		require.NoError(t, c.Free())
	})
}

var doomedWait = defineRun(func(ctx context.Context, world *comm.Comm) error {
	never, short := get(comm.Irecv(world, []int{0}, 0, 0)), get(comm.Irecv(world, []int{0}, 0, 1))
	must(comm.Send(world, []int{1, 2}, 0, 1))
	return comm.WaitAll(ctx, never, short)
})

func TestFatalHearsOfAFailedRequestAtOnce(t *testing.T) {
	t.Parallel()
	launch(t, 1, doomedWait).exits(1).says("message truncated: request 1")
}

func TestWaitTestAndCancel(t *testing.T) {
	t.Setenv("MPIGUARD_ERRHANDLER", "return")
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		c, heard := listen(world)
		other, buf := 1-world.Rank(), []int{0}
		late, never := get(comm.Irecv(c, buf, other, 0)), get(comm.Irecv(c, []int{0}, other, 1))

		brief, cancel := context.WithTimeout(background, 70*time.Millisecond)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, second(late.Wait(brief)))
		assert.Equal(t, context.DeadlineExceeded, comm.WaitAll(brief, late, never))
		assert.Equal(t, context.DeadlineExceeded, third(comm.WaitAny(brief, late, never)))
		_, done, err := late.Test()
		assert.True(t, !done && err == nil)
		assert.Empty(t, *heard)

		require.NoError(t, world.Barrier())
		require.NoError(t, comm.Send(c, []int{5}, other, 0))
		index, status, err := comm.WaitAny(background, never, late)
		require.NoError(t, err)
		assert.Equal(t, []int{1, other, 5}, []int{index, status.Source, buf[0]})
		require.NoError(t, late.Cancel())
		assert.False(t, get(late.Wait(brief)).Cancelled, "the message has won")

		require.NoError(t, errors.Join(never.Cancel(), never.Cancel()))
		assert.True(t, get(never.Wait(background)).Cancelled)
		index, _, err = comm.WaitAny(background, never, late)
		assert.True(t, index == comm.Undefined && err == nil)

		send := get(comm.Isend(c, make([]byte, 1<<20), other, 2))
		assert.ErrorIs(t, send.Cancel(), errhandler.ErrUnsupportedOperation)
		require.NoError(t, world.Barrier())
		receive := get(comm.Irecv(c, make([]byte, 1<<20), other, 2))
		require.NoError(t, c.Free())
		assert.NoError(t, comm.WaitAll(background, send, receive), "requests outlive their communicator")

		assert.NoError(t, comm.WaitAll(background))
		assert.NoError(t, comm.WaitAll(background, send, nil))
		assert.ErrorIs(t, second(new(comm.Request).Wait(background)), errhandler.ErrRequest)
	})
}

func TestPersistentRequests(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		previous, next := neighbours(world)
		out, in := []int{0}, []int{0}
		receive, send := get(comm.RecvInit(world, in, previous, 0)), get(comm.SendInit(world, out, next, 0))
		require.NoError(t, comm.WaitAll(background, receive, send), "one that is not started is complete")
		require.NoError(t, receive.Start())
		assert.ErrorIs(t, receive.Start(), errhandler.ErrRequest)
		assert.ErrorIs(t, receive.Free(), errhandler.ErrRequest)
		require.NoError(t, errors.Join(send.Start(), comm.WaitAll(background, receive, send)))

		assert.ErrorIs(t, second(comm.NewBatch(send, send)), errhandler.ErrRequest)
		batch := get(comm.NewBatch(receive, send))
		assert.ErrorIs(t, second(comm.NewBatch(send)), errhandler.ErrRequest)
		for round := range 10 {
			if out[0] = 10*round + world.Rank(); round%2 == 0 {
				require.NoError(t, batch.Run(background))
			} else {
				require.NoError(t, errors.Join(batch.Start(), batch.Wait(background)))
			}
			assert.Equal(t, 10*round+previous, in[0])
			assert.Equal(t, comm.Status{Source: previous, Count: 1}, get(receive.Wait(background)))
		}
		require.NoError(t, batch.Free())
		assert.ErrorIs(t, batch.Run(background), errhandler.ErrFreed)
		assert.ErrorIs(t, second(send.Wait(background)), errhandler.ErrFreed)

		// A failure names its request, and the batch works again afterwards.
		batch = get(comm.NewBatch(get(comm.RecvInit(world, []int{0}, comm.ProcNull, 0)), get(comm.RecvInit(world, in, previous, 1))))
		for _, message := range [][]int{{1, 2}, {3}, {4, 5}, {6}} {
			request := get(comm.Isend(world, message, next, 1))
			if err := batch.Run(background); len(message) == 1 {
				assert.True(t, err == nil && in[0] == message[0], "%v", err)
			} else {
				assert.ErrorIs(t, err, errhandler.ErrTruncate)
				assert.ErrorContains(t, err, "request 1")
			}
			get(request.Wait(background))
		}
		require.NoError(t, batch.Free())
	})
}
