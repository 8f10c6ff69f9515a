package event

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// Scripts and launchers lose signals, or die of them. So mpiguard run posts its
// signals in a folder, where the lowest live rank looks for them and tells the rest.

// SignalSource is where signals are posted.
type SignalSource interface {
	// Posted returns all the signals so far.
	Posted() []syscall.Signal
	// NoteTaken says that the ranks have been given so many.
	NoteTaken(count int)
}

var postedSignals = peer.NewOrder("signals", true, func(posted []syscall.Signal) {
	j := current.Load()
	for _, sig := range j.signalsTaken.take(posted) {
		// As a real signal, it also reaches the program's own signal.Notify.
		if !j.receivedLately(sig) {
			launcher.Raise(sig)
		}
	}
})

// signalCount counts the posted signals that a rank has been given.
type signalCount int

// take returns the new signals. It gives each once, since a job that starts late finds the whole history.
func (s *signalCount) take(posted []syscall.Signal) (fresh []syscall.Signal) {
	for ; int(*s) < len(posted); *s++ {
		sig := posted[*s]
		if slices.Contains(exit.EventSignals, sig) && !slices.Contains(fresh, sig) {
			fresh = append(fresh, sig)
		}
	}
	return fresh
}

// TakeSignals raises each posted signal on every rank, until stop is called. If the ranks are cut off
// from each other, each looks only once, for the signals from before its start; later ones come as real signals.
func (j *Job) TakeSignals(source SignalSource, cutOff bool) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	// Finalize waits for a survey, but never for the folder, which may be stalled.
	var asking sync.Mutex
	spread := func(posted []syscall.Signal) {
		asking.Lock()
		defer asking.Unlock()
		if ctx.Err() == nil {
			postedSignals.Ask(posted)
		}
	}
	taken := 0
	look := func() (isLast bool) {
		posted := source.Posted()
		if len(posted) > taken {
			taken = len(posted)
			source.NoteTaken(taken) // This comes first, since a rank that does not answer delays the survey.
			spread(posted)
		}
		return cutOff
	}
	go func() {
		time.Sleep(deadline.Look)
		if !cutOff && !j.IsLowestAlive() {
			peer.Repeat(ctx, peer.SlowBeat, peer.SlowBeat, j.IsLowestAlive)
		}
		if ctx.Err() == nil && !look() {
			peer.Repeat(ctx, deadline.Look, deadline.Look, look)
		}
	}()
	return func() {
		asking.Lock()
		defer asking.Unlock()
		cancel()
	}
}
