package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
)

func exists(path string) bool { return second(os.Stat(path)) == nil }

func touch(t *testing.T, path string) { require.NoError(t, os.WriteFile(path, nil, 0o666)) }

// Rank 1 runs Go code until a file appears, and the others wait for it in MPI.
var spins = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(world.Barrier())
	ready(world)
	for world.Rank() == 1 && !exists(arg(0)) { // at: spin
		time.Sleep(time.Millisecond) // at: nap
	}
	return world.Barrier() // at: waits for the spinner
})

func startSpinning(t *testing.T, p program, env ...string) (j *job, release func()) {
	flag := t.TempDir() + "/done"
	j = start(t, 2, p.with(flag), env...)
	j.pid(0)
	j.pid(1)
	return j, func() { touch(t, flag) }
}

func TestUnhandledSignalToOneRank(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{"SIGINT": syscall.SIGINT, "SIGTERM": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j, _ := startSpinning(t, spins.flagged("env", "--default-signal"))
			j.signal(1, sig)
			j.wait().exits(128+int(sig)).times(1, `mpiguard: rank \d`).says("mpiguard: rank 1 .*" + name)
		})
	}
}

func TestTermToTheLauncher(t *testing.T) {
	t.Parallel()
	reports := t.TempDir()
	j, _ := startSpinning(t, spins, "MPIGUARD_REPORT_DIR="+reports)
	require.NoError(t, j.cmd.Process.Signal(syscall.SIGTERM))
	j.wait().fails()
	// Open MPI 5's launcher drops the ranks' output from here on.
	saved := get(filepath.Glob(reports + "/*.json"))
	require.Len(t, saved, 1)
	assert.Regexp(t, `"status": 143,\s+"text": "mpiguard: rank \d .*SIGTERM`, string(get(os.ReadFile(saved[0]))))
}

// ticksOf returns the processor time of a process, in hundredths of a second.
func ticksOf(pid int) int {
	fields := strings.Fields(string(get(os.ReadFile(fmt.Sprint("/proc/", pid, "/stat")))))
	return get(strconv.Atoi(fields[13])) + get(strconv.Atoi(fields[14]))
}

func TestUSR1GivesAStatus(t *testing.T) {
	for _, target := range []string{"rank", "launcher"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			j, release := startSpinning(t, spins)
			for pid, began := j.pid(0), ticksOf(j.pid(0)); ticksOf(pid) < began+5; { // Only its Barrier takes that long.
				time.Sleep(10 * time.Millisecond)
			}
			if target == "rank" {
				j.signal(1, syscall.SIGUSR1)
			} else {
				require.NoError(t, j.cmd.Process.Signal(syscall.SIGUSR1))
			}
			j.await(`mpiguard: rank 1 of 2 .*status: .*last on "world": Barrier`)
			j.await(`status of the job.*\n.*\n.*rank 1 .*signals_test.go`)
			release()
			j.wait().exits(0).times(1, "status of the job").says(`rank 0 +Barrier on "world" \(collective 2\) .*` + place("waits for the spinner"))
		})
	}
}

var handlesSignals = define(func() {
	mpi.OnEvent(func(e mpi.Event) mpi.Action {
		fmt.Println("event", e.Kind == mpi.Signaled, e.Source, e.Signal, mpi.Interrupted(), mpi.Interrupted())
		return map[bool]mpi.Action{true: mpi.Handled, false: mpi.Stop}[e.Signal == syscall.SIGHUP]
	})
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		ready(world)
		if world.Rank() == 1 {
			<-ctx.Done()
			fmt.Println("stopping:", context.Cause(ctx))
		}
		for !exists(arg(0)) {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	})
})

func TestHandledSignals(t *testing.T) {
	for _, again := range []bool{false, true} {
		t.Run(fmt.Sprint("again ", again), func(t *testing.T) {
			t.Parallel()
			j, release := startSpinning(t, handlesSignals.flagged("env", "--default-signal"))
			j.signal(1, syscall.SIGHUP)
			j.await("event true 1 hangup true false")
			j.signal(1, syscall.SIGTERM)
			if j.await("stopping: received SIGTERM"); again {
				j.signal(1, syscall.SIGINT)
				j.wait().exits(130).says("rank 1 .*SIGINT while stopping")
				return
			}
			release()
			j.wait().succeeds()
		})
	}
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	t.Parallel()
	j, release := startSpinning(t, spins.flagged("env", "--ignore-signal=HUP,TERM"))
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1} {
		j.signal(1, sig)
	}
	j.await("status of the job")
	release()
	j.wait().exits(0)
}

