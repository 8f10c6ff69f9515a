package event

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// receivedLately tells whether sig would only be an echo. A scheduler signals the ranks, and also what has started them.
func (j *Job) receivedLately(sig syscall.Signal) bool {
	last := j.received[sig].Load()
	return last != nil && time.Since(*last) < deadline.Echo
}

// AskedToStop tells whether INT, TERM or HUP has ever arrived.
func (j *Job) AskedToStop() bool { return j.askedToStop.Load() }

// Interrupted tells whether INT, TERM or HUP has arrived since it was last asked.
func Interrupted() bool { return process.interrupted.Load() && process.interrupted.Swap(false) }

func (j *Job) watchSignals() (stop func()) {
	signals, done := make(chan os.Signal, 2*len(exit.EventSignals)), make(chan struct{})
	var taken []syscall.Signal
	for _, sig := range exit.EventSignals {
		switch {
		case native.BelongsToHost(sig):
		case !native.IgnoredAtStart(sig):
			signal.Notify(signals, sig)
			taken = append(taken, sig)
		case exit.AsksToStop(sig) || sig == unix.SIGUSR1:
			signal.Ignore(sig) // Go itself keeps only INT and HUP ignored.
		}
	}
	native.ShareSignals(taken)
	go func() {
		defer close(done)
		firsts := map[syscall.Signal]time.Time{}
		for sig := range signals {
			j.onSignal(sig.(syscall.Signal), firsts)
		}
	}()
	return func() {
		native.ShareSignals(nil)
		for _, sig := range taken {
			if native.BelongsToHost(sig) {
				// The host has installed a handler since. Go would remove it, if no channel were left for the signal.
				signal.Notify(make(chan os.Signal, 1), sig)
			}
		}
		signal.Stop(signals)
		close(signals)
		<-done
	}
}

// onSignal keeps in firsts when each signal that asks the job to end first came.
func (j *Job) onSignal(sig syscall.Signal, firsts map[syscall.Signal]time.Time) {
	err := fmt.Errorf("received %s", unix.SignalName(sig))
	e := Event{Kind: Signaled, Source: whoami.Rank(), Signal: sig, Err: err, unhandled: func() {}}
	j.received[sig].Store(new(time.Now()))
	if sig == unix.SIGUSR1 {
		e.unhandled = j.queue.Status
	}
	if !exit.AsksToStop(sig) {
		j.raise(e)
		return
	}
	cause := exit.BySignal.WithSignal(sig)
	askedBefore := len(firsts) > 0
	first, again := firsts[sig]
	if !again {
		firsts[sig] = time.Now()
	}
	if askedBefore && j.windingDown.Load() && sig != unix.SIGHUP {
		if again && time.Since(first) < deadline.Echo {
			return
		}
		ending.AbortTogether(cause, report.Format(err.Error()+" while stopping", nil), "the second signal")
	}
	e.unhandled = func() {
		const hint = "    to save and stop on it, add a handler with mpi.OnEvent; signal.Notify alone does not keep the job alive\n"
		ending.AbortTogether(cause, report.Format(err.Error(), nil)+hint, defaultHandler())
	}
	process.interrupted.Store(true)
	j.askedToStop.Store(true)
	j.raise(e)
}
