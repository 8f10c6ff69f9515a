package grid

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// channel is what a field and a plan share: a transfer on a communicator of its own, whose failures
// go to a handler, and whose waits show in hang reports. A round of it is started, and later completed.
type channel struct {
	// parent has the handler, unless it is freed first. Its ownComm has the name.
	parent, ownComm *comm.Comm
	// whole stands for a round in the flight recorder.
	whole    core.Pending
	messages []message
	freed    atomic.Bool
	// round counts those that have begun.
	round uint64

	// lock covers the rest, at which hang reports and Finalize look too.
	lock     sync.Mutex
	transfer *boxes.Transfer
	// from and to are the slices of the round in progress.
	from, to [1][]byte
	started  bool
}

// roundOps names a round: as a call that waits, and as its messages.
type roundOps struct{ wait, send, receive *call.Op }

func defineRound(name string) roundOps {
	return roundOps{call.Define(name, call.Local).Driving().Waiting(), call.Define(name, call.Sends).InPlan(), call.Define(name, call.Receives).InPlan()}
}

// newChannel makes a channel in a collective of op on parent, once plan has succeeded on all ranks. Prepare must follow.
func newChannel(parent *comm.Comm, op *call.Op, noun string, plan func(*core.Base) error) (*channel, error) {
	c, number := &channel{parent: parent}, []int{1}
	err := core.ObjectOf(parent).DoComposed(op.Plain(), func(b *core.Base) (err error) {
		if err := plan(b); err != nil {
			return err
		}
		if c.ownComm, err = core.DupPrivate(parent, noun); err != nil {
			return err
		}
		number[0] = c.freeNumber()
		return native.Combine(b.Handle, number, native.Max)
	})
	if err == nil && number[0] > 1 {
		err = c.ownComm.SetName(fmt.Sprintf("%s (%d)", c.ownComm.Name(), number[0]))
	}
	return c, err
}

// freeNumber tells this channel from the live ones that were made on the same Go line, and so have its name.
func (c *channel) freeNumber() int {
	number := 1
	for _, other := range core.Objects() {
		rest, alike := strings.CutPrefix(other.Name(), c.ownComm.Name())
		if !alike || other == c.base() || other.Broken() {
			continue
		}
		if rest == "" {
			number = max(number, 2)
		} else if taken, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(rest, " ("), ")")); err == nil && rest[0] == ' ' {
			number = max(number, taken+1)
		}
	}
	return number
}

func (c *channel) base() *core.Base { return core.ObjectOf(c.ownComm).Base() }

// prepare gives the channel its moves.
func (c *channel) prepare(ops roundOps, moves boxes.Moves, element native.Type, direct bool) {
	b := c.base()
	line := boxes.CommTeam{Handle: b.Handle, Rank: b.Rank, Size: b.Size}
	c.transfer = boxes.NewTransfer(line, moves, element.Size(), boxes.Options{Direct: direct, Synchronous: core.Strict()})
	c.whole = core.Pending{Base: b, Call: ops.wait.Plain(), Type: element}
	c.whole.FindUser()
	c.messages = make([]message, len(c.transfer.Messages))
	for i, m := range c.transfer.Messages {
		pending := c.whole
		pending.Call, pending.Len = ops.receive.With(m.Peer, 0), m.Bytes/element.Size()
		if !m.Receives {
			pending.Call = ops.send.With(m.Peer, 0)
			c.whole.Len += pending.Len
		}
		c.messages[i] = message{c, i, pending}
		core.List(&c.messages[i])
	}
}

// start begins a round, inside the gate. The ranks compare their numbers of rounds, since nobody waits for one that only receives.
func (c *channel) start(from, to []byte) {
	c.round = c.base().CountCollective()
	c.lock.Lock()
	defer c.lock.Unlock()
	c.from[0], c.to[0], c.started = from, to, true
	c.transfer.Start(c.from[:], c.to[:])
}

