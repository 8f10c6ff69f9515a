package mpitest

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/mpi"
)

// failureGrace lets other ranks that fail at the same point say so too.
const failureGrace = 200 * time.Millisecond

// A rank writes to a file of its own: launchers mix lines, and lose the last ones.
func init() {
	folder, isRank := os.LookupEnv(reportsVariable)
	if !isRank {
		return
	}
	log, err := os.OpenFile(reportPath(folder, abort.Rank(), logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		err = errors.Join(unix.Dup2(int(log.Fd()), unix.Stdout), unix.Dup2(int(log.Fd()), unix.Stderr), log.Close())
	}
	if err != nil {
		abort.Warn("mpitest: " + err.Error())
	}
	reports = folder
	_ = os.Unsetenv(reportsVariable) // The rank's children keep their own output.
}

var reports string

// runRank never returns: the rest of the test is not the ranks' to run.
func runRank(t *testing.T, fn func(*testing.T, *comm.Comm)) {
	if err := mpi.Init(); err != nil {
		t.Error(err)
		fail()
	}
	outcome := skippedFile
	// As the first cleanup of fn's, this runs after the others and after parallel subtests.
	t.Cleanup(func() {
		if !t.Failed() && mpi.Running() {
			if err := mpi.Finalize(); err != nil {
				t.Error(err)
			}
		}
		if t.Failed() {
			fail()
		}
		record(outcome)
	})
	defer func() {
		value := recover()
		if value != nil {
			t.Errorf("%s", abort.PanicReport("", value))
		}
		if t.Failed() {
			fail() // Before fn's cleanups, which may wait for the other ranks.
		}
	}()
	fn(t, mpi.World())
	outcome = passedFile
	t.SkipNow()
}

func record(outcome string) {
	if err := os.WriteFile(reportPath(reports, abort.Rank(), outcome), nil, 0o666); err != nil {
		abort.Warn("mpitest: " + err.Error())
	}
}

func fail() {
	record(failedFile)
	time.Sleep(failureGrace)
	abort.Job(abort.StatusError, "", "the failed test")
}
