package audit

import (
	"errors"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Use is the memory that a call reads, and the memory that it writes.
type Use struct{ Reads, Writes native.Buffer }

func extentOf(buf native.Buffer) extent {
	return extent{uintptr(buf.Ptr), uintptr(buf.Ptr) + uintptr(buf.Size())}
}

var claimed struct {
	sync.Mutex
	reads, writes *extents
	writers       int
}

// pendingWrites counts the claimed uses that write.
func pendingWrites() int {
	claimed.Lock()
	defer claimed.Unlock()
	return claimed.writers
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
	claimed.reads = claimed.reads.with(extentOf(u.Reads))
	claimed.writes = claimed.writes.with(extentOf(u.Writes))
	claimed.writers += min(u.Writes.Len, 1)
}

// Release undoes Claim.
func (u Use) Release() {
	claimed.Lock()
	defer claimed.Unlock()
	claimed.reads = claimed.reads.without(extentOf(u.Reads))
	claimed.writes = claimed.writes.without(extentOf(u.Writes))
	claimed.writers -= min(u.Writes.Len, 1)
}
