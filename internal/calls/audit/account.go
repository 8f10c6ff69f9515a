package audit

import (
	"math"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
)

// Account is what this rank has done in an object's collectives. Its methods
// belong to the collective that is in progress, unless they say otherwise.
type Account struct {
	group.Identity
	// lock lets other goroutines read what the collective in progress writes.
	lock                       sync.Mutex
	entered, digest, imbalance uint64
	history                    history
	// ours are the collectives from Go, and theirs those of foreign code, which counts them in shared. Together they make entered.
	ours, theirs interpose.Sums
	shared       interpose.Object
	seenByAll    bool
	// interimDigest is the digest at the last Interim, and hasFlows says that a v form has come since.
	interimDigest uint64
	hasFlows      bool
	waited        waited
	// waitedRounds has that of each persistent collective, by its ID.
	waitedRounds map[uint64]waited

	interims uint64
	// sortedMembers is made by the first CompareSoFar that needs it.
	sortedMembers []int32
	// broken says that a call has met a dead rank or a revocation, or that collectives are out of step.
	broken atomic.Bool
}

// Entered counts the collectives up to the last from Go that has passed our checks.
func (a *Account) Entered() uint64 { return a.entered }

// Join counts a collective, and returns its number.
func (a *Account) Join() uint64 {
	a.record(nil, nil, 0)
	return a.entered
}

// record counts a collective. The signature and flows may be nil, and waiter is zero unless the call blocks.
func (a *Account) record(s *Signature, flows *Flows, waiter uintptr) {
	a.lock.Lock()
	a.catchUp()
	a.entered++
	a.ours.Count++
	if waiter != 0 {
		a.waited = waited{a.entered, waiter}
	}
	if s != nil {
		a.digest = s.fold(a.digest)
		a.ours.Outline += s.outline(a.entered)
	}
	if a.shared.Held() {
		a.shared.SetOurs(a.ours)
	}
	if flows != nil && !a.HasForeign() { // Without the foreign members' counts, nothing adds up.
		a.imbalance += flows.imbalance(a.Rank, a.ID, a.entered)
		a.hasFlows = true
	}
	a.history.add(a.entered, a.checksum())
	a.lock.Unlock()
}

// checksum adds up to zero over members that agree: the first one takes away the digests of all others.
func (a *Account) checksum() uint64 {
	rank, peers := a.PlaceAmongPeers()
	if rank == 0 {
		return a.imbalance - a.digest*uint64(len(peers)-1)
	}
	return a.imbalance + a.digest
}

// Break records that the members' collectives are out of step for a known reason. Any goroutine may call it.
func (a *Account) Break() { a.broken.Store(true) }

// Broken tells whether Break was called.
func (a *Account) Broken() bool { return a.broken.Load() }

// Announce is Join for a blocking collective on a communicator. With check=on
// it first compares the signature with the other ranks'.
func (a *Account) Announce(s *Signature) error { return a.AnnounceFlows(s, nil) }

// comparesCalls tells whether check=on holds here. It takes collectives of our own, which a foreign member would not join.
func (a *Account) comparesCalls() bool { return comparing && !a.HasForeign() }

// Sign is Announce with check=off.
func (a *Account) Sign(s *Signature) { a.record(s, nil, caller.Goroutine()) }

// AnnounceFlows is Announce for a collective that has flows if it is a v form. With check=on it
// compares what each rank sends with what its receiver expects; otherwise their sums are compared later.
func (a *Account) AnnounceFlows(s *Signature, flows *Flows) error {
	if !a.comparesCalls() {
		a.record(s, flows, caller.Goroutine())
		return nil
	}
	comparison := s.Compare(a.Handle, a.Rank, a.Members, true)
	if err := comparison.Result(); err != nil {
		if !comparison.allBlocking() {
			a.Break()
		}
		return err
	}
	a.Join()
	if flows == nil {
		return nil
	}
	return flows.compare(&a.Identity)
}

// AnnounceLater is AnnounceFlows for a nonblocking collective, whose caller
// takes the result when the comparison, if there is one, is done. Flows may be nil.
func (a *Account) AnnounceLater(s *Signature, flows *Flows) *Comparison {
	if !a.comparesCalls() {
		a.record(s, flows, 0)
		return nil
	}
	comparison := s.Compare(a.Handle, a.Rank, a.Members, false)
	a.Join()
	if flows != nil {
		comparison.addBalance(flows.imbalance(a.Rank, a.ID, a.entered))
	}
	return comparison
}

// Statement returns the collectives so far. Any goroutine may call it. It asks
// for the trust afterwards, so that this covers all that the statement holds.
func (a *Account) Statement(name string, trust func() Trust) *Statement {
	a.lock.Lock()
	a.catchUp()
	mine := state{Entered: a.entered, Outline: a.ours.Outline + a.theirs.Outline, Places: a.theirs.Places, Digest: a.digest}
	s := a.statement(a.ID, strconv.Quote(name), mine, a.waited)
	s.own.HasNews, s.own.HasFlows, s.own.HasForeignCalls = a.digest+a.theirs.Outline != a.interimDigest, a.hasFlows, a.theirs.Count > 0
	s.own.samples = a.history.samples(a.entered)
	a.lock.Unlock()
	s.own.Trust = trust()
	return s
}

// Interim is Statement under an ID of its own, so that it can be submitted while the communicator lives on.
func (a *Account) Interim(name string, trust func() Trust) *Statement {
	s := a.Statement(name, trust)
	a.interims++
	s.own.ID = a.ChildID(1<<62 | a.interims)
	a.lock.Lock()
	defer a.lock.Unlock()
	a.interimDigest, a.hasFlows = a.digest+a.theirs.Outline, false
	return s
}

// Rounds returns the statement of a persistent collective, which counts its rounds under an ID of its own. Any goroutine may call it.
func (a *Account) Rounds(subject string, id, rounds uint64, trust Trust) *Statement {
	a.lock.Lock()
	s := a.statement(id, subject, state{Entered: rounds}, a.waitedRounds[id])
	a.lock.Unlock()
	s.own.Trust, s.own.HasNews = trust, rounds > 0
	return s
}

func (a *Account) statement(id uint64, subject string, mine state, last waited) *Statement {
	mine.WorldRank = a.Members[a.Rank]
	own := summary{ID: id, Least: mine, Most: mine, Due: state{Entered: last.due(), WorldRank: mine.WorldRank}, Stuck: state{Entered: math.MaxUint64}}
	rank, peers := a.PlaceAmongPeers()
	return &Statement{subject: subject, scope: a.Scope, rank: rank, members: peers, hasForeign: a.HasForeign(), own: tally{summary: own}}
}
