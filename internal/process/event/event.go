// Package event handles what happens outside any call: another rank's Notify, a signal, a death or a crash.
// All but a crash go to the program's handlers, one at a time, and an event that none answers may end the job.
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

// process holds what a program uses without a job: it adds handlers before Init, and may ask about signals at any time.
var process struct {
	sync.Mutex
	// handlers is the chain, with the newest first. The lock guards it, and it is never changed in place.
	handlers    []*handler
	interrupted atomic.Bool
}

// On puts fn at the head of the chain.
func On(fn func(Event) Action) (remove func()) {
	h := &handler{fn}
	process.Lock()
	defer process.Unlock()
	process.handlers = append([]*handler{h}, process.handlers...)
	return func() {
		process.Lock()
		defer process.Unlock()
		process.handlers = slices.DeleteFunc(slices.Clone(process.handlers), func(other *handler) bool { return other == h })
	}
}

// eventQueue holds the events that wait for the handlers.
type eventQueue struct {
	sync.Mutex
	Config
	// Signals and deaths go before notices, so that a flood cannot delay them.
	urgent, ordinary []Event
	dispatching      bool
}

// Start makes events possible, and turns signals into them.
func (j *Job) Start(config Config) (stop func()) {
	j.queue.Lock()
	defer j.queue.Unlock()
	j.queue.Config = config
	return j.watchSignals()
}

// raise queues events, and returns how many notices wait.
func (j *Job) raise(events ...Event) int {
	j.queue.Lock()
	defer j.queue.Unlock()
	for _, e := range events {
		switch {
		case e.Kind == Notified:
			j.queue.ordinary = append(j.queue.ordinary, e)
		case e.Signal == nil || !slices.ContainsFunc(j.queue.urgent, func(other Event) bool { return other.Signal == e.Signal }):
			j.queue.urgent = append(j.queue.urgent, e)
		}
		if !j.queue.dispatching {
			j.queue.dispatching = true
			go ending.RunAsHook(j.dispatch)
		}
	}
	return len(j.queue.ordinary)
}

func (j *Job) nextEvent() (Event, bool) {
	j.queue.Lock()
	defer j.queue.Unlock()
	for _, events := range []*[]Event{&j.queue.urgent, &j.queue.ordinary} {
		if len(*events) > 0 {
			e := (*events)[0]
			*events = (*events)[1:]
			return e, true
		}
		*events = nil
	}
	j.queue.dispatching = false
	return Event{}, false
}

func (j *Job) dispatch() {
	for e, more := j.nextEvent(); more; e, more = j.nextEvent() {
		process.Lock()
		handlers := process.handlers
		process.Unlock()
		action := Pass
		for i := 0; i < len(handlers) && (action < Handled || action > WindDown); i++ {
			action = handlers[i].ask(e)
		}
		j.queue.Log.Debug("event", "source", e.Source, "signal", e.Signal, "error", e.Err, "action", action)
		if action < Handled || action > WindDown {
			e.unhandled()
			continue
		}
		if action != Handled {
			j.windingDown.Store(true)
		}
		if action == WindDown {
			j.windDownAnswered.Store(true)
		}
		if action == Stop {
			j.queue.Stop(e.Err)
		}
		if e.handled != nil {
			e.handled()
		}
	}
}

// HasHandlers tells whether anybody could answer an event.
func HasHandlers() bool {
	process.Lock()
	defer process.Unlock()
	return len(process.handlers) > 0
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
func (j *Job) Dispatching() bool {
	j.queue.Lock()
	defer j.queue.Unlock()
	return j.queue.dispatching
}
