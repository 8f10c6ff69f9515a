package endings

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
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Rank 1 runs Go code until a file appears, and the others wait for it in MPI.
var spins = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	harness.Ready(world)
	for world.Rank() == 1 && !harness.Exists(harness.Arg(0)) { // at: spin
		time.Sleep(time.Millisecond) // at: nap
	}
	return world.Barrier() // at: waits for the spinner
})

func startSpinning(t *testing.T, p harness.Program, env ...string) (j *harness.Job, release func()) {
	flag := t.TempDir() + "/done"
	j = harness.Start(t, 2, p.With(flag), env...)
	j.PID(0)
	j.PID(1)
	return j, func() { harness.Touch(t, flag) }
}

// Marks: short.
func TestUnhandledSignalToOneRank(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{"SIGINT": syscall.SIGINT, "SIGTERM": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j, _ := startSpinning(t, spins.Flagged("env", "--default-signal"))
			j.Signal(1, sig)
			j.Wait().Exits(128+int(sig)).Times(1, `mpiguard: rank \d`).Says("mpiguard: rank 1 .*" + name)
		})
	}
}

func TestTermToTheLauncher(t *testing.T) {
	t.Parallel()
	reports := harness.ReportFolder(t)
	j, _ := startSpinning(t, spins, "MPIGUARD_REPORT_DIR="+reports)
	require.NoError(t, j.Cmd.Process.Signal(syscall.SIGTERM))
	j.Wait().Fails()
	// Open MPI 5's launcher drops the ranks' output from here on.
	saved := harness.Get(filepath.Glob(reports + "/*.json"))
	require.Len(t, saved, 1)
	assert.Regexp(t, `"status": 143,\s+"text": "mpiguard: rank \d .*SIGTERM`, string(harness.Get(os.ReadFile(saved[0]))))
}

// ticksOf returns the processor time of a process, in hundredths of a second.
func ticksOf(pid int) int {
	fields := strings.Fields(string(harness.Get(os.ReadFile(fmt.Sprint("/proc/", pid, "/stat")))))
	return harness.Get(strconv.Atoi(fields[13])) + harness.Get(strconv.Atoi(fields[14]))
}

func TestUSR1GivesAStatus(t *testing.T) {
	for _, target := range []string{"rank", "launcher"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			j, release := startSpinning(t, spins)
			for pid, began := j.PID(0), ticksOf(j.PID(0)); ticksOf(pid) < began+5; { // Only its Barrier takes that long.
				time.Sleep(10 * time.Millisecond)
			}
			if target == "rank" {
				j.Signal(1, syscall.SIGUSR1)
			} else {
				require.NoError(t, j.Cmd.Process.Signal(syscall.SIGUSR1))
			}
			j.Await(`mpiguard: rank 1 of 2 .*status: .*last on "world": Barrier`)
			j.Await(`status of the job.*\n.*\n.*rank 1 .*signals_test.go`)
			release()
			j.Wait().Exits(0).Times(1, "status of the job").Says(`rank 0 +Barrier on "world" \(collective 2\) .*` + harness.Place("waits for the spinner"))
		})
	}
}

var handlesSignals = harness.Define(func() {
	mpi.OnEvent(func(e mpi.Event) mpi.Action {
		fmt.Println("event", e.Kind == mpi.Signaled, e.Source, e.Signal, mpi.Interrupted(), mpi.Interrupted())
		return map[bool]mpi.Action{true: mpi.Handled, false: mpi.Stop}[e.Signal == syscall.SIGHUP]
	})
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		harness.Ready(world)
		if world.Rank() == 1 {
			<-ctx.Done()
			fmt.Println("stopping:", context.Cause(ctx))
		}
		for !harness.Exists(harness.Arg(0)) {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	})
})

func TestHandledSignals(t *testing.T) {
	for _, again := range []bool{false, true} {
		t.Run(fmt.Sprint("again ", again), func(t *testing.T) {
			t.Parallel()
			j, release := startSpinning(t, handlesSignals.Flagged("env", "--default-signal"))
			j.Signal(1, syscall.SIGHUP)
			j.Await("event true 1 hangup true false")
			j.Signal(1, syscall.SIGTERM)
			j.Await("stopping: received SIGTERM")
			if again {
				j.Signal(1, syscall.SIGINT)
				j.Wait().Exits(130).Says("rank 1 .*SIGINT while stopping")
				return
			}
			release()
			j.Wait().Succeeds()
		})
	}
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	t.Parallel()
	j, release := startSpinning(t, spins.Flagged("env", "--ignore-signal=HUP,TERM"))
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1} {
		j.Signal(1, sig)
	}
	j.Await("status of the job")
	release()
	j.Wait().Exits(0)
}

var crashes = harness.Define(func() {
	sig := syscall.Signal(harness.Get(strconv.Atoi(harness.Arg(0))))
	if sig == syscall.SIGABRT {
		foreign.Handle(sig)
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		go harness.Heartbeat()
		switch {
		case world.Rank() != 1:
		case sig == 0:
			go func() { panic("nobody recovers this") }() // at: stray panic
			time.Sleep(time.Hour)
		case sig == syscall.SIGBUS:
			harness.Must(syscall.Kill(os.Getpid(), sig))
			time.Sleep(time.Hour)
		default:
			foreign.Crash(sig) // at: crash
		}
		return world.Barrier()
	})
})

