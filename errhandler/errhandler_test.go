package errhandler_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/errhandler"
)

// mesh is a user's type that carries a handler.
type mesh struct{ slot errhandler.Slot[*mesh] }

func (m *mesh) refine() error {
	return m.slot.Raise(m, &errhandler.Error{Class: errhandler.ErrArg, Op: "Refine", Object: "wing", Err: errors.New("too\nfine")})
}

func Example() {
	m := new(mesh)
	_ = m.slot.Set(errhandler.New("log", func(_ *mesh, e *errhandler.Error) { fmt.Println(e.Op, "failed:", e.Class) }))
	fmt.Println(errors.Is(m.refine(), errhandler.ErrArg))
	// Output:
	// Refine failed: invalid argument
	// true
}

func TestPredefinedHandlers(t *testing.T) {
	for i, name := range []string{"MPI_ERRHANDLER_NULL", "MPI_ERRORS_ARE_FATAL", "MPI_ERRORS_RETURN", "MPI_ERRORS_THROW_EXCEPTIONS"} {
		h := []*errhandler.Handler{errhandler.Null, errhandler.Fatal, errhandler.Return, errhandler.Throw}[i]
		assert.True(t, h.Name() == name && int(h.Index()) == i, name)
		assert.ErrorIs(t, h.Free(), errhandler.ErrArg)
	}
}

func TestError(t *testing.T) {
	m := new(mesh)
	require.NoError(t, m.slot.Set(errhandler.Return))
	err := fmt.Errorf("step 3: %w", m.refine())
	assert.Regexp(t, `^step 3: Refine on "wing": invalid argument: too\\nfine \(errhandler_test\.go:\d+\)$`, err.Error())
	var class errhandler.Class
	assert.True(t, errors.As(err, &class) && class == errhandler.ErrArg)
	assert.NotErrorIs(t, err, errhandler.ErrRank)

	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Error("failed", "err", m.refine())
	assert.Contains(t, log.String(), `err.class="invalid argument" err.op=Refine err.object=wing`)

	plain := m.slot.Raise(m, fs.ErrClosed)
	assert.True(t, errors.Is(plain, fs.ErrClosed) && errors.Is(plain, errhandler.ErrOther))
	assert.NoError(t, m.slot.Raise(m, nil))
}

func TestClasses(t *testing.T) {
	names := map[string]bool{}
	for class := errhandler.ErrBuffer; class <= errhandler.ErrRevoked; class++ {
		assert.False(t, names[class.Error()] || strings.HasPrefix(class.Error(), "error class"), "%d needs a name of its own", class)
		names[class.Error()] = true
	}
	for i := range 1000 {
		class := errhandler.NewClass(fmt.Sprint("mine ", i))
		text, _ := class.MarshalText()
		var back errhandler.Class
		require.True(t, back.UnmarshalText(text) == nil && back == class && class.Error() == fmt.Sprint("mine ", i))
	}
	assert.ErrorIs(t, errhandler.ErrNoSuchFile, fs.ErrNotExist)
}

func TestReferences(t *testing.T) {
	calls, m := 0, new(mesh)
	h := errhandler.New("count", func(*mesh, *errhandler.Error) { calls++ })
	first := h.Index()
	require.NoError(t, errors.Join(m.slot.Set(h), m.slot.Set(h), h.Free()))
	assert.ErrorIs(t, h.Free(), errhandler.ErrFreed)
	found, err := errhandler.FromIndex(first)
	assert.True(t, found == h && err == nil)

	saved := m.slot.Get()
	require.NoError(t, m.slot.Set(errhandler.Return))
	_, err = errhandler.FromIndex(first)
	assert.ErrorIs(t, err, errhandler.ErrFreed)
	require.NoError(t, m.slot.Set(saved))
	assert.Greater(t, h.Index(), first)
	assert.Error(t, m.refine())
	assert.Equal(t, 1, calls)
}

func TestTry(t *testing.T) {
	m := new(mesh)
	require.NoError(t, m.slot.Set(errhandler.Throw))
	assert.ErrorIs(t, errhandler.Try(func() error { _ = m.refine(); return nil }), errhandler.ErrArg)
	assert.Equal(t, fs.ErrExist, errhandler.Try(func() error { return fs.ErrExist }))
	assert.PanicsWithValue(t, fs.ErrExist, func() { _ = errhandler.Try(func() error { panic(fs.ErrExist) }) })
}

func TestHandlerThatFailsAgain(t *testing.T) {
	calls := 0
	var h *errhandler.Handler
	h = errhandler.New("again", func(m *mesh, _ *errhandler.Error) {
		calls++
		fresh := new(mesh)
		assert.Error(t, errors.Join(m.refine(), fresh.slot.Set(h), fresh.refine()))
	})
	m := new(mesh)
	require.NoError(t, m.slot.Set(h))
	assert.Error(t, m.refine())
	assert.Equal(t, 8, calls)
}

func TestConcurrentFailuresAllReachTheHandler(t *testing.T) {
	var calls atomic.Int32
	var inside, wg sync.WaitGroup
	m := new(mesh)
	inside.Add(8)
	require.NoError(t, m.slot.Set(errhandler.New("meet", func(*mesh, *errhandler.Error) { calls.Add(1); inside.Done(); inside.Wait() })))
	for range 8 {
		wg.Go(func() { _ = m.refine() })
	}
	wg.Wait()
	assert.EqualValues(t, 8, calls.Load())
}