var crashes = define(func() {
	sig := syscall.Signal(get(strconv.Atoi(arg(0))))
	if sig == syscall.SIGABRT {
		foreign.Handle(sig)
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		go heartbeat()
		switch {
		case world.Rank() != 1:
		case sig == 0:
			go func() { panic("nobody recovers this") }() // at: stray panic
			time.Sleep(time.Hour)
		case sig == syscall.SIGBUS:
			must(syscall.Kill(os.Getpid(), sig))
			time.Sleep(time.Hour)
		default:
			foreign.Crash(sig) // at: crash
		}
		return world.Barrier()
	})
})

func TestCrashReports(t *testing.T) {
	everyGoroutine := `tests\.heartbeat`
	for name, check := range map[string]func(*testing.T){
		"SEGV in C": func(t *testing.T) {
			launch(t, 2, crashes.with("11")).exits(139).says(`mpiguard: rank 1 of 2 \(.+\): fatal signal SIGSEGV\n    C: .*tests\.test`, place("crash"), everyGoroutine)
		},
		"ABRT in C, with an earlier handler": func(t *testing.T) {
			launch(t, 2, crashes.with("6")).exits(134).says(`(?s)rank 1 .*SIGABRT.*C: abort .*` + place("crash") + `.*the earlier handler ran`)
		},
		"BUS from outside": func(t *testing.T) {
			launch(t, 2, crashes.with("7")).exits(135).says("rank 1 .*SIGBUS", everyGoroutine)
		},
		"panic on a goroutine": func(t *testing.T) {
			launch(t, 2, crashes.with("0")).exits(2).times(1, "mpiguard: ").says("mpiguard: rank 1 of 2.*panic: nobody recovers this", place("stray panic"), everyGoroutine)
		},
		"no fatal signals": func(t *testing.T) {
			launch(t, 2, crashes.with("11"), "MPIGUARD_FATAL_SIGNALS=").fails().times(0, "fatal signal")
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(t) })
	}
}

var keepsHandlers = define(func() {
	handlers := func() []uintptr {
		return sequence(31, func(i int) uintptr { return foreign.HandlerOf(syscall.Signal(i + 1)) })
	}
	before := fmt.Sprint(handlers())
	mpi.Run(func(context.Context, *comm.Comm) error {
		defer func() { fmt.Println("recovered:", recover()) }()
		var cells *[]int
		return fmt.Errorf("%v", *cells)
	})
	fmt.Println("restored:", before == fmt.Sprint(handlers()))
})

func TestGoKeepsItsSignalHandlers(t *testing.T) {
	t.Parallel()
	launch(t, 2, keepsHandlers).succeeds().times(2, "recovered: .*nil pointer").times(2, "restored: true")
}

// A child that keeps the link to MPICH's launcher open hides the exit, as a race in the launcher sometimes does.
var exitsUnnoticed = defineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		if link, err := strconv.Atoi(os.Getenv("PMI_FD")); err == nil {
			child := exec.Command("sleep", "600")
			child.ExtraFiles = []*os.File{os.NewFile(uintptr(link), "launcher")}
			must(child.Start())
		}
		os.Exit(5)
	}
	return world.Barrier()
})

func TestAnExitWithoutFinalizeEndsTheJob(t *testing.T) {
	t.Parallel()
	launch(t, 3, exitsUnnoticed).fails().says("mpiguard: rank 1 of 3 .*ended without Finalize")
}

func TestRepeatedTermIsOneRequest(t *testing.T) {
	t.Parallel()
	j, release := startSpinning(t, handlesSignals.flagged("env", "--default-signal"))
	j.signal(1, syscall.SIGTERM)
	j.await("stopping: received SIGTERM")
	j.signal(1, syscall.SIGTERM)
	time.Sleep(500 * time.Millisecond)
	release()
	j.wait().succeeds().times(1, "event true 1 terminated")
}

var windsDown = define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.WindDown })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		previous, next := neighbours(world)
		batch := get(comm.NewBatch(get(comm.RecvInit(world, []int{0}, previous, 0)), get(comm.SendInit(world, []int{0}, next, 0))))
		step := 0
		for ready(world); !get(mpi.WindingDown(world)); step++ {
			must(batch.Run(ctx))
		}
		fmt.Printf("stopped at step %d, %v %v.\n", step, ctx.Err(), get(mpi.WindingDown(world)))
		return batch.Free()
	})
})

func TestWindingDown(t *testing.T) {
	t.Parallel()
	j := start(t, 3, windsDown)
	j.signal(2, syscall.SIGUSR1)
	step := j.await(`stopped at step (\d+),`)[1]
	j.wait().succeeds().times(3, "stopped at step "+step+", <nil> true")
}
