package flight

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// Outcome is how a job has ended.
type Outcome string

// The outcomes.
const (
	StillRunning Outcome = "running"
	Succeeded    Outcome = "finished"
	Error        Outcome = "error" // the program has reported an error or a panic
	Hang         Outcome = "hang"
	Stopped      Outcome = "signal" // it was asked to stop
	Death        Outcome = "death"  // a rank has crashed, been killed, or exited without Finalize
	Silence      Outcome = "silence"
)

// summaryVersion is that of a Summary as JSON.
const summaryVersion = 1

// Summary is what became of a job.
type Summary struct {
	Version int     `json:"version"`
	Job     string  `json:"job"`
	Size    int     `json:"size"`
	Outcome Outcome `json:"outcome"`
	// First is the rank that failed or fell silent first, if any has, or the one that has reported a hang.
	First *FirstFailure `json:"first,omitempty"`
	// Groups is where the other ranks were.
	Groups    []Group `json:"groups"`
	WaitedFor []Delay `json:"waited_for,omitempty"`
	// These three need version 3 of the record.
	Progress   *Progress   `json:"progress,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	Stragglers []Straggler `json:"stragglers,omitempty"`
	Dead       hang.Ranks  `json:"dead,omitempty"`
	Missing    hang.Ranks  `json:"missing,omitempty"`
	Foreign    hang.Ranks  `json:"foreign,omitempty"`
	Faults     []string    `json:"faults,omitempty"`
	// Incomplete is the ranks whose records stop early, and which count as finished because others have.
	Incomplete hang.Ranks `json:"incomplete,omitempty"`
	// Repaired says that the job has got over all its deaths, and Alive that some rank still shows signs of life.
	Repaired bool `json:"repaired"`
	Alive    bool `json:"alive"`
	// Finished counts the ranks that have passed Finalize.
	Finished int `json:"finished"`
	// ExitedLater says that one of those has then exited with a status other than 0.
	ExitedLater bool `json:"-"`
}

// MayBeForeign tells whether the job may have ended by a foreign rank's failure. The launcher then
// signals or kills the peers, which is all that their records show.
func (s Summary) MayBeForeign() bool {
	killed := s.Outcome == Death && s.First.Cause == "" && (s.First.How == launcher.Collected || s.First.How == launcher.Vanished)
	return len(s.Foreign) > 0 && (killed || s.Outcome == Stopped || s.Outcome == Silence)
}

// FirstFailure is the rank with which a failure began.
type FirstFailure struct {
	Rank int    `json:"rank"`
	Host string `json:"host"`
	// Time is by rank 0's clock. For a rank that has not said why, it is its last sign of life.
	Time     time.Time `json:"time"`
	Status   int       `json:"status,omitempty"`
	Cause    string    `json:"cause,omitempty"`
	LastCall string    `json:"last_call"`
	// Task is the index of the task of tasks.Map that it was running, if any. Journalled says that a journal counts its tries.
	Task       *int64 `json:"task,omitempty"`
	Journalled bool   `json:"-"`
	// End is how its host has listed its end, if it has: aborted, crashed, exited, collected or vanished.
	End string `json:"end,omitempty"`
	// How is that end as a number, and InCall says that the last call has not returned.
	How    launcher.End `json:"-"`
	InCall bool         `json:"-"`
	// PID is the id of its process.
	PID int `json:"-"`
}

// Group is ranks that were in the same place.
type Group struct {
	Ranks hang.Ranks `json:"ranks"`
	Where string     `json:"where"`
}

// rank is what is kept of a region.
type rank struct {
	FirstFailure
	state  State
	reason exit.Reason
	flags  Flags
	// alive is its last heartbeat, by its own clock.
	alive time.Time
	// These may be nil.
	progress *Progress
	saved    *Checkpoint
}

// reader collects what a summary needs from the regions, which it gets one at a time.
type reader struct {
	ranks    map[int]*rank
	size     int
	forgiven int
	// inferred lists the ranks that count as finished because others are.
	inferred []int
}

// Summarize reads the job's files. They may be growing, cut short or missing.
func (j Job) Summarize() Summary {
	s, _ := j.summarize(aliveTest())
	return s
}

// SummarizeEnded is Summarize for a job of which no rank is left.
func (j Job) SummarizeEnded() Summary {
	s, _ := j.summarize(func(*rank) bool { return false })
	return s
}

func (j Job) summarize(isAlive func(*rank) bool) (Summary, *profiler) {
	r, ends := &reader{ranks: map[int]*rank{}}, j.ends()
	waited := newWaits()
	totals := &profiler{texts: texts{}, lines: map[Site]*LineTotal{}, ranks: map[int]*profiledRank{}}
	s := Summary{Version: summaryVersion, Job: j.Name}
	expected := j.expectedEnd(ends, isAlive)
	s.Faults = j.each(func(region *Region, calls []Call, started int64) {
		r.add(region, calls, started)
		totals.add(region, started)
		waited.addUntil(expected, region, calls, started)
	})
	s.Size = r.size
	r.findFirstCause(&s, ends, isAlive)
	totals.incomplete = append(totals.incomplete, r.inferred...)
	r.addProgress(&s)
	end := r.endOfWaits(s)
	if !end.Equal(expected) {
		waited = j.waitsUntil(end)
	}
	if !end.IsZero() {
		totals.endHistories(end)
	}
	s.WaitedFor, s.Stragglers = waited.delays(), totals.stragglers()

	r.groupByPlace(&s, j.foreign(r.size))
	return s, totals
}

// groupByPlace groups the ranks by their last calls, with the largest group first, and lists those that have no record.
func (r *reader) groupByPlace(s *Summary, foreign peerlist.List) {
	places := map[string][]int{}
	var missing []int
	for number := range r.size {
		k := r.ranks[number]
		switch {
		case k == nil && foreign.Has(number):
		case k == nil:
			missing = append(missing, number)
		case k.state == Finished:
			places["finished"] = append(places["finished"], number)
			s.Finished++
		case s.First == nil || number != s.First.Rank:
			places[k.LastCall] = append(places[k.LastCall], number)
		}
	}
	s.Missing, s.Foreign = hang.RanksOf(missing...), hang.RanksIn(foreign)
	for _, where := range slices.SortedFunc(maps.Keys(places), func(a, b string) int {
		return cmp.Or(len(places[b])-len(places[a]), places[a][0]-places[b][0])
	}) {
		s.Groups = append(s.Groups, Group{hang.RanksOf(places[where]...), where})
	}
}

// endOfWaits is the time of the first failure, if the ranks that have outlived it have only waited for the launcher to kill them.
// Otherwise it is zero. A silent rank may only be suspended, and then it does hold the others up.
func (r *reader) endOfWaits(s Summary) time.Time {
	if s.First == nil || s.Outcome == StillRunning || s.Outcome == Silence || r.ranks[s.First.Rank].flags&Tolerant != 0 {
		return time.Time{}
	}
	return s.First.Time
}

// expectedEnd finds endOfWaits from the headers, and the calls of the first rank to end on each host. So the rest is read only once.
func (j Job) expectedEnd(ends [][]end, isAlive func(*rank) bool) time.Time {
	suspects := map[int]bool{}
	for _, list := range ends {
		if len(list) > 0 {
			suspects[list[0].rank] = true
		}
	}
	r := &reader{ranks: map[int]*rank{}}
	j.skim(func(rank int) bool { return suspects[rank] }, r.add)
	var s Summary
	r.findFirstCause(&s, ends, isAlive)
	return r.endOfWaits(s)
}

func (r *reader) add(region *Region, calls []Call, started int64) {
	k := &rank{state: region.State, reason: region.Reason, flags: region.Flags, alive: time.Unix(0, region.Started+region.Alive)}
	k.FirstFailure = FirstFailure{
		Rank: int(region.Rank), PID: int(region.PID), Host: region.host(), Status: int(region.Status),
		Cause: beforeZero(region.Report[:]),
	}
	if region.Version == 1 {
		k.reason = region.reasonInVersion1()
	} else if region.Task > 0 {
		k.Task, k.Journalled = new(region.Task-1), region.Journalled
	}
	lastSign := region.Alive
	for i := range calls {
		lastSign = max(lastSign, calls[i].Start, calls[i].End)
	}
	k.LastCall, k.InCall = region.place(calls)
	if region.Flags&AwaitsForeign != 0 && region.State != Finished {
		k.LastCall, k.InCall = "in Finalize, waiting for the foreign ranks", true
	}
	if region.State != Running {
		lastSign = region.Ended
	}
	k.Time = time.Unix(0, started+lastSign)
	k.noteProgress(&region.Totals.Totals, started, lastSign)
	r.ranks[k.Rank], r.size, r.forgiven = k, max(r.size, int(region.Size)), max(r.forgiven, int(region.Forgiven))
}
