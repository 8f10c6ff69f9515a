package supervisor

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Marks: long, vendor.
func TestRunBringsSignalsToTheRanks(t *testing.T) {
	for _, sig := range []syscall.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU, unix.SIGALRM} {
		name := unix.SignalName(sig)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.StartCommand(t, harness.Supervised(t, 3, harness.SavesOnASignal.With("2500ms"))).SignalCommand(3, sig).Wait().Succeeds().Times(3, "received "+name).Times(3, "saved")
		})
		t.Run(name+" through a script", func(t *testing.T) {
			t.Parallel()
			cmd := scripted(t, 2, harness.SavesOnASignal.With("2500ms"), `trap 'echo cleaned up' EXIT; "$@"; echo "copied after $?"`)
			harness.StartCommand(t, cmd).SignalCommand(2, sig).Wait().Succeeds().Times(2, "received "+name).Times(2, "saved").Says(`(?s)copied after 0\n.*cleaned up`)
		})
	}
}

// Marks: long, vendor.
func TestRunRemembersAWarning(t *testing.T) {
	t.Parallel()
	harness.StartCommand(t, harness.Supervised(t, 1, harness.SavesOnASignal.With("dies"))).SignalCommand(1, unix.SIGUSR2).Wait().
		Exits(0).Times(1, harness.StartsAgain).Times(1, "attempt 2 has received SIGUSR2").Times(1, "saved")

	// Ranks that cannot tell each other look for themselves, and the first to find it winds the job down.
	twice := scripted(t, 2, harness.SavesOnASignal.With("0s"), `"$@"; MPIGUARD_PEERS=off "$@"; true`)
	harness.StartCommand(t, twice).SignalCommand(2, unix.SIGALRM).Wait().Exits(0).Says(`(?s)(received SIGALRM.*){3}`).Times(4, "saved")

	// It comes while no job is running, and the script has a trap of its own.
	j := harness.StartCommand(t, scripted(t, 2, harness.SavesOnASignal.With("0s"), `trap 'echo trapped' USR1; echo waiting; sleep 1; "$@"; true`))
	j.Await("waiting")
	j.SignalCommand(0, unix.SIGUSR1).Wait().Exits(0).Times(1, "trapped").Times(2, "received SIGUSR1").Times(2, "saved")
}

func TestRunLetsAScriptCopyOutAfterAStop(t *testing.T) {
	t.Parallel()
	cmd := scripted(t, 2, harness.SavesOnASignal.With("0s"), `"$@"; "$1" -n 1 sleep 3 && echo copied`, "-grace", "2m")
	harness.StartCommand(t, cmd).SignalCommand(2, unix.SIGTERM).Wait().Succeeds().Times(2, "saved").Says("copied")
}

// Marks: long, vendor.
func TestRunEndsWhatDoesNotStop(t *testing.T) {
	t.Run("grace", func(t *testing.T) {
		t.Parallel()
		j := harness.StartCommand(t, harness.Supervised(t, 2, harness.SavesOnASignal.With("1h"), "-grace", "1s")).SignalCommand(2, unix.SIGTERM)
		j.Wait().Exits(143).Says("received SIGTERM", "the time that -grace allows").Times(0, harness.StartsAgain)
		assert.NoDirExists(t, fmt.Sprint("/proc/", j.PID(0), "/fd/1"))
	})
	t.Run("second signal", func(t *testing.T) {
		t.Parallel()
		j := harness.StartCommand(t, harness.Supervised(t, 2, harness.SavesOnASignal.With("1h"), "-grace", "1h")).SignalCommand(2, unix.SIGINT)
		time.Sleep(3 * time.Second)
		j.SignalCommand(0, unix.SIGINT).Wait().Exits(130).Says("while stopping").Times(0, harness.StartsAgain)
	})
	t.Run("script without a job", func(t *testing.T) {
		t.Parallel()
		j := harness.StartCommand(t, scripted(t, 1, harness.Hello, `echo waiting; sleep 600; echo went on`))
		j.Await("waiting")
		j.SignalCommand(0, unix.SIGINT).Wait().Exits(130).Times(0, "went on|"+harness.StartsAgain)
	})
	t.Run("loop of steps", func(t *testing.T) {
		t.Parallel()
		j := harness.StartCommand(t, scripted(t, 2, harness.SavesOnASignal.With("1s"), `while true; do "$@"; done`, "-grace", "1h"))
		j.SignalCommand(2, unix.SIGTERM).Wait().Exits(143).Says("saved").Times(0, harness.StartsAgain)
	})
}

// Without the variable the ranks cannot find the folder, as on hosts that do not share it.
//
// Marks: long, vendor.
func TestRunFallsBackOnSignals(t *testing.T) {
	const apart = `unset MPIGUARD_RUN_DIR; "$@"; exit $?`
	t.Run("warning", func(t *testing.T) {
		t.Parallel()
		harness.StartCommand(t, scripted(t, 2, harness.SavesOnASignal.With("0s"), apart)).SignalCommand(2, unix.SIGXCPU).Wait().
			Exits(0).Times(1, "no rank has taken SIGXCPU .* the launcher gets SIGUSR1").Times(2, "received SIGUSR1").Times(2, "saved")
	})
	t.Run("ranks that would die of it", func(t *testing.T) {
		t.Parallel()
		j := harness.StartCommand(t, harness.Supervised(t, 2, harness.SavesOnASignal.With("0s").Flagged("bash", "-c", `echo staging; sleep 13; exec "$@"`, "rank")))
		j.Await("staging")
		j.SignalCommand(0, unix.SIGUSR2).Wait().Exits(0).Times(1, "the launcher gets no signal").Times(2, "received SIGUSR2").Times(2, "saved")
	})
	t.Run("stop", func(t *testing.T) {
		t.Parallel()
		harness.StartCommand(t, scripted(t, 2, harness.FailsOnce.With("wait"), apart)).SignalCommand(2, unix.SIGTERM).Wait().
			Times(1, "no rank has taken SIGTERM .* the launcher gets SIGTERM").Times(0, harness.StartsAgain+"|finished")
	})
}

var writesAfterFinalize = harness.Define(func() {
	mpi.Run(func(context.Context, *comm.Comm) error { return nil })
	fmt.Println("writing")
	time.Sleep(6 * time.Second)
	fmt.Println("written")
})

// Marks: long, vendor, short.
func TestRunGivesGraceAfterFinalize(t *testing.T) {
	t.Parallel()
	j := harness.StartCommand(t, harness.Supervised(t, 2, writesAfterFinalize))
	j.Await("writing")
	j.SignalCommand(0, unix.SIGTERM).Wait().Succeeds().Times(2, "written")
}

var hasItsOwnNotify = harness.Define(func() {
	_, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		for _, sig := range []syscall.Signal{unix.SIGUSR2, unix.SIGXCPU, unix.SIGALRM} {
			harness.Must(unix.Kill(os.Getpid(), sig))
		}
		time.Sleep(500 * time.Millisecond)
		fmt.Println("unharmed")
		harness.Must(unix.Kill(os.Getpid(), unix.SIGINT))
		time.Sleep(time.Hour)
		return nil
	})
})

func TestUnhandledWarningsDoNothingAndAStopNamesTheCure(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, hasItsOwnNotify).Exits(130).Says(`(?s)unharmed`, `received SIGINT\n.*mpi\.OnEvent`).Times(1, "received")
}
