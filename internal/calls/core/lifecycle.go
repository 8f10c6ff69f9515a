package core

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// Config is what the objects need to know of the job.
type Config struct {
	Peers, Check, Strict bool
	// Serial says that MPI runs below MPI_THREAD_MULTIPLE.
	Serial             bool
	MaxTag, ValueLimit int
	// RanksOnHost share so many Cores.
	RanksOnHost, Cores int
	// UnknownLevels lists the ranks that may have another thread level, if the library minds that.
	UnknownLevels peerlist.List
	// OneHost says that the job is known to have no other.
	OneHost bool
	// Observer may be nil.
	Observer Observer
	// RunDone is the Done channel of Run's context, and Stoppable tells whether an event could end that.
	RunDone   <-chan struct{}
	Stoppable func() bool
	// Alone tells whether no goroutine of the program's but the caller can act.
	Alone func() bool
	// OwnerFinalizes runs at the start of a foreign MPI_Finalize, if Self is watched.
	OwnerFinalizes func()
	// Saved, unless it is nil, hears of work that a restart would not have to repeat.
	Saved func()
}

// config is written before the gate opens, and read after passing it.
var config Config

// Prepare must come before the first object is opened.
func Prepare(c Config) error {
	config = c
	codec.AllowBytes(c.ValueLimit)
	if c.Check && !c.Peers && whoami.Rank() == 0 {
		report.Warn("with peers=off, the setting check compares nothing between ranks, and checks only each rank's own buffers")
	}
	return native.Prepare(native.Foreign{Failed: foreignFailed, Freed: foreignFreed})
}

// Serial tells whether MPI runs below MPI_THREAD_MULTIPLE.
func Serial() bool { return config.Serial }

// WantsSaved tells whether anybody listens to NoteSaved.
func WantsSaved() bool { return config.Saved != nil || config.Observer != nil }

// NoteSaved says that this rank has stored new work for a restart.
func NoteSaved() {
	if config.Observer != nil {
		config.Observer.NoteSaved()
	}
	if config.Saved != nil {
		config.Saved()
	}
}

// MaxTag is the largest tag.
func MaxTag() int { return config.MaxTag }

// OpenGate lets calls through.
func OpenGate() {
	everOpened.Store(true)
	if config.Serial {
		gate.Or(gateSerial)
	}
	if config.Observer != nil || inject.Armed() {
		gate.Or(gateObserved)
	}
	gate.And(^uint32(gateClosed))
}

// drainLimit is how long Finalize waits for other goroutines' calls.
const drainLimit = 2 * time.Second

// Drain waits briefly for the calls in progress to end.
func Drain() error {
	var late atomic.Bool
	defer ending.AfterRunning(drainLimit, func() { late.Store(true) })()
	for began := time.Now(); ; peer.Pause(began) {
		busy := callInProgress()
		if busy == "" {
			return nil
		}
		if late.Load() {
			return Refuse(errhandler.ErrBusy, "another goroutine is still in %s", busy)
		}
	}
}

func callInProgress() string {
	for _, b := range Objects() {
		if calls := b.calls.InProgress(); len(calls) > 0 {
			return fmt.Sprintf("%v on %q", calls[0], b.Name())
		}
	}
	if uint32(objectlessCalls.Load()) > 0 || waits.Len() > 0 {
		return "a wait for a request"
	}
	return ""
}

// CloseGate refuses all further calls, and waits for those in progress.
func CloseGate() error {
	gate.Or(gateClosed)
	return Drain()
}

// HandBack returns the adopted objects to their owners.
func HandBack() {
	for _, b := range Objects() {
		if b.Adopted && b.kind != native.KindFile { // A file's owner may have closed it unseen.
			b.handBack()
		}
	}
}
