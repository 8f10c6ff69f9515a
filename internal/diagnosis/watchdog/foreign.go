package watchdog

import (
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// matchForeignCalls finds and marks the goroutine of each foreign call, by its Go line or else as the next that is in C.
func matchForeignCalls(seen []core.Observation, goroutines []*goroutine) map[*interpose.Call]*goroutine {
	matches := map[*interpose.Call]*goroutine{}
	for _, byLine := range []bool{true, false} {
		for _, o := range seen {
			if o.Foreign == nil || !o.Foreign.InGo || matches[o.Foreign] != nil {
				continue
			}
			trail := traceback.TrailOf(o.Stack)
			i := slices.IndexFunc(goroutines, func(g *goroutine) bool {
				return g.inForeignCode() && !g.inForeignCall && (!byLine || samePlaces(g.trail, trail))
			})
			if i >= 0 {
				matches[o.Foreign], goroutines[i].inForeignCall = goroutines[i], true
			}
		}
	}
	return matches
}

func samePlaces(a, b traceback.Trail) bool {
	return slices.EqualFunc(a.Frames, b.Frames, func(x, y traceback.Frame) bool { return x.Place == y.Place })
}

// describeDeferral says where a goroutine whose deferred call waits in foreign code began to return or to panic.
// The error or the panic's value cannot be seen from there, so that line is the only clue to it.
func describeDeferral(call *interpose.Call, g *goroutine) (a hang.Activity, deferred bool) {
	if g.panicked.Function != "" {
		return g.panicActivity("in a deferred call, panicking from"), true
	}
	deferral := caller.FindDeferral(call.Stack)
	if deferral == caller.NotDeferred {
		return a, false
	}
	from := traceback.Caller(call.Stack[deferral:])
	return hang.Activity{Kind: hang.Idle, Op: "in a deferred call, returning from", Function: from.Function, Place: from.Place}, true
}
