package pool_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/pool"
)

type task = func(context.Context) error

var background = context.Background()

func Example() {
	squares := make([]int, 3)
	var tasks []func(context.Context) error
	for i := range squares {
		tasks = append(tasks, func(context.Context) error { squares[i] = i * i; return nil })
	}
	err := pool.Run(context.Background(), tasks...)
	fmt.Println(squares, err)
	// Output: [0 1 4] <nil>
}

func allCores(t *testing.T) []int {
	p, err := pool.New()
	require.NoError(t, err)
	return p.Cores()
}

// newPool puts all its workers on the last core.
func newPool(t *testing.T, workers int) *pool.Pool {
	p, err := pool.New(slices.Repeat([]int{slices.Max(allCores(t))}, workers)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func TestPinning(t *testing.T) {
	p := newPool(t, 1)
	var cores unix.CPUSet
	var thread int
	look := func(context.Context) error { thread = unix.Gettid(); return unix.SchedGetaffinity(0, &cores) }
	require.NoError(t, p.Run(background, look))
	assert.True(t, cores.Count() == 1 && cores.IsSet(p.Cores()[0]))
	require.NoError(t, errors.Join(p.Unpin(), p.Run(background, look)))
	assert.Len(t, allCores(t), cores.Count())

	require.NoError(t, p.Close())
	assert.Eventually(t, func() bool {
		_, err := os.Stat(fmt.Sprint("/proc/self/task/", thread))
		return err != nil
	}, time.Minute, time.Millisecond, "the thread ends with its worker")
	assert.ErrorIs(t, p.Run(background, look), errhandler.ErrFreed)
	for _, core := range []int{-1, 1 << 32, slices.Max(allCores(t)) + 1} {
		_, err := pool.New(core)
		assert.ErrorIs(t, err, errhandler.ErrArg)
	}
}

func TestOrderAndWidth(t *testing.T) {
	var order []int
	var tasks []task
	for i := range 100 {
		tasks = append(tasks, func(context.Context) error { order = append(order, i); return nil })
	}
	require.NoError(t, newPool(t, 1).Run(background, tasks...))
	assert.True(t, len(order) == 100 && slices.IsSorted(order))

	var meeting sync.WaitGroup
	meeting.Add(3)
	meet := func(context.Context) error { meeting.Done(); meeting.Wait(); return nil }
	assert.NoError(t, newPool(t, 3).Run(background, meet, meet, meet))
}

func TestFailureCancelsTheOthers(t *testing.T) {
	var slot errhandler.Slot[int]
	require.NoError(t, slot.Set(errhandler.Throw))
	for _, fail := range []task{
		func(context.Context) error { return errhandler.ErrRank },
		func(context.Context) error { _ = slot.Raise(0, errhandler.ErrRank); return nil },
	} {
		var waited atomic.Int32
		wait := func(ctx context.Context) error { <-ctx.Done(); waited.Add(1); return ctx.Err() }
		var failure *pool.TaskError
		require.ErrorAs(t, newPool(t, 2).Run(background, wait, fail, wait), &failure)
		assert.True(t, failure.Task == 1 && errors.Is(failure, errhandler.ErrRank) && waited.Load() == 2)
	}
	assert.ErrorIs(t, pool.Run(background, nil), errhandler.ErrArg)
	assert.NoError(t, pool.Run(background))
}

func TestNestedAndConcurrentRuns(t *testing.T) {
	p := newPool(t, 1)
	var count atomic.Int32
	leaf := func(context.Context) error { count.Add(1); return nil }
	nest := func(ctx context.Context) error {
		assert.ErrorIs(t, p.Close(), errhandler.ErrBusy)
		helper := make(chan error)
		go func() { helper <- p.Run(ctx, leaf) }()
		return errors.Join(p.Run(background, leaf, leaf), <-helper)
	}
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { assert.NoError(t, p.Run(background, nest, leaf, nest)) })
	}
	wg.Wait()
	assert.EqualValues(t, 20*7, count.Load())
}
