package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// audited tells whether the members compare their collectives on b.
func (b *Base) audited() bool {
	_, peers := b.PlaceAmongPeers()
	return config.Peers && b.kind == native.KindComm && len(peers) > 1
}

// tallied tells whether b is audited by its own tallies, which need an ID that the members agree on.
func (b *Base) tallied() bool { return b.audited() && b.Agreed() }

// trust tells how far b's account can be compared. It needs a handle that no other goroutine frees meanwhile.
// The audit finds dead members by itself.
func (b *Base) trust() audit.Trust {
	if native.ULFM() && !b.Freed() && native.Revoked(b.Handle) {
		return audit.Void
	}
	return b.trustWithoutHandle()
}

func (b *Base) trustWithoutHandle() audit.Trust {
	switch {
	case b.Broken():
		return audit.Void
	case b.Shared() && !interpose.Sees(), interpose.HasCallerInC():
		return audit.Shared
	}
	return audit.Exact
}

// trustFromOutside is trust for a goroutine that is in no call on b. It needs handleLock.
func (b *Base) trustFromOutside() audit.Trust {
	if b.state.Load() == live && !b.Shared() { // Foreign code does not take the lock.
		return b.trust()
	}
	return b.trustWithoutHandle()
}

// SetScope puts a communicator that has just been made into the scope of an attempt.
func (b *Base) SetScope(s *ulfmscope.Scope) {
	b.handleLock.Lock()
	defer b.handleLock.Unlock()
	b.Scope = s
	b.ShareScope()
}

// submitAccount begins the final comparison, which goes on in the background.
func (b *Base) submitAccount() {
	switch {
	case !b.audited():
	case !b.Agreed():
		b.CloseAdopted(current().auditor)
	default:
		current().auditor.Submit(b.Statement(b.Name(), b.trust))
	}
}

// SubmitRounds has the members compare how often they have started a persistent collective, which is at its end.
func SubmitRounds(p *Pending, turn hang.Position) {
	if p.Base.tallied() {
		current().auditor.Submit(p.rounds(turn))
	}
	p.Base.ForgetRounds(turn.ID)
}

func (p *Pending) rounds(turn hang.Position) *audit.Statement {
	b := p.Base
	b.handleLock.Lock()
	defer b.handleLock.Unlock()
	return b.Rounds(fmt.Sprintf("%q, in the rounds of the %s at %s", b.Name(), p.Call.Op().Name, p.Place()), turn.ID, turn.Entered, b.trustFromOutside())
}

// persistentCollectives lists the persistent collectives whose rounds are compared.
func persistentCollectives() []Request {
	return slices.DeleteFunc(Requests(), func(r Request) bool {
		p := r.Describe()
		return !p.Call.IsCollective() || r.Turn().ID == p.Base.ID || !p.Base.tallied()
	})
}

// CompareOwnSoFar has b's collectives so far compared in the background, while all members are alive
// to give their part. A difference ends the job. It is collective, follows an agreement, and needs no member to answer.
func (b *Base) CompareOwnSoFar() {
	if b.tallied() && !b.Shared() {
		auditor, s := current().auditor, b.Interim(b.Name(), b.trust)
		auditor.Submit(s)
		auditor.Await(s)
	}
}

// CompareCollectives compares the collectives so far on b, and on every communicator, live or freed,
// whose members are all b's. Other goroutines may be using those. A difference is ErrNotSame on every
// rank, and the job can then no longer end well. It is a part of a collective on b that has been announced.
func (b *Base) CompareCollectives() error {
	if !config.Peers {
		return nil
	}
	j, began := current(), time.Now()
	// Asking whether this goroutine is alone stops the world, so the first round does not.
	for alone := false; ; alone = config.Alone() {
		again, err := b.CompareSoFar(j.auditor, j.openStatements(alone), time.Since(began) > quietWait)
		if !again {
			return err
		}
		time.Sleep(min(time.Since(began)/4, quietWait/10))
	}
}

// quietWait is how long a comparison waits for another rank's goroutine before it says so.
const quietWait = 3 * time.Second

// openStatements returns the statements that have not been submitted. Alone says that no other goroutine can add to them.
func (j *Job) openStatements(alone bool) (open []*audit.Statement) {
	for _, b := range j.unsubmitted() {
		if b.tallied() {
			b.handleLock.Lock()
			open = append(open, b.Statement(b.Name(), b.trustFromOutside))
			b.handleLock.Unlock()
		}
	}
	for _, r := range persistentCollectives() {
		open = append(open, r.Describe().rounds(r.Turn()))
	}
	if alone {
		for _, s := range open {
			s.MarkLast()
		}
	}
	return open
}

// unsubmitted lists the objects whose accounts are open.
func (j *Job) unsubmitted() []*Base {
	live := j.registry.list()
	j.freedByOwner.Lock()
	defer j.freedByOwner.Unlock()
	return slices.Concat(live, j.freedByOwner.objects)
}

// CloseAccounts compares the collectives of all communicators that are left.
// It is collective over the live ranks, which must have closed their gates.
func (j *Job) CloseAccounts() error {
	if !config.Peers {
		return nil
	}
	for _, b := range j.unsubmitted() {
		b.submitAccount()
	}
	for _, r := range persistentCollectives() {
		SubmitRounds(r.Describe(), r.Turn())
	}
	lookup(native.KindComm, native.World()).SubmitForeign(j.auditor)
	return j.auditor.CompareAll()
}
