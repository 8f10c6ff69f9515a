package watchdog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

func TestWhatOtherGoroutinesMeanForAWait(t *testing.T) {
	recv := core.Observation{Activity: hang.Activity{Kind: hang.Receive, Op: "Recv", Firm: true}, StackArguments: []string{"0xc000012345"}}
	irecv := core.Observation{Activity: hang.Activity{Kind: hang.Receive, Op: "Irecv", Firm: true}, Waiter: 1}
	issend := core.Observation{Activity: hang.Activity{Kind: hang.Send, Op: "Issend", Firm: true}, Waiter: 1, EndsWithRun: true}
	type facts struct{ firm, alone, still, interruptible, busy bool }
	for name, c := range map[string]struct {
		wait    core.Observation
		stacks  []string
		overdue bool
		want    facts
	}{
		"without stacks":          {wait: issend, want: facts{firm: true, alone: true, still: true}},
		"beside a lock":           {wait: issend, stacks: []string{inWait, onALock}, want: facts{firm: true, alone: true, still: true}},
		"a spare":                 {wait: irecv, stacks: []string{asSpare}, want: facts{firm: true, alone: true, still: true}},
		"a blocking call":         {wait: recv, stacks: []string{inRecv}, want: facts{firm: true, alone: true, still: true}},
		"Run may return":          {wait: issend, stacks: []string{inWait, sleeping}, want: facts{firm: true, interruptible: true, busy: true}},
		"it may be cancelled":     {wait: irecv, stacks: []string{inWait, selecting}, want: facts{}},
		"beside a wait not shown": {wait: recv, stacks: []string{inRecv, inWait}, want: facts{firm: true}},
		"beside an overdue Close": {wait: recv, stacks: []string{inRecv}, overdue: true, want: facts{firm: true, still: true}},
	} {
		var s hang.Snapshot
		describeGoroutines(&s, 0, []core.Observation{c.wait}, parseAll(c.stacks...), c.overdue)
		g, last := s.Groups[0], s.Groups[len(s.Groups)-1]
		assert.Equal(t, c.want, facts{g.Firm, g.Alone, g.Still, g.Interruptible, last.Kind == hang.Busy}, name)
	}
}
