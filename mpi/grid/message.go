package grid

import (
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// message is one of a mover's, as the [core.Request] that hang reports and Finalize see.
type message struct {
	mover   *mover
	index   int
	pending core.Pending
}

func (m *message) Describe() *core.Pending { return &m.pending }
func (m *message) Turn() hang.Position     { return hang.Position{ID: m.pending.Base.ID} }
func (m *message) Over() bool              { return m.mover.freed.Load() }
func (m *message) Abandon()                { m.mover.abandon() }

// End keeps the ranks' numbers of rounds from being compared if one is still open, since a context may
// have stopped the ranks at different points. Finalize lists the open round instead.
func (m *message) End() error {
	if m.mover.isOpen() {
		m.pending.Base.Break()
	}
	return nil
}

// Freed makes Finalize list a mover once, and only if a round is open. Its communicator is listed in any case.
func (m *message) Freed() bool { return m.index > 0 || !m.mover.isOpen() }

func (m *message) Withdraw() {
	owner := m.mover
	owner.lock.Lock()
	defer owner.lock.Unlock()
	if owner.started && owner.transfer.Request(m.index).Receives() {
		owner.transfer.Request(m.index).Withdraw()
	}
}

func (m *message) InFlight(ask bool) bool {
	owner := m.mover
	owner.lock.Lock()
	defer owner.lock.Unlock()
	if !owner.started {
		return false
	}
	request := owner.transfer.Request(m.index)
	if ask && !request.Done() {
		_ = core.UseMPI(func() error { request.Advance(native.Test); return nil })
	}
	return !request.Done()
}
