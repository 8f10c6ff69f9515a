// Package group is the members of a communicator, window or file: who they are,
// and how they come to one identity or one error.
package group

import (
	"slices"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/hashing"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// Identity is who an object's members are.
type Identity struct {
	Handle     native.Handle
	Rank, Size int
	// ID is equal on all members.
	ID uint64
	// Members holds each member's world rank.
	Members []int32
	// peers holds the members that are peers, if others are foreign, and peerRank is this rank's place there.
	peers    []int32
	peerRank int
	// peersFound says that FindPeers has set those two.
	peersFound bool
	Scope      *ulfmscope.Scope
	// Adopted says that foreign code made the object, and frees it.
	Adopted bool
	// InjectedErr is an injected failure, which the collective in progress takes to its next agreement.
	InjectedErr error
}

const (
	// WorldID is the ID of the world.
	WorldID = 1
	// guessed marks an ID that the members did not agree on, and that may not be unique.
	guessed = 1 << 63
)

// Agreed tells whether the ID is sure to be the object's alone.
func (id *Identity) Agreed() bool { return IsUnique(id.ID) }

// IsUnique is Agreed for a bare ID.
func IsUnique(id uint64) bool { return id&guessed == 0 }

// serial counts the IDs that this process has made.
var serial atomic.Uint64

// NewID returns an ID that no other rank returns.
func NewID() uint64 { return uint64(whoami.Rank()+1)<<40 | serial.Add(1) }

// Renewed returns the identity with an ID that the first member proposes. It is collective.
func (id Identity) Renewed() (Identity, error) {
	proposal := [1]uint64{NewID()}
	err := native.Broadcast(id.Handle, proposal[:], 0)
	id.ID, id.Adopted = proposal[0], false
	return id, err
}

// ChildID returns, without a message, an ID for the nth thing made from the object.
func (id *Identity) ChildID(n uint64) uint64 {
	// IDs may be as close to each other as the numbers are, so the ID is mixed by itself first.
	const salt = 1 << 62
	return hashing.Mix(hashing.Mix(id.ID, salt), n)&^guessed | id.ID&guessed
}

// Describe works out an object's identity without asking the other members.
// Objects with the same members get the same ID.
func Describe(kind native.Kind, handle native.Handle) (Identity, error) {
	id := Identity{Handle: handle}
	var err error
	if id.Rank, id.Size, err = kind.Place(handle); err != nil {
		return id, err
	}
	if id.Members, err = kind.Members(handle, id.Size); err != nil {
		return id, err
	}
	id.GuessID(kind)
	return id, nil
}

// GuessID gives an object the ID that Describe would.
func (id *Identity) GuessID(kind native.Kind) {
	id.ID = uint64(kind)
	for _, member := range id.Members {
		id.ID = hashing.Mix(id.ID, uint64(member)+1)
	}
	id.ID |= guessed
}

// Copy returns the identity of a new object of the same members in the same order, which shares their lists.
func (id Identity) Copy(handle native.Handle, newID uint64) Identity {
	id.Handle, id.ID, id.Adopted, id.InjectedErr = handle, newID, false, nil
	return id
}

// FindPeers sorts the members into peers and foreign ranks, unless that has been done. Members must not change afterwards.
func (id *Identity) FindPeers() {
	if id.peersFound {
		return
	}
	id.peersFound = true
	isForeign := func(member int32) bool { return !peerlist.Peers().Has(int(member)) }
	if peerlist.Foreign() != nil && slices.ContainsFunc(id.Members, isForeign) {
		id.peers = slices.DeleteFunc(slices.Clone(id.Members), isForeign)
		id.peerRank = slices.Index(id.peers, id.Members[id.Rank])
	}
}

// HasForeign tells whether a member is known not to be a peer. With peers=off, none is.
func (id *Identity) HasForeign() bool { return id.peers != nil }

// PlaceAmongPeers returns Rank and Members as they would be without the foreign members.
func (id *Identity) PlaceAmongPeers() (rank int, members []int32) {
	if id.HasForeign() {
		return id.peerRank, id.peers
	}
	return id.Rank, id.Members
}

// Missing returns the world ranks of the members that are not among the survivors, who must be in the same order.
// It stops at the last of them, so it takes no time if no rank has died.
func Missing(members, survivors []int32) (missing []int) {
	for ; len(members) > len(survivors); members = members[1:] {
		if len(survivors) > 0 && survivors[0] == members[0] {
			survivors = survivors[1:]
		} else {
			missing = append(missing, int(members[0]))
		}
	}
	return missing
}
