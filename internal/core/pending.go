package core

import (
	"context"
	"runtime"
	"time"

	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
)

// Pending is a request that the library may still be working on. It keeps the
// request reachable and its buffers pinned, even if the user drops it.
type Pending struct {
	Base     *Base
	Call     call.Call
	Sequence uint64
	Use      audit.Use
	// Made is the call that made the request.
	Made [1]uintptr

	request Request
	index   f2c.Index
	pinner  runtime.Pinner
}

// Request is what core needs of the public request.
type Request interface {
	// InFlight tells whether the library is still working on it, asking it first if ask is set.
	InFlight(ask bool) bool
	// Abandon tells the library that nobody will wait for it.
	Abandon()
}

var pending f2c.Table[*Pending]

// Hold pins the buffers, before the library gets them.
func (p *Pending) Hold(request Request) {
	if p.Use.Reads.Len > 0 {
		p.pinner.Pin(p.Use.Reads.Ptr)
	}
	if p.Use.Writes.Len > 0 {
		p.pinner.Pin(p.Use.Writes.Ptr)
	}
	p.request = request
	p.index = pending.Add(p)
}

// Release undoes Hold, once the library is done.
func (p *Pending) Release() {
	p.pinner.Unpin()
	_, _ = pending.Remove(p.index)
}

// Place returns the Go line that made the request.
func (p *Pending) Place() string { return abort.Caller(p.Made[:]).Place }

// wait is a goroutine that has been waiting for requests for a while.
type wait struct {
	requests []*Pending
	frame    abort.Frame
	firm     bool
}

var waits f2c.Table[*wait]

// slowWait is the time after which a wait shows itself to hang reports.
const slowWait = 50 * time.Millisecond

// Await repeats step until it is done or ctx ends, and returns the context's error.
// The goroutine waits for the requests that open returns: for all, or for any one.
func Await(ctx context.Context, all bool, step func() (done bool), open func() []*Pending) error {
	began, shown := time.Now(), false
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		runtime.Gosched()
		if step() {
			return nil
		}
		if !shown && time.Since(began) > slowWait {
			shown = true
			firm := all && (ctx.Done() == nil || ctx.Done() == config.RunDone)
			index := waits.Add(&wait{open(), abort.Caller(abort.Stack()), firm})
			defer func() { _, _ = waits.Remove(index) }()
		}
	}
}
