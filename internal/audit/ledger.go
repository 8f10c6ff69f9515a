// Package audit finds ranks that disagree: always by a digest of each
// communicator's collectives, and with check=on call by call.
package audit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/group"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/report"
)

// Our tags on the private communicator.
const (
	tallyTag = peer.Tag + 1 + iota
	labelTag
)

const (
	// grace lets a rank that left early report why, before we report that it left.
	grace = time.Second
	// tallyPatience is how long Free waits for other members before it leaves the comparison for later.
	tallyPatience = 100 * time.Millisecond
	// fanOut is the most children of a member, in the tree along which tallies are added up.
	fanOut = 32
)

var (
	private   native.Handle
	comparing bool
)

// Start gives the audits their communicator, and tells them whether check is on.
func Start(comm native.Handle, check bool) { private, comparing = comm, check }

// Comparing tells whether each call is compared with the other ranks'.
func Comparing() bool { return comparing }

// Statement is what this rank has done on a communicator, up to one moment.
type Statement struct {
	// subject names the communicator in a report.
	subject string
	scope   *group.Scope
	// rank and members leave out the foreign members, if there are any.
	rank       int
	members    []int32
	hasForeign bool
	own        tally
}

func (s *Statement) parent() int { return int(s.members[(s.rank-1)/fanOut]) }

func (s *Statement) children() []int32 {
	first := min(s.rank*fanOut+1, len(s.members))
	return s.members[first:min(first+fanOut, len(s.members))]
}

// sum adds the children's tallies, which may be in any of the sources, to this rank's.
func (s *Statement) sum(sources ...tallies) (total tally, complete bool) {
	total = s.own
	if s.scope != nil && s.scope.Abandoned.Load() {
		total.Trust = Void
	}
	for _, child := range s.children() {
		i := slices.IndexFunc(sources, func(source tallies) bool { return source[int(child)] != nil })
		switch {
		case i >= 0:
			total = total.add(*sources[i][int(child)])
		case slices.Contains(ledger.dead, int(child)):
			total.Trust = max(total.Trust, s.trustAfterDeath())
		default:
			return total, false
		}
	}
	return total, true
}

// inOpenAttempt tells whether the communicator belongs to an attempt of ulfm.Run that is not known to have succeeded.
func (s *Statement) inOpenAttempt() bool { return s.scope != nil && !s.scope.Completed.Load() }

func (s *Statement) trustAfterDeath() Trust {
	if s.inOpenAttempt() {
		return Void
	}
	return MemberDead
}

// leaveOutDead makes the tree one of the survivors.
func (s *Statement) leaveOutDead() {
	if len(ledger.dead) == 0 {
		return
	}
	alive := slices.DeleteFunc(slices.Clone(s.members), func(member int32) bool { return slices.Contains(ledger.dead, int(member)) })
	if len(alive) < len(s.members) {
		s.members, s.rank = alive, slices.Index(alive, s.members[s.rank])
		s.own.Trust = max(s.own.Trust, s.trustAfterDeath())
	}
}

// tallies holds those of the children, by world rank.
type tallies map[int]*tally

// entry is a final comparison that this rank has yet to pass on or to decide.
type entry struct {
	// statement is nil while this rank still uses the communicator.
	statement *Statement
	received  tallies
	complete  time.Time
}

var ledger = struct {
	sync.Mutex
	entries map[uint64]*entry
	// interim holds the tallies for CompareSoFar, by the IDs of the asker and of their communicator.
	interim map[uint64]map[uint64]tallies
	sends   []*tallySend
	dead    []int
	// disagreement is the first one that this rank knows of. It keeps the job from ending well.
	disagreement string
	warned       [len(reasons)]bool
}{entries: map[uint64]*entry{}, interim: map[uint64]map[uint64]tallies{}}

func entryOf(id uint64) *entry {
	if ledger.entries[id] == nil {
		ledger.entries[id] = &entry{received: tallies{}}
	}
	return ledger.entries[id]
}

func book(from int, t tally) {
	if t.Asker != 0 {
		bookInterim(from, t)
		return
	}
	e := entryOf(t.ID)
	e.received[from] = &t
	e.advance()
}

