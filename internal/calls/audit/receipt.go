package audit

import (
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// Under ULFM a rank may die with other ranks' tallies in hand. So each member keeps its statement until a receipt comes
// down the tree, which says that the comparison was made. Finalize repeats those without a receipt among the survivors.
// The functions of this file need the lock of comparisons.

// finish closes an entry that this rank has passed on or decided.
func (c *comparisons) finish(e *entry, total tally) {
	delete(c.entries, total.ID)
	if !native.ULFM() {
		return
	}
	e.wasComplete = true
	c.unconfirmed[total.ID] = e
	if e.statement.rank == 0 && (!total.MayLackMembers || total.Trust == Void) {
		c.confirm(total.ID)
	}
}

// confirm forgets a comparison that was made, and sends the receipt on to the ranks that have sent their tallies here.
func (c *comparisons) confirm(id uint64) {
	e := c.unconfirmed[id]
	if e == nil {
		return
	}
	delete(c.unconfirmed, id)
	for child := range e.received {
		c.sendTally(tally{summary: summary{ID: id, IsReceipt: true}}, child)
	}
}

// repeatAmongSurvivors starts the comparisons again that a death has kept from their end. It is collective, and no send may be pending.
func (c *comparisons) repeatAmongSurvivors() error {
	var open []*entry
	for _, entries := range []map[uint64]*entry{c.entries, c.unconfirmed} {
		for _, e := range entries {
			if e.statement != nil && e.statement.current().Trust != Void {
				open = append(open, e)
			}
		}
	}
	nothingOpen, err := peer.Vote(c.private, len(open) == 0)
	if err != nil || nothingOpen {
		return err
	}
	dead, err := native.AgreeOnDead(c.private)
	if err != nil {
		return err
	}
	clear(c.entries)
	clear(c.unconfirmed)
	for _, e := range open {
		e.statement.leaveOut(dead)
		c.entries[e.statement.own.ID] = &entry{statement: e.statement, received: tallies{}, wasComplete: e.wasComplete}
	}
	return c.deliverAll()
}
