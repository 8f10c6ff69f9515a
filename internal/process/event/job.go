package event

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Job is one job's events: those that wait, and what this rank remembers of the earlier ones.
type Job struct {
	queue  eventQueue
	deaths deathRecord
	// checkedDeaths holds the dead ranks about which this one has begun to ask the job.
	checkedDeaths sync.Map

	outbox noticeOutbox
	// seen holds the batches that have arrived, by their sender. Only one survey at a time uses it, as it does signalsTaken.
	seen         map[int]*arrivals
	signalsTaken signalCount
	// received holds the time at which each signal last came.
	received    [unix.SIGSYS]atomic.Pointer[time.Time]
	askedToStop atomic.Bool
	// namedOverriders holds the libraries that a warning has named.
	namedOverriders sync.Map

	// windingDown says that a handler has answered Stop or WindDown, and windDownAnswered that it was the latter.
	windingDown, windDownAnswered, windDownAcknowledged atomic.Bool
}

// current serves the callers that do not have the job: other packages, the poller and a crash.
// Before Init it is a job in which nothing has happened, and after Finalize it stays.
var current atomic.Pointer[Job]

func init() { NewJob() }

// NewJob makes a job the current one. No event is raised in it before Start.
func NewJob() *Job {
	j := &Job{
		deaths: deathRecord{recoveries: map[*Recovery]bool{}, known: map[int]deathStatus{}, forgiven: map[int]bool{}},
		seen:   map[int]*arrivals{},
	}
	j.outbox.room = sync.NewCond(&j.outbox)
	current.Store(j)
	return j
}

// WindingDown tells whether a handler of this rank has answered Stop or WindDown.
func WindingDown() bool { return current.Load().windingDown.Load() }

// AcknowledgeWindDown says that the program knows that it is winding down, so that any work it starts now is meant to be done.
func AcknowledgeWindDown() { current.Load().windDownAcknowledged.Store(true) }

// WindDownPending tells whether a handler of this rank has answered WindDown, and the program has yet to acknowledge that.
func WindDownPending() bool {
	j := current.Load()
	return j.windDownAnswered.Load() && !j.windDownAcknowledged.Load()
}