// Submit begins the final comparison, for which every member submits a statement of the same ID. It does not wait.
func (s *Statement) Submit() {
	ledger.Lock()
	defer ledger.Unlock()
	exchangeTallies()
	s.leaveOutDead()
	s.MarkLast()
	e := entryOf(s.own.ID)
	e.statement = s
	e.advance()
}

// Await gives the children's tallies a moment to arrive. Review or CompareAll takes those that come later.
func (s *Statement) Await() {
	for began := time.Now(); s.own.Trust != Void && time.Since(began) < tallyPatience && s.pollChildren(); {
		peer.Pause(began)
	}
}

func (s *Statement) pollChildren() (missing bool) {
	ledger.Lock()
	defer ledger.Unlock()
	e := ledger.entries[s.own.ID]
	if e == nil || !e.complete.IsZero() {
		return false
	}
	exchangeTallies()
	return true
}

// advance passes a complete tally on to the parent. The first member decides it, unless its number of collectives may yet be explained.
func (e *entry) advance() {
	s := e.statement
	if s == nil {
		return
	}
	total, complete := s.sum(e.received)
	if !complete {
		return
	}
	if s.rank != 0 {
		delete(ledger.entries, total.ID)
		sendTally(total, s.parent())
		return
	}
	if e.complete.IsZero() {
		e.complete = time.Now()
	}
	if total.sameNumber() || total.Trust == Void || !s.inOpenAttempt() && time.Since(e.complete) > grace {
		s.decide(total)
	}
}

// decide closes the entry. A proven difference makes the rank Aborting.
func (s *Statement) decide(total tally) {
	delete(ledger.entries, total.ID)
	difference, proven := total.finalDifference()
	switch {
	case difference == "":
	case proven:
		s.noteDisagreement(difference)
		endJob(ledger.disagreement)
	default:
		s.warn(total.Trust, ": "+difference)
	}
}

func (s *Statement) noteDisagreement(difference string) {
	advice := "run again with MPIGUARD_CHECK=on (check=on) to find the call"
	if s.hasForeign {
		advice = "it has a foreign member, so check=on cannot find the call, but the flight recorder shows each rank's last ones"
	} else if s.own.HasForeignCalls || s.own.ID == foreignID {
		advice = "check=on finds a call from Go, and the flight recorder shows each rank's last ones in any language"
	}
	if ledger.disagreement == "" {
		ledger.disagreement = fmt.Sprintf("ranks disagree on %s: %s; results may be wrong; %s", s.subject, difference, advice)
	}
}

func endJob(cause string) {
	ending.Verdict{Cause: exit.Error, Report: report.Format(cause, nil), Actor: "the comparison of collectives", Shared: true}.Postpone()
}

// warn says that a comparison is excused, once for each reason.
func (s *Statement) warn(trust Trust, detail string) {
	if !ledger.warned[trust] {
		ledger.warned[trust] = true
		report.Warn(fmt.Sprintf("the collectives on %s cannot be compared, since %s%s", s.subject, reasons[trust], detail))
	}
}

func advanceAll() {
	exchangeTallies()
	for _, e := range ledger.entries {
		e.advance()
	}
}

// Review goes on with the comparisons that were left for later, and ends the job if one finds a difference.
func Review() {
	ledger.Lock()
	defer ledger.Unlock()
	if len(ledger.entries)+len(ledger.sends) > 0 {
		native.BetweenAgreements(advanceAll)
	}
}

// CompareAll finishes every comparison. It is collective over the live ranks, which have submitted all their statements.
func CompareAll() error {
	ledger.Lock()
	defer ledger.Unlock()
	for delivered := false; !delivered; {
		advanceAll()
		var err error
		if delivered, err = peer.Vote(private, len(ledger.sends) == 0); err != nil {
			return err
		}
	}
	if ledger.disagreement != "" {
		endJob(ledger.disagreement)
	}
	for _, e := range ledger.entries {
		e.close()
	}
	closeLabels()
	return nil
}

// close is for an entry to which no more tallies will come.
func (e *entry) close() {
	s := e.statement
	if s == nil {
		return // A child had a communicator that this rank has failed to make, and this rank has had that error.
	}
	total, complete := s.sum(e.received)
	if complete && s.rank == 0 {
		s.decide(total)
	} else if total.Trust != Void && total.HasNews {
		s.warn(total.Trust, "")
	}
}
