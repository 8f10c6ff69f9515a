package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// wait is a goroutine that has been waiting for requests for a while.
type wait struct {
	requests []Awaitable
	stack    []uintptr
	began    time.Time
	// needsAll says that it waits for all of them, and done is its context's channel.
	needsAll bool
	done     <-chan struct{}
	// endsWithRun says that it is on Run's context, and that Run's function can return meanwhile.
	endsWithRun bool
}

// firm tells whether only the requests can end the wait, or else the end of Run's function.
func (w *wait) firm() bool {
	return w.needsAll && (w.done == nil || w.done == config.RunDone && !config.Stoppable())
}

// IsEndless tells whether a correct program cannot count on ctx to end a wait.
func IsEndless(ctx context.Context) bool { return ctx.Done() == nil || ctx.Done() == config.RunDone }

// showWait shows the calling goroutine's wait to hang reports, until hide is called.
func showWait(w *wait) (hide func()) {
	w.stack = traceback.Stack()
	w.endsWithRun = w.done != nil && w.done == config.RunDone && traceback.Inside("mpi.Run") == 0
	waits := &current().waits
	index := waits.Add(w)
	return func() { _, _ = waits.Remove(index) }
}

// longWait is the time after which a wait shows itself to hang reports, and may begin to nap.
const longWait = 5 * time.Millisecond

// watchedTests is how many single tests begin a wait that an observer sees. They take a few
// microseconds, in which the messages of ranks that are on time arrive.
const watchedTests = 32

// Await is a wait for the requests that open returns: for all, or for any one. The
// observer sees it as a call of op on p. It repeats step, inside the gate, until that
// is done or refuses, or ctx has ended.
func Await(ctx context.Context, op *call.Op, p *Pending, all bool, step func(native.Steps) (done bool, refusal error), open func() []Awaitable) (ended, refusal error) {
	if ctx == nil {
		return nil, Refuse(errhandler.ErrArg, "the context is nil")
	}
	refusal = Observed(op, p, func() (err error) {
		gated := func(steps native.Steps) (done bool) {
			err = UseMPI(func() (err error) { done, err = step(steps); return err })
			return done || err != nil
		}
		// A spin within C would hide from the observer which of the requests is the late one.
		for tests := 0; tests < watchedTests && Observing(); tests++ {
			if gated(native.Test) {
				return err
			}
		}
		if !gated(native.Test | native.Spin) {
			ended = KeepWaiting(ctx, all, gated, open)
		}
		return err
	})
	return ended, refusal
}

// KeepWaiting is the loop of Await, for a caller that is inside the gate. It returns the context's error.
// Hang reports know it by its name.
func KeepWaiting(ctx context.Context, all bool, step func(native.Steps) (done bool), open func() []Awaitable) error {
	var pace backoff
	began, steps := time.Now(), native.Test|native.Spin
	for shown := false; ; {
		if err := ctx.Err(); err != nil {
			noteCutShort(err, open())
			return err
		}
		waited := time.Since(began)
		if !shown && waited > longWait {
			shown = true
			w := &wait{requests: open(), began: began, needsAll: all, done: ctx.Done()}
			defer showWait(w)()
			current().waiters.Add(1)
			defer current().waiters.Add(-1)
			pace.plan(w.requests)
		}
		if shown {
			steps = pace.pause(waited)
		} else {
			yieldProcessor()
		}
		if step(steps) {
			return nil
		}
	}
}

// KeepPolling is a wait for the message of receive that uses no core: it sleeps for nap after each
// step, and for longer after a second, until one is done. Hang reports know it by its name.
func KeepPolling(b *Base, receive call.Call, nap time.Duration, step func() (done bool)) {
	defer showWait(&wait{requests: []Awaitable{&polled{Pending{Base: b, Call: receive}}}, began: time.Now(), needsAll: true})()
	defer EndWhole(b.BeginWhole(receive.Op().Plain()))
	if !step() {
		peer.Repeat(context.Background(), nap, peer.SlowBeat, step)
	}
}

// polled is the message that KeepPolling waits for.
type polled struct{ pending Pending }

func (p *polled) Describe() *Pending  { return &p.pending }
func (p *polled) InFlight(bool) bool  { return true }
func (p *polled) Turn() hang.Position { return hang.Position{ID: p.pending.Base.ID} }

// cutShort is a wait that its context has ended. The wait itself must return the context's bare error.
type cutShort struct {
	cause   error
	request Pending
	stack   []uintptr
}

func noteCutShort(cause error, requests []Awaitable) {
	if len(requests) > 0 {
		current().lastCutShort.Store(&cutShort{cause, *requests[0].Describe(), traceback.Stack()})
	}
}

// explainCutShort adds the last such wait to an error that may be its own.
func explainCutShort(err error) (text string, stack []uintptr) {
	last := current().lastCutShort.Load()
	if last == nil || !errors.Is(err, last.cause) {
		return "", nil
	}
	return fmt.Sprintf("; the last wait that ended so was for %v on %q", last.request.Call, last.request.Base.Name()), last.stack
}
