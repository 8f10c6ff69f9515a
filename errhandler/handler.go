package errhandler

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/f2c"
)

// Handler decides what happens when a call on an object fails. Whatever it
// does, it cannot erase the failure: if it returns, the call returns the error.
type Handler struct {
	name    string
	fn      callback // nil for the predefined handlers
	running atomic.Int32

	mu    sync.Mutex
	index f2c.Index
	refs  int
	freed bool
}

// callback is a user's function, for one kind of object.
type callback interface{ kind() reflect.Type }

type callbackFor[T any] func(T, *Error)

func (callbackFor[T]) kind() reflect.Type { return reflect.TypeFor[T]() }

var handlers f2c.Table[*Handler]

// New makes a handler for objects of type T: *comm.Comm, *win.Win, *file.File,
// or a type of your own that holds a [Slot].
//
// The function runs on the goroutine whose call failed, with no lock held. It
// may panic or call MPI. Its object is nil if the call was made on nil.
// Local; stands for MPI_Comm_create_errhandler and its siblings.
func New[T any](name string, fn func(T, *Error)) *Handler {
	return register(&Handler{name: name, fn: callbackFor[T](fn)})
}

func register(h *Handler) *Handler {
	h.retain()
	return h
}

// FromIndex returns the handler at index. An index that has ended is
// [ErrFreed], and one that never existed is [ErrArg]. Local; no MPI call.
func FromIndex(index f2c.Index) (*Handler, error) {
	h, err := handlers.Get(index)
	switch {
	case errors.Is(err, f2c.ErrStale):
		return nil, refusal("FromIndex", ErrFreed, err)
	case err != nil:
		return nil, refusal("FromIndex", ErrArg, err)
	}
	return h, nil
}

// Name returns the name given to [New], or a predefined handler's MPI name. Local; no MPI call.
func (h *Handler) Name() string {
	if h == nil {
		return Null.name
	}
	return h.name
}

// Index returns the handler's index, which ends with its last reference. A
// handler that is attached again after that gets a new one. Local; no MPI call.
func (h *Handler) Index() f2c.Index {
	if h == nil {
		return Null.index
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.index
}

// Free gives up the creator's reference. The handler keeps working where it is
// attached. A predefined handler cannot be freed. Local; stands for MPI_Errhandler_free.
func (h *Handler) Free() error {
	if h == nil || h.fn == nil {
		return refusal("Free", ErrArg, fmt.Errorf("handler %q was not made by New", h.Name()))
	}
	h.mu.Lock()
	again := h.freed
	h.freed = true
	h.mu.Unlock()
	if again {
		return refusal("Free", ErrFreed, fmt.Errorf("handler %q is already freed", h.name))
	}
	h.release()
	return nil
}

func (h *Handler) retain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refs++
	if h.refs == 1 {
		h.index = handlers.Add(h)
	}
}

func (h *Handler) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refs--
	if h.refs == 0 {
		_, _ = handlers.Remove(h.index)
	}
}
