package calls

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// card stands in for a network card. Like one, io_uring pins a buffer's pages once, and then reads them without their addresses.
type card struct {
	ring int
	// pinned is a number, so that it does not keep the buffer alive.
	pinned         uintptr
	params         [30]uint32
	queue, entries []byte
}

func newCard() (*card, error) {
	c := new(card)
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&c.params)), 0)
	if errno != 0 {
		return nil, errno
	}
	const entriesOffset = 0x10000000
	c.ring = int(ring)
	c.queue = harness.Get(unix.Mmap(c.ring, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	c.entries = harness.Get(unix.Mmap(c.ring, entriesOffset, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return c, nil
}

func addressOf(buf []byte) uintptr { return uintptr(unsafe.Pointer(&buf[0])) }

func (c *card) register(buf []byte) {
	vector := unix.Iovec{Base: &buf[0], Len: uint64(len(buf))}
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(c.ring), 0, uintptr(unsafe.Pointer(&vector)), 1, 0, 0); errno != 0 {
		panic(errno)
	}
	c.pinned = addressOf(buf)
}

// send returns what the card sees at a registered address. It can be called once.
func (c *card) send(address uintptr, length int) []byte {
	const writeFixed, tailField, getEvents = 5, 11, 1
	type entry struct {
		opcode          uint8
		fd              int32
		offset, address uint64
		length          uint32
	}
	wire := harness.Get(unix.MemfdCreate("wire", 0))
	*(*entry)(unsafe.Pointer(&c.entries[0])) = entry{opcode: writeFixed, fd: int32(wire), address: uint64(address), length: uint32(length)}
	c.queue[c.params[tailField]] = 1
	for submit := uintptr(1); ; submit = 0 {
		if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(c.ring), submit, 1, getEvents, 0, 0); errno != unix.EINTR && submit == 0 {
			break
		}
	}
	sent := make([]byte, length)
	return sent[:harness.Get(unix.Pread(wire, sent, 0))]
}

// reusesRegisteredPages lets Go release a registered slice, the kernel reclaim it, and Go hand its addresses out again.
var reusesRegisteredPages = harness.DefineRun(func(context.Context, *comm.Comm) error {
	const size, slack = 1 << 20, 4 << 20
	debug.SetGCPercent(-1)
	c := harness.Get(newCard())
	// Small allocations take the lowest free addresses, so the registered part lies in the middle.
	c.register(bytes.Repeat([]byte{1}, slack+size+slack)[slack:][:size])
	runtime.GC()
	debug.FreeOSMemory()
	if _, _, errno := unix.Syscall(unix.SYS_MADVISE, c.pinned, size, unix.MADV_PAGEOUT); errno != 0 {
		return errno
	}
	for range 1000 {
		again := bytes.Repeat([]byte{2}, size/4)
		if at := addressOf(again); at >= c.pinned && at+size/4 <= c.pinned+size {
			sent := c.send(at, len(again))
			fmt.Printf("of %d bytes %d are stale, and the caches are off: %v\n", len(sent), bytes.Count(sent, []byte{1}), os.Getenv("UCX_RCACHE_ENABLE") == "n")
			return nil
		}
	}
	return fmt.Errorf("the address %#x has not been used again", c.pinned)
})

// Marks: long, logic.
func TestCachesAreOnOnlyIfRegisteredPagesStay(t *testing.T) {
	t.Parallel()
	c, err := newCard()
	if err != nil {
		t.Skip("io_uring is not available:", err)
	}
	harness.Must(unix.Close(c.ring))
	const fresh, stale = "of 262144 bytes 0 are stale, and the caches are off: false", `of 262144 bytes [1-9]\d* are stale, and the caches are off: true`
	for godebug, want := range map[string]string{"": stale, "madvdontneed=1,madvdontneed=0": fresh, "madvdontneed=0,harddecommit=1": stale} {
		harness.Launch(t, 1, harness.Uncured(reusesRegisteredPages, "GODEBUG="+godebug)).Succeeds().Says(want)
	}
	harness.StartCommand(t, harness.Supervised(t, 1, harness.Uncured(reusesRegisteredPages)), "GODEBUG=").Wait().Succeeds().Says(fresh)
}

var setsGODEBUGLate = harness.Define(func() {
	harness.Must(os.Setenv("GODEBUG", "madvdontneed=0"))
	showsCures.Call()
})

// Marks: long, logic.
func TestGODEBUGCountsOnlyFromTheStart(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, harness.Uncured(setsGODEBUGLate, "GODEBUG=")).Succeeds().Says("UCX_RCACHE_ENABLE=n cured true")
}
