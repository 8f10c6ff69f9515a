package core

import (
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
)

// gate is zero while any goroutine may call MPI, so the usual call tests one word.
var gate atomic.Uint32

const (
	gateClosed  = 1 << iota // before Init, or after Finalize
	gateSerial              // below MPI_THREAD_MULTIPLE
	gateHandler             // added for each foreign call that is in a handler
)

var (
	everOpened  atomic.Bool
	serialInUse atomic.Bool
	// looseCalls counts the calls in progress that belong to no object.
	looseCalls atomic.Int64
)

func init() { gate.Store(gateClosed) }

// passGate runs fn if MPI may be called now. The caller has already recorded
// its call, so Finalize either sees the call or is seen by it.
func passGate(fn func() error) error {
	state := gate.Load()
	switch {
	case state&gateClosed != 0:
		return notRunning()
	case state >= gateHandler && native.InHandler():
		return Refuse(errhandler.ErrBusy, "a handler may not call MPI while it handles the failure of a foreign call")
	case state&gateSerial != 0:
		if !serialInUse.CompareAndSwap(false, true) {
			return Refuse(errhandler.ErrBusy, "another goroutine is in MPI, which was started below MPI_THREAD_MULTIPLE")
		}
		defer serialInUse.Store(false)
	}
	return fn()
}

func notRunning() error {
	if everOpened.Load() {
		return Refuse(errhandler.ErrNotRunning, "the call comes after Finalize")
	}
	return Refuse(errhandler.ErrNotRunning, "the call comes before mpi.Init or mpi.Run")
}

// Running tells whether Init has returned and Finalize has not.
func Running() bool { return gate.Load()&gateClosed == 0 }

// UseMPI runs fn, which calls MPI on no object or on one that may have been
// freed. It raises nothing.
func UseMPI(fn func() error) error {
	looseCalls.Add(1)
	defer looseCalls.Add(-1)
	if gate.Load() == 0 {
		return fn()
	}
	return passGate(fn)
}
