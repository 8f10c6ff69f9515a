package audit

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
)

// Trust says how far a tally can be compared.
type Trust uint8

// The levels of trust. Of two, the higher counts.
const (
	Exact Trust = iota
	// Shared means that foreign code has the communicator, and that we do not see its calls or it has a thread that may be making one.
	Shared
	// MemberDead means that a member has died, although no call has failed for that.
	MemberDead
	// Void means that the communicator was revoked, or that the program has had an error which says that it is out of step.
	Void
)

// reasons says why a difference proves nothing.
var reasons = [...]string{
	Exact:      "not all members have given their account of them",
	Shared:     "foreign code has the communicator too, and may have made some of them",
	MemberDead: "a member has died",
}

// state is how far one rank has come on a communicator.
type state struct {
	Entered uint64
	// Outline covers all collectives, Places tells which of them were foreign calls, and Digest covers the others in full.
	Outline, Places, Digest uint64
	WorldRank               int32
}

func (s state) compare(other state) int {
	return cmp.Or(cmp.Compare(s.Entered, other.Entered), cmp.Compare(s.Outline, other.Outline), cmp.Compare(s.Places, other.Places),
		cmp.Compare(s.Digest, other.Digest), cmp.Compare(s.WorldRank, other.WorldRank))
}

// summary is the part of a tally that has a fixed size.
type summary struct {
	ID uint64
	// Asker is the ID of the communicator that compares the collectives so far, or zero in a final tally.
	Asker       uint64
	Least, Most state
	// Due is the last collective that is due, and Stuck the least of the members that can enter no more.
	Due, Stuck state
	Trust      Trust
	// HasNews says that the digest holds something that no earlier comparison has covered,
	// and HasFlows that this includes v forms, whose comparison takes every member.
	HasNews, HasFlows bool
	HasForeignCalls   bool
	// LeftOut stands for the dead members that the tree leaves out. Ranks that differ in it have different trees.
	LeftOut uint64
	// MayLackMembers says that a death may have kept a live member's part out of the tally.
	MayLackMembers bool
	// IsReceipt says that this is no tally, but the news that the comparison with the ID has been made.
	IsReceipt bool
}

// tally is what some members have done on a communicator.
type tally struct {
	summary
	samples []sample
}

// add returns the tally of both sets of members.
func (t tally) add(other tally) tally {
	t.Least = slices.MinFunc([]state{t.Least, other.Least}, state.compare)
	t.Most = slices.MaxFunc([]state{t.Most, other.Most}, state.compare)
	t.Due = slices.MaxFunc([]state{t.Due, other.Due}, state.compare)
	t.Stuck = slices.MinFunc([]state{t.Stuck, other.Stuck}, state.compare)
	t.Trust = max(t.Trust, other.Trust)
	t.HasNews, t.HasFlows = t.HasNews || other.HasNews, t.HasFlows || other.HasFlows
	t.HasForeignCalls = t.HasForeignCalls || other.HasForeignCalls
	t.MayLackMembers = t.MayLackMembers || other.MayLackMembers || t.LeftOut != other.LeftOut
	t.samples = addSamples(t.samples, other.samples)
	return t
}

func (t tally) encode() []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, t.summary) // Both types have a fixed size.
	data, _ = binary.Append(data, binary.NativeEndian, t.samples)
	return data
}

func decodeTally(data []byte) (t tally) {
	used, _ := binary.Decode(data, binary.NativeEndian, &t.summary) // Only encode writes such messages.
	t.samples = make([]sample, len(data[used:])/binary.Size(sample{}))
	_, _ = binary.Decode(data[used:], binary.NativeEndian, t.samples)
	return t
}

func (t tally) sameNumber() bool { return t.Least.Entered == t.Most.Entered }

// sameFromGo tells whether the members are known to have made the same ones of their collectives from Go, so that their digests and checksums must agree.
func (t tally) sameFromGo() bool {
	return !t.HasForeignCalls || t.ID != adoptedID && t.sameNumber() && t.Least.Places == t.Most.Places
}

func (t tally) digestsDiffer() bool {
	return t.sameNumber() && (t.Least.Outline != t.Most.Outline || t.sameFromGo() && t.Least.Digest != t.Most.Digest)
}

// pastDifference words a difference in the collectives that all members have entered, or gives "".
func (t tally) pastDifference() string {
	const fields = "differ in the kind, root, operation, type or count of a collective"
	switch {
	case t.digestsDiffer():
		return fmt.Sprintf("ranks %d and %d %s", min(t.Least.WorldRank, t.Most.WorldRank), max(t.Least.WorldRank, t.Most.WorldRank), fields)
	case !t.sameFromGo() || len(t.samples) == 0 || t.samples[0].Checksum == 0:
		return ""
	case t.ID == adoptedID:
		return "the ranks differ in those that they have made from Go"
	case t.ID == foreignID:
		return "they differ in the number, kind, root, operation or bytes of its collectives"
	case t.sameNumber():
		return unbalanced + " of Gatherv, Scatterv or Alltoallv"
	}
	return fmt.Sprintf("they %s, among the first %d", fields, t.samples[0].Position)
}

// finalDifference is pastDifference for members that will make no more collectives. Unless
// it is proven, it may come from what the tally's trust stands for.
func (t tally) finalDifference() (difference string, proven bool) {
	switch {
	case t.Trust == Void:
		return "", false
	case !t.sameNumber():
		return fmt.Sprintf("rank %d made %d collectives and rank %d made %d", t.Least.WorldRank, t.Least.Entered, t.Most.WorldRank, t.Most.Entered), t.Trust == Exact
	case t.Trust != MemberDead || t.digestsDiffer():
		return t.pastDifference(), t.Trust == Exact || t.digestsDiffer() || t.ID == foreignID && t.samples[1].Checksum == 0 // There too, the numbers are equal.
	case t.HasFlows:
		return "the counts of Gatherv, Scatterv or Alltoallv cannot be added up", false
	}
	return "", false
}
