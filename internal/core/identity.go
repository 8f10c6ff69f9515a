package core

import (
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/native"
)

// guessedID marks an ID that the members did not agree on, and that may not be unique.
const guessedID = 1 << 63

// WorldID is the ID of the world.
const WorldID = 1

var serial atomic.Uint64

// NewID returns an ID that no other rank returns.
func NewID() uint64 { return uint64(abort.Rank()+1)<<40 | serial.Add(1) }

// Derive gives the identity of a communicator just made from b. It is collective
// over b; a rank that is no member passes a zero handle.
func (b *Base) Derive(handle native.Handle, sameMembers bool) (id Identity, err error) {
	switch {
	case native.ULFM() && config.Peers:
		return b.deriveRevocably(handle)
	case handle == 0:
		return id, nil
	case !config.Peers:
		return Describe(native.KindComm, handle)
	}
	id = Identity{Handle: handle, Rank: b.Rank, Size: b.Size, Members: b.Members, Scope: b.Scope}
	if !sameMembers {
		if id.Rank, id.Size, err = native.KindComm.Place(handle); err != nil {
			return id, err
		}
		// Translating the ranks locally takes quadratic time in Open MPI.
		if id.Members, err = native.GatherAll(handle, id.Size, int32(abort.Rank())); err != nil {
			return id, err
		}
	}
	proposal := []uint64{NewID()}
	err = native.Broadcast(handle, proposal, 0)
	id.ID = proposal[0]
	return id, err
}

// deriveRevocably sends nothing on the new communicator, which some members may have failed to get.
func (b *Base) deriveRevocably(handle native.Handle) (Identity, error) {
	err := native.AwaitMade(b.Handle, handle)
	if err != nil || handle == 0 {
		b.offspring++
		return Identity{}, err
	}
	return b.Offspring(handle)
}

// Offspring is Derive without a message, for when any rank may die at any moment.
func (b *Base) Offspring(handle native.Handle) (Identity, error) {
	b.offspring++
	id, err := Describe(native.KindComm, handle)
	id.ID, id.Scope = audit.Mix(audit.Mix(b.ID, b.offspring), id.ID)&^guessedID|b.ID&guessedID, b.Scope
	return id, err
}
