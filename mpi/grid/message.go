package grid

import (
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// message is one of a channel's, as the [core.Request] that hang reports and Finalize see.
type message struct {
	channel *channel
	index   int
	pending core.Pending
}

func (m *message) Describe() *core.Pending { return &m.pending }
func (m *message) Turn() hang.Position     { return hang.Position{ID: m.pending.Base.ID} }
func (m *message) Over() bool              { return m.channel.freed.Load() }
func (m *message) Abandon()                { m.channel.abandon() }

// End excuses the ranks' numbers of rounds if one is open, as a context may have stopped them at different points. Finalize lists it.
func (m *message) End() error {
	if m.channel.isOpen() {
		m.pending.Base.Break()
	}
	return nil
}

// Freed makes Finalize list a channel once, and only if a round is open. Its communicator is listed in any case.
func (m *message) Freed() bool { return m.index > 0 || !m.channel.isOpen() }

func (m *message) InFlight(ask bool) bool {
	c := m.channel
	c.lock.Lock()
	defer c.lock.Unlock()
	if !c.started {
		return false
	}
	request := c.transfer.Request(m.index)
	if ask && !request.Done() {
		_ = core.UseMPI(func() error { request.Advance(native.Test); return nil })
	}
	return !request.Done()
}
