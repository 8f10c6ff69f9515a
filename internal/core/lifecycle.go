package core

import (
	"fmt"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
)

// Config is what the objects need to know of the job.
type Config struct {
	Peers, Check bool
	// Serial says that MPI runs below MPI_THREAD_MULTIPLE.
	Serial bool
	MaxTag int
	// RunDone is the Done channel of Run's context.
	RunDone <-chan struct{}
	// OwnerFinalizes runs at the start of a foreign MPI_Finalize, if Self is watched.
	OwnerFinalizes func()
}

// config is written before the gate opens, and read after passing it.
var config Config

// Prepare must come before the first object is opened.
func Prepare(c Config) error {
	config = c
	return native.Prepare(native.Foreign{Failed: foreignFailed, Freed: foreignFreed})
}

// MaxTag is the largest tag.
func MaxTag() int { return config.MaxTag }

// OpenGate lets calls through.
func OpenGate() {
	everOpened.Store(true)
	if config.Serial {
		gate.Store(gateSerial)
	} else {
		gate.Store(0)
	}
}

// drainLimit is how long Finalize waits for other goroutines' calls.
const drainLimit = 2 * time.Second

// Drain waits briefly for the calls in progress to end.
func Drain() error {
	for began := time.Now(); ; peer.Pause(began) {
		busy := callInProgress()
		if busy == "" {
			return nil
		}
		if time.Since(began) > drainLimit {
			return Refuse(errhandler.ErrBusy, "another goroutine is still in %s", busy)
		}
	}
}

func callInProgress() string {
	for _, b := range liveObjects() {
		if calls := b.calls.InProgress(); len(calls) > 0 {
			return fmt.Sprintf("%v on %q", calls[0], b.Name())
		}
	}
	if uint32(looseCalls.Load()) > 0 {
		return "a wait for a request"
	}
	return ""
}

// CloseGate refuses all further calls, and waits for those in progress.
func CloseGate() error {
	gate.Or(gateClosed)
	return Drain()
}

// Retire compares the digests, lists the leaks, and hands adopted objects back.
// Every rank must have closed its gate, or be about to.
func Retire() {
	if config.Peers {
		settleAccounts()
	}
	var found leaks
	found.requests()
	found.objects()
	found.print()
	for _, b := range liveObjects() {
		if b.Adopted && b.kind != native.KindFile { // A file's owner may have closed it unseen.
			b.handBack()
		}
	}
	if native.MustFreeWindows() {
		freeLeakedWindows()
	}
}
