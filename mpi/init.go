package mpi

import (
	"runtime"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/watchdog"
)

var world, self = reserve("world"), reserve("self")

func reserve(name string) *comm.Comm {
	c := new(comm.Comm)
	objectOf(c).Reserve(c, name)
	return c
}

func objectOf(c *comm.Comm) *core.Object[*comm.Comm] { return (*core.Object[*comm.Comm])(c) }

// World returns the communicator of all ranks. Local; MPI_COMM_WORLD.
func World() *comm.Comm { return world }

// Self returns the communicator of this rank alone. Local; MPI_COMM_SELF.
func Self() *comm.Comm { return self }

// job is what Init sets up. A process has at most one.
type job struct {
	*choices
	adopted bool
	// private is the ranks' own communicator, unless peers is off.
	private native.Handle
	// undo is the teardown, in the order of the setup.
	undo               []func()
	stopWatchdog       func()
	stopNeighbourWatch func()
	// panicking says that a panic deferred Finalize. Its report needs the crash watch.
	panicking bool
	// endsEverywhere says that no rank's foreign code goes on using MPI after Finalize.
	endsEverywhere bool
}

var life struct {
	sync.Mutex
	job *job
	// ending is open while Finalize runs.
	ending chan struct{}
	ended  bool
	hooks  []func() error
}

// Init starts MPI with MPI_THREAD_MULTIPLE, or adopts it if other code has
// started it. Any number of goroutines may call it; the first call's options
// count. It returns its error without calling a handler. Prefer [Run], which
// also ends the job if one rank fails. Collective over the world; MPI_Init_thread.
func Init(opts ...Option) error {
	life.Lock()
	defer life.Unlock()
	if life.job != nil && !life.ended {
		return nil
	}
	j := &job{adopted: native.Initialized(), stopWatchdog: func() {}, stopNeighbourWatch: func() {}}
	if err := j.start(opts); err != nil {
		j.tearDown()
		return core.Label("Init", "", err)
	}
	life.job = j
	return nil
}

func (j *job) start(opts []Option) (err error) {
	if life.ended || native.Finalized() {
		return core.Refuse(errhandler.ErrNotRunning, "it cannot start again after Finalize")
	}
	if j.choices, err = choose(opts); err != nil {
		return err
	}
	for _, step := range []func() error{
		checkBuild, j.startLibrary, checkLauncher, j.meetPeers, j.openObjects, j.watchCrashes, j.startEvents,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	closeInheritedOnExec()
	j.warn()
	inForce.Store(j.Settings)
	core.OpenGate()
	return nil
}

func (j *job) tearDown() {
	for _, undo := range slices.Backward(j.undo) {
		undo()
	}
}

func (j *job) startLibrary() error {
	if j.adopted {
		native.ReclaimSignals()
	} else if err := j.startOnOwnThread(); err != nil {
		return err
	}
	rank, size, err := native.KindComm.Place(native.World())
	if launched, _ := abort.LaunchedSize(); launched == 0 || launched == size {
		abort.Identify(rank, size)
	}
	abort.Arm(native.Abort)
	j.undo = append(j.undo, func() { abort.Arm(nil) })
	return err
}

// startOnOwnThread keeps a thread for Finalize, which MPI wants on that of Init.
func (j *job) startOnOwnThread() error {
	results, finish := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := native.Init()
		if results <- err; err == nil {
			<-finish
			results <- native.Finalize()
		}
	}()
	if err := <-results; err != nil {
		return err
	}
	j.undo = append(j.undo, func() {
		close(finish)
		if err := <-results; err != nil {
			abortWith(abort.StatusError, core.Label("Finalize", "", err), nil, "mpi.Finalize")
		}
	})
	return nil
}

func (j *job) openObjects() error {
	abort.SaveTo(j.ReportDir)
	err := core.Prepare(core.Config{
		Peers: j.Peers, Check: j.Check, Serial: native.ThreadLevel() != native.ThreadMultiple, MaxTag: native.TagLimit(),
		RunDone: jobContext.Done(), OwnerFinalizes: finalizeForOwner,
	})
	if err != nil {
		return err
	}
	rank, size, _ := native.KindComm.Place(native.World())
	everyone := make([]int32, size)
	for i := range everyone {
		everyone[i] = int32(i)
	}
	if err := j.open(world, core.Identity{Handle: native.World(), Rank: rank, Size: size, ID: core.WorldID, Members: everyone}); err != nil {
		return err
	}
	if err := j.open(self, core.Identity{Handle: native.Self(), Size: 1, ID: core.NewID(), Members: everyone[rank : rank+1]}); err != nil {
		return err
	}
	if h := file.DefaultErrhandler(); h != errhandler.Return {
		if err := native.KindFile.SetHandler(native.FileNull(), false); err != nil {
			return err
		}
	}
	// MPI_Finalize starts by freeing Self, which is how we hear of a foreign one.
	j.undo = append(j.undo, func() {
		if !inOwnersFinalize() {
			_ = native.KindComm.Watch(native.Self(), false)
		}
	})
	return native.KindComm.Watch(native.Self(), true)
}

func (j *job) open(c *comm.Comm, id core.Identity) error {
	if j.adopted {
		return objectOf(c).Adopt(c, id, j.handlerChosen())
	}
	return objectOf(c).Open(c, id, "", "", core.FamilyOf[*comm.Comm]().Default())
}

func (j *job) watchCrashes() error {
	stop, err := event.WatchCrashes(j.FatalSignals)
	if err == nil {
		j.undo = append(j.undo, func() {
			if !j.panicking {
				stop()
			}
		})
	}
	return err
}

func (j *job) startEvents() error {
	log := j.logger()
	j.undo = append(j.undo, event.Start(event.Config{Log: log, Stop: stopJob, Status: watchdog.Status}))
	return j.startPoller(log)
}
