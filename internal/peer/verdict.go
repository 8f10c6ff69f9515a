package peer

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/deadline"
	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/launcher"
)

// attendance is the ranks' answer to the roll call.
type attendance struct {
	// MoreToSay says that some rank may yet report a first cause.
	MoreToSay bool
	// InDeferredFinalize says that some rank may have one in hand, and has to be released to report it.
	InDeferredFinalize bool
}

var (
	verdicts = NewNotice("abort", true, func(v ending.Verdict) { go carryOut(v) })
	rollCall = NewSurvey("roll call", false, attend, func(answers []attendance) (all attendance) {
		for _, a := range answers {
			all = attendance{all.MoreToSay || a.MoreToSay, all.InDeferredFinalize || a.InDeferredFinalize}
		}
		return all
	})
	// The launcher may end any rank once a released one exits, so all hear of the report first.
	reports  = newOrder("reported", func(v ending.Verdict) { launcher.NoteReported(v.Cause.Status()) })
	releases = newOrder("release", ending.Verdict.ReleaseDeferredFinalize)
)

// newOrder defines a survey that has no answer.
func newOrder(name string, act func(ending.Verdict)) Survey[ending.Verdict, bool] {
	answer := func(_ int, v ending.Verdict) bool { act(v); return true }
	return NewSurvey(name, false, answer, func([]bool) bool { return true })
}

func attend(_ int, v ending.Verdict) attendance {
	if v.Cause.Reason() == exit.BySignal {
		return attendance{MoreToSay: ending.HasMoreToSay()} // No function's error has brought a signal about.
	}
	v.EndCleanupWaits()
	return attendance{ending.HasMoreToSay(), ending.InDeferredFinalize() && v.Cause.Reason() != exit.ByDeath}
}

// Relay sends a verdict to the rank that reports, and tells whether there is one.
func Relay(v ending.Verdict) bool {
	if !Running() {
		return false
	}
	notice := failureNotice
	if v.Shared {
		notice = verdicts
	}
	go notice.Tell(v) // A stuck poller must not hold up the abort.
	return true
}

// carryOut holds the report back while another rank may have the first cause. For
// a signal that includes a rank that is gone: Open MPI then sends TERM to the rest.
func carryOut(v ending.Verdict) {
	heard := make(chan attendance, 1)
	go func() {
		for began := time.Now(); ; Pause(began) {
			ranks, silent := rollCall.Ask(v)
			if !ranks.MoreToSay && (v.Cause.Reason() != exit.BySignal || len(silent) == 0) {
				heard <- ranks
				return
			}
		}
	}()
	select {
	case ranks := <-heard:
		if ranks.InDeferredFinalize {
			v.PrintEarly()
			ending.Warn("mpiguard: a deferred Finalize now returns, so that its function can report any error of its own\n")
			go func() { reports.Ask(v); releases.Ask(v) }()
			time.Sleep(deadline.Unwind)
		}
	case <-time.After(deadline.RollCall):
	}
	if !hasFailure.Load() {
		v.Pronounce()
	}
}
