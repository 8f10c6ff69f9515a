package peer

import (
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/abort"
)

var (
	verdicts = NewNotice("abort", true, func(v abort.Verdict) { go carryOut(v) })
	rollCall = NewSurvey("roll call", false,
		func(int, bool) bool { return abort.Begun() },
		func(aborting []bool) bool { return slices.Contains(aborting, true) })
)

func init() {
	abort.Relay(func(v abort.Verdict) time.Duration {
		if !Running() {
			return 0
		}
		go verdicts.Tell(v) // A stuck poller must not hold up the abort.
		return 3 * Patience()
	})
}

// carryOut holds back the report of a signal if a rank has aborted or is gone.
// Open MPI's launcher then sends TERM to the rest, and that is not the cause.
func carryOut(v abort.Verdict) {
	if v.Status > abort.StatusSignal {
		if aborting, silent := rollCall.Ask(true); aborting || len(silent) > 0 {
			time.Sleep(3 * Patience() / 2)
		}
	}
	abort.Job(v.Status, v.Report, v.Actor)
}
