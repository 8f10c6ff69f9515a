package core

import (
	"runtime"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// Pending is what never changes about a request.
type Pending struct {
	Base *Base
	Call call.Call
	// Len and Type describe a message's buffer, or the longer one of a collective.
	Len  int
	Type native.Type
	Made caller.Site
}

// Bytes returns the size of that buffer.
func (p *Pending) Bytes() int { return p.Len * p.Type.Size() }

// Place returns the Go line that made the request.
func (p *Pending) Place() string { return traceback.Caller(p.Made.Stack()).Place }

// FindUser moves Made outward to the user's own code, from a request that ours has made.
func (p *Pending) FindUser() {
	stack := traceback.Stack()
	for len(stack) > 0 && traceback.UserFrames(stack[:1]) == nil {
		stack = stack[1:]
	}
	p.Made = caller.Site{}
	copy(p.Made[:], stack)
}

// Awaitable is something that a goroutine can wait for.
type Awaitable interface {
	Describe() *Pending
	// InFlight tells whether the library is still working on it, asking it first if ask is set.
	InFlight(ask bool) bool
	// Turn tells which collective it is. A persistent one counts its rounds under an ID of its own.
	Turn() hang.Position
}

// Request is what core needs of the public request.
type Request interface {
	Awaitable
	// Over tells whether neither the library nor Finalize has anything left to do with it. It takes no lock.
	Over() bool
	// Freed tells whether the user has given it up.
	Freed() bool
	// End completes it if it can, and raises a failure that nobody has heard of.
	End() error
	// Withdraw returns once the library writes no more into its buffers. Its communicator must be revoked.
	Withdraw()
	// Abandon tells the library that nobody will wait for it.
	Abandon()
}

// requestList keeps requests and their pins reachable, even if the user drops them. Those
// that are over leave it only when it is full, or is long at a collection, so that completing one takes no lock.
type requestList struct {
	sync.Mutex
	requests []Request
	// dropDue says that the next collection will drop the requests that are over.
	dropDue bool
}

const shortestList = 64

// List adds a request that the library has been given.
func List(r Request) {
	l := &current().requests
	l.Lock()
	if len(l.requests) == cap(l.requests) {
		l.dropFinished()
	}
	l.requests = append(l.requests, r)
	l.Unlock()
}

// dropFinished leaves the list between a quarter and half full.
func (l *requestList) dropFinished() {
	left := slices.DeleteFunc(l.requests, Request.Over)
	room := max(2*len(left), shortestList)
	if cap(left) < room || cap(left) > 2*room {
		left = append(make([]Request, 0, room), left...)
	}
	l.requests = left
	if cap(left) > 2*shortestList && !l.dropDue {
		l.dropDue = true
		runtime.AddCleanup(new(*byte), (*requestList).dropFinishedAfterGC, l) // An object with a pointer shares its memory with no other.
	}
}

// dropFinishedAfterGC keeps a burst of requests from staying in memory.
func (l *requestList) dropFinishedAfterGC() {
	l.Lock()
	defer l.Unlock()
	l.dropDue = false
	l.dropFinished()
}

// Requests lists the requests that are not over, oldest first.
func Requests() []Request {
	l := &current().requests
	l.Lock()
	defer l.Unlock()
	l.dropFinished()
	return slices.Clone(l.requests)
}

// RequestsOn lists the requests of one communicator that are not over.
func RequestsOn(b *Base) (found []Request) {
	l := &current().requests
	l.Lock()
	defer l.Unlock()
	l.dropFinished() // Or each Free would pass all those of an earlier burst.
	for _, r := range l.requests {
		if r.Describe().Base == b {
			found = append(found, r)
		}
	}
	return found
}
