package recorder

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
)

// rateSpan is how far back a rate goes at least, once the count has run for that long.
const rateSpan = int64(30 * time.Second)

// counter is the count and the time from which the rate will be taken next, once they are rateSpan old.
type counter struct{ from, since int64 }

func (c *counter) note(into *flight.Counter, done, total, now int64) {
	switch {
	case into.At == 0 || done < into.Done: // The program has begun, has begun another loop, or has gone back to a checkpoint.
		into.From, into.Since, c.from, c.since = done, now, done, now
	case done == into.Done:
		into.Total = total
		return
	case now-c.since >= rateSpan:
		into.From, into.Since, c.from, c.since = c.from, c.since, done, now
	}
	into.Done, into.Total, into.At = done, total, now
}

// NoteStep records how far the program has come, or with ofTasks how far tasks.Map has.
func (r *Recorder) NoteStep(done, total int, ofTasks bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	now := max(r.clock.now(), 1)
	if ofTasks {
		r.tasks.note(&r.account.Tasks, int64(done), int64(total), now)
	} else {
		r.step.note(&r.account.Step, int64(done), int64(total), now)
	}
}

// NoteSaved records that the job has a new checkpoint.
func (r *Recorder) NoteSaved() {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.account.SavedAt, r.account.SavedStep = max(r.clock.now(), 1), -1
	if r.account.Step.At != 0 {
		r.account.SavedStep = r.account.Step.Done
	}
}

// NoteTask records which task of tasks.Map the rank is running, or with core.NoTask that it runs none.
func (r *Recorder) NoteTask(task int, journalled bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.region.Task, r.region.Journalled = int64(task)+1, journalled
}
