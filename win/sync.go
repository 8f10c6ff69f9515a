package win

import (
	"cmp"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
)

var (
	opFence     = call.Define("Fence", call.Collective)
	opLock      = call.Define("Lock", call.Targets)
	opUnlock    = call.Define("Unlock", call.Targets)
	opFlush     = call.Define("Flush", call.Targets)
	opLockAll   = call.Define("LockAll", call.Targets)
	opUnlockAll = call.Define("UnlockAll", call.Targets)
	opFlushAll  = call.Define("FlushAll", call.Targets)
	opSync      = call.Define("Sync", call.Local)
)

// LockType says whether other ranks may hold a lock at the same time.
type LockType int

// The types of lock.
const (
	LockShared LockType = iota + 1
	LockExclusive
)

// Fence completes all ranks' accesses since the last Fence, and opens an epoch
// on every rank. Collective; MPI_Win_fence.
func (w *Win) Fence() error {
	return w.syncAll(opFence, native.Fence, func(e *epochs) error {
		err := e.checkUnlocked("Fence")
		if err == nil {
			e.fence = changing
			w.common.Base().Join()
		}
		return err
	}, func(e *epochs, succeeded bool) { e.fence = openIf(succeeded) })
}

// Lock opens an epoch on the target. Not collective; MPI_Win_lock.
func (w *Win) Lock(kind LockType, target int) error {
	sync := native.LockShared
	if kind == LockExclusive {
		sync = native.LockExclusive
	}
	return w.syncTarget(opLock, sync, target, func(e *epochs) error {
		if kind != LockShared && kind != LockExclusive {
			return core.Refuse(errhandler.ErrLockType, "%d is neither LockShared nor LockExclusive", kind)
		}
		if e.all != closed || e.at(target).lock != closed {
			return errSync("this rank has locked rank %d already", target)
		}
		err := e.checkFenceClosed(w.common.Base(), "Lock")
		if err == nil {
			e.fence, e.at(target).lock = closed, changing
			e.locks++
		}
		return err
	}, func(e *epochs, succeeded bool) {
		e.at(target).lock = openIf(succeeded)
		if !succeeded {
			e.locks--
		}
	})
}

// Unlock completes the accesses to the target, and ends the epoch. Not collective; MPI_Win_unlock.
func (w *Win) Unlock(target int) error {
	return w.syncTarget(opUnlock, native.Unlock, target, func(e *epochs) error {
		if e.at(target).lock != open {
			return errSync("rank %d was not locked by Lock", target)
		}
		e.at(target).lock = changing
		return nil
	}, func(e *epochs, _ bool) {
		e.at(target).lock = closed
		e.locks--
	})
}

// Flush completes the accesses to a locked target. Not collective; MPI_Win_flush.
func (w *Win) Flush(target int) error {
	return w.syncTarget(opFlush, native.Flush, target, func(e *epochs) error { return e.checkLocked(target) }, nil)
}

// LockAll takes a shared lock on every rank. Not collective; MPI_Win_lock_all.
func (w *Win) LockAll() error {
	return w.syncAll(opLockAll, native.LockAll, func(e *epochs) error {
		err := cmp.Or(e.checkUnlocked("LockAll"), e.checkFenceClosed(w.common.Base(), "LockAll"))
		if err == nil {
			e.fence, e.all = closed, changing
		}
		return err
	}, func(e *epochs, succeeded bool) { e.all = openIf(succeeded) })
}

// UnlockAll completes all accesses, and ends the epoch of [Win.LockAll]. Not collective; MPI_Win_unlock_all.
func (w *Win) UnlockAll() error {
	return w.syncAll(opUnlockAll, native.UnlockAll, func(e *epochs) error {
		if e.all != open {
			return errSync("the window was not locked by LockAll")
		}
		e.all = changing
		return nil
	}, func(e *epochs, _ bool) { e.all = closed })
}

// FlushAll completes the accesses to all locked targets. Not collective; MPI_Win_flush_all.
func (w *Win) FlushAll() error {
	return w.syncAll(opFlushAll, native.FlushAll, func(e *epochs) error { return e.checkLocked(everyone) }, nil)
}

// Sync orders this rank's own loads and stores with other ranks' accesses, under
// a lock. Local; MPI_Win_sync.
func (w *Win) Sync() error {
	return w.object().Do(opSync.Plain(), func(b *core.Base) error {
		w.epochs.Lock()
		defer w.epochs.Unlock()
		if err := w.epochs.checkLocked(everyone); err != nil {
			return err
		}
		return native.SyncMemory.Run(b.Handle, 0)
	})
}

func openIf(succeeded bool) epochState {
	if succeeded {
		return open
	}
	return closed
}

// syncTarget is the public call op that synchronizes with one target, which must be a member. ProcNull succeeds at once.
func (w *Win) syncTarget(op *call.Op, sync native.Sync, target int, begin func(*epochs) error, end func(*epochs, bool)) error {
	return w.object().Do(op.With(target, 0), func(b *core.Base) error {
		if target == native.ProcNull {
			return nil
		}
		if err := b.CheckRank(errhandler.ErrRank, "target", target); err != nil {
			return err
		}
		return w.synchronize(b, sync, target, begin, end)
	})
}

// syncAll is the public call op that synchronizes with every rank.
func (w *Win) syncAll(op *call.Op, sync native.Sync, begin func(*epochs) error, end func(*epochs, bool)) error {
	return w.object().Do(op.Plain(), func(b *core.Base) error { return w.synchronize(b, sync, everyone, begin, end) })
}

// synchronize makes a call that completes the earlier accesses to target. Begin may refuse the call, and end,
// if it is not nil, is told whether the call has succeeded. Both run under the mutex of the epochs.
func (w *Win) synchronize(b *core.Base, sync native.Sync, target int, begin func(*epochs) error, end func(*epochs, bool)) error {
	var room [16]*pin.Pin
	var heldBack []heldAccess
	e := &w.epochs
	e.Lock()
	if err := begin(e); err != nil {
		e.Unlock()
		return err
	}
	taken := e.takePins(target, room[:0])
	if core.Strict() {
		heldBack = e.takeHeldBack(target)
	}
	e.Unlock()

	var conflict, mistake, err error
	compares := sync == native.Fence && holdsBack(b) && b.AmongPeers()
	if compares {
		conflict, err = w.findConflicts(b, heldBack)
	} else if sync == native.Fence {
		err = interruptibleBarrier(b)
	}
	if heldBack != nil {
		var failure error
		mistake, failure = issueHeldBack(b.Handle, heldBack)
		err = cmp.Or(err, failure)
	}
	if err == nil {
		err = sync.Run(b.Handle, target)
	}
	if compares && err == nil {
		w.atFence = append(w.atFence[:0], w.ownBytes()...)
	}

	if err != nil {
		pin.Keep(taken...) // The library may still use those buffers.
		taken = nil
	}
	for _, p := range taken {
		p.Release()
	}
	if end != nil {
		e.Lock()
		defer e.Unlock()
		end(e, err == nil)
	}
	return cmp.Or(err, conflict, mistake)
}
