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

// failures is the failures of some ranks: how many there are, and the first few reports that differ.
type failures struct {
	Count   int
	Reports []string
}

var (
	failureNotice = NewNotice("failure", true, func(first ending.Termination) {
		if !process.hasFailure.Swap(true) {
			go reportFailures(first)
		}
	})
	failureSurvey = NewSurvey("failures", false, func(int, bool) failures {
		if t := ending.Held(); t != nil {
			return failures{1, []string{t.Report}}
		}
		return failures{}
	}, mergeFailures)
)

func mergeFailures(parts []failures) (all failures) {
	for _, part := range parts {
		all.Count += part.Count
		for _, text := range part.Reports {
			isAlike := func(other string) bool { return withoutRank(other) == withoutRank(text) }
			if len(all.Reports) < ending.MostReports && !slices.ContainsFunc(all.Reports, isAlike) {
				all.Reports = append(all.Reports, text)
			}
		}
	}
	return all
}

// withoutRank cuts the rank and its host from the start of a report.
func withoutRank(text string) string {
	if _, cause, found := strings.Cut(text, "): "); found {
		return cause
	}
	return text
}

func reportFailures(first ending.Termination) {
	counted := make(chan failures, 1)
	go func() {
		time.Sleep(deadline.Forward) // Ranks that fail alike do not do so at the same instant.
		all, _ := failureSurvey.Ask(true)
		counted <- all
	}()
	select {
	case all := <-counted:
		first.Report = all.text(first.Report)
	case <-time.After(deadline.Unwind):
	}
	first.Shared = true // The failure need not be this rank's.
	first.ReportAndAbort()
}

// text starts with the report that has arrived first, even if its rank has not answered since.
func (f failures) text(first string) string {
	reports := mergeFailures([]failures{{Reports: []string{first}}, f}).Reports
	text := strings.Join(reports, "")
	if f.Count > len(reports) {
		text += fmt.Sprintf("mpiguard: %d ranks have failed so far; reports that differ only in the rank are shown once, and %d at most\n", f.Count, ending.MostReports)
	}
	return text
}
