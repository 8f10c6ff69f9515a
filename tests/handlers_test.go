package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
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

var errDiverged = errhandler.NewClass("diverged")

func truncatedRequest(c *comm.Comm) *comm.Request {
	previous, next := neighbours(c)
	request := get(comm.Irecv(c, make([]int, 1), previous, 0))
	must(comm.Send(c, make([]int, 2), next, 0))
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
	func(world *comm.Comm) *comm.Comm { return get(world.Dup()) }, (*comm.Comm).Free, comm.FromIndex, comm.FromFortran, errhandler.ErrComm,
	[]mistake[*comm.Comm]{
		{"Send", errhandler.ErrRank, func(c *comm.Comm) error { return comm.Send(c, []int{1}, c.Size(), 0) }},
		{"Recv", errhandler.ErrTag, func(c *comm.Comm) error { return second(comm.Recv(c, []int{1}, 0, -5)) }},
		{"Isend", errhandler.ErrRank, func(c *comm.Comm) error { return second(comm.Isend(c, []int{1}, -1, 0)) }},
		{"Bcast", errhandler.ErrRoot, func(c *comm.Comm) error { return comm.Bcast(c, []int{1}, -1) }},
		{"Allreduce", errhandler.ErrOp, func(c *comm.Comm) error { return comm.Allreduce(c, []float64{1}, []float64{0}, comm.BitOr) }},
		{"Split", errhandler.ErrArg, func(c *comm.Comm) error { return second(c.Split(-3, 0)) }},
		{"Irecv", errhandler.ErrTruncate, func(c *comm.Comm) error { return second(truncatedRequest(c).Wait(background)) }},
		{"Sendrecv", errhandler.ErrTruncate, func(c *comm.Comm) error {
			previous, next := neighbours(c)
			return second(comm.Sendrecv(c, make([]int, 2), next, 0, make([]int, 1), previous, 0))
		}},
		{"Irecv", errhandler.ErrTruncate, func(c *comm.Comm) error { return second(comm.WaitSome(background, nil, truncatedRequest(c))) }},
		{"Irecv", errhandler.ErrTruncate, func(c *comm.Comm) error { return testUntilDone(nil, truncatedRequest(c)) }},
		{"IsendValue", errhandler.ErrRank, func(c *comm.Comm) error { return second(comm.IsendValue(c, "text", -1, 0)) }},
		{"IsendValue", errhandler.ErrType, func(c *comm.Comm) error { return second(comm.IsendValue(c, func() {}, 0, 0)) }},
		{"ExactSum.Allreduce", errhandler.ErrArg, func(c *comm.Comm) error { return second((*comm.ExactSum)(nil).Allreduce(c)) }},
	},
}

var windows = kind[*win.Win]{
	func(world *comm.Comm) *win.Win { w, _ := allocate[int](world, 2); return w }, (*win.Win).Free, win.FromIndex, win.FromFortran, errhandler.ErrWin,
	[]mistake[*win.Win]{
		{"Put", errhandler.ErrRMARange, func(w *win.Win) error { return win.Put(w, []int{1}, 0, 2) }},
		{"Get", errhandler.ErrRMASync, func(w *win.Win) error { return win.Get(w, []int{1}, 0, 0) }},
		{"Accumulate", errhandler.ErrType, func(w *win.Win) error { return win.Accumulate(w, []float64{1}, 0, 0, comm.Sum) }},
		{"Lock", errhandler.ErrRank, func(w *win.Win) error { return w.Lock(win.LockShared, mpi.World().Size()) }},
	},
}

var files = kind[*file.File]{
	func(world *comm.Comm) *file.File { return get(file.Open(world, get(os.Executable()), file.ReadOnly)) },
	(*file.File).Close, file.FromIndex, file.FromFortran, errhandler.ErrFile,
	[]mistake[*file.File]{
		{"WriteAt", errhandler.ErrReadOnly, func(f *file.File) error { return second(file.WriteAt(f, []int{1}, 0)) }},
		{"ReadAtAll", errhandler.ErrArg, func(f *file.File) error { return second(file.ReadAtAll(f, []int{1}, -1)) }},
		{"Truncate", errhandler.ErrReadOnly, func(f *file.File) error { return f.Truncate(0) }},
	},
}

