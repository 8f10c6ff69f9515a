package peer

import (
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/ending"
)

var (
	verdicts = NewNotice("abort", true, func(v ending.Verdict) { go carryOut(v) })
	// rollCall asks whether any rank may yet report a first cause.
	rollCall = NewSurvey("roll call", false, func(_ int, v ending.Verdict) bool {
		if v.Status < ending.StatusSignal {
			v.EndCleanupWaits()
		}
		return ending.HasMoreToSay()
	}, func(answers []bool) bool { return slices.Contains(answers, true) })
)

// Relay sends a shared verdict to the rank that reports, and tells whether there is one.
func Relay(v ending.Verdict) bool {
	if !Running() {
		return false
	}
	go verdicts.Tell(v) // A stuck poller must not hold up the abort.
	return true
}

// carryOut holds the report back while another rank may have the first cause. For
// a signal that includes a rank that is gone: Open MPI then sends TERM to the rest.
func carryOut(v ending.Verdict) {
	heard := make(chan struct{})
	go func() {
		for began := time.Now(); ; Pause(began) {
			if more, silent := rollCall.Ask(v); !more && (v.Status < ending.StatusSignal || len(silent) == 0) {
				close(heard)
				return
			}
		}
	}()
	select {
	case <-heard:
	case <-time.After(ending.Grace + time.Second):
	}
	v.Pronounce()
}
