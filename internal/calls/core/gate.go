package core

import (
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/ending"
)

// gate is zero while any goroutine may call MPI, so the usual call tests one word.
// It belongs to the process, since it also refuses the calls before Init.
var gate atomic.Uint32

const (
	gateClosed   = 1 << iota // before Init, or after Finalize
	gateSerial               // below MPI_THREAD_MULTIPLE
	gateAborting             // the rank is aborting
	gateObserved             // there is an Observer, or a fault to inject
	gateHandler              // added for each foreign call that is in a handler
)

// objectlessCalls counts the calls that belong to no object: in its low half those
// in progress, and in its high half all. Like the gate, it is a word of the fast path.
var objectlessCalls atomic.Uint64

func init() {
	gate.Store(gateClosed)
	ending.OnAborting(func() { gate.Or(gateAborting) })
}

// Aborting tells whether this rank has failed for good.
func Aborting() bool { return gate.Load()&gateAborting != 0 }

// enterGate tells why MPI may not be called now. The caller has already recorded
// its call, so Finalize either sees the call or is seen by it.
func enterGate() error {
	state := gate.Load()
	switch {
	case state&gateAborting != 0:
		return errAborting()
	case state&gateClosed != 0:
		return notRunning()
	case state >= gateHandler && native.InHandler():
		return Refuse(errhandler.ErrBusy, "a handler may not call MPI while it handles the failure of a foreign call")
	case state&gateSerial != 0 && !current().serialInUse.CompareAndSwap(false, true):
		return Refuse(errhandler.ErrBusy, "another goroutine is in MPI, which was started below MPI_THREAD_MULTIPLE")
	}
	return nil
}

func leaveGate() {
	if config.Serial {
		current().serialInUse.Store(false)
	}
}

func notRunning() error {
	if current().everOpened.Load() {
		return Refuse(errhandler.ErrNotRunning, "the call comes after Finalize")
	}
	return Refuse(errhandler.ErrNotRunning, "the call comes before mpi.Init or mpi.Run")
}

// Running tells whether Init has returned and Finalize has not.
func Running() bool { return gate.Load()&gateClosed == 0 }

// isOpen tells whether any goroutine may call MPI.
func isOpen() bool { return gate.Load()&^gateObserved == 0 }

func beginObjectless() {
	if objectlessCalls.Add(1<<32|1)>>32%call.PaceEvery == 0 {
		call.Pace()
	}
}

// TryObjectless is the start of UseMPI, for a caller that cannot afford a closure and does
// not panic. It fails unless the gate is idle. Otherwise EndObjectless must follow.
func TryObjectless() bool {
	beginObjectless()
	if gate.Load() == 0 {
		return true
	}
	EndObjectless()
	return false
}

// EndObjectless ends what TryObjectless began.
func EndObjectless() { objectlessCalls.Add(^uint64(0)) }

// UseMPI runs fn, which calls MPI on no object or on one that may have been
// freed. It raises nothing.
func UseMPI(fn func() error) error {
	beginObjectless()
	defer EndObjectless()
	if err := enterGate(); err != nil {
		return err
	}
	defer leaveGate()
	return fn()
}
