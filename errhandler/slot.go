package errhandler

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/ending"
)

// maxNesting ends the recursion of a handler that makes a new object, fails on it, and so is called again.
const maxNesting = 8

// Slot holds the handler of one object of type T, and raises errors on it.
// Communicators, windows and files each have one, and so can a type of your
// own. It is safe for concurrent use. The zero value holds [Fatal].
type Slot[T any] struct {
	mu       sync.Mutex
	handler  *Handler
	retained bool
	raising  atomic.Int32
}

// Get returns the handler. It takes no reference, so it needs no Free. Local; no MPI call.
func (s *Slot[T]) Get() *Handler {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handler == nil {
		return Fatal
	}
	return s.handler
}

// Set attaches h. Nil, [Null] or a handler for another type is [ErrArg], which
// Set returns without raising it. Local; no MPI call.
func (s *Slot[T]) Set(h *Handler) error {
	if err := checkAttachable[T](h); err != nil {
		return refusal("SetErrhandler", ErrArg, err)
	}
	h.retain()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
	s.handler, s.retained = h, true
	return nil
}

// Release gives up the slot's reference to its handler, for when the object is
// freed. Later errors still reach that handler. Local; no MPI call.
func (s *Slot[T]) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
}

func (s *Slot[T]) release() {
	if s.retained {
		s.handler.release()
		s.retained = false
	}
}

// Raise calls the handler once with object and err, and returns err as an
// [*Error]. An error that has no class gets [ErrOther]. A nil err does nothing.
//
// A failure inside the slot's own handler does not call it again: the inner
// call just returns its error. Local; no MPI call.
func (s *Slot[T]) Raise(object T, err error) error {
	if err == nil {
		return nil
	}
	failure, h := withRankAndStack(err), s.Get()
	switch h {
	case Return:
	case Fatal:
		abortJob(*failure)
	case Throw:
		panic(ending.Thrown{Err: failure})
	default:
		if !s.isNested(h) {
			s.raising.Add(1)
			defer s.raising.Add(-1)
			shown := *failure // The handler cannot change what the call returns.
			h.invoke(func() { h.fn.(callbackFor[T])(object, &shown) })
		}
	}
	return failure
}

// isNested tells whether the failure comes from inside a handler, which must then not run again.
// It reads the stack, since only that tells a nested failure from one on another goroutine.
func (s *Slot[T]) isNested(h *Handler) bool {
	if h.running.Load() == 0 {
		return false
	}
	depth := traceback.Inside("errhandler.(*Handler).invoke")
	return depth >= maxNesting || depth > 0 && s.raising.Load() > 0
}

// invoke runs a user's function. Its name must stay, since isNested counts its frames.
func (h *Handler) invoke(call func()) {
	h.running.Add(1)
	defer h.running.Add(-1)
	call()
}

func checkAttachable[T any](h *Handler) error {
	if h == Fatal || h == Return || h == Throw {
		return nil
	}
	if h == nil || h.fn == nil {
		return errors.New("the null handler cannot be attached")
	}
	fn, ok := h.fn.(callbackFor[T])
	switch {
	case !ok:
		return fmt.Errorf("handler %q is for %v, not %v", h.name, h.fn.kind(), reflect.TypeFor[T]())
	case fn == nil:
		return fmt.Errorf("handler %q has no function", h.name)
	}
	return nil
}
