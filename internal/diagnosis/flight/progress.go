package flight

import (
	"cmp"
	"fmt"
	"time"
)

// Progress is how far a job has come: as far as the rank that is most behind.
type Progress struct {
	// Unit is "step" for mpi.Progress, or "task" for tasks.Map. Total may be 0.
	Unit  string `json:"unit"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	// Rate is for a second, and Left the seconds to go at that rate. Each is 0 if it is not known.
	Rate float64 `json:"rate,omitempty"`
	Left float64 `json:"left_seconds,omitempty"`
	// Age is the seconds from the last change of Done to that rank's last sign of life.
	Age float64 `json:"age_seconds"`
}

// Checkpoint is the job's last.
type Checkpoint struct {
	// Time is by rank 0's clock. Age is the seconds from then to the job's last sign of life, so no reader's clock matters.
	Time time.Time `json:"time"`
	Age  float64   `json:"age_seconds"`
	// Step is the last that the rank had passed to mpi.Progress.
	Step *int64 `json:"step,omitempty"`
}

// progressOf works out the rate and the time left. It gives nil for a counter that was never set.
func progressOf(c Counter, unit string, lastSign int64) *Progress {
	if c.At <= 0 || !isTime(c.At) || !isTime(c.Since) {
		return nil
	}
	p := &Progress{Unit: unit, Done: c.Done, Total: max(c.Total, 0), Age: seconds(max(lastSign-c.At, 0))}
	if c.Done > c.From {
		p.Rate = ratio(float64(c.Done)-float64(c.From), seconds(c.At-c.Since))
	}
	if p.Total > max(p.Done, 0) {
		p.Left = ratio(float64(p.Total)-float64(p.Done), p.Rate)
	}
	return p
}

// noteProgress keeps the rank's progress and its last checkpoint. lastSign is its last sign of life, in the region's time.
func (k *rank) noteProgress(t *Totals, started, lastSign int64) {
	k.progress = cmp.Or(progressOf(t.Step, "step", lastSign), progressOf(t.Tasks, "task", lastSign))
	if t.SavedAt > 0 && isTime(t.SavedAt) {
		k.saved = &Checkpoint{Time: time.Unix(0, started).Add(time.Duration(t.SavedAt))}
		if t.Step.At > 0 && t.SavedStep >= 0 {
			k.saved.Step = new(t.SavedStep)
		}
	}
}

// addProgress gives the summary the latest checkpoint, and the progress of the rank that is most behind.
// It leaves out the ranks that the job has gone on without.
func (r *reader) addProgress(s *Summary) {
	var lastSign time.Time
	for _, k := range r.ranks {
		if k.Time.After(lastSign) {
			lastSign = k.Time
		}
	}
	var behind *rank
	for _, k := range r.ranks {
		if k.saved != nil && (s.Checkpoint == nil || k.saved.Time.After(s.Checkpoint.Time)) {
			s.Checkpoint = k.saved
		}
		isGone := (k.How != 0 || k.state == Dying) && (s.First == nil || s.First.Rank != k.Rank)
		leftBehind := isGone && r.forgiven > 0 && lastSign.After(k.Time)
		if k.progress != nil && !leftBehind && (behind == nil || k.isBehind(behind)) {
			behind = k
		}
	}
	if behind != nil {
		s.Progress = behind.progress
	}
	if s.Checkpoint != nil {
		s.Checkpoint.Age = max(lastSign.Sub(s.Checkpoint.Time).Seconds(), 0)
	}
}

// isBehind puts a step of the program's before any count of tasks.
func (k *rank) isBehind(other *rank) bool {
	return cmp.Or(cmp.Compare(k.progress.Unit, other.progress.Unit), cmp.Compare(k.progress.Done, other.progress.Done), k.Rank-other.Rank) < 0
}

func (p *Progress) describe(o Outcome) string {
	place := fmt.Sprint(p.Unit, " ", p.Done)
	if p.Total > 0 {
		place += fmt.Sprint(" of ", p.Total)
	}
	var rate string
	switch {
	case p.Rate >= 1000:
		rate = fmt.Sprintf(", at %.0f %ss a second", p.Rate, p.Unit)
	case p.Rate >= 1:
		rate = fmt.Sprintf(", at %.3g %ss a second", p.Rate, p.Unit)
	case p.Rate > 0:
		rate = fmt.Sprintf(", at %s a %s", duration(1/p.Rate), p.Unit)
	}
	if o != StillRunning {
		return fmt.Sprintf("It ended at %s%s.", place, rate)
	}
	if p.Left > 0 {
		rate += ", with about " + duration(p.Left) + " left"
	}
	// A step that takes this many times as long as usual makes the rate a thing of the past.
	const overdue = 3
	if p.Age >= 1 && (p.Rate == 0 || p.Age*p.Rate > overdue) {
		return fmt.Sprintf("It is at %s%s, but has been there for %s.", place, rate, duration(p.Age))
	}
	return fmt.Sprintf("It is at %s%s.", place, rate)
}

func (c *Checkpoint) describe(o Outcome) string {
	text := "The last checkpoint"
	if c.Step != nil {
		text += fmt.Sprint(", completed at step ", *c.Step, ",")
	}
	if o == StillRunning {
		return fmt.Sprintf("%s is %s old.", text, duration(c.Age))
	}
	return fmt.Sprintf("%s was %s old when the last rank ended.", text, duration(c.Age))
}
