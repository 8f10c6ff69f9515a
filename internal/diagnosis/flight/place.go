package flight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

// lastOf returns the last call that is wanted, or nil.
func lastOf(calls []Call, wanted func(*Call) bool) *Call {
	for i := range slices.Backward(calls) {
		if wanted(&calls[i]) {
			return &calls[i]
		}
	}
	return nil
}

// place words where the rank is. A wait for a message may be a listener's, even if the recorder
// has not found that out. So it comes with the last call of the rank's other goroutines.
func (r *Region) place(calls []Call) (text string, inCall bool) {
	holdsUp := func(c *Call) bool { return c.End == 0 && !c.listens() }
	together := lastOf(calls, func(c *Call) bool { return holdsUp(c) && (c.Kind == Collective || c.Kind == Other) })
	if together != nil {
		return r.describe(together), true
	}
	ended := lastOf(calls, func(c *Call) bool { return c.End != 0 && !c.listens() })
	open := cmp.Or(lastOf(calls, holdsUp), lastOf(calls, func(c *Call) bool { return c.End == 0 }))
	switch {
	case len(calls) == 0:
		return "had made no call", false
	case open == nil:
		return r.describe(cmp.Or(ended, &calls[len(calls)-1])), false
	}
	other := lastOf(calls, func(c *Call) bool { return holdsUp(c) && c != open })
	if other == nil && ended != nil && (open.listens() || ended.End > open.Start) {
		other = ended
	}
	if other == nil || r.describe(other) == r.describe(open) {
		return r.describe(open), true
	}
	return r.describe(open) + "; besides that, " + r.describe(other), true
}

func (r *Region) describe(c *Call) string {
	text := "after "
	if c.End == 0 {
		text = "in "
	}
	text += cmp.Or(report.OneLine(r.Text(c.Name)), "a call") // The row of all other lines has no name.
	switch {
	case c.Peer == AnyPeer:
		text += " with any rank"
	case c.Peer >= 0:
		text += fmt.Sprint(" with ", c.Peer)
	}
	if c.Kind != Other && c.Peer != NoPeer && c.Tag != AnyTag {
		text += fmt.Sprint(", tag ", c.Tag)
	}
	object := r.Text(c.Object)
	if object != "" {
		text += fmt.Sprintf(" on %q", object)
	}
	return strings.TrimSpace(text + "  " + report.OneLine(r.Text(c.Line)))
}
