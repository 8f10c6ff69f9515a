// Package inject makes calls fail on purpose, as the setting inject says, so that users can test their error paths.
package inject

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/launcher"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/report"
)

// Package mpitest sets these before Init.
var (
	// Extra is asked about each call that communicates.
	Extra func(*call.Op) *Fault
	// Witness hears of each fault before it acts.
	Witness func(*Fault)
)

var plan struct {
	// faults are those of this rank and attempt. They are set before the gate opens.
	faults []*Fault
	sync.Mutex
	calls map[*Fault]int
	fired map[*Fault]bool
}

// Arm takes on the faults that concern this rank in this attempt.
func Arm(faults []*Fault, attempt int) {
	plan.calls, plan.fired = map[*Fault]int{}, map[*Fault]bool{}
	plan.faults = slices.DeleteFunc(slices.Clone(faults), func(f *Fault) bool {
		return !f.Aims(report.Rank()) || f.Attempt != Every && f.Attempt != attempt
	})
}

// Armed tells whether Due can ever give a fault.
func Armed() bool { return len(plan.faults) > 0 || Extra != nil }

// Aims tells whether the fault is for a world rank.
func (f *Fault) Aims(rank int) bool { return f.Rank == Every || f.Rank == rank }

// Deadly tells whether the fault can end a rank.
func (f *Fault) Deadly() bool { return f.Do == Kill || f.Do == Panic }

// Due counts a call on a kind of object, and returns the fault that must fire in it, or nil.
func Due(op *call.Op, kind native.Kind) (due *Fault) {
	if Extra != nil && op.Communicates() {
		due = Extra(op)
	}
	plan.Lock()
	defer plan.Unlock()
	for _, f := range plan.faults {
		if (f.ops == nil && op.Communicates() || slices.Contains(f.ops, op)) && (f.kind == nil || *f.kind == kind) {
			plan.calls[f]++
			if plan.calls[f] == f.Nth && due == nil {
				due, plan.fired[f] = f, true
			}
		}
	}
	return due
}

// Fired tells whether Due has given the fault on this rank. Of several that fall on one call, it gives only the first.
func (f *Fault) Fired() bool {
	plan.Lock()
	defer plan.Unlock()
	return plan.fired[f]
}

// Fire does what the fault says, in a call of op. It returns only with a failure. A nil fault does nothing.
func (f *Fault) Fire(op *call.Op) error {
	if f == nil {
		return nil
	}
	if Witness != nil {
		Witness(f)
	}
	cause := fmt.Errorf("injected by %q", f.Text)
	switch f.Do {
	case Panic:
		panic(fmt.Errorf("%s: %w", op.Name, cause))
	case Kill, Hang:
		ending.Warn(report.Format(fmt.Sprintf("%s in %s, %v", f.Do, op.Name, cause), report.Stack()))
		if f.Do == Kill {
			launcher.Raise(unix.SIGKILL)
		}
		for {
			time.Sleep(time.Hour)
		}
	}
	return &errhandler.Error{Class: f.Class, Err: cause}
}

// Strike is Due and Fire, for Init and Finalize.
func Strike(op *call.Op) error { return Due(op, native.KindComm).Fire(op) }
