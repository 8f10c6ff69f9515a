package win

import (
	"cmp"
	"hash/crc64"
	"math"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// part is a rank's elements, after the padding that its library needs.
type part struct{ length, padding, host int }

// unit returns the bytes that the library's displacements count in.
func (p part) unit(element native.Type) int {
	if element.Divides(p.padding) {
		return element.Size()
	}
	return 1
}

func (p part) displacement(offset int, element native.Type) int {
	if element.Divides(p.padding) {
		return element.Count(p.padding) + offset
	}
	return p.padding + offset*element.Size()
}

// parts is what a rank knows of all ranks' memory, so that it can check an access without a message.
type parts struct {
	own part
	// each is nil if all ranks have the same length and padding.
	each        []part
	acrossHosts bool
}

func (p *parts) of(rank int) part {
	if p.each == nil {
		return p.own
	}
	return p.each[rank]
}

var hostID = sync.OnceValue(func() int {
	name, _ := os.Hostname()
	return int(crc64.Checksum([]byte(name), crc64.MakeTable(crc64.ISO)))
})

// exchange tells all ranks the size and padding of each rank's memory. It is collective, and gathers a list of all ranks only if those differ.
func (p *parts) exchange(b *core.Base, buf native.Buffer) (err error) {
	p.own = part{length: buf.Len, host: hostID()}
	if buf.Len > 0 {
		p.own.padding = int(uintptr(buf.Ptr)) % native.WindowAlignment()
	}
	const length, padding, host, element, fields = 0, 1, 2, 3, 4
	// One reduction gives both extremes, since the highest complement is that of the lowest value.
	highest := [2 * fields]int{length: p.own.length, padding: p.own.padding, host: p.own.host, element: int(buf.Type.Hash())}
	for i := range fields {
		highest[fields+i] = ^highest[i]
	}
	if err := native.Combine(b.Handle, highest[:], native.Max); err != nil {
		return err
	}
	differs := func(field int) bool { return highest[field] != ^highest[fields+field] }
	if differs(element) {
		return compareWithFirst(b, buf.Type)
	}
	p.acrossHosts = differs(host)
	if differs(length) || differs(padding) {
		p.each, err = native.GatherAll(b.Handle, b.Size, p.own)
	}
	return err
}

// compareWithFirst gives all ranks the error of one whose elements are not the first rank's.
func compareWithFirst(b *core.Base, element native.Type) error {
	first := []uint32{element.Hash()}
	err := native.Broadcast(b.Handle, first, 0)
	if err == nil && first[0] != element.Hash() {
		err = core.Refuse(errhandler.ErrType, "the elements are %v here, and %v on the first rank", element, native.NameOfHash(first[0]))
	}
	return b.ShareError(b.Handle, cmp.Or(element.Check(), err))
}

// checkMemory refuses more than this host has. It runs before the library allocates, because a failure there on one rank hangs the others.
func checkMemory(buf native.Buffer) error {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return err
	}
	room := (machine.Totalram + machine.Totalswap) * uint64(machine.Unit)
	switch {
	case buf.Len < 0 || buf.Len > math.MaxInt/buf.Type.Size():
		return core.Refuse(errhandler.ErrSize, "%d elements is outside 0..%d", buf.Len, math.MaxInt/buf.Type.Size())
	case uint64(buf.Size()) > room:
		return core.Refuse(errhandler.ErrNoMem, "%d bytes is more than this host's %d", buf.Size(), room)
	}
	return nil
}

// onThisHost counts the ranks of this host, and their elements. It is collective.
func (p *parts) onThisHost(b *core.Base) (ranks int, elements float64, err error) {
	if p.each == nil {
		ranks = b.Size
		if p.acrossHosts {
			ranks, err = countOnHost(b)
		}
		return ranks, float64(ranks) * float64(p.own.length), err
	}
	for _, theirs := range p.each {
		if theirs.host == p.own.host {
			ranks, elements = ranks+1, elements+float64(theirs.length)
		}
	}
	return ranks, elements, nil
}

// checkSharedMemory is checkMemory for the one file in which the ranks of a host get their parts. It is collective.
func (p *parts) checkSharedMemory(b *core.Base, element native.Type) error {
	ranks, elements, err := p.onThisHost(b)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(p.each, func(theirs part) bool { return theirs.length > math.MaxInt/element.Size() }) {
		return nil // That rank's checkMemory gives the clearer error.
	}
	var disk unix.Statfs_t
	folder, bytes := native.SharedMemoryFolder(), elements*float64(element.Size())
	if ranks == 1 || bytes == 0 || unix.Statfs(folder, &disk) != nil || disk.Blocks == 0 {
		return nil
	}
	// Open MPI insists on a twentieth more, and each rank has some pages of state.
	const margin, state = 1.05, 64 << 10
	room := float64(disk.Bavail) * float64(disk.Bsize)
	if bytes*margin+float64(ranks*state) > room {
		return core.Refuse(errhandler.ErrNoMem, "the %d ranks of this host need %.0f bytes and a margin in %s, which has room for %.0f", ranks, bytes, folder, room)
	}
	return nil
}

// countOnHost returns how many members share this rank's memory. It is collective.
func countOnHost(b *core.Base) (int, error) {
	host, err := native.SplitShared(b.Handle)
	if err != nil {
		return 0, err
	}
	_, size, err := native.KindComm.Place(host)
	return size, cmp.Or(err, native.KindComm.Free(host))
}

// checkOneHost refuses members on several hosts. It is collective.
func checkOneHost(b *core.Base) error {
	size, err := countOnHost(b)
	if err == nil && size != b.Size {
		return core.Refuse(errhandler.ErrRMAShared, "only %d of the %d ranks are on this host; use SplitShared first", size, b.Size)
	}
	return err
}
