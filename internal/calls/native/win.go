package native

/*
#cgo noescape mpiguard_access
#cgo nocallback mpiguard_access
#cgo noescape mpiguard_win_sync
#cgo nocallback mpiguard_win_sync
#include "win.h"
*/
import "C"

import "unsafe"

// Flavor says where a window's memory comes from.
type Flavor int

// The flavors of window.
const (
	WinCreate   Flavor = C.MPIGUARD_CREATE
	WinAllocate Flavor = C.MPIGUARD_ALLOCATE
	WinShared   Flavor = C.MPIGUARD_SHARED
)

// Memory is one rank's part of a window.
type Memory struct {
	Win         Handle
	Base        unsafe.Pointer
	Bytes, Unit int
}

func memoryOf(m C.mpiguard_memory) (Memory, error) {
	return Memory{Handle(m.win), unsafe.Pointer(m.base), int(m.bytes), int(m.unit)}, check(m.code)
}

// MakeWin is MPI_Win_create from padding bytes before base on,
// MPI_Win_allocate or MPI_Win_allocate_shared.
func MakeWin(comm Handle, flavor Flavor, base unsafe.Pointer, padding, bytes, unit int) (Memory, error) {
	made, err := memoryOf(C.mpiguard_win_make(comm.c(), C.int(flavor), (*C.char)(base), C.int(padding), C.int64_t(bytes), C.int(unit)))
	// A network's card would carry out the other ranks' swaps, and those are not atomic with the processor's.
	if err != nil || !has(C.MPIGUARD_CRASHES_IN_OWN_SWAP) || usesNetworkCard() {
		return made, err
	}
	rank, _, err := KindComm.Place(comm)
	if err != nil {
		return made, err
	}
	return made, check(C.mpiguard_note_own_swaps(made.Win.c(), C.int(rank)))
}

// OwnMemory returns the size and unit of this rank's part.
func OwnMemory(win Handle) (Memory, error) { return memoryOf(C.mpiguard_win_own(win.c())) }

// SharedMemory is MPI_Win_shared_query.
func SharedMemory(win Handle, rank int) (Memory, error) {
	return memoryOf(C.mpiguard_win_query(win.c(), C.int(rank)))
}

// Access is a one-sided call.
type Access int

// The accesses. The atomic ones take a buffer of the result, the operand and the value to compare with.
const (
	Put            Access = C.MPIGUARD_PUT
	Get            Access = C.MPIGUARD_GET
	Accumulate     Access = C.MPIGUARD_ACCUMULATE
	FetchAndOp     Access = C.MPIGUARD_FETCH_AND_OP
	CompareAndSwap Access = C.MPIGUARD_COMPARE_AND_SWAP
)

// Run starts the access. The caller keeps buf pinned until it is complete.
func (a Access) Run(win Handle, buf Buffer, target, displacement int, op Op) error {
	var code C.int
	C.mpiguard_access(win.c(), C.int(a), buf.chars(), buf.count(), buf.code(), C.int(target), C.int64_t(displacement), C.int(op), &code)
	return check(code)
}

// Sync is a call that synchronizes a window.
type Sync int

// The synchronizing calls.
const (
	Fence         Sync = C.MPIGUARD_FENCE
	LockShared    Sync = C.MPIGUARD_LOCK_SHARED
	LockExclusive Sync = C.MPIGUARD_LOCK_EXCLUSIVE
	Unlock        Sync = C.MPIGUARD_UNLOCK
	Flush         Sync = C.MPIGUARD_FLUSH
	LockAll       Sync = C.MPIGUARD_LOCK_ALL
	UnlockAll     Sync = C.MPIGUARD_UNLOCK_ALL
	FlushAll      Sync = C.MPIGUARD_FLUSH_ALL
	SyncMemory    Sync = C.MPIGUARD_SYNC
)

// Run makes the call. Those on all ranks ignore target.
func (s Sync) Run(win Handle, target int) error {
	var code C.int
	C.mpiguard_win_sync(win.c(), C.int(s), C.int(target), &code)
	return check(code)
}
