package tests

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

// savesOnASignal winds down on any signal, and then takes as long to save as it is told. It may lose a rank first.
var savesOnASignal = define(func() {
	var signalled atomic.Bool
	mpi.OnEvent(func(e mpi.Event) mpi.Action {
		fmt.Println("attempt", attemptNumber(), "has", e.Err)
		signalled.Store(true)
		return mpi.WindDown
	})
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		ready(world)
		for !get(mpi.WindingDown(world)) {
			time.Sleep(20 * time.Millisecond)
		}
		// A launcher signals its hosts one by one, so a rank could otherwise end before its own signal came.
		for !signalled.Load() {
			time.Sleep(20 * time.Millisecond)
		}
		if arg(0) == "dies" && attemptNumber() == "1" {
			must(world.Barrier())
			die()
		}
		save, _ := time.ParseDuration(arg(0))
		time.Sleep(save)
		fmt.Println("saved")
		return nil
	})
})

func (j *job) signalCommand(ranks int, sig syscall.Signal) *job {
	j.t.Helper()
	for rank := range ranks {
		j.pid(rank)
	}
	must(j.cmd.Process.Signal(sig))
	return j
}

func TestRunBringsSignalsToTheRanks(t *testing.T) {
	for _, sig := range []syscall.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU, unix.SIGALRM} {
		name := unix.SignalName(sig)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			startCommand(t, supervised(t, 3, savesOnASignal.with("2500ms"))).signalCommand(3, sig).wait().succeeds().times(3, "received "+name).times(3, "saved")
		})
		t.Run(name+" through a script", func(t *testing.T) {
			t.Parallel()
			cmd := scripted(t, 2, savesOnASignal.with("2500ms"), `trap 'echo cleaned up' EXIT; "$@"; echo "copied after $?"`)
			startCommand(t, cmd).signalCommand(2, sig).wait().succeeds().times(2, "received "+name).times(2, "saved").says("copied after 0\ncleaned up")
		})
	}
}

func TestRunRemembersAWarning(t *testing.T) {
	t.Parallel()
	startCommand(t, supervised(t, 1, savesOnASignal.with("dies"))).signalCommand(1, unix.SIGUSR2).wait().
		exits(0).times(1, again).times(1, "attempt 2 has received SIGUSR2").times(1, "saved")

	// Ranks that cannot tell each other look for themselves, and the first to find it winds the job down.
	twice := scripted(t, 2, savesOnASignal.with("0s"), `"$@"; MPIGUARD_PEERS=off "$@"; true`)
	startCommand(t, twice).signalCommand(2, unix.SIGALRM).wait().exits(0).says(`(?s)(received SIGALRM.*){3}`).times(4, "saved")

	// It comes while no job is running, and the script has a trap of its own.
	j := startCommand(t, scripted(t, 2, savesOnASignal.with("0s"), `trap 'echo trapped' USR1; echo waiting; sleep 1; "$@"; true`))
	j.await("waiting")
	j.signalCommand(0, unix.SIGUSR1).wait().exits(0).times(1, "trapped").times(2, "received SIGUSR1").times(2, "saved")
}

func TestRunLetsAScriptCopyOutAfterAStop(t *testing.T) {
	t.Parallel()
	cmd := scripted(t, 2, savesOnASignal.with("0s"), `"$@"; "$1" -n 1 sleep 3 && echo copied`, "-grace", "2m")
	startCommand(t, cmd).signalCommand(2, unix.SIGTERM).wait().succeeds().times(2, "saved").says("copied")
}

