package calls

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// object is what the three kinds have alike.
type object interface {
	comparable
	Name() string
	SetName(string) error
	Errhandler() *errhandler.Handler
	SetErrhandler(*errhandler.Handler) error
	CallErrhandler(error) error
	Index() f2c.Index
	Fortran() (f2c.Fint, error)
}

type mistake[T object] struct {
	op    string
	class errhandler.Class
	make  func(T) error
}

type kind[T object] struct {
	open        func(*comm.Comm) T
	free        func(T) error
	fromIndex   func(f2c.Index) (T, error)
	fromFortran func(f2c.Fint) (T, error)
	invalid     errhandler.Class
	mistakes    []mistake[T]
}

func truncatedRequest(c *comm.Comm) *comm.Request {
	previous, next := harness.Neighbours(c)
	request := harness.Get(comm.Irecv(c, make([]int, 1), previous, 0))
	harness.Must(comm.Send(c, make([]int, 2), next, 0))
	return request
}

func testUntilDone(requests ...*comm.Request) error {
	for {
		done, err := comm.TestAll(requests...)
		if done || err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

var comms = kind[*comm.Comm]{
	func(world *comm.Comm) *comm.Comm { return harness.Get(world.Dup()) }, (*comm.Comm).Free, comm.FromIndex, comm.FromFortran, errhandler.ErrComm,
	[]mistake[*comm.Comm]{
		{"Send", errhandler.ErrRank, func(c *comm.Comm) error { return comm.Send(c, []int{1}, c.Size(), 0) }},
		{"Recv", errhandler.ErrTag, func(c *comm.Comm) error { return harness.Second(comm.Recv(c, []int{1}, 0, -5)) }},
		{"Isend", errhandler.ErrRank, func(c *comm.Comm) error { return harness.Second(comm.Isend(c, []int{1}, -1, 0)) }},
		{"Bcast", errhandler.ErrRoot, func(c *comm.Comm) error { return comm.Bcast(c, []int{1}, -1) }},
		{"Allreduce", errhandler.ErrOp, func(c *comm.Comm) error { return comm.Allreduce(c, []float64{1}, []float64{0}, comm.BitOr) }},
		{"Split", errhandler.ErrArg, func(c *comm.Comm) error { return harness.Second(c.Split(-3, 0)) }},
		{"Irecv", errhandler.ErrTruncate, func(c *comm.Comm) error { return harness.Second(truncatedRequest(c).Wait(context.Background())) }},
		{"Sendrecv", errhandler.ErrTruncate, func(c *comm.Comm) error {
			previous, next := harness.Neighbours(c)
			return harness.Second(comm.Sendrecv(c, make([]int, 2), next, 0, make([]int, 1), previous, 0))
		}},
		{"Irecv", errhandler.ErrTruncate, func(c *comm.Comm) error {
			return harness.Second(comm.WaitSome(context.Background(), nil, truncatedRequest(c)))
		}},
		{"Irecv", errhandler.ErrTruncate, func(c *comm.Comm) error { return testUntilDone(nil, truncatedRequest(c)) }},
		{"IsendValue", errhandler.ErrRank, func(c *comm.Comm) error { return harness.Second(comm.IsendValue(c, "text", -1, 0)) }},
		{"IsendValue", errhandler.ErrType, func(c *comm.Comm) error { return harness.Second(comm.IsendValue(c, func() {}, 0, 0)) }},
		{"ExactSum.Allreduce", errhandler.ErrArg, func(c *comm.Comm) error { return harness.Second((*comm.ExactSum)(nil).Allreduce(c)) }},
	},
}

var windows = kind[*win.Win]{
	func(world *comm.Comm) *win.Win { w, _ := harness.AllocateWindow[int](world, 2); return w }, (*win.Win).Free, win.FromIndex, win.FromFortran, errhandler.ErrWin,
	[]mistake[*win.Win]{
		{"Put", errhandler.ErrRMARange, func(w *win.Win) error { return win.Put(w, []int{1}, 0, 2) }},
		{"Get", errhandler.ErrRMASync, func(w *win.Win) error { return win.Get(w, []int{1}, 0, 0) }},
		{"Accumulate", errhandler.ErrType, func(w *win.Win) error { return win.Accumulate(w, []float64{1}, 0, 0, comm.Sum) }},
		{"Lock", errhandler.ErrRank, func(w *win.Win) error { return w.Lock(win.LockShared, mpi.World().Size()) }},
	},
}

var files = kind[*file.File]{
	func(world *comm.Comm) *file.File {
		return harness.Get(file.Open(world, harness.Get(os.Executable()), file.ReadOnly))
	},
	(*file.File).Close, file.FromIndex, file.FromFortran, errhandler.ErrFile,
	[]mistake[*file.File]{
		{"WriteAt", errhandler.ErrReadOnly, func(f *file.File) error { return harness.Second(file.WriteAt(f, []int{1}, 0)) }},
		{"ReadAtAll", errhandler.ErrArg, func(f *file.File) error { return harness.Second(file.ReadAtAll(f, []int{1}, -1)) }},
		{"Truncate", errhandler.ErrReadOnly, func(f *file.File) error { return f.Truncate(0) }},
	},
}

func (k kind[T]) allMistakes() []mistake[T] {
	return append([]mistake[T]{
		{"CallErrhandler", harness.ErrDiverged, func(o T) error { return o.CallErrhandler(fmt.Errorf("step 3: %w", harness.ErrDiverged)) }},
		{"SetErrhandler", errhandler.ErrArg, func(o T) error { return o.SetErrhandler(errhandler.Null) }},
		{"SetErrhandler", errhandler.ErrArg, func(o T) error { return o.SetErrhandler(errhandler.New("alien", func(string, *errhandler.Error) {})) }},
	}, k.mistakes...)
}

func (k kind[T]) crossHandlers(t *testing.T, world *comm.Comm) {
	o := k.open(world)
	require.NoError(t, o.SetName("subject"))
	var heard []*errhandler.Error
	users := errhandler.New("users", func(got T, failure *errhandler.Error) {
		assert.True(t, got == o)
		assert.NoError(t, mpi.Self().Barrier(), "a handler may call MPI")
		assert.ErrorIs(t, got.SetErrhandler(nil), errhandler.ErrArg, "and may fail again")
		copied := *failure
		heard, failure.Class = append(heard, &copied), 0
	})
	for _, h := range []*errhandler.Handler{errhandler.Return, errhandler.Throw, users} {
		require.NoError(t, o.SetErrhandler(h))
		assert.Same(t, h, o.Errhandler())
		for _, m := range k.allMistakes() {
			heard = nil
			var returned error
			thrown := errhandler.Try(func() error { returned = m.make(o); return nil })
			assert.Equal(t, h == errhandler.Throw, thrown != nil, "%s throws under %s", m.op, h.Name())
			failure := harness.FailureOf(t, errors.Join(returned, thrown))
			assert.Equal(t, []string{m.class.Error(), m.op, "subject"}, []string{failure.Class.Error(), failure.Op, failure.Object})
			assert.Regexp(t, `^[^\n]+ \(handlers_test\.go:\d+\)$`, failure.Error())
			if h == users {
				assert.Equal(t, []*errhandler.Error{failure}, heard)
			}
		}
	}
	require.NoError(t, o.CallErrhandler(nil))
	require.NoError(t, o.SetErrhandler(errhandler.Return))
	require.NoError(t, k.free(o))
}

func (k kind[T]) checkLifetime(t *testing.T, world *comm.Comm) {
	o := k.open(world)
	assert.True(t, harness.Get(k.fromIndex(o.Index())) == o)
	assert.True(t, harness.Get(k.fromFortran(harness.Get(o.Fortran()))) == o)

	calls := 0
	h := errhandler.New("last", func(T, *errhandler.Error) { calls++ })
	require.NoError(t, errors.Join(o.SetErrhandler(h), h.Free()))
	assert.Same(t, h, harness.Get(errhandler.FromIndex(h.Index())), "the object keeps it alive")
	require.NoError(t, k.free(o))
	assert.ErrorIs(t, harness.Second(errhandler.FromIndex(h.Index())), errhandler.ErrFreed)

	fresh := k.open(world)
	assert.NotEqual(t, o.Index(), fresh.Index())
	var none T
	for _, m := range k.allMistakes() {
		if m.op != "Irecv" && m.op != "Sendrecv" {
			calls = 0
			assert.ErrorIs(t, m.make(o), errhandler.ErrFreed, m.op)
			assert.Equal(t, 1, calls, "the last handler hears of %s", m.op)
			assert.ErrorIs(t, m.make(none), k.invalid, m.op)
		}
	}
	assert.ErrorIs(t, k.free(o), errhandler.ErrFreed)
	assert.ErrorIs(t, k.free(none), k.invalid)
	assert.ErrorIs(t, harness.Second(k.fromIndex(o.Index())), errhandler.ErrFreed)
	for _, garbage := range []int32{-1, 987654} {
		assert.ErrorIs(t, harness.Second(k.fromIndex(f2c.Index(garbage))), k.invalid)
		assert.ErrorIs(t, harness.Second(k.fromFortran(f2c.Fint(garbage))), k.invalid)
	}
	require.NoError(t, k.free(fresh))
}

func TestHandlersAcrossKindsAndOperations(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		comms.crossHandlers(t, world)
		windows.crossHandlers(t, world)
		files.crossHandlers(t, world)
	})
}

