package peer

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// rollCallAnswer is the ranks' answer to the roll call, by which the rank that reports a shared termination asks for an earlier cause.
type rollCallAnswer struct {
	// MoreToSay says that some rank may yet report a first cause.
	MoreToSay bool
	// InDeferredFinalize says that some rank may have one in hand, and has to be released to report it.
	InDeferredFinalize bool
}

var (
	terminations = NewNotice("abort", true, func(t ending.Termination) { go reportAndAbort(t) })
	rollCall     = NewSurvey("roll call", false, answerRollCall, func(answers []rollCallAnswer) (all rollCallAnswer) {
		for _, a := range answers {
			all = rollCallAnswer{all.MoreToSay || a.MoreToSay, all.InDeferredFinalize || a.InDeferredFinalize}
		}
		return all
	})
	// The launcher may end any rank once a released one exits, so all hear of the report first.
	reports  = NewOrder("reported", false, func(t ending.Termination) { launcher.NoteReported(t.Cause.Status()) })
	releases = NewOrder("release", false, ending.Termination.ReleaseDeferredFinalize)
)

func answerRollCall(_ int, t ending.Termination) rollCallAnswer {
	if t.Cause.Reason() == exit.BySignal {
		return rollCallAnswer{MoreToSay: ending.MayReportOwnCause()} // No function's error has brought a signal about.
	}
	t.EndCleanupWaits()
	return rollCallAnswer{ending.MayReportOwnCause(), ending.InDeferredFinalize() && t.Cause.Reason() != exit.ByDeath}
}

// Relay sends a termination to the rank that reports, and tells whether there is one.
func Relay(t ending.Termination) bool {
	if !Running() {
		return false
	}
	notice := failureNotice
	if t.Shared {
		notice = terminations
	}
	go notice.Tell(t) // A stuck poller must not hold up the abort.
	return true
}

// reportAndAbort holds the report back while another rank may have the first cause. For
// a signal that includes a rank that is gone: Open MPI then sends TERM to the rest.
func reportAndAbort(t ending.Termination) {
	heard := make(chan rollCallAnswer, 1)
	go func() {
		for began := time.Now(); ; Pause(began) {
			ranks, silent := rollCall.Ask(t)
			if !ranks.MoreToSay && (t.Cause.Reason() != exit.BySignal || len(silent) == 0) {
				heard <- ranks
				return
			}
		}
	}()
	select {
	case ranks := <-heard:
		if ranks.InDeferredFinalize {
			t.PrintEarly()
			ending.Warn("mpiguard: a deferred Finalize now returns, so that its function can report any error of its own\n")
			go func() { reports.Ask(t); releases.Ask(t) }()
			time.Sleep(deadline.Unwind)
		}
	case <-time.After(deadline.RollCall):
	}
	if !process.hasFailure.Load() {
		t.ReportAndAbort()
	}
}
