package core

import (
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/hashing"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// derive works out the identity of a communicator that has just been made from b. It is collective over b.
func (b *Base) derive(handle native.Handle, sameMembers bool) (id group.Identity, err error) {
	switch {
	case b.HasForeign():
		return b.deriveBesideForeign(handle, sameMembers)
	case native.ULFM() && config.Peers:
		return b.deriveRevocably(handle, sameMembers)
	case handle == 0:
		return id, nil
	case !config.Peers && sameMembers:
		id = b.Copy(handle, b.ID)
		if id.Agreed() {
			id.GuessID(native.KindComm)
		}
		return id, nil
	case !config.Peers:
		return group.Describe(native.KindComm, handle)
	case sameMembers:
		return b.Copy(handle, 0).Renewed()
	}
	id = group.Identity{Handle: handle, Scope: b.Scope}
	if id.Rank, id.Size, err = native.KindComm.Place(handle); err != nil {
		return id, err
	}
	// Asking the members takes linear time whatever their order, which translating their ranks does not.
	if id.Members, err = native.GatherAll(handle, id.Size, int32(whoami.Rank())); err != nil {
		return id, err
	}
	return id.Renewed()
}

// deriveBesideForeign sends nothing on b, and nothing on the new communicator unless that has only peers.
func (b *Base) deriveBesideForeign(handle native.Handle, sameMembers bool) (id group.Identity, err error) {
	if handle == 0 || sameMembers {
		return b.copyChild(handle), nil
	}
	if id, err = b.describeChild(handle); err != nil {
		return id, err
	}
	id.FindPeers()
	switch {
	case id.HasForeign():
		return id, nil
	case native.ULFM():
		return id, native.AwaitMade(handle, handle)
	}
	return id.Renewed()
}

// deriveRevocably sends nothing on the new communicator, which some members may have failed to get.
func (b *Base) deriveRevocably(handle native.Handle, sameMembers bool) (group.Identity, error) {
	err := native.AwaitMade(b.Handle, handle)
	if err != nil || handle == 0 || sameMembers {
		return b.copyChild(handle), err
	}
	return b.describeChild(handle)
}

// ChildIdentity gives the identity of a communicator that has b's survivors in their order. It sends no message, since any rank may die at any moment.
func (b *Base) ChildIdentity(handle native.Handle) (group.Identity, error) {
	_, size, err := native.KindComm.Place(handle)
	if err != nil || size == b.Size {
		return b.copyChild(handle), err
	}
	return b.describeChild(handle)
}

// copyChild and describeChild number the communicators made from b, so each member calls one of them for each.
func (b *Base) copyChild(handle native.Handle) group.Identity {
	b.childCount++
	return b.Copy(handle, b.ChildID(b.childCount))
}

func (b *Base) describeChild(handle native.Handle) (group.Identity, error) {
	b.childCount++
	id, err := group.Describe(native.KindComm, handle)
	id.ID, id.Scope = b.ChildID(hashing.Mix(id.ID, b.childCount)), b.Scope
	return id, err
}

// VisitPrivate visits the live communicators whose Owner is b. No goroutine frees one during its visit.
func (b *Base) VisitPrivate(visit func(*Base)) {
	for _, other := range Objects() {
		if other.Owner.Load() != b {
			continue
		}
		other.handleLock.Lock()
		if other.state.Load() == live {
			visit(other)
		}
		other.handleLock.Unlock()
	}
}

// Discard frees a communicator that could not be put to use. Zero is none.
func Discard(handle native.Handle) {
	if handle != 0 {
		_ = native.KindComm.Free(handle)
	}
}
