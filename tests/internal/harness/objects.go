package harness

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/win"
)

// Receive receives one int.
func Receive(c *comm.Comm, source, tag int) error {
	return Second(comm.Recv(c, make([]int, 1), source, tag))
}

// AllocateWindow makes a window of n elements whose errors are returned.
func AllocateWindow[T any](c *comm.Comm, n int) (*win.Win, []T) {
	w, memory, err := win.Allocate[T](c, n)
	Must(err)
	Must(w.SetErrhandler(errhandler.Return))
	return w, memory
}

// FatalWindow makes a window with the default handler.
func FatalWindow(world *comm.Comm) *win.Win {
	w, _, err := win.Allocate[int](world, 1)
	Must(err)
	return w
}

// CreateFile opens a new file in a shared folder.
func CreateFile(t *testing.T, world *comm.Comm) *file.File {
	return Get(file.Open(world, SharedDir(t, world)+"/data", file.ReadWrite|file.Create))
}

// DevNull opens a file that keeps nothing.
func DevNull(world *comm.Comm) *file.File { return Get(file.Open(world, os.DevNull, file.ReadWrite)) }

// NamedDup returns a duplicate of c with this name.
func NamedDup(c *comm.Comm, name string) *comm.Comm {
	dup := Get(c.Dup())
	Must(dup.SetName(name))
	return dup
}

// ShortGatherv succeeds on every library, although the last rank sends less than the first expects.
func ShortGatherv(c *comm.Comm) error {
	counts := slices.Repeat([]int{1}, c.Size())
	counts[c.Size()-1] = 2
	return comm.Gatherv(c, []int{1}, make([]int, c.Size()+1), counts, 0)
}

// Publish shows every rank's writes to all.
func Publish(t *testing.T, world *comm.Comm, f *file.File) {
	require.NoError(t, errors.Join(f.Sync(), world.Barrier(), f.Sync()))
}

// CheckPersistentCollectives starts persistent collectives in an order that differs between ranks, and checks their results.
func CheckPersistentCollectives(t *testing.T, world *comm.Comm) {
	c := Get(world.Dup())
	a, b, cast := []int{0}, []int{0}, []int{0}
	requests := []*comm.Request{Get(comm.AllreduceInit(c, a, a, comm.Sum)), Get(comm.AllreduceInit(c, b, b, comm.Sum)), Get(comm.BcastInit(c, cast, 0))}
	if c.Rank()%2 == 1 {
		slices.Reverse(requests)
	}
	run := func() error {
		for _, r := range requests {
			require.NoError(t, r.Start())
		}
		assert.ErrorIs(t, requests[0].Start(), errhandler.ErrRequest)
		return errors.Join(c.Barrier(), comm.WaitAll(context.Background(), requests...))
	}
	for round := range 4 {
		if round == 2 {
			batch := Get(comm.NewBatch(requests...))
			run = func() error { return batch.Run(context.Background()) }
		}
		a[0], b[0], cast[0] = round, 100, round+c.Rank()
		require.NoError(t, run())
		assert.Equal(t, []int{round * c.Size(), 100 * c.Size(), round}, []int{a[0], b[0], cast[0]})
	}
	require.NoError(t, errors.Join(requests[0].Free(), requests[1].Free(), requests[2].Free(), c.Free()))
}
