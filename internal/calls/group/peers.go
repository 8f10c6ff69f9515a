package group

import (
	"slices"

	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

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
