// Package errhandler has MPI's error classes, the error that every failed call
// returns, and the handlers that decide what a failure does: abort the job,
// return, throw, or run the user's function. It needs neither cgo nor MPI.
package errhandler

import (
	"errors"
	"log/slog"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// Error is a failed call. Match its class with errors.Is, and reach its fields
// with errors.As.
type Error struct {
	Class  Class
	Op     string    // the call, such as "Send"
	Object string    // the object's name; for a file, its path
	Rank   int       // the world rank on which it failed
	Code   int       // the MPI library's own code, or 0 if the library did not report it
	Err    error     // the cause
	Ranks  []int     // if ranks agreed on the error, all world ranks that failed
	Stack  []uintptr // the failed call's stack, for runtime.CallersFrames
}

// Error gives one line: the call, the object, the class, the cause and the Go line.
func (e *Error) Error() string {
	var parts []string
	call := e.Op
	if e.Object != "" {
		call = strings.TrimSpace(call + " on " + strconv.Quote(e.Object))
	}
	if call != "" {
		parts = append(parts, call)
	}
	// A cause that carries the class has already said it.
	if e.Err == nil || e.Class != ErrOther && !errors.Is(e.Err, e.Class) {
		parts = append(parts, e.Class.Error())
	}
	if e.Err != nil {
		parts = append(parts, e.Err.Error())
	}
	text, place := strings.Join(parts, ": "), e.goLine()
	if place != "" {
		text += " (" + place + ")"
	}
	return report.OneLine(text)
}

func (e *Error) goLine() string { return traceback.Caller(e.Stack).Place }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is matches the error's class, and whatever that class matches.
func (e *Error) Is(target error) bool { return errors.Is(e.Class, target) }

// As lets errors.As find the error's [Class].
func (e *Error) As(target any) bool {
	class, ok := target.(*Class)
	if ok {
		*class = e.Class
	}
	return ok
}

// LogValue gives the error to log/slog as a group of its fields.
func (e *Error) LogValue() slog.Value {
	attrs := []slog.Attr{
		slog.String("class", e.Class.Error()),
		slog.String("op", e.Op),
		slog.String("object", e.Object),
		slog.Int("rank", e.Rank),
	}
	if e.Code != 0 {
		attrs = append(attrs, slog.Int("code", e.Code))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("cause", e.Err.Error()))
	}
	if e.Ranks != nil {
		attrs = append(attrs, slog.Any("ranks", e.Ranks))
	}
	place := e.goLine()
	if place != "" {
		attrs = append(attrs, slog.String("at", place))
	}
	return slog.GroupValue(attrs...)
}

// withRankAndStack returns err as a new Error. If that has no stack yet, it gets the caller's, and this rank unless ranks have agreed on it.
func withRankAndStack(err error) *Error {
	failure := Error{Class: ErrOther, Err: err}
	if given, ok := err.(*Error); ok { //nolint:errorlint // A wrapper's text must be kept.
		failure = *given
	} else {
		errors.As(err, &failure.Class)
	}
	if failure.Stack == nil {
		failure.Stack = traceback.Stack()
		if failure.Ranks == nil {
			failure.Rank = whoami.Rank()
		}
	}
	return &failure
}

// refusal makes the error of one of this package's own calls, which goes to no handler.
func refusal(op string, class Class, cause error) error {
	return withRankAndStack(&Error{Class: class, Op: op, Err: cause})
}
