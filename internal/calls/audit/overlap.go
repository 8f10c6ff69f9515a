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

// claims is the memory that pending requests use.
type claims struct {
	sync.Mutex
	reads, writes *extents
	writers       int
}

// pendingWrites counts the claimed uses that write.
func (c *claims) pendingWrites() int {
	c.Lock()
	defer c.Unlock()
	return c.writers
}

// Check fails if u conflicts with a claimed use. Any number of calls may read the same memory.
func (u Use) Check() error {
	reads, writes := extentOf(u.Reads), extentOf(u.Writes)
	c := &current.Load().claims
	c.Lock()
	defer c.Unlock()
	if c.writes.overlaps(reads) || c.writes.overlaps(writes) || c.reads.overlaps(writes) {
		return &errhandler.Error{Class: errhandler.ErrBuffer, Err: errors.New("it overlaps the buffer of a pending request")}
	}
	return nil
}

// Claim makes later uses that conflict with u fail.
func (u Use) Claim() {
	c := &current.Load().claims
	c.Lock()
	defer c.Unlock()
	c.reads = c.reads.with(extentOf(u.Reads))
	c.writes = c.writes.with(extentOf(u.Writes))
	c.writers += min(u.Writes.Len, 1)
}

// Release undoes Claim.
func (u Use) Release() {
	c := &current.Load().claims
	c.Lock()
	defer c.Unlock()
	c.reads = c.reads.without(extentOf(u.Reads))
	c.writes = c.writes.without(extentOf(u.Writes))
	c.writers -= min(u.Writes.Len, 1)
}
