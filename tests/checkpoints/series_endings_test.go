package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	gompi "github.com/mpiguard/mpiguard/tests/gompi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// endsWithASeries has the last rank act as its first argument says. The second is a folder.
var endsWithASeries = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	does := func(what string) bool { return strings.Contains(harness.Arg(0), what) }
	series := harness.Get(checkpoint.Config{Local: harness.Arg(1) + "/local", Every: 9}.Open(world, harness.Arg(1)+"/series"))
	if !does("leaves it open") {
		defer func() { _ = series.Close() }()
	}
	if does("loses its folder") {
		onFirstRank(world, func() { harness.Must(os.RemoveAll(harness.Arg(1) + "/series")) })
	}
	state := newSeriesState(world, 1)
	harness.Must(series.Save(state.items()...))
	if does("cannot write the last") {
		harness.Must(series.Wait())
		onFirstRank(world, func() { harness.Must(os.Mkdir(harness.Arg(1)+"/series/"+generationName(1), 0o777)) })
	}
	if does("reduces differently") {
		harness.Must(comm.Allreduce(world, []int{1}, []int{0}, []comm.Op{comm.Sum, comm.Sum, comm.Max}[world.Rank()]))
	}
	if world.Rank() == world.Size()-1 {
		switch {
		case does("returns an error"):
			return harness.ErrDiverged
		case does("panics"):
			panic("a bad cell")
		case does("waits in vain"):
			harness.Get(comm.Recv(world, []int{0}, 0, 0)) // at: waits in vain
		case does("makes another call"):
			return series.Wait()
		}
	}
	switch {
	case does("as the others save"):
		return series.Save(state.items()...)
	case does("as the others meet"):
		return world.Barrier() // at: the others meet
	}
	return nil
})

// Marks: long, logic.
func TestEndingsOfASeries(t *testing.T) {
	for does, check := range map[string]func(r harness.Result, dir string){
		"leaves it open": func(r harness.Result, dir string) {
			r.Exits(0).Says(`leak: the communicator "series .*", made by .* at series_endings_test.go`)
			assert.Equal(r.T, []string{generationName(1)}, namesIn(dir+"/series"))
			assert.Empty(r.T, namesIn(dir+"/local"))
		},
		"loses its folder": func(r harness.Result, _ string) {
			r.Exits(1).Times(1, "Series.Close on .*no such file.*will end with status 1")
		},
		"loses its folder and leaves it open": func(r harness.Result, _ string) { r.Exits(1).Says("Finalize: the last Save of series .*no such file") },
		"cannot write the last": func(r harness.Result, dir string) {
			r.Exits(1).Says("Series.Close on .*not a regular file")
			assert.NotEmpty(r.T, namesIn(dir+"/local"))
		},
		"returns an error as the others save":   func(r harness.Result, _ string) { r.Exits(1).Says("rank 2 of 3 .*" + harness.ErrDiverged.Error()) },
		"panics as the others meet":             func(r harness.Result, _ string) { r.Exits(2).Says("a bad cell") },
		"makes another call as the others save": func(r harness.Result, _ string) { r.Exits(1).Says("the call is not the first rank's") },
		"reduces differently as the others save": func(r harness.Result, dir string) {
			r.Exits(1).Says(`ranks disagree.* "world"`)
			assert.NoFileExists(r.T, dir+"/series/"+generationName(2))
		},
		"waits in vain": func(r harness.Result, _ string) {
			r.Exits(3).Says("the job can never end", `rank 2 +Recv from 0.*`+harness.Place("waits in vain"), "ranks 0-1 +Series.Close")
		},
	} {
		t.Run(does, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			check(harness.Launch(t, 3, endsWithASeries.With(does, dir)), dir)
		})
	}
}

func TestFaultInjectedIntoASeries(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, endsWithASeries.With("as the others save", t.TempDir()), "MPIGUARD_INJECT=rank=1 call=Series.Save nth=2 do=ErrIO").Exits(1).Times(1, "Series.Save on .*rank 1: .*injected")
}