// Marks: short.
func TestCrashReports(t *testing.T) {
	everyGoroutine := `harness\.Heartbeat`
	for name, check := range map[string]func(*testing.T){
		"SEGV in C": func(t *testing.T) {
			harness.Launch(t, 2, crashes.With("11")).Exits(139).Says(`mpiguard: rank 1 of 2 \(.+\): fatal signal SIGSEGV\n    C: .*endings\.test`, harness.Place("crash"), everyGoroutine)
		},
		"ABRT in C, with an earlier handler": func(t *testing.T) {
			harness.Launch(t, 2, crashes.With("6")).Exits(134).Says(`(?s)rank 1 .*SIGABRT.*C: abort .*` + harness.Place("crash") + `.*the earlier handler ran`)
		},
		"BUS from outside": func(t *testing.T) {
			harness.Launch(t, 2, crashes.With("7")).Exits(135).Says("rank 1 .*SIGBUS", everyGoroutine)
		},
		"panic on a goroutine": func(t *testing.T) {
			harness.Launch(t, 2, crashes.With("0")).Exits(2).Times(1, "mpiguard: ").Says("mpiguard: rank 1 of 2.*panic: nobody recovers this", harness.Place("stray panic"), everyGoroutine)
		},
		"no fatal signals": func(t *testing.T) {
			harness.Launch(t, 2, crashes.With("11"), "MPIGUARD_FATAL_SIGNALS=").Fails().Times(0, "fatal signal")
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(t) })
	}
}

var keepsHandlers = harness.Define(func() {
	handlers := func() []uintptr {
		return harness.Sequence(31, func(i int) uintptr { return foreign.HandlerOf(syscall.Signal(i + 1)) })
	}
	before := fmt.Sprint(handlers())
	mpi.Run(func(context.Context, *comm.Comm) error {
		defer func() { fmt.Println("recovered:", recover()) }()
		var cells *[]int
		return fmt.Errorf("%v", *cells)
	})
	fmt.Println("restored:", before == fmt.Sprint(handlers()))
})

// Marks: short.
func TestGoKeepsItsSignalHandlers(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, keepsHandlers).Succeeds().Times(2, "recovered: .*nil pointer").Times(2, "restored: true")
}

// A child that keeps the link to MPICH's launcher open hides the exit, as a race in the launcher sometimes does.
var exitsUnnoticed = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		if link, err := strconv.Atoi(os.Getenv("PMI_FD")); err == nil {
			child := exec.Command("sleep", "600")
			child.ExtraFiles = []*os.File{os.NewFile(uintptr(link), "launcher")}
			harness.Must(child.Start())
		}
		os.Exit(5)
	}
	return world.Barrier()
})

// Marks: short, abi.
func TestAnExitWithoutFinalizeEndsTheJob(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, exitsUnnoticed).Fails().Says("mpiguard: rank 1 of 3 .*ended without Finalize")
}

// Marks: race.
func TestRepeatedTermIsOneRequest(t *testing.T) {
	t.Parallel()
	j, release := startSpinning(t, handlesSignals.Flagged("env", "--default-signal"))
	j.Signal(1, syscall.SIGTERM)
	j.Await("stopping: received SIGTERM")
	j.Signal(1, syscall.SIGTERM)
	time.Sleep(500 * time.Millisecond)
	release()
	j.Wait().Succeeds().Times(1, "event true 1 terminated")
}

var windsDown = harness.Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.WindDown })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		previous, next := harness.Neighbours(world)
		batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(world, []int{0}, previous, 0)), harness.Get(comm.SendInit(world, []int{0}, next, 0))))
		step := 0
		harness.Ready(world)
		for ; !harness.Get(mpi.WindingDown(world)); step++ {
			harness.Must(batch.Run(ctx))
		}
		fmt.Printf("stopped at step %d, %v %v.\n", step, ctx.Err(), harness.Get(mpi.WindingDown(world)))
		return batch.Free()
	})
})

func TestWindingDown(t *testing.T) {
	t.Parallel()
	j := harness.Start(t, 3, windsDown)
	j.Signal(2, syscall.SIGUSR1)
	step := j.Await(`stopped at step (\d+),`)[1]
	j.Wait().Succeeds().Times(3, "stopped at step "+step+", <nil> true")
}

// Marks: long, logic.
func TestSuspendedTimeDoesNotCount(t *testing.T) {
	t.Parallel()
	j, release := startSpinning(t, spins, "MPIGUARD_HANG_TIMEOUT=4s")
	for _, step := range []struct {
		pause  time.Duration
		signal syscall.Signal
	}{{500 * time.Millisecond, syscall.SIGSTOP}, {5 * time.Second, syscall.SIGCONT}} {
		time.Sleep(step.pause)
		j.Signal(0, step.signal)
		j.Signal(1, step.signal)
	}
	time.Sleep(time.Second)
	release()
	j.Wait().Succeeds()
}
