package hang

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// The limits that keep a report on one screen.
const (
	linesShown = 14
	cycleShown = 6
	notesShown = 2
	// A span this long shows its peer as a distance, on one line.
	longSpan = 9
)

// Line is the ranks that do one thing.
type Line struct {
	Ranks    Ranks    `json:"ranks"`
	Doing    string   `json:"doing"`
	Function string   `json:"function,omitempty"`
	Place    string   `json:"place,omitempty"`
	Recent   []string `json:"recent,omitempty"`
	Callers  string   `json:"callers,omitempty"`
	Note     string   `json:"note,omitempty"`
	Hosts    []string `json:"hosts,omitempty"`
	Program  string   `json:"program,omitempty"`

	waits bool
}

// Report is a finding, ready to print or to save.
type Report struct {
	Headline string `json:"headline"`
	Lines    []Line `json:"lines"`
	Silent   Ranks  `json:"silent,omitempty"`
	Dead     Ranks  `json:"dead,omitempty"`
	Foreign  Ranks  `json:"foreign,omitempty"`
	Cycle    []int  `json:"cycle,omitempty"`
	Proof    string `json:"proof,omitempty"`
	Slow     bool   `json:"slow"`
	Time     string `json:"time,omitempty"`
}

// NewReport groups the ranks of s by what a reader would see.
func NewReport(headline string, s Snapshot, finding Finding, silent Ranks) Report {
	type text struct{ doing, function, place, callers, note, program string }
	lines := make([]Line, 0, len(s.Groups))
	texts := newIndex(len(s.Groups), func(i int) text {
		l := &lines[i]
		return text{l.Doing, l.Function, l.Place, l.Callers, l.Note, l.Program}
	})
	add := func(g *Group, run Run, doing string) {
		key := text{doing, g.Function, g.Place, g.Callers, g.Note, g.Program}
		i, known := texts.number(key)
		if !known {
			lines = append(lines, Line{nil, key.doing, g.Function, g.Place, g.Recent, g.Callers, g.Note, nil, g.Program, g.Kind >= Send})
		}
		lines[i].Hosts = joinHosts(lines[i].Hosts, g.Hosts)
		lines[i].Ranks = append(lines[i].Ranks, run)
	}
	for i := range s.Groups {
		g := &s.Groups[i]
		for _, span := range g.Spans {
			switch {
			case g.Background, g.Planned && !g.Cut:
			case span.Step == 0:
				add(g, span.Run, g.Describe(PeerName(span.Peer)))
			case span.Last-span.First+1 >= longSpan:
				add(g, span.Run, g.Describe(fmt.Sprintf("rank%+d", span.Peer-span.First)))
			default:
				for rank := span.First; rank <= span.Last; rank++ {
					add(g, Run{rank, rank}, g.Describe(PeerName(span.peerOf(rank))))
				}
			}
		}
	}
	for _, w := range plannedWaits(s.Groups) {
		add(w.group, Run{w.rank, w.rank}, w.describe())
	}
	for i := range lines {
		lines[i].Ranks = lines[i].Ranks.tidy()
	}
	slices.SortFunc(lines, byRank)
	return Report{Headline: headline, Lines: lines, Silent: silent, Cycle: finding.Cycle, Proof: finding.Proof, Slow: finding.Slow}
}

func byRank(a, b Line) int {
	order := cmp.Compare(a.Ranks[0].First, b.Ranks[0].First)
	if order != 0 {
		return order
	}
	return cmp.Compare(a.Doing, b.Doing)
}

// PeerName words a peer's rank.
func PeerName(peer int) string {
	if peer == Any {
		return "any rank"
	}
	return fmt.Sprint(peer)
}

// Describe words the activity, as in `Recv from 0, tag 7 on "halo"`.
func (a *Activity) Describe(peer string) string {
	tag := "any tag"
	if a.Tag != Any {
		tag = fmt.Sprint("tag ", a.Tag)
	}
	doing := a.name()
	switch {
	case a.Cut:
		doing = "more of " + doing
	case a.Planned && a.Kind == Send:
		doing += " to " + peer
	case a.Planned:
		doing += " from " + peer
	case a.Kind == Send:
		doing += fmt.Sprintf(" to %s, %s", peer, tag)
	case a.Kind == Receive:
		doing += fmt.Sprintf(" from %s, %s", peer, tag)
	case a.Kind == Access && peer != PeerName(Any):
		doing += " at " + peer
	}
	if a.Object != "" || a.Kind == Collective {
		doing += fmt.Sprintf(" on %q", a.Object)
	}
	if a.Kind == Collective && !a.Cut {
		doing += fmt.Sprintf(" (collective %d)", a.Sequence)
	}
	if a.Maybe {
		doing += " (unless that part is over)"
	}
	if a.Library != "" {
		doing += ", in " + a.Library
	}
	return doing
}