func TestLifetimesAcrossKinds(t *testing.T) {
	t.Setenv("MPIGUARD_ERRHANDLER", "return")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		comms.checkLifetime(t, world)
		windows.checkLifetime(t, world)
		files.checkLifetime(t, world)
		assert.ErrorIs(t, world.Free(), errhandler.ErrComm)
		assert.ErrorIs(t, new(comm.Comm).Barrier(), errhandler.ErrComm)
	})
}

func (k kind[T]) failFatally(world *comm.Comm, which int) error {
	o := k.open(world)
	harness.Must(errors.Join(o.SetName("subject"), o.SetErrhandler(errhandler.Fatal)))
	_ = k.mistakes[which].make(o)
	return errors.New("the call returned")
}

var fatalMistake = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	fail := map[string]func(*comm.Comm, int) error{"comm": comms.failFatally, "win": windows.failFatally, "file": files.failFatally}
	return fail[harness.Arg(0)](world, harness.Get(strconv.Atoi(harness.Arg(1))))
})

func TestFatalAcrossKinds(t *testing.T) {
	for i, c := range []struct{ kind, which, op string }{{"comm", "3", "Bcast"}, {"comm", "6", "Irecv"}, {"win", "0", "Put"}, {"file", "1", "ReadAtAll"}} {
		t.Run(c.op, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, i+1, fatalMistake.With(c.kind, c.which)).Exits(1).Times(0, "the call returned").
				Says(c.op+` on "subject"`, `handlers_test\.go:\d+`, `handler "fatal" is aborting`)
		})
	}
}

