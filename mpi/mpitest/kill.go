package mpitest

import (
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// endWithTest calls end when the test is over, or just before a signal ends the tests.
// A terminal's Ctrl-C does not reach a job that has a session of its own.
func endWithTest(t testing.TB, end func()) {
	stops, ended := make(chan os.Signal, 1), make(chan struct{})
	for _, sig := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT} {
		if !signal.Ignored(sig) { // As under nohup.
			signal.Notify(stops, sig)
		}
	}
	go func() {
		defer close(ended)
		sig, interrupted := <-stops
		end()
		signal.Stop(stops)
		if interrupted {
			// Each job raises the signal again. After the last job, no handler of ours is left, so the signal ends the tests.
			launcher.Raise(sig.(unix.Signal))
		}
	}()
	t.Cleanup(func() {
		signal.Stop(stops)
		close(stops)
		<-ended
	})
}

// eachProcess finds the job's processes by jobVariable, since launchers put ranks in sessions of their own.
func eachProcess(scratch string, visit func(launcher.Process)) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		p, found := launcher.Find(pid)
		if found && p.Environment()(jobVariable) == scratch {
			visit(p.Process)
		}
	}
}

// killJob sends KILL at once, since a launcher that hangs ignores TERM.
func killJob(scratch string) {
	eachProcess(scratch, func(p launcher.Process) { p.Signal(unix.SIGKILL) })
}

// reportTime is long enough for a hang report, even if some ranks do not answer.
const reportTime = 3 * time.Second

// askForReport has a job that is about to be killed say where its ranks are.
func askForReport(scratch string) {
	eachProcess(scratch, func(p launcher.Process) {
		getenv := p.Environment()
		if getenv("PMI_RANK") == "0" || getenv("PMIX_RANK") == "0" {
			p.Signal(unix.SIGUSR1)
		}
	})
	time.Sleep(reportTime)
}
