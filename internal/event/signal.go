package event

import (
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/report"
)

// signalEcho is the time within which a signal's repetition is the same request.
// A scheduler signals the ranks, and also the launcher, which passes it on.
const signalEcho = 2 * time.Second

var interrupted, askedToStop atomic.Bool

// AskedToStop tells whether INT, TERM or HUP has ever arrived.
func AskedToStop() bool { return askedToStop.Load() }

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
		firsts := map[syscall.Signal]time.Time{}
		for sig := range signals {
			onSignal(sig.(syscall.Signal), firsts)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		<-done
	}
}

// onSignal keeps in firsts when each signal that asks the job to end first came.
func onSignal(sig syscall.Signal, firsts map[syscall.Signal]time.Time) {
	err := fmt.Errorf("received %s", unix.SignalName(sig))
	e := Event{Kind: Signaled, Source: report.Rank(), Signal: sig, Err: err, unhandled: queue.Status}
	if sig == unix.SIGUSR1 {
		raise(e)
		return
	}
	status := ending.StatusSignal + int(sig)
	askedBefore := len(firsts) > 0
	first, again := firsts[sig]
	if !again {
		firsts[sig] = time.Now()
	}
	if askedBefore && WindingDown() && sig != unix.SIGHUP {
		if again && time.Since(first) < signalEcho {
			return
		}
		ending.AbortTogether(status, report.Format(err.Error()+" while stopping", nil), "the second signal")
	}
	e.unhandled = func() { ending.AbortTogether(status, report.Format(err.Error(), nil), defaultHandler()) }
	interrupted.Store(true)
	askedToStop.Store(true)
	raise(e)
}
