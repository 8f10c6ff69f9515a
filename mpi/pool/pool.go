// Package pool runs tasks on workers that are locked to threads and pinned to
// cores.
//
// Tasks start in order, as many at once as there are workers. A rank is often
// bound to one core and then has one worker, so tasks must not wait for each other.
package pool

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
)

// Pool is a set of workers, which start on demand. It is safe for concurrent use.
type Pool struct {
	cores []int
	// queued is len(queue), for the workers that are spinning.
	queued, spinning atomic.Int32
	running          sync.WaitGroup

	mu      sync.Mutex
	wake    sync.Cond
	queue   []*batch
	threads []int
	// idle counts the workers that have no batch.
	idle             int
	unpinned, closed bool
}

// New makes a pool with one worker for each listed core; a core listed twice
// gets two. With no list, it takes every core that this rank is bound to. A core
// outside that binding is ErrArg. Local; no MPI call.
func New(cores ...int) (*Pool, error) {
	if errBinding != nil {
		return nil, core.CallError("pool.New", "", errBinding)
	}
	allowed := allowedCores()
	for _, c := range cores {
		if !slices.Contains(allowed, c) {
			return nil, refuse("pool.New", errhandler.ErrArg, "core %d is not among this rank's cores %v; see the launcher's --bind-to", c, allowed)
		}
	}
	if len(cores) == 0 {
		cores = allowed
	}
	p := &Pool{cores: slices.Clone(cores)}
	p.wake.L = &p.mu
	return p, nil
}

func refuse(op string, class errhandler.Class, format string, args ...any) error {
	return core.CallError(op, "", core.Refuse(class, format, args...))
}

var sharedPool = sync.OnceValues(func() (*Pool, error) { return New() })

// Run is [Pool.Run] on a shared pool, which has a worker for each of the rank's cores.
// Local; no MPI call.
func Run(ctx context.Context, tasks ...func(context.Context) error) error {
	p, err := sharedPool()
	if err != nil {
		return err
	}
	return p.Run(ctx, tasks...)
}

// Cores returns each worker's core. Local; no MPI call.
func (p *Pool) Cores() []int { return slices.Clone(p.cores) }

// Run runs all the tasks and waits for them. The first error or throw cancels
// the others' context, and comes back as a [*TaskError]. Any other panic aborts
// the job at once. A task may call Run, and its worker then joins in. Local; no MPI call.
func (p *Pool) Run(ctx context.Context, tasks ...func(context.Context) error) error {
	if p == nil || p.cores == nil || ctx == nil {
		return refuse("pool.Run", errhandler.ErrArg, "the context is nil, or the pool is not from New")
	}
	for i, task := range tasks {
		if task == nil {
			return refuse("pool.Run", errhandler.ErrArg, "task %d is nil", i)
		}
	}
	b := newBatch(context.WithValue(ctx, taskKey{p}, true), tasks)
	defer b.cancel(nil)
	nested, err := p.submit(b, ctx.Value(taskKey{p}) != nil)
	if err != nil || len(tasks) == 0 {
		return err
	}
	p.wakeWorkers(b, nested)
	if nested {
		b.work()
		p.mu.Lock()
		p.dequeue(b)
		p.mu.Unlock()
	}
	return b.wait()
}

// taskKey marks the context of a pool's task, so that Run also knows a nested call from a goroutine that the task has started.
type taskKey struct{ pool *Pool }

// submit queues b and starts the workers that it needs. It tells whether a task of this pool is the caller, which must then work on b itself.
func (p *Pool) submit(b *batch, hasTaskContext bool) (nested bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	nested = hasTaskContext || p.onWorker()
	if p.closed && !nested {
		return false, refuse("pool.Run", errhandler.ErrFreed, "the pool is closed")
	}
	if p.closed || len(b.tasks) == 0 {
		return nested, nil
	}
	wanted := len(b.tasks)
	for _, earlier := range p.queue {
		wanted += earlier.unstarted()
	}
	for p.idle < wanted && len(p.threads) < len(p.cores) {
		if err := p.startWorker(); err != nil {
			return false, core.CallError("pool.Run", "", err)
		}
	}
	p.queue = append(p.queue, b)
	p.queued.Add(1)
	return nested, nil
}

// wakeWorkers wakes workers for b. Waking one costs more than a short batch, so a
// worker that is still spinning first gets a moment to finish it alone.
func (p *Pool) wakeWorkers(b *batch, nested bool) {
	if !nested && p.spinning.Load() > 0 && spin(shortBatch, b.finished) {
		return
	}
	for range min(b.unstarted(), len(p.cores)) {
		p.wake.Signal()
	}
	// The caller spins for a moment too. If it parked, it would wake only after the workers had parked again.
	if !nested && runtime.GOMAXPROCS(0) > 1 {
		spin(wakeTime, b.finished)
	}
}

// onWorker tells whether the caller is a worker. It needs the lock: without it, the caller's last thread could have become a worker's.
func (p *Pool) onWorker() bool { return slices.Contains(p.threads, unix.Gettid()) }

// dequeue takes b from the queue, unless another worker has. It needs the lock.
func (p *Pool) dequeue(b *batch) {
	i := slices.Index(p.queue, b)
	if i >= 0 {
		p.queue = slices.Delete(p.queue, i, i+1)
		p.queued.Add(-1)
	}
}

// Unpin lets the workers, present and future, run on any of the rank's cores. Local; no MPI call.
func (p *Pool) Unpin() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return refuse("pool.Unpin", errhandler.ErrFreed, "the pool is closed")
	}
	p.unpinned = true
	var failures []error
	for _, thread := range p.threads {
		failures = append(failures, unix.SchedSetaffinity(thread, &binding))
	}
	return errors.Join(failures...)
}

// Close waits for the tasks that were submitted, and ends the workers and their
// threads. Local; no MPI call.
func (p *Pool) Close() error {
	p.mu.Lock()
	again, inTask := p.closed, p.onWorker()
	p.closed = again || !inTask
	p.wake.Broadcast()
	p.mu.Unlock()
	switch {
	case inTask:
		return refuse("pool.Close", errhandler.ErrBusy, "a task cannot close its own pool")
	case again:
		return refuse("pool.Close", errhandler.ErrFreed, "the pool is closed already")
	}
	p.running.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.threads = nil
	return nil
}
