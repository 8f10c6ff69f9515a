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

// mover is what a field and a plan share: a transfer on a communicator of its own, whose failures
// go to a handler, and whose waits show in hang reports. A round of it is started, and later completed.
type mover struct {
	// Failures go to the handler of parent, or to that of ownComm once parent has been freed. They bear the name of ownComm.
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

// newMover makes a mover in a composed collective of op on parent, once plan has succeeded on all ranks. The caller must then call prepare.
func newMover(parent *comm.Comm, op *call.Op, noun string, plan func(*core.Base) error) (*mover, error) {
	m, number := &mover{parent: parent}, []int{1}
	err := core.ObjectOf(parent).DoComposed(op.Plain(), func(b *core.Base) (err error) {
		if err := plan(b); err != nil {
			return err
		}
		if m.ownComm, err = core.DupPrivate(parent, noun); err != nil {
			return err
		}
		number[0] = m.unusedNumber()
		return native.Combine(b.Handle, number, native.Max)
	})
	if err == nil && number[0] > 1 {
		err = m.ownComm.SetName(fmt.Sprintf("%s (%d)", m.ownComm.Name(), number[0]))
	}
	return m, err
}

// unusedNumber returns a number that tells this mover from the live ones that were made on the same Go line, and so have its name.
func (m *mover) unusedNumber() int {
	number := 1
	for _, other := range core.Objects() {
		rest, alike := strings.CutPrefix(other.Name(), m.ownComm.Name())
		if !alike || other == m.base() || other.Broken() {
			continue
		}
		taken, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(rest, " ("), ")"))
		if rest == "" {
			number = max(number, 2)
		} else if err == nil && rest[0] == ' ' {
			number = max(number, taken+1)
		}
	}
	return number
}

func (m *mover) base() *core.Base { return core.ObjectOf(m.ownComm).Base() }

func (m *mover) prepare(ops roundOps, moves boxes.Moves, element native.Type, direct bool) {
	b := m.base()
	team := boxes.CommTeam{Handle: b.Handle, Rank: b.Rank, Size: b.Size}
	m.transfer = boxes.NewTransfer(team, moves, element.Size(), boxes.Options{Direct: direct, Synchronous: core.Strict()})
	m.whole = core.Pending{Base: b, Call: ops.wait.Plain(), Type: element}
	m.whole.FindUser()
	m.messages = make([]message, len(m.transfer.Messages))
	for i, planned := range m.transfer.Messages {
		pending := m.whole
		pending.Call, pending.Len = ops.receive.With(planned.Peer, 0), planned.Bytes/element.Size()
		if !planned.Receives {
			pending.Call = ops.send.With(planned.Peer, 0)
			m.whole.Len += pending.Len
		}
		m.messages[i] = message{m, i, pending}
		core.List(&m.messages[i])
	}
}

// start begins a round, inside the gate. It counts the round as a collective, so that the ranks' numbers
// of rounds are compared. Otherwise nobody would notice that a rank that only receives has left one out.
func (m *mover) start(from, to []byte) {
	m.round = m.base().CountCollective()
	m.lock.Lock()
	defer m.lock.Unlock()
	m.from[0], m.to[0], m.started = from, to, true
	m.transfer.Start(m.from[:], m.to[:])
}

// step tests the messages of a round, inside the gate. As WaitAll does, it goes on
// after a failure, so that the other messages arrive, unless the handler is Fatal.
func (m *mover) step(steps native.Steps) (over bool, failure error) {
	m.lock.Lock()
	defer m.lock.Unlock()
	if !m.started {
		return true, nil
	}
	done := m.transfer.Advance(steps)
	failed, failure := m.transfer.Err()
	if !done && core.Observing() {
		m.noteAwaited()
	}
	if done {
		m.transfer.Finish()
		m.from[0], m.to[0], m.started = nil, nil, false
	}
	if failure == nil || !done && m.handlerHolder().Errhandler() != errhandler.Fatal {
		return done, nil
	}
	m.base().NoteFailure(failure)
	named := core.CallError("", "", failure)
	named.Err = fmt.Errorf("%v: %w", m.messages[failed].pending.Call, named.Err)
	return true, named
}

// noteAwaited tells the flight recorder of the first message that the round still waits for. The caller must hold the lock.
func (m *mover) noteAwaited() {
	for i := range m.messages {
		if !m.transfer.Request(i).Done() {
			m.base().NoteAwaited(m.messages[i].pending.Call)
			return
		}
	}
}

// await completes a round in a call of op. Begin, if given, starts the round first. It returns
// the context's error, or else a failure that the caller must raise.
func (m *mover) await(ctx context.Context, op *call.Op, begin func()) (ended, failure error) {
	ended, failure = core.Await(ctx, op, &m.whole, true, func(steps native.Steps) (bool, error) {
		if begin != nil {
			begin()
			begin = nil
		}
		return m.step(steps)
	}, m.inFlight)
	if ended == nil && failure == nil && core.IsEndless(ctx) {
		m.base().NoteWaited(m.base().ID, m.round) // The next Save then knows that the other ranks must have begun this round.
	}
	return ended, failure
}

// isOpen tells whether a round has been started and not completed.
func (m *mover) isOpen() bool {
	m.lock.Lock()
	defer m.lock.Unlock()
	return m.started
}

func (m *mover) inFlight() (open []core.Awaitable) {
	for i := range m.messages {
		if m.messages[i].InFlight(false) {
			open = append(open, &m.messages[i])
		}
	}
	return open
}

func (m *mover) handlerHolder() *comm.Comm {
	if core.ObjectOf(m.parent).Base().Freed() && !m.base().Freed() {
		return m.ownComm
	}
	return m.parent
}

// fail raises err, unless that is nil, under the mover's name.
func (m *mover) fail(op string, err error) error {
	if err == nil {
		return nil
	}
	return core.ObjectOf(m.handlerHolder()).FailAs(op, m.ownComm.Name(), err)
}

func (m *mover) checkNotFreed() error {
	if m.freed.Load() {
		return core.Refuse(errhandler.ErrFreed, "it was freed earlier")
	}
	return nil
}

// onOwnComm makes a call of ownComm's, under the handler that is in force.
func (m *mover) onOwnComm(op string, work func() error) error {
	if err := m.checkNotFreed(); err != nil {
		return m.fail(op, err)
	}
	h := m.handlerHolder().Errhandler()
	if h != m.ownComm.Errhandler() {
		if err := m.ownComm.SetErrhandler(h); err != nil {
			return err
		}
	}
	return work()
}

// free ends the mover. It refuses while a round is open, unless a death has made sure that the round will never end.
func (m *mover) free() error {
	const op = "Free"
	return m.onOwnComm(op, func() error {
		err := core.UseMPI(func() error {
			if m.isOpen() && !m.base().Lost() {
				return core.Refuse(errhandler.ErrRequest, "its last exchange has been started and not completed")
			}
			m.abandon()
			return nil
		})
		if err != nil {
			return m.fail(op, err)
		}
		return m.ownComm.Free()
	})
}

// abandon ends the mover's use of the library.
func (m *mover) abandon() {
	m.lock.Lock()
	defer m.lock.Unlock()
	if m.started {
		m.transfer.Abandon()
	}
	m.from[0], m.to[0], m.started, m.transfer = nil, nil, false, nil
	m.freed.Store(true)
}