// step tests the messages of a round, inside the gate. As WaitAll does, it goes on
// after a failure, so that the other messages arrive, unless the handler is Fatal.
func (c *channel) step(steps native.Steps) (over bool, failure error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if !c.started {
		return true, nil
	}
	done := c.transfer.Advance(steps)
	failed, failure := c.transfer.Err()
	if !done && core.Observing() {
		c.noteOpen()
	}
	if done {
		c.transfer.Finish()
		c.from[0], c.to[0], c.started = nil, nil, false
	}
	if failure == nil || !done && c.handlerHolder().Errhandler() != errhandler.Fatal {
		return done, nil
	}
	c.base().NoteFailure(failure)
	named := core.CallError("", "", failure)
	named.Err = fmt.Errorf("%v: %w", c.messages[failed].pending.Call, named.Err)
	return true, named
}

// noteOpen tells the flight recorder of the first message that the round still waits for. It needs the lock.
func (c *channel) noteOpen() {
	for i := range c.messages {
		if !c.transfer.Request(i).Done() {
			c.base().NoteAwaited(c.messages[i].pending.Call)
			return
		}
	}
}

// await completes a round in a call of op. Begin, if given, starts the round first. It returns
// the context's error, or else a failure that the caller must raise.
func (c *channel) await(ctx context.Context, op *call.Op, begin func()) (ended, failure error) {
	ended, failure = core.Await(ctx, op, &c.whole, true, func(steps native.Steps) (bool, error) {
		if begin != nil {
			begin()
			begin = nil
		}
		return c.step(steps)
	}, c.inFlight)
	if ended == nil && failure == nil && core.IsEndless(ctx) {
		c.base().NoteWaited(c.base().ID, c.round) // The next Save then knows that the other ranks must have begun this round.
	}
	return ended, failure
}

// isOpen tells whether a round has been started and not completed.
func (c *channel) isOpen() bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.started
}

func (c *channel) inFlight() (open []core.Awaitable) {
	for i := range c.messages {
		if m := &c.messages[i]; m.InFlight(false) {
			open = append(open, m)
		}
	}
	return open
}

func (c *channel) handlerHolder() *comm.Comm {
	if core.ObjectOf(c.parent).Base().Freed() && !c.base().Freed() {
		return c.ownComm
	}
	return c.parent
}

// fail raises err, unless that is nil, under the channel's name.
func (c *channel) fail(op string, err error) error {
	if err == nil {
		return nil
	}
	return core.ObjectOf(c.handlerHolder()).FailAs(op, c.ownComm.Name(), err)
}

func (c *channel) checkNotFreed() error {
	if c.freed.Load() {
		return core.Refuse(errhandler.ErrFreed, "it was freed earlier")
	}
	return nil
}

// onOwnComm makes a call of ownComm's, under the handler that is in force.
func (c *channel) onOwnComm(op string, work func() error) error {
	if err := c.checkNotFreed(); err != nil {
		return c.fail(op, err)
	}
	if h := c.handlerHolder().Errhandler(); h != c.ownComm.Errhandler() {
		if err := c.ownComm.SetErrhandler(h); err != nil {
			return err
		}
	}
	return work()
}

// free refuses while a round is open, unless a death has made sure that it will never end.
func (c *channel) free() error {
	const op = "Free"
	return c.onOwnComm(op, func() error {
		err := core.UseMPI(func() error {
			if c.isOpen() && !c.base().Lost() {
				return core.Refuse(errhandler.ErrRequest, "its last exchange has been started and not completed")
			}
			c.abandon()
			return nil
		})
		if err != nil {
			return c.fail(op, err)
		}
		return c.ownComm.Free()
	})
}

// abandon ends the channel's use of the library.
func (c *channel) abandon() {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.started {
		c.transfer.Abandon()
	}
	c.from[0], c.to[0], c.started, c.transfer = nil, nil, false, nil
	c.freed.Store(true)
}
