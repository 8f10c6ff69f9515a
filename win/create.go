package win

import (
	"cmp"
	"fmt"
	"hash/crc64"
	"math"
	"os"
	"slices"
	"sync"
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
	opAllocate       = call.Define("Allocate", call.Collective).Agreeing()
	opAllocateShared = call.Define("AllocateShared", call.Collective).Agreeing()
	opCreate         = call.Define("win.Create", call.Collective).Agreeing()
	opShared         = call.Define("Shared", call.Local)
)

// Allocate makes a window in which this rank has n elements, all zero. Ranks may
// give different n, zero included. The slice is the library's memory: it is
// valid until [Win.Free] or Finalize, and touching it afterwards crashes. A
// failure on any rank goes to c's handler on all. Collective; MPI_Win_allocate.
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
			memory = unsafe.Slice((*T)(theirs.Base), w.parts[rank].length)
		}
		return err
	})
	return memory, err
}

func build(c *comm.Comm, op *call.Op, flavor native.Flavor, buf native.Buffer) (*Win, error) {
	w := &Win{element: buf.Type, length: buf.Len, isShared: flavor == native.WinShared}
	err := (*core.Object[*comm.Comm])(c).Do(op.Over(math.MaxInt32), func(b *core.Base) error {
		if err := b.AnnounceOwn(&audit.Signature{Op: op}); err != nil {
			return err
		}
		id, err := b.Renewed()
		if err != nil {
			return err
		}
		local := cmp.Or(buf.Type.Check(), w.exchangeSizes(b, buf))
		if local == nil && flavor != native.WinCreate {
			local = cmp.Or(checkMemory(buf), w.checkSharedMemory(b))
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
		w.common.Base().EndEpochs = func() { w.epochs.endAll(id.Handle) }
		if b.Scope != nil && native.ULFM() || core.Strict() && b.AmongPeers() {
			line, err := b.DupLine()
			if w.common.Base().SetLine(line); err != nil {
				w.keepPinned()
				return err
			}
		}
		w.common.Base().Forget = w.unpin
		if err = w.common.Open(w, id, op.Name, "", family.Default()); err != nil {
			w.keepPinned() // Freeing the library's window would take all ranks.
			_ = w.common.Base().FreeLine()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Win) exchangeSizes(b *core.Base, buf native.Buffer) (err error) {
	mine := part{length: buf.Len, host: hostID(), element: int(buf.Type.Hash())}
	if buf.Len > 0 {
		mine.padding = int(uintptr(buf.Ptr)) % native.WindowAlignment()
	}
	if w.parts, err = native.GatherAll(b.Handle, b.Size, mine); err == nil && w.parts[0].element != mine.element {
		return core.Refuse(errhandler.ErrType, "the elements are %v here, and %v on the first rank", buf.Type, native.NameOfHash(uint32(w.parts[0].element)))
	}
	return err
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

var hostID = sync.OnceValue(func() int {
	name, _ := os.Hostname()
	return int(crc64.Checksum([]byte(name), crc64.MakeTable(crc64.ISO)))
})

// checkSharedMemory is checkMemory for the one file in which the ranks of a host get their parts.
func (w *Win) checkSharedMemory(b *core.Base) error {
	var ranks int
	var bytes float64
	for _, theirs := range w.parts {
		if theirs.length > math.MaxInt/w.element.Size() {
			return nil // That rank has the better complaint.
		}
		if theirs.host == w.parts[b.Rank].host {
			ranks, bytes = ranks+1, bytes+float64(theirs.length)*float64(w.element.Size())
		}
	}
	var disk unix.Statfs_t
	folder := native.SharedMemoryFolder()
	if ranks == 1 || bytes == 0 || unix.Statfs(folder, &disk) != nil || disk.Blocks == 0 {
		return nil
	}
	// Open MPI insists on a twentieth more, and each rank has some pages of state.
	const margin, state = 1.05, 64 << 10
	if room := float64(disk.Bavail) * float64(disk.Bsize); bytes*margin+float64(ranks*state) > room {
		return core.Refuse(errhandler.ErrNoMem, "the %d ranks of this host need %.0f bytes and a margin in %s, which has room for %.0f", ranks, bytes, folder, room)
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
	mine, alignment := w.parts[b.Rank], native.WindowAlignment()
	bytes := (mine.padding + buf.Size() + alignment - 1) / alignment * alignment
	acrossHosts := slices.ContainsFunc(w.parts, func(theirs part) bool { return theirs.host != mine.host })
	if !acrossHosts {
		flavor = native.FlavorOnOneHost(flavor)
	}
	w.own, err = native.MakeWin(b.Handle, flavor, buf.Ptr, mine.padding, bytes, mine.unit(buf.Type))
	switch {
	case err != nil && flavor == native.WinCreate:
		return core.Refuse(errhandler.ErrUnsupportedOperation, "the library cannot make a window over a slice (%v); %s", err, native.WindowCure())
	case err != nil && acrossHosts:
		return fmt.Errorf("%w; %s", err, native.WindowAcrossHostsCure())
	case err == nil && flavor != native.WinCreate:
		clear(unsafe.Slice((*byte)(w.own.Base), buf.Size()))
	}
	return err
}
