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

const (
	// grace lets a rank that left early report why, before we report that it left.
	grace = time.Second
	// tallyWait is how long Await waits for other members before it leaves the comparison for later.
	tallyWait = time.Second
)

// tallies holds the tallies that a member's children in the tree have sent, by world rank.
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

// comparisons is the job's comparisons of collectives that are under way. Its unexported methods need the lock, unless they take it.
type comparisons struct {
	sync.Mutex
	private native.Handle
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
}

func (c *comparisons) entryOf(id uint64) *entry {
	if c.entries[id] == nil {
		c.entries[id] = &entry{received: tallies{}}
	}
	return c.entries[id]
}

func (c *comparisons) addTally(from int, t tally) {
	switch {
	case t.IsReceipt:
		c.confirm(t.ID)
	case t.Asker != 0:
		c.addInterimTally(from, t)
	default:
		e := c.entryOf(t.ID)
		e.received[from] = &t
		c.advance(e)
	}
}

func (c *comparisons) addInterimTally(from int, t tally) {
	if c.interim[t.Asker] == nil {
		c.interim[t.Asker] = map[uint64]tallies{}
	}
	byID := c.interim[t.Asker]
	if byID[t.ID] == nil {
		byID[t.ID] = tallies{}
	}
	byID[t.ID][from] = &t
}

// Submit begins the final comparison, for which every member submits a statement of the same ID. It does not wait.
func (a *Auditor) Submit(s *Statement) {
	c := &a.collectives
	c.Lock()
	defer c.Unlock()
	c.exchangeTallies()
	s.leaveOut(c.dead)
	s.MarkLast()
	e := c.entryOf(s.own.ID)
	e.statement = s
	c.advance(e)
}

// Await waits for the children's tallies, and is for members that have just met. Review or CompareAll takes those that come later.
func (a *Auditor) Await(s *Statement) {
	for began := time.Now(); s.own.Trust != Void && time.Since(began) < tallyWait && a.collectives.pollChildren(s); {
		peer.Pause(began)
	}
}

func (c *comparisons) pollChildren(s *Statement) (missing bool) {
	c.Lock()
	defer c.Unlock()
	e := c.entries[s.own.ID]
	if e == nil || !e.complete.IsZero() {
		return false
	}
	c.exchangeTallies()
	return true
}

// advance passes a complete tally on to the parent. The first member decides it, unless its number of collectives may yet be explained.
func (c *comparisons) advance(e *entry) {
	s := e.statement
	if s == nil {
		return
	}
	total, complete := s.sum(c.dead, e.received)
	if !complete {
		return
	}
	if s.rank != 0 {
		c.finish(e, total)
		c.sendTally(total, s.parent())
		return
	}
	if e.complete.IsZero() {
		e.complete = time.Now()
	}
	if total.sameNumber() || total.Trust == Void || c.closing || !s.inOpenAttempt() && time.Since(e.complete) > grace {
		c.finish(e, total)
		difference, proven := total.finalDifference()
		c.noteDifference(s, total.Trust, difference, proven)
		if difference != "" && proven {
			endJob(c.disagreement)
		}
	}
}

// noteDifference keeps a difference that is proven as a disagreement, and warns of one that is not. It may be empty.
func (c *comparisons) noteDifference(s *Statement, trust Trust, difference string, proven bool) {
	if difference == "" {
		return
	}
	if !proven {
		c.warn(s, trust, ": "+difference)
		return
	}
	advice := "run again with MPIGUARD_CHECK=on (check=on) to find the call"
	if s.hasForeign {
		advice = "it has a foreign member, so check=on cannot find the call, but the flight recorder shows each rank's last ones"
	} else if s.own.HasForeignCalls || s.own.ID == foreignID {
		advice = "check=on finds a call from Go, and the flight recorder shows each rank's last ones in any language"
	}
	if c.disagreement == "" {
		c.disagreement = fmt.Sprintf("ranks disagree on %s: %s; results may be wrong; %s", s.subject, difference, advice)
	}
}

// endJob makes the rank Aborting.
func endJob(cause string) {
	ending.Termination{Cause: exit.Error, Report: report.Format(cause, nil), Actor: "the comparison of collectives", Shared: true}.Postpone()
}

// warn says that a comparison is excused, once for each reason.
func (c *comparisons) warn(s *Statement, trust Trust, detail string) {
	if !c.warned[trust] {
		c.warned[trust] = true
		report.Warn(fmt.Sprintf("the collectives on %s cannot be compared, since %s%s", s.subject, reasons[trust], detail))
	}
}

func (c *comparisons) advanceAll() {
	c.exchangeTallies()
	for _, e := range c.entries {
		c.advance(e)
	}
}

// Review goes on with the comparisons that were left for later, and ends the job if one finds a difference.
func (a *Auditor) Review() {
	c := &a.collectives
	c.Lock()
	defer c.Unlock()
	if len(c.entries)+len(c.unconfirmed)+len(c.sends) > 0 {
		native.BetweenAgreements(c.advanceAll)
	}
}

// CompareAll finishes every comparison. It is collective over the live ranks, which have submitted all their statements.
func (a *Auditor) CompareAll() error {
	c := &a.collectives
	c.Lock()
	defer c.Unlock()
	c.closing = true
	err := c.deliverAll()
	if err == nil && native.ULFM() {
		err = c.repeatAmongSurvivors()
	}
	if err != nil {
		return err
	}
	if c.disagreement != "" {
		endJob(c.disagreement)
	}
	for _, e := range c.entries {
		c.closeIncomplete(e)
	}
	a.typeNotes.close()
	return nil
}

// deliverAll returns once no rank has a tally on its way. It is collective.
func (c *comparisons) deliverAll() error {
	for {
		c.advanceAll()
		delivered, err := peer.Vote(c.private, len(c.sends) == 0)
		if delivered || err != nil {
			return err
		}
	}
}

// closeIncomplete is for an entry that still lacks a tally, and to which no more will come.
func (c *comparisons) closeIncomplete(e *entry) {
	s := e.statement
	switch {
	case s == nil: // A child had a communicator that this rank has failed to make, and this rank has had that error.
	case e.wasComplete: // The members that have not repeated it have its receipt.
	default:
		total, _ := s.sum(c.dead, e.received)
		if total.Trust != Void && total.HasNews {
			c.warn(s, total.Trust, "")
		}
	}
}
