package audit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// A comparison of the collectives so far uses none of the communicators that it compares, and one pass of it
// waits for nothing that happens on them. Their tallies climb the same trees as the final ones, by one level in each
// round. A member that has freed the communicator is represented by its final tally. If a member is not
// among the askers, or has yet to make the communicator, no complete tally reaches the first member.

// CompareSoFar compares the collectives that all members have entered, on the communicators whose members
// are all a's. It takes the statements of those that this rank has not submitted. A difference is
// ErrNotSame on all ranks, and again at every later call, and CompareAll ends the job for it. It is collective.
//
// All ranks must call it again while a member may yet enter a collective that is due. If overdue is set, one warning names it.
func (a *Account) CompareSoFar(auditor *Auditor, open []*Statement, overdue bool) (again bool, err error) {
	c := interimComparison{all: &auditor.collectives, asker: a, whole: a.Size == peerlist.Peers().Len(), unsent: map[uint64]*Statement{}}
	if !c.whole && a.sortedMembers == nil {
		a.sortedMembers = slices.Sorted(slices.Values(a.Members))
	}
	c.begin(open)
	for covered := 1; covered < a.Size && err == nil; covered = covered*fanOut + 1 {
		err = c.deliver(c.passOn())
	}
	disagreement := c.end()
	if err != nil {
		return false, err
	}
	lowest := []int{a.rankIf(disagreement != ""), a.rankIf(c.lag != "")}
	if err := native.Combine(a.Handle, lowest, native.Min); err != nil {
		return false, err
	}
	if uint(lowest[0]) < uint(a.Size) {
		return false, c.shareDisagreement(lowest[0], disagreement)
	}
	if overdue && lowest[1] == a.Rank {
		auditor.lagWarning.Do(func() {
			report.Warn(c.lag + "; the Save waits for a goroutine there to make the rest, and if none does, the ranks disagree")
		})
	}
	return lowest[1] != a.Size, nil
}

func (a *Account) rankIf(condition bool) int {
	if condition {
		return a.Rank
	}
	return a.Size
}

// shareDisagreement gives every member that of the given one. All remember it, since that one may die.
func (c *interimComparison) shareDisagreement(from int, disagreement string) error {
	a := c.asker
	if from != a.Rank {
		disagreement = ""
	}
	text, err := group.ShareBytes(a.Handle, []byte(disagreement))
	if err != nil {
		return err
	}
	disagreement = string(text)
	c.all.Lock()
	defer c.all.Unlock()
	c.all.disagreement = cmp.Or(c.all.disagreement, disagreement)
	finder := int(a.Members[from])
	return &errhandler.Error{Class: errhandler.ErrNotSame, Rank: finder, Ranks: []int{finder}, Err: errors.New(strings.TrimPrefix(disagreement, "ranks disagree "))}
}

// interimComparison is one call of CompareSoFar.
type interimComparison struct {
	all   *comparisons
	asker *Account
	// whole says that all peers take part.
	whole  bool
	unsent map[uint64]*Statement
	// lag words a collective that is due, and that a member may yet enter.
	lag string
}

func (c *interimComparison) takesPart(worldRank int) bool {
	_, found := slices.BinarySearch(c.asker.sortedMembers, int32(worldRank))
	return c.whole || found
}

func (c *interimComparison) begin(open []*Statement) {
	c.all.Lock()
	defer c.all.Unlock()
	for _, s := range open {
		c.unsent[s.own.ID] = s
	}
	for id, e := range c.all.entries {
		if e.statement != nil {
			c.unsent[id] = e.statement
		}
	}
	maps.DeleteFunc(c.unsent, func(_ uint64, s *Statement) bool {
		return len(s.members) > c.asker.Size || s.rank != 0 && !c.takesPart(s.parent())
	})
}

func (c *interimComparison) sum(s *Statement) (total tally, complete bool) {
	var final tallies
	if e := c.all.entries[s.own.ID]; e != nil {
		final = e.received
	}
	return s.sum(c.all.dead, final, c.all.interim[c.asker.ID][s.own.ID])
}

// passOn sends the tallies that are complete, and returns all sends that are on their way to an asker.
func (c *interimComparison) passOn() []*tallySend {
	c.all.Lock()
	defer c.all.Unlock()
	for id, s := range c.unsent {
		total, complete := c.sum(s)
		if complete && s.rank != 0 {
			total.Asker = c.asker.ID
			c.all.sendTally(total, s.parent())
			delete(c.unsent, id)
		}
	}
	return slices.DeleteFunc(slices.Clone(c.all.sends), func(s *tallySend) bool { return !c.takesPart(s.to) })
}

// deliver returns once every asker's sends are over. Those that other goroutines add meanwhile do not prolong it.
func (c *interimComparison) deliver(sends []*tallySend) error {
	for {
		c.all.Lock()
		c.all.exchangeTallies()
		sends = slices.DeleteFunc(sends, c.all.isOver)
		c.all.Unlock()
		left := []int{len(sends)}
		if err := native.Combine(c.asker.Handle, left, native.Max); err != nil || left[0] == 0 {
			return err
		}
	}
}

// end decides the communicators of which this rank is the first member, and returns the first disagreement that it knows of.
func (c *interimComparison) end() string {
	c.all.Lock()
	defer c.all.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.unsent)) {
		s := c.unsent[id]
		total, complete := c.sum(s)
		if complete && s.rank == 0 {
			c.decide(s, total)
		}
	}
	delete(c.all.interim, c.asker.ID)
	return c.all.disagreement
}

func (c *interimComparison) decide(s *Statement, total tally) {
	e := c.all.entries[total.ID]
	freedByAll := e != nil && !e.complete.IsZero()
	difference, proven := total.pastDifference(), total.Trust == Exact
	switch {
	case freedByAll && slices.ContainsFunc(s.members, func(member int32) bool { return !c.takesPart(int(member)) }):
		return // That member may have left early, with an error that explains the difference.
	case freedByAll, total.ID == c.asker.ID: // No member can be behind another there.
		difference, proven = total.finalDifference()
	case total.Trust > Shared:
		return // The final comparison decides it, or warns.
	case difference == "":
		difference, proven = total.lag()
		if difference != "" && !proven {
			c.lag = fmt.Sprintf("on %s, %s", s.subject, difference)
			return
		}
	}
	c.all.noteDifference(s, total.Trust, difference, proven)
}
