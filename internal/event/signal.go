package event

import (
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/native"
)

var stopped, interrupted atomic.Bool

// Interrupted tells whether INT, TERM or HUP has arrived since it was last asked.
func Interrupted() bool { return interrupted.Load() && interrupted.Swap(false) }

func watchSignals() (stop func()) {
	watched := []syscall.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1}
	signals, done := make(chan os.Signal, 2*len(watched)), make(chan struct{})
	for _, sig := range watched {
		if native.IgnoredAtStart(sig) {
			signal.Ignore(sig) // Go itself keeps only INT and HUP ignored.
		} else {
			signal.Notify(signals, sig)
		}
	}
	go func() {
		defer close(done)
		asked := false
		for sig := range signals {
			asked = onSignal(sig.(syscall.Signal), asked) || asked
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		<-done
	}
}

// onSignal tells whether sig asks the job to end.
func onSignal(sig syscall.Signal, askedBefore bool) bool {
	err := fmt.Errorf("received %s", unix.SignalName(sig))
	e := Event{Kind: Signaled, Source: abort.Rank(), Signal: sig, Err: err, unhandled: queue.Status}
	if sig == unix.SIGUSR1 {
		raise(e)
		return false
	}
	status := abort.StatusSignal + int(sig)
	if askedBefore && stopped.Load() && sig != unix.SIGHUP {
		abort.Together(status, abort.Report(err.Error()+" while stopping", nil), "the second signal")
	}
	e.unhandled = func() { abort.Together(status, abort.Report(err.Error(), nil), defaultHandler()) }
	interrupted.Store(true)
	raise(e)
	return true
}
