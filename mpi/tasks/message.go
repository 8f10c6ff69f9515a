package tasks

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/mpiguard/mpiguard/internal/codec"
	"github.com/mpiguard/mpiguard/internal/wire"
)

// A worker has one order at a time, and answers each with one reply. The last order
// comes at any moment, needs no reply, and cancels a task that is under way.

type order struct {
	Input   []byte
	Timeout time.Duration
	// End is set in the last.
	End *ending
}

type reply struct {
	Value    []byte
	Failure  *wire.Failure
	TimedOut bool
	// Stop is that of the worker's context. Undone says that the task has no result.
	Stop   stop
	Undone bool
}

// ending is how Map ends on all ranks.
type ending struct {
	Stop stop
	// Journal is a failure of the one at Path.
	Journal *wire.Failure
	Path    string
}

// stop is a context's error, as it travels.
type stop uint8

const (
	running stop = iota
	cancelled
	expired
)

func stopOf(ctx context.Context) stop {
	switch err := ctx.Err(); {
	case err == nil:
		return running
	case errors.Is(err, context.DeadlineExceeded):
		return expired
	}
	return cancelled
}

func (s stop) err() error { return [...]error{nil, context.Canceled, context.DeadlineExceeded}[s] }

// encode gives no bytes for a nil pointer or interface, which gob refuses.
func encode[T any](value T) ([]byte, error) {
	if v := reflect.ValueOf(&value).Elem(); (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && v.IsNil() {
		return nil, nil
	}
	return codec.Encode(value)
}

func decode[T any](data []byte) (none T, err error) {
	if len(data) == 0 {
		return none, nil
	}
	return codec.Decode[T](data)
}

func failed(err error) reply { return reply{Failure: new(wire.FailureOf(err))} }
