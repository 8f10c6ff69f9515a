package comm

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Batch starts and completes many persistent requests in one call into C, with
// no allocation. Failures are named and raised request by request, as by
// [WaitAll]. A request's own Wait then gives its Status.
type Batch struct {
	// lock takes the place of the requests' own locks.
	lock     sync.Mutex
	requests []*Request
	natives  []native.Request
	// bytes is the size of all their buffers together.
	bytes int
}

var (
	opNewBatch = call.Define("NewBatch", call.Local)
	opRun      = call.Define("Run", call.Local).Driving()
	// The flight recorder sees the start and the wait of a Run as one call.
	opWholeRun = call.Define("Run", call.Local).Driving().Waiting()
)

// NewBatch makes a batch of persistent requests that are not in progress. A
// request belongs to at most one batch. They start in this order, so list the
// receives first. Local; no MPI call.
func NewBatch(reqs ...*Request) (*Batch, error) {
	b := &Batch{requests: slices.Clone(reqs), natives: make([]native.Request, len(reqs))}
	listed := map[*Request]bool{}
	for _, r := range reqs {
		err := r.do(opNewBatch, func() error {
			if listed[r] || r.native() != &r.own {
				return core.Refuse(errhandler.ErrRequest, "%v is in a batch already", r.pending.Call)
			}
			return r.checkStartable()
		})
		listed[r] = true
		if err != nil {
			return nil, err
		}
	}
	for i, r := range reqs {
		lock := r.acquireLock()
		b.natives[i], r.extras.batch, r.extras.native = r.own, b, &b.natives[i]
		lock.Unlock()
		b.bytes += r.pending.Bytes()
	}
	return b, nil
}

// Start starts all the requests, or on an error none. Local; MPI_Startall.
func (b *Batch) Start() error { return b.start(opStart) }

// Wait is [WaitAll] on the requests. Not collective; MPI_Waitall.
func (b *Batch) Wait(ctx context.Context) error {
	if b == nil {
		return errNilBatch(opWait)
	}
	for _, r := range b.requests {
		r.noteWait(ctx)
	}
	if ctx != nil && core.TryObjectless() {
		all := b.advance(native.Test | native.Spin)
		core.EndObjectless()
		if all == allSucceeded {
			return nil
		}
	}
	return waitAll(ctx, opWait, b.requests, func(steps native.Steps) bool { return b.advance(steps) != someActive })
}

// Run is [Batch.Start] and [Batch.Wait] in one. Not collective; MPI_Startall and MPI_Waitall.
func (b *Batch) Run(ctx context.Context) error {
	if b != nil && !core.Checking() && core.TryObjectless() {
		started, succeeded := b.runPlainly()
		core.EndObjectless()
		if succeeded {
			return nil
		} else if started {
			return b.Wait(ctx)
		}
	}
	if b != nil && len(b.requests) > 0 {
		defer core.EndWhole(b.requests[0].pending.Base.BeginWhole(opWholeRun.Plain()))
	}
	if err := b.start(opRun); err != nil {
		return err
	}
	return b.Wait(ctx)
}

// runPlainly is the fast path of Run, for messages whose last round has succeeded. It starts and tests them in
// one crossing. If they all succeed within it, their states need not change, since nobody could have seen them active.
func (b *Batch) runPlainly() (started, succeeded bool) {
	b.lock.Lock()
	defer b.lock.Unlock()
	for _, r := range b.requests {
		if r.state.Load() != inactive || r.extras.failure != nil || r.pending.Call.IsCollective() {
			return false, false
		}
	}
	native.Advance(b.natives, native.Start|native.Test|native.Spin)
	for i, r := range b.requests {
		if !b.natives[i].Delivered(r.buffer()) {
			for _, r := range b.requests {
				r.activate()
			}
			return true, false
		}
	}
	call.NoteProgress()
	return true, true
}

// Free frees all the requests. Local; MPI_Request_free.
func (b *Batch) Free() error {
	if b == nil {
		return errNilBatch(opRequestFree)
	}
	var failures []error
	for _, r := range b.requests {
		failures = append(failures, r.Free())
	}
	return errors.Join(failures...)
}

func errNilBatch(op *call.Op) error {
	return family.Fail(op.Name, "", core.Refuse(errhandler.ErrRequest, "the batch is nil"))
}

func (b *Batch) start(op *call.Op) error {
	if b == nil {
		return errNilBatch(op)
	}
	if len(b.requests) == 0 {
		return nil
	}
	blamed := b.requests[0]
	err := core.Observed(op, &blamed.pending, func() error {
		return core.UseMPI(func() error {
			b.lock.Lock()
			defer b.lock.Unlock()
			for i, r := range b.requests {
				if err := r.prepareRound(); err != nil {
					for _, armed := range b.requests[:i] {
						armed.deactivate(inactive)
					}
					blamed = r
					return err
				}
			}
			for _, r := range b.requests {
				r.beginRound()
			}
			native.Advance(b.natives, native.Start)
			core.NoteBytes(b.bytes)
			return nil
		})
	})
	if err != nil {
		return blamed.comm().object().Fail(op.Name, err)
	}
	return nil
}

func (b *Batch) advance(steps native.Steps) outcome {
	b.lock.Lock()
	defer b.lock.Unlock()
	native.Advance(b.natives, steps)
	all := allSucceeded
	for i, r := range b.requests {
		if r.state.Load() == active && b.natives[i].Done() {
			r.finish(inactive)
		}
		all = max(all, r.outcome())
	}
	return all
}
