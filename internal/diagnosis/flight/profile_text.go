package flight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// screenLines is what a profile may fill. A line about other jobs and the shell's prompt follow it.
const screenLines = 22

// Name words a site's call.
func (s Site) Name() string {
	if s.Overflow {
		return "(all others)"
	}
	return report.OneLine(s.Call)
}

func (s Site) place() string {
	var parts []string
	if s.Library != "" {
		parts = append(parts, s.Library)
	}
	if s.File != "" {
		frame := traceback.NewFrame(s.Function, s.File, s.Line)
		parts = append(parts, frame.Function+" "+frame.Place)
	}
	switch {
	case s.Overflow:
		return fmt.Sprintf("the lines beyond the %d or more that a rank has room for", Lines)
	case parts == nil:
		return "no Go line of the program's"
	}
	return report.OneLine(strings.Join(parts, " from "))
}

// duration words a time, to about three digits.
func duration(seconds float64) string {
	switch {
	case seconds < 0.9995e-3:
		return fmt.Sprintf("%.0f µs", seconds*1e6)
	case seconds < 0.9995:
		return fmt.Sprintf("%.3g ms", seconds*1e3)
	case seconds < 99.95:
		return fmt.Sprintf("%.3g s", seconds)
	case seconds > 1e9:
		return "decades"
	}
	return (time.Duration(seconds+0.5) * time.Second).String()
}

func byteSize(bytes int64) string {
	size, units := float64(bytes), []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"}
	for ; size >= 999.5; units = units[1:] {
		size /= 1000
	}
	return fmt.Sprintf("%.3g %s", size, units[0])
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func (p Profile) String() string {
	var head screen
	headline, _, _ := strings.Cut(headlines[p.Outcome], ":")
	head.add("Job %s, of %d ranks, %s. Its record covers %s.", report.OneLine(p.Job), p.Size, headline, duration(p.Seconds))
	if len(p.Ranks) == 0 {
		return head.String()
	}
	byBusy := func(a, b RankTotal) int { return cmp.Compare(a.busy(), b.busy()) }
	busiest, idlest := slices.MaxFunc(p.Ranks, byBusy), slices.MinFunc(p.Ranks, byBusy)
	head.add("In MPI: %s of the time, from %s on rank %d to %s on rank %d.",
		percent(p.MPIShare), percent(1-busiest.busy()), busiest.Rank, percent(1-idlest.busy()), idlest.Rank)
	head.add("Imbalance: the busiest rank works %s longer than the mean.", percent(p.Imbalance))
	head.addStragglers(p.Stragglers, p.Outcome)
	if len(p.Stragglers) == 0 && len(p.Ranks) > 1 {
		head.add("No rank holds the others up.")
	}
	head.add("")
	notes := p.notes()
	return slices.Concat(head, p.table(screenLines-len(head)-len(notes)), notes).String()
}

// table fills at most so many lines of the screen.
func (p Profile) table(room int) screen {
	shown := p.Lines
	if len(shown) > room-1 {
		shown = slices.Clone(shown[:room-2])
		// The row for the lines without room is never hidden, since it says that the table is incomplete.
		i := slices.IndexFunc(p.Lines, func(l *LineTotal) bool { return l.Overflow })
		if i >= len(shown) {
			shown[len(shown)-1] = p.Lines[i]
		}
	}
	var all float64
	for _, k := range p.Ranks {
		all += k.Seconds
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	width := len("Call")
	for _, l := range shown {
		width = max(width, len(l.Name()))
	}
	_, _ = fmt.Fprintf(columns, "Share\tLeast\tMean\tMost\tRanks\tCalls\tBytes\t  %-*s  Go line\n", width, "Call")
	for _, l := range shown {
		_, _ = fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%d\t%d\t%s\t  %-*s  %s\n", percent(min(ratio(l.Seconds, all), 1)),
			duration(l.Least), duration(l.Mean), duration(l.Most), l.Ranks, l.Count, byteSize(l.Bytes), width, l.Name(), strings.ToValidUTF8(l.place(), "?"))
	}
	_ = columns.Flush()
	table := screen(strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n"))
	table.addHidden(len(p.Lines)-len(shown), "lines")
	return table
}

func (p Profile) notes() (notes screen) {
	if len(p.Lines) > 0 {
		l := slices.MaxFunc(p.Lines, func(a, b *LineTotal) int { return cmp.Compare(a.Listening, b.Listening) })
		if l.Listening > 0 {
			notes.add("Not counted: %s a rank in the background, in %s  %s", duration(l.Listening/float64(l.Ranks)), l.Name(), l.place())
		}
	}
	notes.addRanks("%v: counted until death", p.Dead)
	notes.addRanks("%v: foreign, and not recorded", p.Foreign)
	notes.addRanks("There is no record of %v.", p.Missing)
	notes.addRanks("%v: counted only as far as the record goes, if at all", p.Incomplete)
	if len(p.Faults) > 0 {
		notes.add("Warning: %s", report.OneLine(p.Faults[0]))
	}
	return notes
}
