package flight

import (
	"fmt"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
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

// screen is the lines of a summary or a profile.
type screen []string

func (s *screen) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// addRanks adds a line about the ranks, unless there are none.
func (s *screen) addRanks(format string, ranks hang.Ranks) {
	if len(ranks) > 0 {
		s.add(format, ranks)
	}
}

// addHidden counts what has had no room, if anything.
func (s *screen) addHidden(count int, what string) {
	if count > 0 {
		s.add("and %d more %s, which -json lists", count, what)
	}
}

func (s screen) String() string { return strings.Join(s, "\n") + "\n" }

func (s Summary) String() string {
	var text screen
	headline := headlines[s.Outcome]
	if s.Outcome == Succeeded && len(s.Foreign) > 0 { // Open MPI 5 lets the peers out of MPI_Finalize when a foreign rank dies.
		headline += " on its peers; only the launcher's status tells how the foreign ranks have ended"
	}
	text.add("Job %s, of %d ranks, %s.", report.OneLine(s.Job), s.Size, headline)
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
		text.add("Rank %d (%s) %s, at %s%s.", k.Rank, k.Host, what, k.Time.Format(report.TimeLayout), status)
		if k.Task != nil {
			text.add("    in task %d of tasks.Map", *k.Task)
		}
		text.add("    %s", k.LastCall)
		cause := strings.FieldsFunc(k.Cause, func(r rune) bool { return r == '\n' })
		for _, part := range cause[:min(len(cause), causeLinesShown)] {
			text.add("    | %s", report.OneLine(part))
		}
	}
	if s.Progress != nil {
		text.add("%s", s.Progress.describe(s.Outcome))
	}
	if s.Checkpoint != nil {
		text.add("%s", s.Checkpoint.describe(s.Outcome))
	}
	if s.Repaired {
		text.add("It has got over the death of %v.", s.Dead)
	}
	for _, g := range s.Groups[:min(len(s.Groups), groupsShown)] {
		text.add("%v: %s", g.Ranks, g.Where)
	}
	text.addHidden(len(s.Groups)-groupsShown, "places")
	text.addStragglers(s.Stragglers, s.Outcome)
	var delays []string
	for _, d := range s.WaitedFor {
		delays = append(delays, fmt.Sprintf("rank %d (%.3g s)", d.Rank, d.Seconds))
	}
	if delays != nil {
		text.add("In their last calls, the ranks waited most for %s.", strings.Join(delays, ", "))
	}
	if s.MayBeForeign() {
		text.add("The first cause may lie with the foreign %v, of which no record is kept.", s.Foreign)
	} else {
		text.addRanks("%v: foreign, and not recorded", s.Foreign)
	}
	text.addRanks("There is no record of %v.", s.Missing)
	text.addRanks("The record of %v stops early, but no rank can finish unless all do.", s.Incomplete)
	for _, fault := range s.Faults[:min(len(s.Faults), faultsShown)] {
		text.add("Warning: %s", report.OneLine(fault))
	}
	return text.String()
}
