package win

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opAllocate       = call.Define("Allocate", call.Collective)
	opAllocateShared = call.Define("AllocateShared", call.Collective)
	opCreate         = call.Define("win.Create", call.Collective)
	opShared         = call.Define("Shared", call.Local)
)

// Allocate makes a window in which this rank has n elements, all zero. Ranks may
// give different n, zero included. The slice is the library's memory: it is
// valid until [Win.Free] or Finalize, and touching it afterwards crashes. A
// failure on any rank goes to c's handler on all. Collective; MPI_Win_allocate.
func Allocate[T comm.Elem](c *comm.Comm, n int) (*Win, []T, error) {
	return allocate[T](c, opAllocate, native.WinAllocate, n)
}

// AllocateShared is [Allocate] for ranks on one host, which can also reach each
// other's memory through [Shared]. Collective; MPI_Win_allocate_shared.
func AllocateShared[T comm.Elem](c *comm.Comm, n int) (*Win, []T, error) {
	return allocate[T](c, opAllocateShared, native.WinShared, n)
}

func allocate[T comm.Elem](c *comm.Comm, op *call.Op, flavor native.Flavor, n int) (*Win, []T, error) {
	w, err := build(c, op, flavor, native.Buffer{Len: n, Type: native.TypeOf[T]()})
	if err != nil {
		return nil, nil, err
	}
	return w, unsafe.Slice((*T)(w.own.Base), n), nil
}

// Create makes a window over buf, which stays pinned until [Win.Free]. Where the
// library cannot, it is ErrUnsupportedOperation, with the cure. Collective; MPI_Win_create.
func Create[T comm.Elem](c *comm.Comm, buf []T) (*Win, error) {
	return build(c, opCreate, native.WinCreate, native.BufferOf(buf))
}

// Shared returns a rank's memory in a window from [AllocateShared], valid as long
// as the rank's own slice. Order loads and stores with [Win.Fence], or with
// [Win.Sync] and a Barrier. Local; MPI_Win_shared_query.
func Shared[T comm.Elem](w *Win, rank int) (memory []T, err error) {
	err = w.object().Do(opShared.Plain(), func(b *core.Base) error {
		if !w.isShared {
			return core.Refuse(errhandler.ErrRMAFlavor, "the window is not from AllocateShared")
		}
		if err := cmp.Or(b.CheckRank(errhandler.ErrRank, "rank", rank), w.checkType(native.TypeOf[T]())); err != nil {
			return err
		}
		theirs, err := native.SharedMemory(b.Handle, rank)
		if err == nil {
			memory = unsafe.Slice((*T)(theirs.Base), w.parts[rank].length)
		}
		return err
	})
	return memory, err
}

func build(c *comm.Comm, op *call.Op, flavor native.Flavor, buf native.Buffer) (*Win, error) {
	w := &Win{element: buf.Type, isShared: flavor == native.WinShared}
	err := (*core.Object[*comm.Comm])(c).Do(op.Over(math.MaxInt32), func(b *core.Base) error {
		if err := b.Announce(&audit.Signature{Op: op}); err != nil {
			return err
		}
		id := b.Identity
		var local error
		if id.ID, local = w.exchangeSizes(b, buf); local == nil && flavor != native.WinCreate {
			local = checkMemory(buf)
		}
		if w.isShared {
			local = cmp.Or(local, checkOneHost(b))
		}
		if err := b.Settle(b.Handle, local); err != nil {
			return err
		}
		// This agreement also keeps any access behind every rank's zeroing.
		if err := b.Settle(b.Handle, w.makeNative(b, flavor, buf)); err != nil {
			w.memory.Unpin()
			return err
		}
		id.Handle, id.Adopted = w.own.Win, false
		w.common.Base().EndEpochs = func() { w.epochs.endAll(id.Handle) }
		return w.common.Open(w, id, op.Name, "", family.Default())
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Win) exchangeSizes(b *core.Base, buf native.Buffer) (id uint64, err error) {
	padding := 0
	if buf.Len > 0 {
		padding = int(uintptr(buf.Ptr)) % native.WindowAlignment()
	}
	mine := []int{int(buf.Type), int(core.NewID()), buf.Len, padding}
	all, err := native.GatherAll(b.Handle, b.Size, mine...)
	if err != nil {
		return 0, err
	}
	for theirs := range slices.Chunk(all, len(mine)) {
		w.parts = append(w.parts, part{theirs[2], theirs[3]})
	}
	if first := native.Type(all[0]); first != buf.Type {
		err = core.Refuse(errhandler.ErrType, "the elements are %v here, and %v on the first rank", buf.Type, first)
	}
	return uint64(all[1]), err
}

// checkMemory comes first because a library that cannot allocate on one rank hangs the others.
func checkMemory(buf native.Buffer) error {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return err
	}
	switch room := (machine.Totalram + machine.Totalswap) * uint64(machine.Unit); {
	case buf.Len < 0 || buf.Len > math.MaxInt/buf.Type.Size():
		return core.Refuse(errhandler.ErrSize, "%d elements is outside 0..%d", buf.Len, math.MaxInt/buf.Type.Size())
	case uint64(buf.Size()) > room:
		return core.Refuse(errhandler.ErrNoMem, "%d bytes is more than this host's %d", buf.Size(), room)
	}
	return nil
}

// checkOneHost is collective.
func checkOneHost(b *core.Base) error {
	host, err := native.SplitShared(b.Handle)
	if err != nil {
		return err
	}
	_, size, err := native.KindComm.Place(host)
	if err = cmp.Or(err, native.KindComm.Free(host)); err == nil && size != b.Size {
		return core.Refuse(errhandler.ErrRMAShared, "only %d of the %d ranks are on this host; use SplitShared first", size, b.Size)
	}
	return err
}

func (w *Win) makeNative(b *core.Base, flavor native.Flavor, buf native.Buffer) (err error) {
	if buf.Len == 0 {
		buf.Ptr = nil
	} else if flavor == native.WinCreate {
		w.memory.Pin(buf.Ptr)
	}
	mine, alignment := w.parts[b.Rank], native.WindowAlignment()
	bytes := (mine.padding + buf.Size() + alignment - 1) / alignment * alignment
	w.own, err = native.MakeWin(b.Handle, flavor, buf.Ptr, mine.padding, bytes, mine.unit(buf.Type))
	switch {
	case err != nil && flavor == native.WinCreate:
		return core.Refuse(errhandler.ErrUnsupportedOperation, "the library cannot make a window over a slice (%v); %s", err, native.WindowCure())
	case err == nil && flavor != native.WinCreate:
		clear(unsafe.Slice((*byte)(w.own.Base), buf.Size()))
	}
	return err
}
