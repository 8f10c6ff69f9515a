package audit

import (
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// tallySend is synchronous, so its completion shows that the receiver has the tally.
// That is how a comparison knows, with no time limit, that no more tallies will come.
type tallySend struct {
	to      int
	request native.Request
	data    *pin.Pin
	over    bool
}

// The functions of this file need the lock of comparisons.

func (c *comparisons) sendTally(t tally, to int) {
	buf := native.BufferOf(t.encode())
	s := &tallySend{to: to, data: buf.Pin()}
	if s.request.Post(c.private, native.Synchronous, buf, peerlist.Peers().Index(to), tallyTag) != nil {
		s.data.Release() // Only a dead rank refuses it.
		return
	}
	c.sends = append(c.sends, s)
}

// isOver tests the send. One to a dead rank is given up.
func (c *comparisons) isOver(s *tallySend) bool {
	switch {
	case s.over:
	case s.request.Advance(native.Test):
		s.data.Release()
		s.over = true
	case slices.Contains(c.dead, s.to):
		pin.Keep(s.data)
		_ = s.request.Free()
		s.over = true
	}
	return s.over
}

// exchangeTallies records the tallies that have arrived, and forgets the oldest sends if they are over.
func (c *comparisons) exchangeTallies() {
	if native.ULFM() {
		dead, _ := native.Failed(c.private, true)
		c.dead = peerlist.Peers().Ranks(dead)
	}
	_ = native.Drain(c.private, tallyTag, func(from int, data []byte) { c.addTally(peerlist.Peers().Rank(from), decodeTally(data)) }) // A failure comes from a death.
	for len(c.sends) > 0 && c.isOver(c.sends[0]) {
		c.sends[0], c.sends = nil, c.sends[1:]
	}
}