func (k kind[T]) allMistakes() []mistake[T] {
	return append([]mistake[T]{
		{"CallErrhandler", errDiverged, func(o T) error { return o.CallErrhandler(fmt.Errorf("step 3: %w", errDiverged)) }},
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
			failure := failureOf(t, errors.Join(returned, thrown))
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
	assert.True(t, get(k.fromIndex(o.Index())) == o)
	assert.True(t, get(k.fromFortran(get(o.Fortran()))) == o)

	calls := 0
	h := errhandler.New("last", func(T, *errhandler.Error) { calls++ })
	require.NoError(t, errors.Join(o.SetErrhandler(h), h.Free()))
	assert.Same(t, h, get(errhandler.FromIndex(h.Index())), "the object keeps it alive")
	require.NoError(t, k.free(o))
	assert.ErrorIs(t, second(errhandler.FromIndex(h.Index())), errhandler.ErrFreed)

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
	assert.ErrorIs(t, second(k.fromIndex(o.Index())), errhandler.ErrFreed)
	for _, garbage := range []int32{-1, 987654} {
		assert.ErrorIs(t, second(k.fromIndex(f2c.Index(garbage))), k.invalid)
		assert.ErrorIs(t, second(k.fromFortran(f2c.Fint(garbage))), k.invalid)
	}
	require.NoError(t, k.free(fresh))
}

func TestHandlersAcrossKindsAndOperations(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		comms.crossHandlers(t, world)
		windows.crossHandlers(t, world)
		files.crossHandlers(t, world)
	})
}

func TestLifetimesAcrossKinds(t *testing.T) {
	t.Setenv("MPIGUARD_ERRHANDLER", "return")
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		comms.checkLifetime(t, world)
		windows.checkLifetime(t, world)
		files.checkLifetime(t, world)
		assert.ErrorIs(t, world.Free(), errhandler.ErrComm)
		assert.ErrorIs(t, new(comm.Comm).Barrier(), errhandler.ErrComm)
	})
}

func (k kind[T]) failFatally(world *comm.Comm, which int) error {
	o := k.open(world)
	must(errors.Join(o.SetName("subject"), o.SetErrhandler(errhandler.Fatal)))
	_ = k.mistakes[which].make(o)
	return errors.New("the call returned")
}

var fatalMistake = defineRun(func(_ context.Context, world *comm.Comm) error {
	fail := map[string]func(*comm.Comm, int) error{"comm": comms.failFatally, "win": windows.failFatally, "file": files.failFatally}
	return fail[arg(0)](world, get(strconv.Atoi(arg(1))))
})

func TestFatalAcrossKinds(t *testing.T) {
	for i, c := range []struct{ kind, which, op string }{{"comm", "3", "Bcast"}, {"comm", "6", "Irecv"}, {"win", "0", "Put"}, {"file", "1", "ReadAtAll"}} {
		t.Run(c.op, func(t *testing.T) {
			t.Parallel()
			launch(t, i+1, fatalMistake.with(c.kind, c.which)).exits(1).times(0, "the call returned").
				says(c.op+` on "subject"`, `handlers_test\.go:\d+`, `handler "fatal" is aborting`)
		})
	}
}

var defaults = define(func() {
	mine := errhandler.New("mine", func(*comm.Comm, *errhandler.Error) {})
	options := map[string][]mpi.Option{"throw": {mpi.WithErrhandler(errhandler.Throw)}, "mine": {mpi.WithErrhandler(mine)}}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		c, f := get(world.Split(0, 0)), files.open(world)
		w, _, err := win.Allocate[int](c, 1)
		must(err)
		fmt.Println(world.Errhandler().Name(), mpi.Self().Errhandler().Name(), c.Errhandler().Name(), w.Errhandler().Name(), f.Errhandler().Name())
		return errors.Join(c.Free(), w.Free(), f.Close())
	}, options[arg(0)]...)
})

func TestDefaultHandlers(t *testing.T) {
	t.Parallel()
	launch(t, 1, defaults.with("none")).succeeds().says(`(MPI_ERRORS_ARE_FATAL ){4}MPI_ERRORS_RETURN`)
	launch(t, 1, defaults.with("throw"), "MPIGUARD_ERRHANDLER=return").succeeds().says(`(MPI_ERRORS_THROW_EXCEPTIONS ){4}MPI_ERRORS_RETURN`)
	launch(t, 1, defaults.with("mine")).succeeds().says(`mine mine mine MPI_ERRORS_ARE_FATAL MPI_ERRORS_RETURN`)
}

func TestDefaultHandlerOfFiles(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		var heard []errhandler.Class
		h := errhandler.New("files", func(f *file.File, failure *errhandler.Error) {
			assert.Nil(t, f)
			heard = append(heard, failure.Class)
		})
		require.NoError(t, file.SetDefaultErrhandler(h))
		assert.Error(t, second(file.Open(world, t.TempDir()+"/missing", file.ReadOnly)))
		assert.Error(t, file.SetDefaultErrhandler(errhandler.Null))
		assert.Equal(t, []errhandler.Class{errhandler.ErrNoSuchFile, errhandler.ErrArg}, heard)
		f := files.open(world)
		assert.Same(t, h, f.Errhandler())
		require.NoError(t, f.Close())
	})
}