// Marks: long, logic.
func TestDeadlockBesideASeries(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, endsWithASeries.With("waits in vain as the others meet", t.TempDir()), "MPIGUARD_CHECK=strict").Exits(3).
		Says(`rank 0 +Barrier on "world".*`+harness.Place("the others meet"), `rank 1 +Recv from 0.*`+harness.Place("waits in vain"), "cycle: 0 waits for 1, 1 waits for 0")
}

// Rank 0's disk is slow, while the ranks are in the call that the argument names.
var savesToASlowDisk = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	series := harness.Get(checkpoint.Config{}.Open(world, harness.Arg(1)+"/series"))
	if world.Rank() == 0 {
		harness.UseSlowDisk()
	}
	harness.Must(series.Save(checkpoint.Array("cells", make([]byte, harness.SteadyBytes))))
	switch harness.Arg(0) {
	case "Wait":
		harness.Must(series.Wait())
	case "Finalize":
		return nil
	case "Sleep":
		// The solver makes no call, and leaves the core to the waits of the background.
		began, before := time.Now(), cpuTime()
		for !harness.Exists(harness.Arg(1) + "/series/" + generationName(1)) {
			time.Sleep(50 * time.Millisecond)
		}
		if used := cpuTime() - before; world.Rank() == 1 && used > time.Since(began)/5 {
			return fmt.Errorf("the background has used %v of %v", used, time.Since(began))
		}
	}
	return series.Close()
})

func cpuTime() time.Duration {
	var used unix.Timespec
	harness.Must(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
	return time.Duration(used.Nano())
}

// Marks: long, logic.
func TestSeriesOnASlowDisk(t *testing.T) {
	for _, call := range []string{"Wait", "Close", "Finalize"} {
		t.Run("a stall in "+call+" proves nothing", func(t *testing.T) {
			t.Parallel()
			left := harness.OutlastsAProof
			ended, delayed := harness.RunOnSlowDisk(t, 2, savesToASlowDisk.With(call), func(d *harness.DiskCall) (pause time.Duration) {
				if d.Number == unix.SYS_FSYNC {
					pause, left = left, 0
				}
				return pause
			}, "MPIGUARD_CHECK=strict")
			ended.Exits(0)
			assert.Equal(t, harness.OutlastsAProof, delayed)
		})
	}
	t.Run("bytes are progress, and the waits sleep", func(t *testing.T) {
		t.Parallel()
		ended, delayed := harness.RunOnSlowDisk(t, 2, savesToASlowDisk.With("Sleep"), harness.SlowTransfers(), harness.SteadyTimeout)
		ended.Succeeds()
		assert.Greater(t, delayed, harness.SteadyTime*9/10, "the disk should have been slow")
	})
}

var holdsASeries = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	series := harness.Get(checkpoint.Config{}.Open(world, harness.Arg(0)))
	harness.Must(errors.Join(series.Save(newSeriesState(world, 1).items()...), series.Wait()))
	harness.Ready(world)
	time.Sleep(time.Hour)
	return nil
})

// In the second attempt the lock is still there, as it is when NFS has not yet missed the host.
var findsAStaleLock = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if harness.AttemptNumber() == "2" {
		stale := harness.Get(os.OpenFile(harness.Arg(0)+"/"+lockName, os.O_RDWR, 0))
		harness.Must(unix.FcntlFlock(stale.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
		defer runtime.KeepAlive(stale)
	}
	series := harness.Get(checkpoint.Config{}.Open(world, harness.Arg(0)))
	if harness.AttemptNumber() == "1" {
		harness.Die()
	}
	return series.Close()
})

