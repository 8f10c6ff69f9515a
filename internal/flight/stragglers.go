package flight

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/hang"
	"github.com/mpiguard/mpiguard/internal/report"
	"github.com/mpiguard/mpiguard/internal/straggler"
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
	// Busy is its seconds outside MPI meanwhile, and Usual those of an ordinary rank.
	Busy  float64 `json:"outside_seconds"`
	Usual float64 `json:"usual_seconds"`
	// Before is the call that follows most of its extra work.
	Before *Site `json:"before,omitempty"`
}

func (p *profiler) stragglers() (found []Straggler) {
	origin, _ := p.span()
	var ranks []straggler.Rank
	for _, number := range slices.Sorted(maps.Keys(p.ranks)) {
		k := p.ranks[number]
		start := time.Duration(min(k.started-origin, latest))
		ranks = append(ranks, straggler.Rank{Number: number, Host: k.Host, Start: start, Length: time.Duration(k.length), History: &k.history})
	}
	for _, f := range straggler.Find(ranks) {
		found = append(found, Straggler{
			Ranks: hang.RanksOf(f.Ranks...), Host: f.Host, WholeHost: f.WholeHost, Since: time.Unix(0, origin).Add(f.Since),
			From: f.Since.Seconds(), To: f.Until.Seconds(), Lasts: f.Lasts, Busy: f.Busy.Seconds(), Usual: f.Usual.Seconds(), Before: p.extraWork(p.ranks[f.Ranks[0]]),
		})
	}
	return found
}

// extraWork finds the line before which the rank exceeds the mean of all ranks by most.
func (p *profiler) extraWork(k *profiledRank) (site *Site) {
	most := 0.0
	for _, o := range k.work {
		// A rank at an edge may lack the line, and a pipeline's first stage has others.
		mean := ratio(o.line.Before-o.before, float64(o.line.Ranks-1))
		if extra := o.before - mean; extra > most {
			most, site = extra, &o.line.Site
		}
	}
	return site
}

const stragglersShown = 3

// stragglerLines words them for a report or a profile.
func stragglerLines(stragglers []Straggler, running bool) (lines []string) {
	for _, s := range stragglers[:min(len(stragglers), stragglersShown)] {
		lines = append(lines, s.headline(running), "    "+s.extent())
	}
	if hidden := len(stragglers) - stragglersShown; hidden > 0 {
		lines = append(lines, fmt.Sprintf("and %d more stragglers, which -json lists", hidden))
	}
	return lines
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
	switch {
	case s.Lasts && running:
		return fmt.Sprintf("%s has been holding the others up since %s.", who, since)
	case s.Lasts:
		return fmt.Sprintf("%s held the others up from %s to the end.", who, since)
	}
	return fmt.Sprintf("%s held the others up from %s, for %s.", who, since, duration(s.To-s.From))
}

func (s Straggler) extent() string {
	var text string
	switch times := ratio(s.Busy, s.Usual); {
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
