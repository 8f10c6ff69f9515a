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

func sendTally(t tally, to int) {
	buf := native.BufferOf(t.encode())
	s := &tallySend{to: to, data: buf.Pin()}
	if s.request.Post(private, native.Synchronous, buf, peerlist.Peers().Index(to), tallyTag) != nil {
		s.data.Release() // Only a dead rank refuses it.
		return
	}
	comparisons.sends = append(comparisons.sends, s)
}

// test tells whether the send is over.
func (s *tallySend) test() bool {
	switch {
	case s.over:
	case s.request.Advance(native.Test):
		s.data.Release()
		s.over = true
	case slices.Contains(comparisons.dead, s.to):
		pin.Keep(s.data)
		_ = s.request.Free()
		s.over = true
	}
	return s.over
}

// exchangeTallies records the tallies that have arrived, and forgets the oldest sends if they are over.
func exchangeTallies() {
	if native.ULFM() {
		dead, _ := native.Failed(private, true)
		comparisons.dead = peerlist.Peers().Ranks(dead)
	}
	_ = native.Drain(private, tallyTag, func(from int, data []byte) { addTally(peerlist.Peers().Rank(from), decodeTally(data)) }) // A failure comes from a death.
	for len(comparisons.sends) > 0 && comparisons.sends[0].test() {
		comparisons.sends[0], comparisons.sends = nil, comparisons.sends[1:]
	}
}
