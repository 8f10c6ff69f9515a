package flight

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// Straggler is a rank, or all the working ranks of a host, that has held the others up for a while.
type Straggler struct {
	Ranks     hang.Ranks `json:"ranks"`
	Host      string     `json:"host"`
	WholeHost bool       `json:"whole_host"`
	// Since is by rank 0's clock. From and To are the seconds since the job's start, and Lasts says that To is the end of the record.
	Since time.Time `json:"since"`
	From  float64   `json:"from_seconds"`
	To    float64   `json:"to_seconds"`
	Lasts bool      `json:"lasts"`
	// InBursts says that it held them up on and off in that time.
	InBursts bool `json:"in_bursts,omitempty"`
	// Busy is its seconds outside MPI meanwhile, and Usual those of an ordinary rank.
	Busy  float64 `json:"outside_seconds"`
	Usual float64 `json:"usual_seconds"`
	// Before is the call that follows most of its extra work, if the totals tell.
	Before *Site `json:"before,omitempty"`
}

// endHistories keeps all that comes after a time by rank 0's clock out of the search for stragglers.
func (p *profiler) endHistories(end time.Time) {
	for _, k := range p.ranks {
		k.historyLength = min(max(int64(end.Sub(time.Unix(0, k.started))), 0), k.length)
		k.history.Cut(k.length, k.historyLength)
	}
}

func (p *profiler) stragglers() (found []Straggler) {
	origin, _ := p.span()
	var ranks []straggler.Rank
	for _, number := range slices.Sorted(maps.Keys(p.ranks)) {
		k := p.ranks[number]
		start := time.Duration(min(k.started-origin, timeLimit))
		ranks = append(ranks, straggler.Rank{Number: number, Host: k.Host, Start: start, Length: time.Duration(k.historyLength), History: &k.history})
	}
	findings, costs := straggler.Find(ranks), map[int]time.Duration{}
	for _, f := range findings {
		costs[f.Ranks[0]] += f.Busy - f.Usual
	}
	for _, f := range findings {
		cost := f.Busy - f.Usual
		before := p.ranks[f.Ranks[0]].extraWork(cost.Seconds(), (costs[f.Ranks[0]] - cost).Seconds())
		found = append(found, Straggler{
			Ranks: hang.RanksOf(f.Ranks...), Host: f.Host, WholeHost: f.WholeHost, Since: time.Unix(0, origin).Add(f.Since),
			From: f.Since.Seconds(), To: f.Until.Seconds(), Lasts: f.Lasts, Busy: f.Busy.Seconds(), Usual: f.Usual.Seconds(), InBursts: f.InBursts, Before: before,
		})
	}
	return found
}

// extraWork finds the line before which the rank has done the extra work of an episode, given the cost of that and of its other episodes.
// The totals are of the whole run, so the line must have enough for the episode even if the others were there too, or else be the only one
// that has as much as the episode. No line has the time after the rank's last call, in which it may have hung.
func (k *profiledRank) extraWork(cost, otherCosts float64) (site *Site) {
	// enough is below a half, since the mean has the extra work of other slow ranks in it.
	const enough, tolerance = 0.4, 0.25
	most := otherCosts + enough*cost
	var alike []*Site
	for _, o := range k.work {
		// A rank at an edge may lack the line, and a pipeline's first stage has others.
		extra := o.before - ratio(o.line.Before-o.before, float64(o.line.Ranks-1))
		if extra > most {
			most, site = extra, &o.line.Site
		}
		if math.Abs(extra-cost) < tolerance*cost {
			alike = append(alike, &o.line.Site)
		}
	}
	if site == nil && len(alike) == 1 && math.Abs(otherCosts-cost) > tolerance*cost {
		return alike[0]
	}
	return site
}

const stragglersShown = 3

func (s *screen) addStragglers(stragglers []Straggler, o Outcome) {
	for _, shown := range stragglers[:min(len(stragglers), stragglersShown)] {
		*s = append(*s, shown.headline(o == StillRunning), "    "+shown.extent())
	}
	s.addHidden(len(stragglers)-stragglersShown, "stragglers")
}

func (s Straggler) headline(running bool) string {
	who := fmt.Sprintf("Rank %d (%s)", s.Ranks[0].First, s.Host)
	if s.WholeHost {
		who = fmt.Sprintf("The whole host %s (%v)", s.Host, s.Ranks)
	}
	since := "the start"
	if s.From > 0 {
		since = fmt.Sprintf("%s into the run (%s)", duration(s.From), s.Since.Format(time.DateTime))
	}
	whom := "the others up"
	if s.InBursts {
		whom += " on and off"
	}
	switch {
	case s.Lasts && running:
		return fmt.Sprintf("%s has been holding %s since %s.", who, whom, since)
	case s.Lasts:
		return fmt.Sprintf("%s held %s from %s to the end.", who, whom, since)
	}
	return fmt.Sprintf("%s held %s from %s, for %s.", who, whom, since, duration(s.To-s.From))
}

func (s Straggler) extent() string {
	var text string
	times := ratio(s.Busy, s.Usual)
	switch {
	case times == 0 || times > 1/straggler.IdleShare:
		text = "It worked while they waited"
	case times >= 2:
		text = fmt.Sprintf("It worked %.1f times as long as they did", times)
	default:
		text = fmt.Sprintf("It worked %.0f%% longer than they did", 100*(times-1))
	}
	text += ", which cost " + duration(s.Busy-s.Usual)
	if s.Before != nil && !s.Before.Overflow {
		text += fmt.Sprintf(", mostly before %s  %s", report.OneLine(s.Before.Call), s.Before.place())
	}
	return text
}