func TestRunEndsWhatDoesNotStop(t *testing.T) {
	t.Run("grace", func(t *testing.T) {
		t.Parallel()
		j := startCommand(t, supervised(t, 2, savesOnASignal.with("1h"), "-grace", "1s")).signalCommand(2, unix.SIGTERM)
		j.wait().exits(143).says("received SIGTERM", "the time that -grace allows").times(0, again)
		assert.NoDirExists(t, fmt.Sprint("/proc/", j.pid(0), "/fd/1"))
	})
	t.Run("second signal", func(t *testing.T) {
		t.Parallel()
		j := startCommand(t, supervised(t, 2, savesOnASignal.with("1h"), "-grace", "1h")).signalCommand(2, unix.SIGINT)
		time.Sleep(3 * time.Second)
		j.signalCommand(0, unix.SIGINT).wait().exits(130).says("while stopping").times(0, again)
	})
	t.Run("script without a job", func(t *testing.T) {
		t.Parallel()
		j := startCommand(t, scripted(t, 1, hello, `echo waiting; sleep 600; echo went on`))
		j.await("waiting")
		j.signalCommand(0, unix.SIGINT).wait().exits(130).times(0, "went on|"+again)
	})
	t.Run("loop of steps", func(t *testing.T) {
		t.Parallel()
		j := startCommand(t, scripted(t, 2, savesOnASignal.with("1s"), `while true; do "$@"; done`, "-grace", "1h"))
		j.signalCommand(2, unix.SIGTERM).wait().exits(143).says("saved").times(0, again)
	})
}

// Without the variable the ranks cannot find the folder, as on hosts that do not share it.
func TestRunFallsBackOnSignals(t *testing.T) {
	const apart = `unset MPIGUARD_RUN_DIR; "$@"; exit $?`
	t.Run("warning", func(t *testing.T) {
		t.Parallel()
		startCommand(t, scripted(t, 2, savesOnASignal.with("0s"), apart)).signalCommand(2, unix.SIGXCPU).wait().
			exits(0).times(1, "no rank has taken SIGXCPU .* the launcher gets SIGUSR1").times(2, "received SIGUSR1").times(2, "saved")
	})
	t.Run("ranks that would die of it", func(t *testing.T) {
		t.Parallel()
		j := startCommand(t, supervised(t, 2, savesOnASignal.with("0s").flagged("bash", "-c", `echo staging; sleep 13; exec "$@"`, "rank")))
		j.await("staging")
		j.signalCommand(0, unix.SIGUSR2).wait().exits(0).times(1, "the launcher gets no signal").times(2, "received SIGUSR2").times(2, "saved")
	})
	t.Run("stop", func(t *testing.T) {
		t.Parallel()
		startCommand(t, scripted(t, 2, failsOnce.with("wait"), apart)).signalCommand(2, unix.SIGTERM).wait().
			times(1, "no rank has taken SIGTERM .* the launcher gets SIGTERM").times(0, again+"|finished")
	})
}

var writesAfterFinalize = define(func() {
	mpi.Run(func(context.Context, *comm.Comm) error { return nil })
	fmt.Println("writing")
	time.Sleep(6 * time.Second)
	fmt.Println("written")
})

func TestRunGivesGraceAfterFinalize(t *testing.T) {
	t.Parallel()
	j := startCommand(t, supervised(t, 2, writesAfterFinalize))
	j.await("writing")
	j.signalCommand(0, unix.SIGTERM).wait().succeeds().times(2, "written")
}

var hasItsOwnNotify = define(func() {
	_, stop := signal.NotifyContext(background, os.Interrupt)
	defer stop()
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		for _, sig := range []syscall.Signal{unix.SIGUSR2, unix.SIGXCPU, unix.SIGALRM} {
			must(unix.Kill(os.Getpid(), sig))
		}
		time.Sleep(500 * time.Millisecond)
		fmt.Println("unharmed")
		must(unix.Kill(os.Getpid(), unix.SIGINT))
		time.Sleep(time.Hour)
		return nil
	})
})

func TestUnhandledWarningsDoNothingAndAStopNamesTheCure(t *testing.T) {
	t.Parallel()
	launch(t, 1, hasItsOwnNotify).exits(130).says(`(?s)unharmed`, `received SIGINT\n.*mpi\.OnEvent`).times(1, "received")
}
