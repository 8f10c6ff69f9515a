package win

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// With check=strict an access is held back until the call that completes it, as MPI
// allows. Until then only the program can change its buffer, or the window's memory.

// heldAccess is an access that the library has not been given yet.
type heldAccess struct {
	accessRange
	buf          native.Buffer
	checksum     audit.BufferChecksum
	target, at   int
	inFenceEpoch bool
}

func (a *heldAccess) use() audit.Use {
	if a.Access == native.Get {
		return audit.Use{Writes: a.buf}
	}
	return audit.Use{Reads: a.buf}
}

// holdsBack tells whether the window is under check=strict. Foreign code could complete accesses unseen.
func holdsBack(b *core.Base) bool { return core.Strict() && !b.Shared() }

var uncheckedWarning sync.Once

// warnIfUnchecked says that a shared window goes without the checks of check=strict.
func warnIfUnchecked(b *core.Base) {
	if core.Strict() && b.Shared() && b.Rank == 0 {
		uncheckedWarning.Do(func() {
			report.Warn(fmt.Sprintf("check=strict does not check the accesses to the window %q, since foreign code has it too", b.Name()))
		})
	}
}

// holdBack records an access and the checksum of its buffer. The caller must hold the mutex.
func (e *epochs) holdBack(a heldAccess) error {
	if err := a.use().Check(); err != nil {
		return err
	}
	a.use().Claim()
	a.checksum, a.Place, a.inFenceEpoch = audit.ChecksumOf(a.buf), traceback.Caller(traceback.Stack()).Place, e.fence == open
	t := e.at(a.target)
	t.heldBack = append(t.heldBack, a)
	return nil
}

// takeHeldBack removes and returns the accesses to rank, or to everyone. The caller must hold the mutex.
func (e *epochs) takeHeldBack(rank int) (taken []heldAccess) {
	ranks := []int{rank}
	if rank == everyone {
		ranks = slices.Sorted(maps.Keys(e.targets))
	}
	for _, rank := range ranks {
		t := e.at(rank)
		taken, t.heldBack = append(taken, t.heldBack...), nil
	}
	return taken
}

// issueHeldBack gives the accesses to the library, and stops at its first failure. If the program has written to
// one of their buffers too early, it returns that as the mistake, and still gives them all.
func issueHeldBack(win native.Handle, accesses []heldAccess) (mistake, failure error) {
	for _, a := range accesses {
		a.use().Release()
		if mistake == nil && a.checksum.Verify() != nil {
			mistake = core.Refuse(errhandler.ErrBuffer, "the buffer of the %s at %s was written before the access was complete", a.Name, a.Place)
		}
	}
	for _, a := range accesses {
		if err := a.Access.Run(win, a.buf, a.target, a.at, a.Op); err != nil {
			return mistake, err
		}
	}
	return mistake, nil
}