// Marks: long, logic.
func TestClaimOnASeries(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	resumes := harness.Demo(t, "heat", "-series", dir)
	first := harness.Start(t, 1, holdsASeries.With(dir))
	first.PID(0)
	harness.Launch(t, 2, resumes).Exits(1).Times(1, fmt.Sprintf(`file in use.*process %d on .* has the series open.*remove ".*/lock.mpiguard"`, first.PID(0)))
	first.Signal(0, syscall.SIGKILL)
	first.Wait()
	harness.Launch(t, 2, resumes).Exits(1).Says(`generation-0*1.checkpoint: .*it has no item "grid"`)

	harness.StartCommand(t, harness.Supervised(t, 1, findsAStaleLock.With(t.TempDir()))).Wait().Exits(0).Times(1, harness.StartsAgain)
}

// recoversWithASeries loses the rank of its second argument in the first attempt.
var recoversWithASeries = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	attempt := 0
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		attempt++
		series, err := checkpoint.Config{Local: fmt.Sprint(harness.Arg(2), "/host", world.Rank())}.Open(c, harness.Arg(2)+"/series")
		if err != nil {
			return err
		}
		if attempt > 1 {
			state := newSeriesState(c, 0)
			harness.Must(series.Load(state.items()...))
			fmt.Printf("step %d is right: %v.\n", state.step, assert.ObjectsAreEqual(newSeriesState(c, state.step), state))
			return series.Close()
		}
		if harness.Arg(0) != "leaves it open" {
			defer func() { _ = series.Close() }()
		}
		if err := errors.Join(series.Save(newSeriesState(c, 1).items()...), series.Save(newSeriesState(c, 2).items()...)); err != nil {
			return err
		}
		if harness.Among(harness.Arg(1), c.Rank()) {
			if harness.Arg(0) == "panics" {
				panic("a bad cell")
			}
			harness.Die()
		}
		if harness.Arg(0) == "is seen by Close alone" {
			return nil
		}
		return c.Barrier()
	})
})

func TestSeriesUnderULFM(t *testing.T) {
	harness.NeedULFM(t)
	for how, victim := range map[string]string{"leaves it open": "2", "is seen by Close alone": "0", "panics": "1"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			ended := harness.Launch(t, 3, harness.Tolerant(recoversWithASeries.With(how, victim, dir)))
			ended.Exits(0).Times(2, `step [12] is right: true`).Times(1, harness.LoadedFromHosts).Times(0, "status 1|leak")
		})
	}
}

// recoversASeriesByHand loses rank 1 while only the hosts have the last generation. No call on the world fails.
var recoversASeriesByHand = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	died := make(chan struct{})
	mpi.OnEvent(func(mpi.Event) mpi.Action { close(died); return mpi.Handled })
	config, step := checkpoint.Config{Local: harness.Arg(1) + "/local", Every: 9}, 7
	series := harness.Get(config.Open(world, harness.Arg(1)+"/series"))
	err := errors.Join(series.Save(checkpoint.Value("step", &step)), series.Wait())
	if world.Rank() == 1 {
		harness.Must(err)
		harness.Die()
	}
	<-died
	if harness.Arg(0) == "revokes" {
		harness.Must(ulfm.Revoke(world))
	}
	_ = series.Close()
	survivors := harness.Get(ulfm.Shrink(world))
	series, step = harness.Get(config.Open(survivors, harness.Arg(1)+"/series")), 0
	harness.Must(series.Load(checkpoint.Value("step", &step)))
	fmt.Println("resumed at step", step)
	return errors.Join(series.Close(), survivors.Free())
})

// Marks: race.
func TestSeriesInARecoveryByHand(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	for _, how := range []string{"revokes", "only shrinks"} {
		harness.Launch(t, 3, harness.Tolerant(recoversASeriesByHand.With(how, t.TempDir()))).Exits(0).Times(2, "resumed at step 7").Times(0, "status 1")
	}
}

