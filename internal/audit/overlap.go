package audit

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Use is the memory that a call reads, and the memory that it writes.
type Use struct{ Reads, Writes native.Buffer }

type extent struct{ start, end uintptr }

func extentOf(buf native.Buffer) extent {
	return extent{uintptr(buf.Ptr), uintptr(buf.Ptr) + uintptr(buf.Size())}
}

// extents is sorted by start.
type extents struct {
	all     []extent
	longest uintptr
}

func (s *extents) find(e extent) (int, bool) {
	return slices.BinarySearchFunc(s.all, e, func(a, b extent) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end)) })
}

func (s *extents) overlaps(e extent) bool {
	after, _ := s.find(extent{e.end, 0})
	for i := after - 1; i >= 0 && e.end > e.start && s.all[i].start+s.longest > e.start; i-- {
		if s.all[i].end > e.start {
			return true
		}
	}
	return false
}

func (s *extents) add(e extent) {
	if i, _ := s.find(e); e.end > e.start {
		s.all, s.longest = slices.Insert(s.all, i, e), max(s.longest, e.end-e.start)
	}
}

func (s *extents) remove(e extent) {
	if i, found := s.find(e); found {
		s.all = slices.Delete(s.all, i, i+1)
	}
	if len(s.all) == 0 {
		s.longest = 0
	}
}

var claimed struct {
	sync.Mutex
	reads, writes extents
}

// Check fails if u conflicts with a claimed use. Any number of calls may read the same memory.
func (u Use) Check() error {
	reads, writes := extentOf(u.Reads), extentOf(u.Writes)
	claimed.Lock()
	defer claimed.Unlock()
	if claimed.writes.overlaps(reads) || claimed.writes.overlaps(writes) || claimed.reads.overlaps(writes) {
		return &errhandler.Error{Class: errhandler.ErrBuffer, Err: errors.New("it overlaps the buffer of a pending request")}
	}
	return nil
}

// Claim makes later uses that conflict with u fail.
func (u Use) Claim() {
	claimed.Lock()
	defer claimed.Unlock()
	claimed.reads.add(extentOf(u.Reads))
	claimed.writes.add(extentOf(u.Writes))
}

// Release undoes Claim.
func (u Use) Release() {
	claimed.Lock()
	defer claimed.Unlock()
	claimed.reads.remove(extentOf(u.Reads))
	claimed.writes.remove(extentOf(u.Writes))
}
