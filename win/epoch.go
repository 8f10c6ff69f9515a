package win

import (
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
)

// everyone is the target of the calls that have no single one.
const everyone = -1

// epochState says how far this rank is with one kind of epoch: a lock on a target, LockAll, or a fence.
type epochState uint8

const (
	closed   epochState = iota
	changing            // the library is opening or closing the epoch
	open
)

// target is what this rank has under way at one rank.
type target struct {
	rank int
	lock epochState
	// pins holds the buffers of the incomplete accesses. While there are any, pinned is the address that the last one holds.
	pins     []*pin.Pin
	pinned   uintptr
	heldBack []heldAccess
	// index is its place in epochs.incomplete, while it has pins.
	index int
}

// epochs follows what this rank may access, and which accesses are incomplete.
// Its mutex is never held across a call that waits for another rank.
type epochs struct {
	sync.Mutex
	// fence is open from a Fence to the next Lock, and all from LockAll to UnlockAll.
	fence, all epochState
	locks      int
	// targets has those that this rank has ever used, and latest is the last of them that it has looked up.
	targets map[int]*target
	latest  *target
	// incomplete lists the targets that have pins.
	incomplete []*target
}

func errSync(format string, args ...any) error {
	return core.Refuse(errhandler.ErrRMASync, format, args...)
}

// at returns the record of a target, and makes it at the first use.
func (e *epochs) at(rank int) *target {
	if e.latest != nil && e.latest.rank == rank {
		return e.latest
	}
	if e.targets == nil {
		e.targets = map[int]*target{}
	}
	e.latest = e.targets[rank]
	if e.latest == nil {
		e.latest = &target{rank: rank}
		e.targets[rank] = e.latest
	}
	return e.latest
}

func (e *epochs) checkLocked(rank int) error {
	switch {
	case e.all == open:
	case rank == everyone && e.locks == 0:
		return errSync("no rank is locked; call Lock or LockAll first")
	case rank != everyone && e.at(rank).lock != open:
		return errSync("rank %d is not locked; call Lock or LockAll first", rank)
	}
	return nil
}

// pin holds buf for an access to rank, if an epoch allows one. It returns the buffer
// that the library is to get, which is a copy only if mayCopy is set.
func (e *epochs) pin(buf native.Buffer, rank int, mayCopy bool) (native.Buffer, error) {
	t := e.at(rank)
	if t.lock != open && e.all != open && e.fence != open {
		return buf, errSync("no epoch is open on rank %d; call Fence, Lock or LockAll first", rank)
	}
	if buf.Len == 0 {
		return buf, nil
	}
	if len(t.pins) == 0 {
		t.index, e.incomplete = len(e.incomplete), append(e.incomplete, t)
	} else if t.pinned == uintptr(buf.Ptr) { // An epoch may use one buffer a million times.
		return buf, nil
	}
	var p *pin.Pin
	if mayCopy {
		p, buf = buf.PinOrCopy()
	} else {
		p = buf.Pin()
	}
	t.pins, t.pinned = append(t.pins, p), uintptr(buf.Ptr)
	return buf, nil
}

// takePins removes the pins of the accesses to rank, or to everyone, and appends them to taken.
func (e *epochs) takePins(rank int, taken []*pin.Pin) []*pin.Pin {
	if rank != everyone {
		return e.takePinsOf(e.at(rank), taken)
	}
	for len(e.incomplete) > 0 {
		taken = e.takePinsOf(e.incomplete[0], taken)
	}
	return taken
}

func (e *epochs) takePinsOf(t *target, taken []*pin.Pin) []*pin.Pin {
	if len(t.pins) == 0 {
		return taken
	}
	last := e.incomplete[len(e.incomplete)-1]
	last.index, e.incomplete[t.index] = t.index, last
	e.incomplete = e.incomplete[:len(e.incomplete)-1]
	taken, t.pins = append(taken, t.pins...), t.pins[:0]
	return taken
}

func (e *epochs) checkUnlocked(op string) error {
	if e.all != closed || e.locks > 0 {
		return errSync("%s comes while this rank holds a lock; call Unlock or UnlockAll first", op)
	}
	return nil
}

// checkFenceClosed refuses to leave a fence's epoch that has accesses in it. Foreign
// code may have completed them by a fence of its own.
func (e *epochs) checkFenceClosed(b *core.Base, op string) error {
	if e.fence == changing || e.fence == open && len(e.incomplete) > 0 && !b.Shared() {
		return errSync("%s comes while an access is incomplete; call Fence first", op)
	}
	return nil
}

// checkClosed refuses op while this rank holds a lock or has an incomplete access.
func (e *epochs) checkClosed(b *core.Base, op string) error {
	e.Lock()
	defer e.Unlock()
	if b.InternalComm() != 0 && native.ULFM() && native.Revoked(b.InternalComm()) {
		return nil // An interrupted epoch is no mistake, and the barrier that follows returns the cause.
	}
	if err := e.checkUnlocked(op); err != nil {
		return err
	}
	return e.checkFenceClosed(b, op)
}

// endAll releases the locks and completes the accesses of a window that nobody uses any more.
func (e *epochs) endAll(win native.Handle) {
	if e.all == open {
		_ = native.UnlockAll.Run(win, everyone)
	}
	for rank, t := range e.targets {
		if t.lock == open {
			_ = native.Unlock.Run(win, rank)
		}
	}
	_ = native.Fence.Run(win, everyone)
}
