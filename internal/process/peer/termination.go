package peer

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// rollCallAnswer is the ranks' answer to the roll call.
type rollCallAnswer struct {
	// MoreToSay says that some rank may yet report a first cause.
	MoreToSay bool
	// InDeferredFinalize says that some rank may have one in hand, and has to be released to report it.
	InDeferredFinalize bool
}

var (
	terminations = NewNotice("abort", true, func(v ending.Termination) { go reportAndAbort(v) })
	rollCall     = NewSurvey("roll call", false, answerRollCall, func(answers []rollCallAnswer) (all rollCallAnswer) {
		for _, a := range answers {
			all = rollCallAnswer{all.MoreToSay || a.MoreToSay, all.InDeferredFinalize || a.InDeferredFinalize}
		}
		return all
	})
	// The launcher may end any rank once a released one exits, so all hear of the report first.
	reports  = newOrder("reported", func(v ending.Termination) { launcher.NoteReported(v.Cause.Status()) })
	releases = newOrder("release", ending.Termination.ReleaseDeferredFinalize)
)

// newOrder defines a survey that has no answer.
func newOrder(name string, act func(ending.Termination)) Survey[ending.Termination, bool] {
	answer := func(_ int, v ending.Termination) bool { act(v); return true }
	return NewSurvey(name, false, answer, func([]bool) bool { return true })
}

func answerRollCall(_ int, v ending.Termination) rollCallAnswer {
	if v.Cause.Reason() == exit.BySignal {
		return rollCallAnswer{MoreToSay: ending.MayReportOwnCause()} // No function's error has brought a signal about.
	}
	v.EndCleanupWaits()
	return rollCallAnswer{ending.MayReportOwnCause(), ending.InDeferredFinalize() && v.Cause.Reason() != exit.ByDeath}
}

// Relay sends a termination to the rank that reports, and tells whether there is one.
func Relay(v ending.Termination) bool {
	if !Running() {
		return false
	}
	notice := failureNotice
	if v.Shared {
		notice = terminations
	}
	go notice.Tell(v) // A stuck poller must not hold up the abort.
	return true
}

// reportAndAbort holds the report back while another rank may have the first cause. For
// a signal that includes a rank that is gone: Open MPI then sends TERM to the rest.
func reportAndAbort(v ending.Termination) {
	heard := make(chan rollCallAnswer, 1)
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
	if !process.hasFailure.Load() {
		v.ReportAndAbort()
	}
}
