package core

import (
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// Config is what the objects need to know of the job.
type Config struct {
	Peers, Check, Strict bool
	// Serial says that MPI runs below MPI_THREAD_MULTIPLE.
	Serial             bool
	MaxTag, ValueLimit int
	// RanksOnHost share so many Cores.
	RanksOnHost, Cores int
	// UnknownLevels lists the ranks that may have another thread level, if the library minds that.
	UnknownLevels peerlist.List
	// OneHost says that the job is known to have no other.
	OneHost bool
	// Observer may be nil.
	Observer Observer
	// RunDone is the Done channel of Run's context, and Stoppable tells whether an event could end that.
	RunDone   <-chan struct{}
	Stoppable func() bool
	// Alone tells whether no goroutine of the program's but the caller can act.
	Alone func() bool
	// OwnerFinalizes runs at the start of a foreign MPI_Finalize, if Self is watched.
	OwnerFinalizes func()
	// Saved, unless it is nil, hears of work that a restart would not have to repeat.
	Saved func()
}

// Job holds the objects, the requests and the waits of one job.
type Job struct {
	auditor  *audit.Auditor
	registry registry
	requests requestList
	held     handleHolds
	// freedByOwner holds what foreign code has freed. We hear of that inside the library, which may
	// hold its lock, so the accounts are submitted at Finalize, and the InternalComms are freed when the next is made.
	freedByOwner struct {
		sync.Mutex
		objects       []*Base
		internalComms []native.Handle
	}

	// waits holds the waits that hang reports can see, and waiters counts the goroutines that have waited for longer than longWait.
	waits        f2c.Table[*wait]
	waiters      atomic.Int32
	lastCutShort atomic.Pointer[cutShort]
	// overdue counts the cleanups that go on without their callers.
	overdue atomic.Int32

	// everOpened tells a call after Finalize from one before Init.
	everOpened atomic.Bool
	// serialInUse says that a goroutine is in MPI, which runs below MPI_THREAD_MULTIPLE.
	serialInUse atomic.Bool
}

var (
	// currentJob is a job without objects before Init, and stays after Finalize.
	currentJob atomic.Pointer[Job]
	// config is kept outside the Job because short calls read it. It is written before the gate opens, and read after passing it.
	config Config
)

func init() { currentJob.Store(emptyJob(nil)) }

func current() *Job { return currentJob.Load() }

func emptyJob(auditor *audit.Auditor) *Job {
	return &Job{
		auditor:  auditor,
		registry: registry{objects: map[*Base]bool{}, byHandle: map[nativeKey]*Base{}},
		held:     handleHolds{holds: map[*Base]int{}},
	}
}

// NewJob makes the job, and has the library tell it what foreign code does. It must come before the first object is opened.
func NewJob(c Config, auditor *audit.Auditor) (*Job, error) {
	j := emptyJob(auditor)
	currentJob.Store(j)
	config = c
	codec.AllowBytes(c.ValueLimit)
	if c.Check && !c.Peers && whoami.Rank() == 0 {
		report.Warn("with peers=off, the setting check compares nothing between ranks, and checks only each rank's own buffers")
	}
	return j, native.Prepare(native.Foreign{Failed: foreignFailed, Freed: foreignFreed})
}

// Serial tells whether MPI runs below MPI_THREAD_MULTIPLE.
func Serial() bool { return config.Serial }

// WantsSaved tells whether anybody listens to NoteSaved.
func WantsSaved() bool { return config.Saved != nil || config.Observer != nil }

// NoteSaved says that this rank has stored new work for a restart.
func NoteSaved() {
	if config.Observer != nil {
		config.Observer.NoteSaved()
	}
	if config.Saved != nil {
		config.Saved()
	}
}

// MaxTag is the largest tag.
func MaxTag() int { return config.MaxTag }
