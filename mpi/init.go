package mpi

import (
	"context"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/calls/leak"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/recorder"
	"github.com/mpiguard/mpiguard/internal/diagnosis/reportfile"
	"github.com/mpiguard/mpiguard/internal/diagnosis/watchdog"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/param"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

var world, self = reserve("world"), reserve("self")

func reserve(name string) *comm.Comm {
	c := new(comm.Comm)
	core.ObjectOf(c).Reserve(c, name)
	return c
}

// World returns the communicator of all ranks. Local; MPI_COMM_WORLD.
func World() *comm.Comm { return world }

// Self returns the communicator of this rank alone. Local; MPI_COMM_SELF.
func Self() *comm.Comm { return self }

// job is what Init sets up. A process has at most one.
type job struct {
	*choices
	// These are the other packages' shares of the job, in the order in which Init makes them.
	events   *event.Job
	auditor  *audit.Auditor
	leaks    *leak.List
	calls    *core.Job
	watchdog *watchdog.Watchdog
	// poller is nil with peers=off, and below MPI_THREAD_MULTIPLE.
	poller *peer.Poller

	// ctx is Run's context. An event handler's Stop cancels it, and at last Finalize does.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// adopted says that other code has started MPI.
	adopted bool
	// private is the peers' own communicator, unless peers is off.
	private native.Handle
	// hasOthers says that the world has ranks which are not known to be peers.
	hasOthers bool
	// unknownLevels lists the ranks that may have another thread level, if the library minds that.
	unknownLevels peerlist.List
	// name is the job's in the flight recorder, and skew the first peer's clock less this rank's.
	name            string
	skew            time.Duration
	recorderFailure error
	run             flight.Run
	faults          []*inject.Fault
	// endsEverywhere says that no rank's foreign code goes on using MPI after Finalize.
	endsEverywhere bool
	// awaitsForeign says that the peers have finished, and only the foreign ranks are left to wait for.
	awaitsForeign atomic.Bool
}

// process holds the job, and what must work without one.
var process struct {
	// The lock guards job and hooks. Init holds it throughout.
	sync.Mutex
	// job is nil until an Init has succeeded, and stays after Finalize.
	job   *job
	hooks []func() error
	// finalizing keeps a second Finalize behind the first.
	finalizing sync.Mutex
	// settings are those of the job, which Params reads without waiting for Init.
	settings atomic.Pointer[param.Settings]
	// inRun says that Run's function is running.
	inRun atomic.Bool
}

// Init starts MPI with MPI_THREAD_MULTIPLE, or adopts it if other code has
// started it. Any number of goroutines may call it; the first call's options
// count. It returns its error without calling a handler. Prefer [Run], which
// also ends the job if one rank fails. Collective over the world; MPI_Init_thread.
func Init(opts ...Option) error {
	_, err := initJob(opts)
	return err
}

// initJob returns the job that is running, and starts one if there is none.
func initJob(opts []Option) (*job, error) {
	process.Lock()
	defer process.Unlock()
	if process.job != nil && ending.Current() != ending.Ended {
		return process.job, nil
	}
	j := &job{adopted: native.Initialized(), run: flight.RunOf(os.Getenv)}
	if err := j.start(opts); err != nil {
		j.giveUp()
		return nil, core.CallError("Init", "", err)
	}
	process.job = j
	return j, nil
}

// giveUp undoes a failed start. MPI_Finalize would wait for ranks that know nothing
// of the failure, so beside those MPI keeps running, and this rank's exit ends the job.
func (j *job) giveUp() {
	if j.hasOthers && !j.adopted {
		ending.TearDownThrough(ending.LeavePeers)
	} else {
		ending.TearDown()
	}
}

func (j *job) start(opts []Option) (err error) {
	if process.job != nil || native.Finalized() {
		return core.Refuse(errhandler.ErrNotRunning, "it cannot start again after Finalize")
	}
	if j.choices, err = choose(opts); err != nil {
		return err
	}
	j.ctx, j.cancel = context.WithCancelCause(context.Background())
	j.events = event.NewJob()
	reportfile.SaveTo(j.ReportDir)
	defer j.watchStart()()
	for _, step := range []func() error{
		j.readFaults, checkBuild, j.startSentinel, j.chooseCures, j.startLibrary, checkLauncher, j.findPeers, j.compareLevels, j.nameProgram, j.shareSettings,
		j.cureReceives, j.dropNeedlessGuard, j.warnOfSlowNetwork, j.agreeOnWrappers, j.prepareTogether, j.startEvents,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	launcher.CloseInheritedOnExec()
	j.warnOfSettings()
	if j.recorderFailure != nil {
		recorder.WarnUnrecorded(j.ReportDir, j.recorderFailure)
	}
	launcher.Run(sentinelLine(""))
	process.settings.Store(j.Settings)
	ending.Enter(ending.Running)
	j.calls.OpenGate()
	return nil
}

// prepareTogether fails on all ranks or none: one that failed alone would wait for the others in MPI_Finalize.
func (j *job) prepareTogether() (err error) {
	all := worldIdentity()
	for _, step := range []func() error{j.armFaults, func() error { return j.openObjects(all) }, j.watchCrashes, j.watchForeignAborts, watchSharedQueue} {
		if err == nil {
			err = step()
		}
	}
	if !j.Peers {
		return err
	}
	all.FindPeers()
	rank, members := all.PlaceAmongPeers()
	peers := group.Identity{Rank: rank, Size: len(members), Members: members}
	return peers.ShareError(j.private, err)
}

func worldIdentity() group.Identity {
	rank, size, _ := native.KindComm.Place(native.World())
	everyone := make([]int32, size)
	for i := range everyone {
		everyone[i] = int32(i)
	}
	return group.Identity{Handle: native.World(), Rank: rank, Size: size, ID: group.WorldID, Members: everyone}
}

func (j *job) startLibrary() error {
	if j.adopted {
		native.ReclaimSignals()
	} else if err := j.startOnOwnThread(); err != nil {
		return err
	}
	ending.At(ending.LeaveLauncher, launcher.Leave)
	return joinLauncher()
}

// startOnOwnThread keeps a thread for Finalize, which MPI wants on that of Init.
func (j *job) startOnOwnThread() error {
	results, finish := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := native.Init()
		results <- err
		if err == nil {
			<-finish
			results <- native.Finalize()
		}
	}()
	if err := <-results; err != nil {
		return err
	}
	ending.At(ending.FinalizeLibrary, func() {
		close(finish)
		if err := <-results; err != nil {
			core.AbortWith(exit.Error, finalizeError(err), nil, finalizeActor)
		}
	})
	return nil
}

func (j *job) openObjects(all group.Identity) error {
	reportfile.SaveTo(j.ReportDir)
	if j.Strict {
		native.ChooseSenders(j.Seed, j.private)
	}
	j.auditor, j.leaks = audit.New(j.private, j.Check && j.Peers), leak.NewList()
	var err error
	j.calls, err = core.NewJob(core.Config{
		Peers: j.Peers, Check: j.Check, Strict: j.Strict, Serial: native.ThreadLevel() != native.ThreadMultiple, MaxTag: native.TagLimit(),
		ValueLimit: j.ValueLimit, RanksOnHost: launcher.Current().RanksOnHost, Cores: coresOnHost(),
		RunDone: j.ctx.Done(), Stoppable: event.HasHandlers, OwnerFinalizes: finalizeForOwner, Observer: j.startRecorder(all.Rank, all.Size),
		Saved: j.savedHook(), Alone: watchdog.Alone, UnknownLevels: j.unknownLevels, OneHost: launcher.Current().RanksOnHost == all.Size,
	}, j.auditor)
	if err != nil {
		return err
	}
	if err := j.open(world, all); err != nil {
		return err
	}
	if err := j.open(self, group.Identity{Handle: native.Self(), Size: 1, ID: group.NewID(), Members: all.Members[all.Rank:][:1]}); err != nil {
		return err
	}
	h := file.DefaultErrhandler()
	if h != errhandler.Return {
		if err := native.KindFile.SetHandler(native.FileNull(), false); err != nil {
			return err
		}
	}
	// MPI_Finalize starts by freeing Self, which is how we hear of a foreign one.
	ending.At(ending.UnwatchSelf, func() { _ = native.KindComm.Watch(native.Self(), false) })
	return native.KindComm.Watch(native.Self(), true)
}

func (j *job) open(c *comm.Comm, id group.Identity) error {
	if j.adopted {
		return core.ObjectOf(c).Adopt(c, id, j.handlerChosen())
	}
	return core.ObjectOf(c).Open(c, id, "", "", core.FamilyOf[*comm.Comm]().Default())
}

func (j *job) watchCrashes() error {
	stop, err := event.WatchCrashes(j.FatalSignals, watchdog.CallsInLibrary)
	ending.At(ending.ReleaseCrashes, stop)
	return err
}

func (j *job) startEvents() error {
	log := j.logger()
	j.watchdog = watchdog.New(watchdog.Config{
		Size: world.Size(), Report: j.HangReport, Timeout: j.HangTimeout, Strict: j.Strict, Log: log, Events: j.events, Auditor: j.auditor,
	})
	ending.At(ending.ReleaseSignals, j.events.Start(event.Config{Log: log, Stop: j.cancel, Status: j.watchdog.Status}))
	if err := j.startPoller(log); err != nil {
		return err
	}
	ending.At(ending.StopReviewingHandlers, j.events.ReviewHandlers())
	j.followSupervisor()
	return nil
}