var defaults = harness.Define(func() {
	mine := errhandler.New("mine", func(*comm.Comm, *errhandler.Error) {})
	options := map[string][]mpi.Option{"throw": {mpi.WithErrhandler(errhandler.Throw)}, "mine": {mpi.WithErrhandler(mine)}}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		c, f := harness.Get(world.Split(0, 0)), files.open(world)
		w, _, err := win.Allocate[int](c, 1)
		harness.Must(err)
		fmt.Println(world.Errhandler().Name(), mpi.Self().Errhandler().Name(), c.Errhandler().Name(), w.Errhandler().Name(), f.Errhandler().Name())
		return errors.Join(c.Free(), w.Free(), f.Close())
	}, options[harness.Arg(0)]...)
})

func TestDefaultHandlers(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, defaults.With("none")).Succeeds().Says(`(MPI_ERRORS_ARE_FATAL ){4}MPI_ERRORS_RETURN`)
	harness.Launch(t, 1, defaults.With("throw"), "MPIGUARD_ERRHANDLER=return").Succeeds().Says(`(MPI_ERRORS_THROW_EXCEPTIONS ){4}MPI_ERRORS_RETURN`)
	harness.Launch(t, 1, defaults.With("mine")).Succeeds().Says(`mine mine mine MPI_ERRORS_ARE_FATAL MPI_ERRORS_RETURN`)
}

func TestDefaultHandlerOfFiles(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		var heard []errhandler.Class
		h := errhandler.New("files", func(f *file.File, failure *errhandler.Error) {
			assert.Nil(t, f)
			heard = append(heard, failure.Class)
		})
		require.NoError(t, file.SetDefaultErrhandler(h))
		assert.Error(t, harness.Second(file.Open(world, t.TempDir()+"/missing", file.ReadOnly)))
		assert.Error(t, file.SetDefaultErrhandler(errhandler.Null))
		assert.Equal(t, []errhandler.Class{errhandler.ErrNoSuchFile, errhandler.ErrArg}, heard)
		f := files.open(world)
		assert.Same(t, h, f.Errhandler())
		require.NoError(t, f.Close())
	})
}

func (k kind[T]) checkForeignFailure(t *testing.T, world *comm.Comm, fail func(f2c.Fint) int) {
	o := k.open(world)
	var heard []*errhandler.Error
	require.NoError(t, o.SetErrhandler(errhandler.New("listener", func(got T, failure *errhandler.Error) {
		assert.True(t, got == o)
		assert.ErrorIs(t, world.Barrier(), errhandler.ErrBusy, "no MPI inside a foreign call")
		heard = append(heard, failure)
	})))
	fail(harness.Get(o.Fortran())) // at: foreign call
	require.Len(t, heard, 1)
	assert.NotZero(t, heard[0].Code)
	assert.Equal(t, o.Name(), heard[0].Object)
	var lines []string
	for frames, more := runtime.CallersFrames(heard[0].Stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		lines = append(lines, fmt.Sprintf("%s:%d", frame.File, frame.Line))
	}
	assert.Regexp(t, harness.Place("foreign call"), strings.Join(lines, " "))

	require.NoError(t, o.SetErrhandler(errhandler.Return))
	assert.NotZero(t, fail(harness.Get(o.Fortran())), "under Return the foreign caller gets the code")
	require.NoError(t, k.free(o))
}

// Marks: short, abi.
func TestForeignFailuresReachTheHandler(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		comms.checkForeignFailure(t, world, foreign.BadSend)
		windows.checkForeignFailure(t, world, foreign.BadLock)
		files.checkForeignFailure(t, world, foreign.BadRead)
	})
}
