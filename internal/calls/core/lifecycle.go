package core

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// OpenGate lets calls through.
func (j *Job) OpenGate() {
	j.everOpened.Store(true)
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
func (j *Job) Drain() error {
	var late atomic.Bool
	defer ending.AfterRunning(drainLimit, func() { late.Store(true) })()
	for began := time.Now(); ; peer.Pause(began) {
		busy := j.callInProgress()
		if busy == "" {
			return nil
		}
		if late.Load() {
			return Refuse(errhandler.ErrBusy, "another goroutine is still in %s", busy)
		}
	}
}

func (j *Job) callInProgress() string {
	for _, b := range j.registry.list() {
		calls := b.calls.InProgress()
		if len(calls) > 0 {
			return fmt.Sprintf("%v on %q", calls[0], b.Name())
		}
	}
	if uint32(objectlessCalls.Load()) > 0 || j.waits.Len() > 0 {
		return "a wait for a request"
	}
	return ""
}

// CloseGate refuses all further calls, and waits for those in progress.
func (j *Job) CloseGate() error {
	gate.Or(gateClosed)
	return j.Drain()
}

// HandBack returns the adopted objects to their owners.
func (j *Job) HandBack() {
	for _, b := range j.registry.list() {
		if b.Adopted && b.kind != native.KindFile { // A file's owner may have closed it unseen.
			b.handBack()
		}
	}
}
