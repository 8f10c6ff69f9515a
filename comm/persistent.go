package comm

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opSendInit = call.Define("SendInit", call.Sends)
	opRecvInit = call.Define("RecvInit", call.Receives)
)

// SendInit makes a persistent request: a [Send] of buf that is checked once and
// started many times, by [Request.Start] or in a [Batch]. Local; MPI_Send_init.
func SendInit[T Elem](c *Comm, buf []T, dest, tag int) (*Request, error) {
	return c.post(opSendInit, native.SendInit, native.BufferOf(buf), dest, tag)
}

// RecvInit is [SendInit] for a [Recv]. Local; MPI_Recv_init.
func RecvInit[T Elem](c *Comm, buf []T, source, tag int) (*Request, error) {
	return c.post(opRecvInit, native.RecvInit, native.BufferOf(buf), source, tag)
}

// Start starts a persistent request whose last round has been waited for. Local; MPI_Start.
func (r *Request) Start() error {
	return r.do("Start", func() error {
		err := r.rearm()
		if err == nil {
			r.native.Advance(native.Start)
		}
		return err
	})
}

func (r *Request) checkAtRest() error {
	switch {
	case r.freed.Load():
		return errRequestFreed()
	case !r.persistent:
		return core.Refuse(errhandler.ErrRequest, "%v is not persistent", r.pending.Call)
	case r.active, !r.reported && r.failure != nil:
		return core.Refuse(errhandler.ErrRequest, "%v has been started and not waited for", r.pending.Call)
	}
	return nil
}

func (r *Request) rearm() error {
	if err := r.checkAtRest(); err != nil {
		return err
	}
	if r.pending.Base.Freed() {
		return core.Refuse(errhandler.ErrFreed, "the communicator of %v was freed earlier", r.pending.Call)
	}
	if r.native.Lost() {
		if err := r.postMessage(r.pending.Base); err != nil {
			return err
		}
	}
	return r.begin()
}

// Free ends a persistent request that is not in progress. Other requests end
// when they complete. Local; MPI_Request_free.
func (r *Request) Free() error {
	return r.do("Free", func() error {
		if err := r.checkAtRest(); err != nil {
			return err
		}
		r.freed.Store(true)
		defer r.pending.Release()
		return r.native.Free()
	})
}

// Batch starts and completes many persistent requests in one call into C, with
// no allocation. Failures are named and raised request by request, as by
// [WaitAll]. A request's own Wait then gives its Status.
type Batch struct {
	lock     sync.Mutex
	requests []*Request
	natives  []native.Request
}

// NewBatch makes a batch of persistent requests that are not in progress. A
// request belongs to at most one batch. They start in this order, so list the
// receives first. Local.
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
		native.Advance(b.natives, native.Test|native.Spin)
		done, _ := b.collect()
		return done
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
		for i, r := range b.requests {
			if err := r.rearm(); err != nil {
				for _, begun := range b.requests[:i] {
					begun.end()
					begun.failure, begun.reported = nil, true
				}
				culprit = r
				return err
			}
		}
		native.Advance(b.natives, steps)
		done, failed := b.collect()
		succeeded = done && !failed && steps&native.Test != 0
		for _, r := range b.requests {
			r.reported = succeeded
		}
		return nil
	})
	if err != nil {
		return false, culprit.comm.object().Fail(op, err)
	}
	return succeeded, nil
}

func (b *Batch) collect() (done, failed bool) {
	done = true
	for _, r := range b.requests {
		if r.active && r.native.Done() {
			r.complete()
		}
		done, failed = done && !r.active, failed || !r.active && r.failure != nil
	}
	return done, failed
}
