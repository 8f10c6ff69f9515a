package flight

import (
	"fmt"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

// The limits that keep a summary on one screen.
const (
	groupsShown     = 8
	causeLinesShown = 6
	faultsShown     = 2
)

var headlines = map[Outcome]string{
	StillRunning: "is running", Succeeded: "has finished", Error: "has ended with an error", Hang: "has ended in a hang",
	Stopped: "was stopped by a signal", Death: "has lost a rank", Silence: "has fallen silent: it was killed, is suspended, or its hosts are gone",
}

func (s Summary) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	headline := headlines[s.Outcome]
	if s.Outcome == Succeeded && len(s.Foreign) > 0 { // Open MPI 5 lets the peers out of MPI_Finalize when a foreign rank dies.
		headline += " on its peers; only the launcher's status tells how the foreign ranks have ended"
	}
	line("Job %s, of %d ranks, %s.", report.OneLine(s.Job), s.Size, headline)
	k := s.First
	if k != nil {
		what, status := "fell silent first", ""
		switch {
		case s.Outcome == Hang:
			what = "has reported it"
		case k.Cause != "":
			what = "failed first"
		case s.Outcome == Death || s.Outcome == Error:
			what = "died first"
		}
		if k.Status != 0 {
			status = fmt.Sprint(", with status ", k.Status)
		}
		line("Rank %d (%s) %s, at %s%s.", k.Rank, k.Host, what, k.Time.Format(report.TimeLayout), status)
		if k.Task != nil {
			line("    in task %d of tasks.Map", *k.Task)
		}
		line("    %s", k.LastCall)
		cause := strings.FieldsFunc(k.Cause, func(r rune) bool { return r == '\n' })
		for _, part := range cause[:min(len(cause), causeLinesShown)] {
			line("    | %s", report.OneLine(part))
		}
	}
	if s.Progress != nil {
		line("%s", s.Progress.describe(s.Outcome))
	}
	if s.Checkpoint != nil {
		line("%s", s.Checkpoint.describe(s.Outcome))
	}
	if s.Repaired {
		line("It has got over the death of %v.", s.Dead)
	}
	for _, g := range s.Groups[:min(len(s.Groups), groupsShown)] {
		line("%v: %s", g.Ranks, g.Where)
	}
	hidden := len(s.Groups) - groupsShown
	if hidden > 0 {
		line("and %d more places, which -json lists", hidden)
	}
	for _, part := range stragglerLines(s.Stragglers, s.Outcome == StillRunning) {
		line("%s", part)
	}
	var delays []string
	for _, d := range s.WaitedFor {
		delays = append(delays, fmt.Sprintf("rank %d (%.3g s)", d.Rank, d.Seconds))
	}
	if delays != nil {
		line("In their last calls, the ranks waited most for %s.", strings.Join(delays, ", "))
	}
	if s.MayBeForeign() {
		line("The first cause may lie with the foreign %v, of which no record is kept.", s.Foreign)
	} else if len(s.Foreign) > 0 {
		line("%v: foreign, and not recorded", s.Foreign)
	}
	if len(s.Missing) > 0 {
		line("There is no record of %v.", s.Missing)
	}
	if len(s.Incomplete) > 0 {
		line("The record of %v stops early, but no rank can finish unless all do.", s.Incomplete)
	}
	for _, fault := range s.Faults[:min(len(s.Faults), faultsShown)] {
		line("Warning: %s", report.OneLine(fault))
	}
	return text.String()
}
