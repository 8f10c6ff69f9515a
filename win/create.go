package win

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opAllocate       = call.Define("Allocate", call.Collective).Agreeing()
	opAllocateShared = call.Define("AllocateShared", call.Collective).Agreeing()
	opCreate         = call.Define("win.Create", call.Collective).Agreeing()
	opShared         = call.Define("Shared", call.Local)
)

// Allocate makes a window in which this rank has n elements, all zero. Ranks may
// give different n, zero included. The slice is the library's memory: it is
// valid until [Win.Free] or Finalize, and touching it afterwards crashes, or spoils other data.
// A failure on any rank goes to c's handler on all. Collective; MPI_Win_allocate.
func Allocate[T any](c *comm.Comm, n int) (*Win, []T, error) {
	return allocate[T](c, opAllocate, native.WinAllocate, n)
}

// AllocateShared is [Allocate] for ranks on one host, which can also reach each
// other's memory through [Shared]. Collective; MPI_Win_allocate_shared.
func AllocateShared[T any](c *comm.Comm, n int) (*Win, []T, error) {
	return allocate[T](c, opAllocateShared, native.WinShared, n)
}

func allocate[T any](c *comm.Comm, op *call.Op, flavor native.Flavor, n int) (*Win, []T, error) {
	w, err := build(c, op, flavor, native.Buffer{Len: n, Type: native.TypeOf[T]()})
	if err != nil {
		return nil, nil, err
	}
	return w, unsafe.Slice((*T)(w.own.Base), n), nil
}

// Create makes a window over buf, which stays pinned until [Win.Free]. Where the
// library cannot, it is ErrUnsupportedOperation, with the cure. Collective; MPI_Win_create.
func Create[T any](c *comm.Comm, buf []T) (*Win, error) {
	return build(c, opCreate, native.WinCreate, native.BufferOf(buf))
}

// Shared returns a rank's memory in a window from [AllocateShared], valid as long
// as the rank's own slice. Order loads and stores with [Win.Fence], or under
// [Win.LockAll] with [Win.Sync], a Barrier and Sync again. Local; MPI_Win_shared_query.
func Shared[T any](w *Win, rank int) (memory []T, err error) {
	err = w.object().Do(opShared.Plain(), func(b *core.Base) error {
		if !w.isShared {
			return core.Refuse(errhandler.ErrRMAFlavor, "the window is not from AllocateShared")
		}
		if err := cmp.Or(b.CheckRank(errhandler.ErrRank, "rank", rank), w.checkType(native.TypeOf[T]())); err != nil {
			return err
		}
		theirs, err := native.SharedMemory(b.Handle, rank)
		if err == nil {
			memory = unsafe.Slice((*T)(theirs.Base), w.parts.of(rank).length)
		}
		return err
	})
	return memory, err
}

// build makes a window over buf, or one of the library's memory with the length and type of buf.
func build(c *comm.Comm, op *call.Op, flavor native.Flavor, buf native.Buffer) (*Win, error) {
	w := &Win{element: buf.Type, isShared: flavor == native.WinShared}
	err := core.ObjectOf(c).DoComposed(op.Over(call.LongCollective), func(b *core.Base) error {
		id, err := b.Renewed()
		if err != nil {
			return err
		}
		if err := w.parts.exchange(b, buf); err != nil {
			return err
		}
		local := buf.Type.Check()
		if local == nil && flavor != native.WinCreate {
			local = cmp.Or(checkMemory(buf), w.parts.checkSharedMemory(b, buf.Type))
		}
		if w.isShared {
			local = cmp.Or(local, checkOneHost(b))
		}
		if err := b.ShareError(b.Handle, local); err != nil {
			return err
		}
		// This agreement also keeps any access behind every rank's zeroing.
		if err := b.ShareError(b.Handle, w.makeNative(b, id.ID, flavor, buf)); err != nil {
			w.memory.Release()
			return err
		}
		id.Handle = w.own.Win
		w.common.Base().EndEpochs, w.common.Base().Forget = func() { w.epochs.endAll(id.Handle) }, w.unpin
		// Only an interruptible Fence and the search for conflicts send messages of our own.
		var internalComm native.Handle
		if b.Scope != nil && native.ULFM() || core.Strict() && b.AmongPeers() {
			internalComm, err = b.DupInternalComm()
		}
		if err == nil {
			err = w.common.OpenWithInternalComm(w, id, internalComm, op.Name, "")
		}
		if err != nil {
			w.keepPinned() // The library's window stays, since only all ranks together can free it.
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Win) makeNative(b *core.Base, id uint64, flavor native.Flavor, buf native.Buffer) error {
	done, err := native.TurnToMakeWindow(b.Handle, id)
	if err != nil {
		return err
	}
	defer done()
	if buf.Len == 0 {
		buf.Ptr = nil
	} else if flavor == native.WinCreate {
		w.memory = buf.Pin()
	}
	mine, alignment := w.parts.own, native.WindowAlignment()
	bytes := (mine.padding + buf.Size() + alignment - 1) / alignment * alignment
	if !w.parts.acrossHosts {
		flavor = native.FlavorOnOneHost(flavor)
	}
	w.own, err = native.MakeWin(b.Handle, flavor, buf.Ptr, mine.padding, bytes, mine.unit(buf.Type))
	switch {
	case err != nil && flavor == native.WinCreate:
		return core.Refuse(errhandler.ErrUnsupportedOperation, "the library cannot make a window over a slice (%v); %s", err, native.WindowCure())
	case err != nil && w.parts.acrossHosts:
		return fmt.Errorf("%w; %s", err, native.WindowAcrossHostsCure())
	case err == nil && flavor != native.WinCreate:
		clear(unsafe.Slice((*byte)(w.own.Base), buf.Size()))
	}
	return err
}
