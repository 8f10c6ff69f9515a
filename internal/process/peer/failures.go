package peer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
)

// In a large job, thousands of ranks may have the same failure of their own. They hold their
// reports back, and the lowest rank that answers prints those that differ, and a count.

// failures is the failures of some ranks: how many there are, and the earliest few that differ, in the order of their times.
type failures struct {
	Count    int
	Earliest []ending.Termination
}

var (
	failureNotice = NewNotice("failure", true, func(first ending.Termination) {
		if !process.hasFailure.Swap(true) {
			go reportFailures(first)
		}
	})
	failureSurvey = NewSurvey("failures", false, func(int, bool) failures {
		if t := ending.Held(); t != nil {
			return failures{1, []ending.Termination{*t}}
		}
		return failures{}
	}, mergeFailures)
)

func mergeFailures(parts []failures) (all failures) {
	var known []ending.Termination
	for _, part := range parts {
		all.Count += part.Count
		known = append(known, part.Earliest...)
	}
	slices.SortStableFunc(known, func(a, b ending.Termination) int { return a.At.Compare(b.At) })
	for _, t := range known {
		if len(all.Earliest) < ending.MostReports && !slices.ContainsFunc(all.Earliest, isAlike(t)) {
			all.Earliest = append(all.Earliest, t)
		}
	}
	return all
}

// isAlike returns a test for reports that differ from t's in the rank at most.
func isAlike(t ending.Termination) func(ending.Termination) bool {
	return func(other ending.Termination) bool { return withoutRank(other.Report) == withoutRank(t.Report) }
}

// withoutRank cuts the rank and its host from the start of a report.
func withoutRank(text string) string {
	if _, cause, found := strings.Cut(text, "): "); found {
		return cause
	}
	return text
}

// reportFailures prints the failure that has arrived first at once, since another rank's exit could end the job during the survey.
func reportFailures(arrived ending.Termination) {
	arrived.PrintEarly()
	counted := make(chan failures, 1)
	go func() {
		time.Sleep(deadline.Forward) // Ranks that fail alike do not do so at the same instant.
		all, _ := failureSurvey.Ask(true)
		counted <- all
	}()
	var all failures
	select {
	case all = <-counted:
	case <-time.After(deadline.Unwind):
	}
	all.termination(arrived).ReportAndAbort()
}

// termination has the earliest failure's status, and all reports. They include the one
// that has arrived first, even if its rank has not answered since.
func (f failures) termination(arrived ending.Termination) ending.Termination {
	shown := mergeFailures([]failures{{Earliest: []ending.Termination{arrived}}, f}).Earliest
	place := slices.IndexFunc(shown, isAlike(arrived))
	if place < 0 {
		place = len(shown) - 1
	}
	shown[place].Report = arrived.Report
	whole := shown[0]
	whole.Shared = true // The failure need not be this rank's.
	if place > 0 {
		whole.Report += "mpiguard: by the hosts' clocks, that failure was the first, and it gives the status\n"
	}
	for _, later := range shown[1:] {
		whole.Report += later.Report
	}
	if f.Count > len(shown) {
		whole.Report += fmt.Sprintf("mpiguard: %d ranks have failed so far; reports that differ only in the rank are shown once, and %d at most\n", f.Count, ending.MostReports)
	}
	return whole
}
