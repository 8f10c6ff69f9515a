package endings

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// failsBeforeInit takes how the victims end, their ranks, the ranks that pause first, and for how long.
var failsBeforeInit = harness.Define(func() {
	rank := harness.Get(strconv.Atoi(os.Getenv("OMPI_COMM_WORLD_RANK") + os.Getenv("PMI_RANK")))
	if harness.Among(harness.Arg(2), rank) {
		time.Sleep(harness.Get(time.ParseDuration(harness.Arg(3))))
	}
	if harness.Among(harness.Arg(1), rank) {
		if harness.Arg(0) == "return" {
			return
		}
		harness.FailBy(harness.Arg(0), nil)
	}
	harness.Hello.Call()
})

// The others wait in MPI_Init, or get there afterwards.
// Marks: abi.
func TestFailureBeforeInitEndsTheJob(t *testing.T) {
	for _, c := range []struct {
		how, who, late string
		ranks          int
	}{{"log", "2", "2", 3}, {"log", "0", "12", 3}, {"panic", "14", "none", 6}, {"kill", "03", "none", 6}, {"kill", "1", "02", 3}, {"kill", "1", "1", 3}} {
		harness.InEachMode(t, fmt.Sprint(c), func(t *testing.T, mode func(harness.Program) harness.Program) {
			ended := harness.Launch(t, c.ranks, mode(failsBeforeInit.With(c.how, c.who, c.late, "500ms"))).Fails().Times(0, "still waiting")
			if c.how != "kill" {
				ended.Says("a bad cell")
			}
		})
	}
}

// Marks: long.
func TestKillBeforeInitIsNamedUnderULFM(t *testing.T) {
	harness.NeedULFM(t)
	for _, late := range []string{"none", "0", "03"} {
		t.Run(late, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 4, harness.Tolerant(failsBeforeInit.With("kill", "1", late, "1h"))).Fails().Says("the job ends, since rank 1 was killed before Init was over")
		})
	}
}

// A stopped launcher stands for one that has deadlocked.
// Marks: long.
func TestStuckLauncherIsKilledAfterAnEarlyFailure(t *testing.T) {
	if !harness.IsOpenMPI() {
		t.Skip("only Open MPI's launcher has the deadlock")
	}
	t.Parallel()
	harness.Launch(t, 1, stopsItsLauncher).Fails()
}

var stopsItsLauncher = harness.Define(func() {
	harness.Must(syscall.Kill(os.Getppid(), syscall.SIGSTOP))
	os.Exit(3)
})

// Only some launchers tell of this one.
func TestTimeoutEndsAnInitWhoseRankHasReturned(t *testing.T) {
	harness.InEachMode(t, "hang_timeout", func(t *testing.T, mode func(harness.Program) harness.Program) {
		harness.Launch(t, 3, mode(failsBeforeInit.With("return", "1", "02", "300ms")), "MPIGUARD_HANG_TIMEOUT=2s").Fails()
	})
}

// Such a program may be one of several tasks that have no need of each other.
func TestSuccessWithoutInitEndsNothing(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, needsNoMPI).Succeeds().Times(3, "done")
}

var needsNoMPI = harness.Define(func() {
	if os.Getenv("OMPI_COMM_WORLD_RANK")+os.Getenv("PMI_RANK") == "1" {
		time.Sleep(time.Second)
	}
	fmt.Println("done")
})
