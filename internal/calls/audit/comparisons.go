// Package audit finds ranks that disagree: always by a digest of each
// communicator's collectives, and with check=on call by call.
package audit

import (
	"fmt"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// Our tags on the private communicator.
const (
	tallyTag = peer.Tag + 1 + iota
	typeNoteTag
)

const (
	// grace lets a rank that left early report why, before we report that it left.
	grace = time.Second
	// tallyWait is how long Await waits for other members before it leaves the comparison for later.
	tallyWait = time.Second
)

var (
	private   native.Handle
	comparing bool
)

// Start gives the audits their communicator, and tells them whether check is on.
func Start(comm native.Handle, check bool) { private, comparing = comm, check }

// Comparing tells whether each call is compared with the other ranks'.
func Comparing() bool { return comparing }

// tallies holds those of the children, by world rank.
type tallies map[int]*tally

// entry is a final comparison that this rank has yet to pass on or to decide.
type entry struct {
	// statement is nil while this rank still uses the communicator.
	statement *Statement
	received  tallies
	complete  time.Time
	// wasComplete says that this rank has passed it on or decided it, so a death may only have kept the receipt away.
	wasComplete bool
}

var comparisons = struct {
	sync.Mutex
	entries map[uint64]*entry
	// unconfirmed holds the entries that wait for a receipt.
	unconfirmed map[uint64]*entry
	// interim holds the tallies for CompareSoFar, by the IDs of the asker and of their communicator.
	interim map[uint64]map[uint64]tallies
	sends   []*tallySend
	dead    []int
	// closing says that all ranks are in Finalize, so none will explain a difference any more.
	closing bool
	// disagreement is the first one that this rank knows of. It keeps the job from ending well.
	disagreement string
	warned       [len(reasons)]bool
}{entries: map[uint64]*entry{}, unconfirmed: map[uint64]*entry{}, interim: map[uint64]map[uint64]tallies{}}

func entryOf(id uint64) *entry {
	if comparisons.entries[id] == nil {
		comparisons.entries[id] = &entry{received: tallies{}}
	}
	return comparisons.entries[id]
}

func addTally(from int, t tally) {
	switch {
	case t.IsReceipt:
		confirm(t.ID)
	case t.Asker != 0:
		addInterimTally(from, t)
	default:
		e := entryOf(t.ID)
		e.received[from] = &t
		e.advance()
	}
}

// Submit begins the final comparison, for which every member submits a statement of the same ID. It does not wait.
func (s *Statement) Submit() {
	comparisons.Lock()
	defer comparisons.Unlock()
	exchangeTallies()
	s.leaveOut(comparisons.dead)
	s.MarkLast()
	e := entryOf(s.own.ID)
	e.statement = s
	e.advance()
}

// Await waits for the children's tallies, and is for members that have just met. Review or CompareAll takes those that come later.
func (s *Statement) Await() {
	for began := time.Now(); s.own.Trust != Void && time.Since(began) < tallyWait && s.pollChildren(); {
		peer.Pause(began)
	}
}

func (s *Statement) pollChildren() (missing bool) {
	comparisons.Lock()
	defer comparisons.Unlock()
	e := comparisons.entries[s.own.ID]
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
		e.finish(total)
		sendTally(total, s.parent())
		return
	}
	if e.complete.IsZero() {
		e.complete = time.Now()
	}
	if total.sameNumber() || total.Trust == Void || comparisons.closing || !s.inOpenAttempt() && time.Since(e.complete) > grace {
		e.finish(total)
		s.decide(total)
	}
}

// decide makes the rank Aborting if the tally proves a difference.
func (s *Statement) decide(total tally) {
	difference, proven := total.finalDifference()
	switch {
	case difference == "":
	case proven:
		s.noteDisagreement(difference)
		endJob(comparisons.disagreement)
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
	if comparisons.disagreement == "" {
		comparisons.disagreement = fmt.Sprintf("ranks disagree on %s: %s; results may be wrong; %s", s.subject, difference, advice)
	}
}

func endJob(cause string) {
	ending.Termination{Cause: exit.Error, Report: report.Format(cause, nil), Actor: "the comparison of collectives", Shared: true}.Postpone()
}

// warn says that a comparison is excused, once for each reason.
func (s *Statement) warn(trust Trust, detail string) {
	if !comparisons.warned[trust] {
		comparisons.warned[trust] = true
		report.Warn(fmt.Sprintf("the collectives on %s cannot be compared, since %s%s", s.subject, reasons[trust], detail))
	}
}

func advanceAll() {
	exchangeTallies()
	for _, e := range comparisons.entries {
		e.advance()
	}
}

// Review goes on with the comparisons that were left for later, and ends the job if one finds a difference.
func Review() {
	comparisons.Lock()
	defer comparisons.Unlock()
	if len(comparisons.entries)+len(comparisons.unconfirmed)+len(comparisons.sends) > 0 {
		native.BetweenAgreements(advanceAll)
	}
}

// CompareAll finishes every comparison. It is collective over the live ranks, which have submitted all their statements.
func CompareAll() error {
	comparisons.Lock()
	defer comparisons.Unlock()
	comparisons.closing = true
	err := deliverAll()
	if err == nil && native.ULFM() {
		err = repeatAmongSurvivors()
	}
	if err != nil {
		return err
	}
	if comparisons.disagreement != "" {
		endJob(comparisons.disagreement)
	}
	for _, e := range comparisons.entries {
		e.close()
	}
	closeTypeNotes()
	return nil
}

// deliverAll returns once no rank has a tally on its way. It is collective.
func deliverAll() error {
	for {
		advanceAll()
		delivered, err := peer.Vote(private, len(comparisons.sends) == 0)
		if delivered || err != nil {
			return err
		}
	}
}

// close is for an entry that still lacks a tally, and to which no more will come.
func (e *entry) close() {
	switch s := e.statement; {
	case s == nil: // A child had a communicator that this rank has failed to make, and this rank has had that error.
	case e.wasComplete: // The members that have not repeated it have its receipt.
	default:
		total, _ := s.sum(e.received)
		if total.Trust != Void && total.HasNews {
			s.warn(total.Trust, "")
		}
	}
}