func (a *Activity) name() string { return cmp.Or(a.Symbol, a.Op) }

// linesToShow picks the lines that fit: ranks that wait for nobody, then those on
// the cycle, then the crowds.
func (r Report) linesToShow() []Line {
	if len(r.Lines) <= linesShown {
		return r.Lines
	}
	var picked []Line
	taken := make([]bool, len(r.Lines))
	pick := func(limit int, wanted func(Line) bool) {
		for i := 0; i < len(r.Lines) && len(picked) < limit; i++ {
			if !taken[i] && wanted(r.Lines[i]) {
				taken[i], picked = true, append(picked, r.Lines[i])
			}
		}
	}
	shownCycle := r.Cycle[:min(len(r.Cycle), cycleShown)]
	pick(linesShown/3, func(l Line) bool { return !l.waits })
	pick(2*linesShown/3, func(l Line) bool { return slices.Contains(shownCycle, l.Ranks[0].First) })
	pick(linesShown, func(l Line) bool { return l.Ranks.count() >= longSpan })
	pick(linesShown, func(Line) bool { return true })
	slices.SortFunc(picked, byRank)
	return picked
}

func (l Line) details() string {
	var parts []string
	if l.Callers != "" {
		parts = append(parts, "from "+l.Callers)
	}
	if l.Program != "" {
		parts = append(parts, "in "+l.Program)
	}
	if len(l.Hosts) > hostsShown {
		parts = append(parts, "on "+strings.Join(l.Hosts[:hostsShown], ", ")+" and more")
	} else if len(l.Hosts) > 0 {
		parts = append(parts, "on "+strings.Join(l.Hosts, ", "))
	}
	return strings.Join(parts, "  ")
}

func (r Report) String() string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	shown := r.linesToShow()
	for _, line := range shown {
		_, _ = fmt.Fprintf(columns, "%v\t%s\t%s\t%s\t%s\n", line.Ranks, line.Doing, line.Function, line.Place, line.details())
	}
	addAbsent := func(ranks Ranks, why string) {
		if len(ranks) > 0 {
			_, _ = fmt.Fprintf(columns, "%v\t%s\n", ranks, why)
		}
	}
	addAbsent(r.Silent, "did not answer: stopped, or cut off")
	addAbsent(r.Dead, "dead")
	addAbsent(r.Foreign, "foreign: not watched, and may be working")
	_ = columns.Flush()

	lines := []string{"mpiguard: " + r.Headline}
	for row := range strings.Lines(table.String()) {
		lines = append(lines, strings.TrimSpace(row))
	}
	hidden := len(r.Lines) - len(shown)
	if hidden > 0 {
		lines = append(lines, fmt.Sprintf("and %d more lines; the report_dir setting saves them all", hidden))
	}
	notes := slices.DeleteFunc(slices.Clone(shown), func(l Line) bool { return l.Note == "" })
	for _, line := range notes[:min(len(notes), notesShown)] {
		lines = append(lines, fmt.Sprintf("%v: %s, but %s", line.Ranks, line.Doing, line.Note))
	}
	if len(r.Cycle) > 0 {
		lines = append(lines, "cycle: "+r.cycleText())
	}
	if r.Slow && r.Proof == "" {
		lines = append(lines, "something is still running, so the job may only be slow")
	}
	if r.Time != "" {
		lines = append(lines, "at "+r.Time)
	}
	return strings.Join(lines, "\n    ") + "\n"
}

func (r Report) cycleText() string {
	var steps []string
	for i, rank := range r.Cycle {
		last := i == len(r.Cycle)-1
		switch {
		case i < cycleShown-1 || last:
			steps = append(steps, fmt.Sprintf("%d waits for %d", rank, r.Cycle[(i+1)%len(r.Cycle)]))
		case i == cycleShown-1:
			steps = append(steps, fmt.Sprintf("... (%d ranks)", len(r.Cycle)))
		}
	}
	return strings.Join(steps, ", ")
}
