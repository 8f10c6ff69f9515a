package flight

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// profileVersion is that of a Profile as JSON.
const profileVersion = 1

// Profile is where a job's time went.
type Profile struct {
	Version int     `json:"version"`
	Job     string  `json:"job"`
	Size    int     `json:"size"`
	Outcome Outcome `json:"outcome"`
	// Seconds is from the first rank's start to the last sign of life. MPIShare is of all ranks' time, from 0 to 1.
	Seconds  float64 `json:"seconds"`
	MPIShare float64 `json:"mpi_share"`
	// Imbalance is by how much the busiest rank's share outside MPI exceeds the mean, as a part of that. Ranks that only wait are left out.
	Imbalance  float64      `json:"imbalance"`
	Stragglers []Straggler  `json:"stragglers"`
	Lines      []*LineTotal `json:"lines"`
	Ranks      []RankTotal  `json:"ranks"`
	Dead       hang.Ranks   `json:"dead,omitempty"`
	Missing    hang.Ranks   `json:"missing,omitempty"`
	Incomplete hang.Ranks   `json:"incomplete,omitempty"`
	Foreign    hang.Ranks   `json:"foreign,omitempty"`
	Faults     []string     `json:"faults,omitempty"`
}

// Site is a call and its Go line.
type Site struct {
	Call string `json:"call"`
	// Library has made the call, if it is a foreign one.
	Library  string `json:"library,omitempty"`
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	// Overflow says that this stands for all the lines for which a rank had no room.
	Overflow bool `json:"overflow,omitempty"`
}

// LineTotal sums up a site over the ranks that have called it.
type LineTotal struct {
	Site
	Ranks   int     `json:"ranks"`
	Count   int64   `json:"count"`
	Bytes   int64   `json:"bytes"`
	Seconds float64 `json:"seconds"`
	// These are of one rank's seconds.
	Least     float64 `json:"least_seconds"`
	Mean      float64 `json:"mean_seconds"`
	Most      float64 `json:"most_seconds"`
	LeastRank int     `json:"least_rank"`
	MostRank  int     `json:"most_rank"`
	// Before is the time outside MPI that has led up to the calls. Listening is no part of Seconds.
	Before    float64 `json:"before_seconds"`
	Listening float64 `json:"listening_seconds"`
}

// RankTotal is one rank's time.
type RankTotal struct {
	Rank    int     `json:"rank"`
	Host    string  `json:"host"`
	Count   int64   `json:"count"`
	Seconds float64 `json:"seconds"`
	InMPI   float64 `json:"mpi_seconds"`
	Outside float64 `json:"outside_seconds"`
}

// Sample is a row of one rank's totals.
type Sample struct {
	Rank int
	Host string
	Site
	// Stack begins with the innermost frame.
	Stack []Frame
	Row   *Row
}

// texts keeps one copy of each string of the regions, since all ranks have much the same ones.
type texts map[string]string

func (t texts) intern(raw []byte) string {
	text, known := t[string(raw)]
	if !known {
		text = string(raw)
		t[text] = text
	}
	return text
}

// eachSample visits the rows of a region, on which closeTotals must have run. The visitor must not keep the stack or the row.
func (t texts) eachSample(r *Region, visit func(*Sample)) {
	s := Sample{Rank: int(r.Rank), Host: r.host()}
	for i := range r.Totals.Rows {
		s.Row = &r.Totals.Rows[i]
		if s.Row.Count == 0 {
			continue
		}
		s.Stack = r.appendFrames(s.Stack[:0], s.Row, t.intern)
		s.Site = Site{Call: t.intern(r.text(s.Row.Name)), Overflow: i == OverflowRow}
		frames := s.Stack
		if len(frames) > 0 && frames[0].File == "" {
			s.Library, frames = frames[0].Function, frames[1:]
		}
		if len(frames) > 0 {
			s.Function, s.File, s.Line = frames[0].Function, frames[0].File, frames[0].Line
		}
		visit(&s)
	}
}

// EachSample visits every row of every rank. The visitor must not keep the stack or the row.
func (j Job) EachSample(visit func(*Sample)) {
	known := texts{}
	j.each(func(r *Region, _ []Call, _ int64) {
		r.closeTotals()
		known.eachSample(r, visit)
	})
}

// profiler adds up the ranks' totals.
type profiler struct {
	texts texts
	lines map[Site]*LineTotal
	ranks map[int]*profiledRank
	// incomplete lists the ranks whose totals stop early, or are not there.
	incomplete []int
}

type profiledRank struct {
	RankTotal
	// started is by rank 0's clock.
	started, length int64
	history         straggler.History
	historyLength   int64
	// work has the lines before which it has spent the most time.
	work []ownLine
}

// ownLine is one rank's part of a line.
type ownLine struct {
	line            *LineTotal
	seconds, before float64
}