var savesBelowThreadMultiple = harness.Define(func() {
	runtime.LockOSThread()
	gompi.Start(false)
	defer gompi.Stop()
	harness.Must(mpi.Init())
	world := mpi.World()
	series := harness.Get(checkpoint.Config{Local: fmt.Sprint(harness.Arg(0), "/host", world.Rank())}.Open(world, harness.Arg(0)+"/series"))
	harness.Must(series.Save(newSeriesState(world, 1).items()...))
	fmt.Println("complete:", harness.Exists(harness.Arg(0)+"/series/"+generationName(1)))
	harness.Must(errors.Join(series.Load(newSeriesState(world, 0).items()...), series.Close()))
})

func TestSeriesBelowThreadMultiple(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, savesBelowThreadMultiple.With(t.TempDir())).Exits(0).Times(2, "complete: true").Times(1, "warning: .*below MPI_THREAD_MULTIPLE")
}

// savesAGenerationAndDies saves the same in every attempt, or something new, as its first argument says.
var savesAGenerationAndDies = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	series := harness.Get(checkpoint.Config{Local: harness.Arg(1) + "/local", Every: 9}.Open(world, harness.Arg(1)+"/series"))
	step := map[string]string{"new": harness.AttemptNumber()}[harness.Arg(0)]
	harness.Must(errors.Join(series.Save(checkpoint.Encoded("step", &step)), series.Wait()))
	if harness.AttemptNumber() != "4" {
		harness.Die()
	}
	return series.Close()
})

// Marks: long, logic.
func TestNewGenerationEarnsARestart(t *testing.T) {
	for content, restarts := range map[string]int{"new": 3, "the same": 2} {
		t.Run(content, func(t *testing.T) {
			t.Parallel()
			harness.StartCommand(t, harness.Supervised(t, 1, savesAGenerationAndDies.With(content, t.TempDir()), "-restarts", "1")).Wait().Times(restarts, harness.StartsAgain)
		})
	}
}

// Marks: long, logic.
func TestSeriesMemory(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, c *comm.Comm) {
		const itemBytes = 32 << 20
		dir, columns := harness.SharedDir(t, c), harness.Slab(c, 1, 1<<10, 2*itemBytes>>10)
		cells := []byte(strings.Repeat("x", itemBytes))
		anonymous := func() (bytes int) {
			_, rest, _ := strings.Cut(harness.TextOf("/proc/self/status"), "RssAnon:")
			harness.Get(fmt.Sscan(rest, &bytes))
			return bytes << 10
		}
		series := harness.Get(checkpoint.Config{Local: fmt.Sprint(dir, "/host", c.Rank()), Keep: 1}.Open(c, dir+"/series"))
		runtime.GC()
		before := anonymous()
		for range 4 {
			require.NoError(t, errors.Join(series.Save(checkpoint.Block("cells", cells, columns)), series.Wait()))
			assert.Less(t, anonymous()-before, itemBytes+16<<20)
		}
		require.NoError(t, series.Close())
		assert.Less(t, anonymous()-before, 16<<20)
		runtime.KeepAlive(cells)
	})
}

// Marks: long, logic.
func TestHeatWithASeries(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/series"
	heat := harness.Demo(t, "heat", "-size", "50", "-every", "10", "-series", dir, "-steps")
	plain := harness.Demo(t, "heat", "-size", "50", "-steps")
	harness.Launch(t, 3, heat.With("40", "-kill", "1@25")).Fails()

	// A warning saves and stops, with a save under way.
	j := harness.Start(t, 2, heat.With("1000000000"))
	j.Await("resumed at step [12]0\n")
	require.NoError(t, j.Cmd.Process.Signal(syscall.SIGUSR1))
	step := j.Await(`saved and stopped at step (\d+)\n`)[1]
	j.Wait().Exits(0).Times(1, "(?m)^mpiguard:").Times(1, "loaded generation-")
	assert.Equal(t, harness.ChecksumOf(harness.Launch(t, 1, plain.With(step))), harness.ChecksumOf(harness.Launch(t, 3, heat.With(step)).Says("resumed at step "+step)))
}
