package comm

import (
	"context"
	"errors"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Batch starts and completes many persistent requests in one call into C, with
// no allocation. Failures are named and raised request by request, as by
// [WaitAll]. A request's own Wait then gives its Status.
type Batch struct {
	lock guard
	// owners lists the requests' communicators, each once.
	owners   []*core.Base
	requests []*Request
	natives  []native.Request
}

// NewBatch makes a batch of persistent requests that are not in progress. A
// request belongs to at most one batch. They start in this order, so list the
// receives first. Local; no MPI call.
func NewBatch(reqs ...*Request) (*Batch, error) {
	b := &Batch{requests: slices.Clone(reqs), natives: make([]native.Request, len(reqs))}
	listed := map[*Request]bool{}
	for _, r := range reqs {
		err := r.do("NewBatch", func() error {
			if listed[r] || r.native != &r.own {
				return core.Refuse(errhandler.ErrRequest, "%v is in a batch already", r.pending.Call)
			}
			return r.checkAtRest()
		})
		if listed[r] = true; err != nil {
			return nil, err
		}
	}
	for i, r := range reqs {
		guard := r.hold()
		b.natives[i], r.native = r.own, &b.natives[i]
		r.guard.Store(&b.lock)
		if !slices.Contains(b.owners, r.pending.Base) {
			b.owners = append(b.owners, r.pending.Base)
		}
		guard.Unlock()
	}
	return b, nil
}

// Start starts all the requests, or on an error none. Local; MPI_Startall.
func (b *Batch) Start() error {
	_, err := b.start("Start", native.Start)
	return err
}

// Wait is [WaitAll] on the requests. Not collective; MPI_Waitall.
func (b *Batch) Wait(ctx context.Context) error {
	if b == nil {
		return errNilBatch("Wait")
	}
	return waitAll(ctx, "Wait", b.requests, func() bool {
		b.lock.Lock()
		defer b.lock.Unlock()
		b.lock.catchUp()
		native.Advance(b.natives, native.Test|native.Spin)
		return b.collect()
	})
}

// Run is [Batch.Start] and [Batch.Wait] in one. Not collective; MPI_Startall and MPI_Waitall.
func (b *Batch) Run(ctx context.Context) error {
	if succeeded, err := b.start("Run", native.Start|native.Test|native.Spin); succeeded || err != nil {
		return err
	}
	return b.Wait(ctx)
}

// Free frees all the requests. Local; MPI_Request_free.
func (b *Batch) Free() error {
	if b == nil {
		return errNilBatch("Free")
	}
	var failures []error
	for _, r := range b.requests {
		failures = append(failures, r.Free())
	}
	return errors.Join(failures...)
}

func errNilBatch(op string) error {
	return family.Fail(op, "", core.Refuse(errhandler.ErrRequest, "the batch is nil"))
}

// start tells whether the steps have also completed every request without a failure.
func (b *Batch) start(op string, steps native.Steps) (succeeded bool, err error) {
	if b == nil {
		return false, errNilBatch(op)
	}
	if len(b.requests) == 0 {
		return true, nil
	}
	culprit := b.requests[0]
	err = core.UseMPI(func() error {
		b.lock.Lock()
		defer b.lock.Unlock()
		// After a round that succeeded, only a communicator can have changed.
		if b.lock.behind == nil || slices.ContainsFunc(b.owners, (*core.Base).Freed) {
			b.lock.catchUp()
			if r, err := b.rearm(); err != nil {
				culprit = r
				return err
			}
		}
		native.Advance(b.natives, steps)
		if succeeded = steps&native.Test != 0 && !core.Checking() && native.Succeeded(b.natives); succeeded {
			b.lock.behind = b
			call.NoteProgress()
		} else {
			b.lock.behind = nil
		}
		return nil
	})
	if err != nil {
		return false, culprit.comm.object().Fail(op, err)
	}
	return succeeded, nil
}

func (b *Batch) rearm() (culprit *Request, err error) {
	for i, r := range b.requests {
		if err := r.rearm(); err != nil {
			for _, begun := range b.requests[:i] {
				begun.end()
				begun.failure, begun.reported = nil, true
			}
			return r, err
		}
	}
	return nil, nil
}

// catchUp completes the requests of a batch whose Run left them marked as in progress.
func (g *guard) catchUp() {
	if b := g.behind; b != nil {
		g.behind = nil
		for _, r := range b.requests {
			r.complete()
			r.reported = true
		}
	}
}

func (b *Batch) collect() (done bool) {
	done = true
	for _, r := range b.requests {
		if r.active && r.native.Done() {
			r.complete()
		}
		done = done && !r.active
	}
	return done
}
