// Package inject makes calls fail on purpose, as the setting inject says, so that users can test their error paths.
package inject

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// Package mpitest sets these before Init.
var (
	// ExtraFault is asked about each call that communicates, and returns a fault to fire in it, or nil.
	ExtraFault func(*call.Op) *Fault
	// OnFire is called with each fault just before that fires.
	OnFire func(*Fault)
)

var armed struct {
	// faults are those of this rank and attempt. They are set before the gate opens.
	faults []*Fault
	// The lock guards their calls and fired.
	sync.Mutex
}

// Arm keeps the faults that concern this rank in this attempt, so that Due counts the calls for them.
func Arm(faults []*Fault, attempt int) {
	armed.faults = slices.DeleteFunc(slices.Clone(faults), func(f *Fault) bool {
		return !f.Targets(whoami.Rank()) || f.Attempt != Every && f.Attempt != attempt
	})
}

// Armed tells whether Due can ever give a fault.
func Armed() bool { return len(armed.faults) > 0 || ExtraFault != nil }

// Targets tells whether the fault is for a world rank.
func (f *Fault) Targets(rank int) bool { return f.Rank == Every || f.Rank == rank }

// CanEndRank tells whether the fault kills its rank or panics.
func (f *Fault) CanEndRank() bool { return f.Do == Kill || f.Do == Panic }

// Due counts a call on a kind of object, and returns the fault that must fire in it, or nil.
func Due(op *call.Op, kind native.Kind) (due *Fault) {
	if ExtraFault != nil && op.Communicates() {
		due = ExtraFault(op)
	}
	armed.Lock()
	defer armed.Unlock()
	for _, f := range armed.faults {
		if (f.ops == nil && op.Communicates() || slices.Contains(f.ops, op)) && (f.kind == nil || *f.kind == kind) {
			f.calls++
			if f.calls == f.Nth && due == nil {
				due, f.fired = f, true
			}
		}
	}
	return due
}

// Fired tells whether Due has given the fault on this rank. Of several that fall on one call, it gives only the first.
func (f *Fault) Fired() bool {
	armed.Lock()
	defer armed.Unlock()
	return f.fired
}

// Fire does what the fault says in a call of op: it returns the injected error, panics, hangs, or kills the rank. A nil fault returns nil.
func (f *Fault) Fire(op *call.Op) error {
	if f == nil {
		return nil
	}
	if OnFire != nil {
		OnFire(f)
	}
	cause := fmt.Errorf("injected by %q", f.Text)
	switch f.Do {
	case Panic:
		panic(fmt.Errorf("%s: %w", op.Name, cause))
	case Kill, Hang:
		ending.Warn(report.Format(fmt.Sprintf("%s in %s, %v", f.Do, op.Name, cause), traceback.Stack()))
		if f.Do == Kill {
			launcher.Raise(unix.SIGKILL)
		}
		for {
			time.Sleep(time.Hour)
		}
	}
	return &errhandler.Error{Class: f.Class, Err: cause}
}

// FireIfDue is Due and Fire, for Init and Finalize.
func FireIfDue(op *call.Op) error { return Due(op, native.KindComm).Fire(op) }
