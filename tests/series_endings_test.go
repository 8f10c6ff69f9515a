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
)

// endsWithASeries has the last rank act as its first argument says. The second is a folder.
var endsWithASeries = defineRun(func(_ context.Context, world *comm.Comm) error {
	does := func(what string) bool { return strings.Contains(arg(0), what) }
	series := get(checkpoint.Config{Local: arg(1) + "/local", Every: 9}.Open(world, arg(1)+"/series"))
	if !does("leaves it open") {
		defer func() { _ = series.Close() }()
	}
	if does("loses its folder") {
		onFirstRank(world, func() { must(os.RemoveAll(arg(1) + "/series")) })
	}
	state := newSeriesState(world, 1)
	must(series.Save(state.items()...))
	if does("cannot write the last") {
		must(series.Wait())
		onFirstRank(world, func() { must(os.Mkdir(arg(1)+"/series/"+generationName(1), 0o777)) })
	}
	if does("reduces differently") {
		must(comm.Allreduce(world, []int{1}, []int{0}, []comm.Op{comm.Sum, comm.Sum, comm.Max}[world.Rank()]))
	}
	if world.Rank() == world.Size()-1 {
		switch {
		case does("returns an error"):
			return errDiverged
		case does("panics"):
			panic("a bad cell")
		case does("waits in vain"):
			get(comm.Recv(world, []int{0}, 0, 0)) // at: waits in vain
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

func TestEndingsOfASeries(t *testing.T) {
	for does, check := range map[string]func(r result, dir string){
		"leaves it open": func(r result, dir string) {
			r.exits(0).says(`leak: the communicator "series .*", made by .* at series_endings_test.go`)
			assert.Equal(r.t, []string{generationName(1)}, namesIn(dir+"/series"))
			assert.Empty(r.t, namesIn(dir+"/local"))
		},
		"loses its folder": func(r result, _ string) {
			r.exits(1).times(1, "Series.Close on .*no such file.*will end with status 1")
		},
		"loses its folder and leaves it open": func(r result, _ string) { r.exits(1).says("Finalize: the last Save of series .*no such file") },
		"cannot write the last": func(r result, dir string) {
			r.exits(1).says("Series.Close on .*not a regular file")
			assert.NotEmpty(r.t, namesIn(dir+"/local"))
		},
		"returns an error as the others save":   func(r result, _ string) { r.exits(1).says("rank 2 of 3 .*" + errDiverged.Error()) },
		"panics as the others meet":             func(r result, _ string) { r.exits(2).says("a bad cell") },
		"makes another call as the others save": func(r result, _ string) { r.exits(1).says("the call is not the first rank's") },
		"reduces differently as the others save": func(r result, dir string) {
			r.exits(1).says(`ranks disagree.* "world"`)
			assert.NoFileExists(r.t, dir+"/series/"+generationName(2))
		},
		"waits in vain": func(r result, _ string) {
			r.exits(3).says("the job can never end", `rank 2 +Recv from 0.*`+place("waits in vain"), "ranks 0-1 +Series.Close")
		},
	} {
		t.Run(does, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			check(launch(t, 3, endsWithASeries.with(does, dir)), dir)
		})
	}
}

func TestFaultInjectedIntoASeries(t *testing.T) {
	t.Parallel()
	launch(t, 2, endsWithASeries.with("as the others save", t.TempDir()), "MPIGUARD_INJECT=rank=1 call=Series.Save nth=2 do=ErrIO").exits(1).times(1, "Series.Save on .*rank 1: .*injected")
}

func TestDeadlockBesideASeries(t *testing.T) {
	t.Parallel()
	launch(t, 2, endsWithASeries.with("waits in vain as the others meet", t.TempDir()), "MPIGUARD_CHECK=strict").exits(3).
		says(`rank 0 +Barrier on "world".*`+place("the others meet"), `rank 1 +Recv from 0.*`+place("waits in vain"), "cycle: 0 waits for 1, 1 waits for 0")
}

// Rank 0's disk is slow, while the ranks are in the call that the argument names.
var savesToASlowDisk = defineRun(func(_ context.Context, world *comm.Comm) error {
	series := get(checkpoint.Config{}.Open(world, arg(1)+"/series"))
	if world.Rank() == 0 {
		useSlowDisk()
	}
	must(series.Save(checkpoint.Array("cells", make([]byte, steadyBytes))))
	switch arg(0) {
	case "Wait":
		must(series.Wait())
	case "Finalize":
		return nil
	case "Sleep":
		// The solver makes no call, and leaves the core to the waits of the background.
		began, before := time.Now(), cpuTime()
		for !exists(arg(1) + "/series/" + generationName(1)) {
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
	must(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
	return time.Duration(used.Nano())
}

func TestSeriesOnASlowDisk(t *testing.T) {
	for _, call := range []string{"Wait", "Close", "Finalize"} {
		t.Run("a stall in "+call+" proves nothing", func(t *testing.T) {
			t.Parallel()
			left := outlastsAProof
			ended, delayed := runOnSlowDisk(t, 2, savesToASlowDisk.with(call), func(d *diskCall) (pause time.Duration) {
				if d.number == unix.SYS_FSYNC {
					pause, left = left, 0
				}
				return pause
			}, "MPIGUARD_CHECK=strict")
			ended.exits(0)
			assert.Equal(t, outlastsAProof, delayed)
		})
	}
	t.Run("bytes are progress, and the waits sleep", func(t *testing.T) {
		t.Parallel()
		ended, delayed := runOnSlowDisk(t, 2, savesToASlowDisk.with("Sleep"), slowTransfers(), steadyTimeout)
		ended.succeeds()
		assert.Greater(t, delayed, steadyTime*9/10, "the disk should have been slow")
	})
}

var holdsASeries = defineRun(func(_ context.Context, world *comm.Comm) error {
	series := get(checkpoint.Config{}.Open(world, arg(0)))
	must(errors.Join(series.Save(newSeriesState(world, 1).items()...), series.Wait()))
	ready(world)
	time.Sleep(time.Hour)
	return nil
})

// In the second attempt the lock is still there, as it is when NFS has not yet missed the host.
var findsAStaleLock = defineRun(func(_ context.Context, world *comm.Comm) error {
	if attemptNumber() == "2" {
		stale := get(os.OpenFile(arg(0)+"/"+lockName, os.O_RDWR, 0))
		must(unix.FcntlFlock(stale.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
		defer runtime.KeepAlive(stale)
	}
	series := get(checkpoint.Config{}.Open(world, arg(0)))
	if attemptNumber() == "1" {
		die()
	}
	return series.Close()
})

func TestClaimOnASeries(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	resumes := demo(t, "heat", "-series", dir)
	first := start(t, 1, holdsASeries.with(dir))
	first.pid(0)
	launch(t, 2, resumes).exits(1).times(1, fmt.Sprintf(`file in use.*process %d on .* has the series open.*remove ".*/lock.mpiguard"`, first.pid(0)))
	first.signal(0, syscall.SIGKILL)
	first.wait()
	launch(t, 2, resumes).exits(1).says(`generation-0*1.checkpoint: .*it has no item "grid"`)

	startCommand(t, supervised(t, 1, findsAStaleLock.with(t.TempDir()))).wait().exits(0).times(1, again)
}

// recoversWithASeries loses the rank of its second argument in the first attempt.
var recoversWithASeries = defineRun(func(ctx context.Context, world *comm.Comm) error {
	attempt := 0
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		attempt++
		series, err := checkpoint.Config{Local: fmt.Sprint(arg(2), "/host", world.Rank())}.Open(c, arg(2)+"/series")
		if err != nil {
			return err
		}
		if attempt > 1 {
			state := newSeriesState(c, 0)
			must(series.Load(state.items()...))
			fmt.Printf("step %d is right: %v.\n", state.step, assert.ObjectsAreEqual(newSeriesState(c, state.step), state))
			return series.Close()
		}
		if arg(0) != "leaves it open" {
			defer func() { _ = series.Close() }()
		}
		if err := errors.Join(series.Save(newSeriesState(c, 1).items()...), series.Save(newSeriesState(c, 2).items()...)); err != nil {
			return err
		}
		if among(arg(1), c.Rank()) {
			if arg(0) == "panics" {
				panic("a bad cell")
			}
			die()
		}
		if arg(0) == "is seen by Close alone" {
			return nil
		}
		return c.Barrier()
	})
})

func TestSeriesUnderULFM(t *testing.T) {
	needULFM(t)
	for how, victim := range map[string]string{"leaves it open": "2", "is seen by Close alone": "0", "panics": "1"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			ended := launch(t, 3, tolerant(recoversWithASeries.with(how, victim, dir)))
			ended.exits(0).times(2, `step [12] is right: true`).times(1, loadedFromHosts).times(0, "status 1|leak")
		})
	}
}

// recoversASeriesByHand loses rank 1 while only the hosts have the last generation. No call on the world fails.
var recoversASeriesByHand = defineRun(func(_ context.Context, world *comm.Comm) error {
	died := make(chan struct{})
	mpi.OnEvent(func(mpi.Event) mpi.Action { close(died); return mpi.Handled })
	config, step := checkpoint.Config{Local: arg(1) + "/local", Every: 9}, 7
	series := get(config.Open(world, arg(1)+"/series"))
	err := errors.Join(series.Save(checkpoint.Value("step", &step)), series.Wait())
	if world.Rank() == 1 {
		must(err)
		die()
	}
	<-died
	if arg(0) == "revokes" {
		must(ulfm.Revoke(world))
	}
	_ = series.Close()
	survivors := get(ulfm.Shrink(world))
	series, step = get(config.Open(survivors, arg(1)+"/series")), 0
	must(series.Load(checkpoint.Value("step", &step)))
	fmt.Println("resumed at step", step)
	return errors.Join(series.Close(), survivors.Free())
})

func TestSeriesInARecoveryByHand(t *testing.T) {
	needULFM(t)
	t.Parallel()
	for _, how := range []string{"revokes", "only shrinks"} {
		launch(t, 3, tolerant(recoversASeriesByHand.with(how, t.TempDir()))).exits(0).times(2, "resumed at step 7").times(0, "status 1")
	}
}

var savesBelowThreadMultiple = define(func() {
	runtime.LockOSThread()
	gompi.Start(false)
	defer gompi.Stop()
	must(mpi.Init())
	world := mpi.World()
	series := get(checkpoint.Config{Local: fmt.Sprint(arg(0), "/host", world.Rank())}.Open(world, arg(0)+"/series"))
	must(series.Save(newSeriesState(world, 1).items()...))
	fmt.Println("complete:", exists(arg(0)+"/series/"+generationName(1)))
	must(errors.Join(series.Load(newSeriesState(world, 0).items()...), series.Close()))
})

func TestSeriesBelowThreadMultiple(t *testing.T) {
	t.Parallel()
	launch(t, 2, savesBelowThreadMultiple.with(t.TempDir())).exits(0).times(2, "complete: true").times(1, "warning: .*below MPI_THREAD_MULTIPLE")
}

// savesAGenerationAndDies saves the same in every attempt, or something new, as its first argument says.
var savesAGenerationAndDies = defineRun(func(_ context.Context, world *comm.Comm) error {
	series := get(checkpoint.Config{Local: arg(1) + "/local", Every: 9}.Open(world, arg(1)+"/series"))
	step := map[string]string{"new": attemptNumber()}[arg(0)]
	must(errors.Join(series.Save(checkpoint.Encoded("step", &step)), series.Wait()))
	if attemptNumber() != "4" {
		die()
	}
	return series.Close()
})

func TestNewGenerationEarnsARestart(t *testing.T) {
	for content, restarts := range map[string]int{"new": 3, "the same": 2} {
		t.Run(content, func(t *testing.T) {
			t.Parallel()
			startCommand(t, supervised(t, 1, savesAGenerationAndDies.with(content, t.TempDir()), "-restarts", "1")).wait().times(restarts, again)
		})
	}
}

func TestSeriesMemory(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, c *comm.Comm) {
		const itemBytes = 32 << 20
		dir, columns := sharedDir(t, c), slab(c, 1, 1<<10, 2*itemBytes>>10)
		cells := []byte(strings.Repeat("x", itemBytes))
		anonymous := func() (bytes int) {
			_, rest, _ := strings.Cut(textOf("/proc/self/status"), "RssAnon:")
			get(fmt.Sscan(rest, &bytes))
			return bytes << 10
		}
		series := get(checkpoint.Config{Local: fmt.Sprint(dir, "/host", c.Rank()), Keep: 1}.Open(c, dir+"/series"))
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

func TestHeatWithASeries(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/series"
	heat := demo(t, "heat", "-size", "50", "-every", "10", "-series", dir, "-steps")
	plain := demo(t, "heat", "-size", "50", "-steps")
	launch(t, 3, heat.with("40", "-kill", "1@25")).fails()

	// A warning saves and stops, with a save under way.
	j := start(t, 2, heat.with("1000000000"))
	j.await("resumed at step [12]0\n")
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGUSR1))
	step := j.await(`saved and stopped at step (\d+)\n`)[1]
	j.wait().exits(0).times(1, "(?m)^mpiguard:").times(1, "loaded generation-")
	assert.Equal(t, checksumOf(launch(t, 1, plain.with(step))), checksumOf(launch(t, 3, heat.with(step)).says("resumed at step "+step)))
}
