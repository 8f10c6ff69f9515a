// Package event handles the failures that belong to no call: a peer's notice, a
// signal, a death, a crash.
package event

import (
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// Kind says where an event came from.
type Kind int

// The kinds of event.
const (
	Notified Kind = iota + 1
	Signaled
	Died
)

// Event is one thing that happened.
type Event struct {
	Kind   Kind
	Source int
	Signal os.Signal
	Err    error

	// unhandled is the default at the end of the chain, and handled, if set, follows any other answer.
	unhandled, handled func()
}

// Action is a handler's answer.
type Action int

// The answers.
const (
	Pass Action = iota
	Handled
	Stop
	WindDown
)

// Config is what Start needs.
type Config struct {
	Log *slog.Logger
	// Stop cancels Run's context.
	Stop func(cause error)
	// Status answers an unhandled USR1.
	Status func()
}

type handler struct{ fn func(Event) Action }

var chain struct {
	sync.Mutex
	handlers []*handler // never changed in place
}

// On puts fn at the head of the chain.
func On(fn func(Event) Action) (remove func()) {
	h := &handler{fn}
	chain.Lock()
	defer chain.Unlock()
	chain.handlers = append([]*handler{h}, chain.handlers...)
	return func() {
		chain.Lock()
		defer chain.Unlock()
		chain.handlers = slices.DeleteFunc(slices.Clone(chain.handlers), func(other *handler) bool { return other == h })
	}
}

var queue struct {
	sync.Mutex
	Config
	// Signals and deaths go before notices, so that a flood cannot delay them.
	urgent, ordinary []Event
	dispatching      bool
}

// Start makes events possible, and turns signals into them.
func Start(config Config) (stop func()) {
	queue.Lock()
	defer queue.Unlock()
	queue.Config = config
	return watchSignals()
}

// raise queues events, and returns how many notices wait.
func raise(events ...Event) int {
	queue.Lock()
	defer queue.Unlock()
	for _, e := range events {
		switch {
		case e.Kind == Notified:
			queue.ordinary = append(queue.ordinary, e)
		case e.Signal == nil || !slices.ContainsFunc(queue.urgent, func(other Event) bool { return other.Signal == e.Signal }):
			queue.urgent = append(queue.urgent, e)
		}
		if !queue.dispatching {
			queue.dispatching = true
			go ending.RunAsHook(dispatch)
		}
	}
	return len(queue.ordinary)
}

func next() (Event, bool) {
	queue.Lock()
	defer queue.Unlock()
	for _, events := range []*[]Event{&queue.urgent, &queue.ordinary} {
		if len(*events) > 0 {
			e := (*events)[0]
			*events = (*events)[1:]
			return e, true
		}
		*events = nil
	}
	queue.dispatching = false
	return Event{}, false
}

func dispatch() {
	for e, more := next(); more; e, more = next() {
		chain.Lock()
		handlers := chain.handlers
		chain.Unlock()
		action := Pass
		for i := 0; i < len(handlers) && (action < Handled || action > WindDown); i++ {
			action = handlers[i].ask(e)
		}
		queue.Log.Debug("event", "source", e.Source, "signal", e.Signal, "error", e.Err, "action", action)
		if action < Handled || action > WindDown {
			e.unhandled()
			continue
		}
		if action != Handled {
			windingDown.Store(true)
		}
		if action == WindDown {
			windDownAnswered.Store(true)
		}
		if action == Stop {
			queue.Stop(e.Err)
		}
		if e.handled != nil {
			e.handled()
		}
	}
}

var windingDown atomic.Bool

// WindingDown tells whether a handler of this rank has answered Stop or WindDown.
func WindingDown() bool { return windingDown.Load() }

// HasHandlers tells whether anybody could answer an event.
func HasHandlers() bool {
	chain.Lock()
	defer chain.Unlock()
	return len(chain.handlers) > 0
}

func (h *handler) ask(e Event) (action Action) {
	returned := false
	defer func() {
		if !returned {
			where := " in the handler of the event \"" + e.Err.Error() + "\""
			ending.AbortTogether(exit.Panic, report.Panic(where, recover()), "the event handler")
		}
	}()
	if err := errhandler.Try(func() error { action = h.fn(e); return nil }); err != nil {
		cause := "throw in the handler of the event \"" + e.Err.Error() + "\": " + err.Error()
		ending.AbortTogether(exit.Error, report.Format(cause, nil), "the event handler")
	}
	returned = true
	return action
}

// Dispatching tells whether events are waiting or being handled.
func Dispatching() bool {
	queue.Lock()
	defer queue.Unlock()
	return queue.dispatching
}