const workKept = 8

func seconds(nanoseconds int64) float64 { return time.Duration(nanoseconds).Seconds() }

// addUp adds two counts. It does not wrap around, whatever a damaged file holds.
func addUp(a, b int64) int64 { return max(a, b, a+b) }

func (p *profiler) add(r *Region, started int64) {
	if r.Version < firstWithTotals || p.ranks[int(r.Rank)] != nil {
		return
	}
	length := r.closeTotals()
	k := &profiledRank{started: started, length: length, history: r.Totals.History, historyLength: length}
	k.Rank, k.Host, k.Seconds = int(r.Rank), r.host(), seconds(length)

	var own []ownLine
	places := map[*LineTotal]int{} // A line has a row for each chain of callers.
	p.texts.eachSample(r, func(s *Sample) {
		line := p.lines[s.Site]
		if line == nil {
			line = &LineTotal{Site: s.Site}
			p.lines[s.Site] = line
		}
		place, seen := places[line]
		if !seen {
			place, places[line], own = len(own), len(own), append(own, ownLine{line: line})
		}
		own[place].seconds += seconds(s.Row.Time)
		own[place].before += seconds(s.Row.Before)
		line.Count, line.Bytes, line.Listening = addUp(line.Count, s.Row.Count), addUp(line.Bytes, s.Row.Bytes), line.Listening+seconds(s.Row.Listening)
		k.Count, k.InMPI = addUp(k.Count, s.Row.Count), k.InMPI+seconds(s.Row.Time)
	})
	if k.Count == 0 && r.Totals.Latest == 0 { // Its totals have never reached the file.
		p.incomplete = append(p.incomplete, k.Rank)
		return
	}
	p.ranks[k.Rank] = k
	for _, o := range own {
		o.line.add(k.Rank, o)
	}
	k.InMPI = min(k.InMPI, k.Seconds) // The pages of a running rank are copied one after another.
	k.Outside = k.Seconds - k.InMPI
	slices.SortFunc(own, func(a, b ownLine) int { return cmp.Compare(b.before, a.before) })
	k.work = slices.Clone(own[:min(len(own), workKept)])
}

func (l *LineTotal) add(rank int, o ownLine) {
	if l.Ranks == 0 || o.seconds < l.Least {
		l.Least, l.LeastRank = o.seconds, rank
	}
	if l.Ranks == 0 || o.seconds > l.Most {
		l.Most, l.MostRank = o.seconds, rank
	}
	l.Ranks, l.Seconds, l.Before = l.Ranks+1, l.Seconds+o.seconds, l.Before+o.before
	l.Mean = l.Seconds / float64(l.Ranks)
}

// span returns the first rank's start by rank 0's clock, and the time from then to the last sign of life.
func (p *profiler) span() (origin, length int64) {
	origin = timeLimit
	for _, k := range p.ranks {
		origin = min(origin, k.started)
	}
	for _, k := range p.ranks {
		length = max(length, min(k.started-origin, timeLimit)+k.length)
	}
	return origin, length
}

// Profile reads the job's files. They may be growing, cut short or missing. Versions before 3 give no ranks and no lines.
func (j Job) Profile() Profile {
	s, totals := j.summarize(aliveTest())
	p := Profile{
		Version: profileVersion, Job: s.Job, Size: s.Size, Outcome: s.Outcome, Dead: s.Dead, Missing: s.Missing, Foreign: s.Foreign, Faults: s.Faults,
		Incomplete: hang.RanksOf(totals.incomplete...),
		Stragglers: append([]Straggler{}, s.Stragglers...), Lines: slices.AppendSeq([]*LineTotal{}, maps.Values(totals.lines)), Ranks: []RankTotal{},
	}
	slices.SortFunc(p.Lines, func(a, b *LineTotal) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Call, b.Call))
	})
	var inMPI, all float64
	for _, rank := range slices.Sorted(maps.Keys(totals.ranks)) {
		k := totals.ranks[rank]
		p.Ranks, inMPI, all = append(p.Ranks, k.RankTotal), inMPI+k.InMPI, all+k.Seconds
	}
	_, length := totals.span()
	p.Seconds, p.MPIShare = seconds(length), ratio(inMPI, all)
	p.Imbalance = imbalance(p.Ranks)
	return p
}

func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

func (k RankTotal) busy() float64 { return ratio(k.Outside, k.Seconds) }

// imbalance returns Profile.Imbalance. It compares shares of the ranks' time, since a rank that has died has had less.
func imbalance(ranks []RankTotal) float64 {
	var most, sum, working float64
	for _, k := range ranks {
		most = max(most, k.busy())
	}
	for _, k := range ranks {
		if k.busy() >= straggler.IdleShare*most {
			sum, working = sum+k.busy(), working+1
		}
	}
	return max(ratio(most*working, sum)-1, 0)
}
