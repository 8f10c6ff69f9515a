package mpitest

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/inject"
	"github.com/mpiguard/mpiguard/internal/report"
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
	log, err := os.OpenFile(reportPath(folder, report.Rank(), logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		err = errors.Join(unix.Dup2(int(log.Fd()), unix.Stdout), unix.Dup2(int(log.Fd()), unix.Stderr), log.Close())
	}
	if err != nil {
		report.Warn("mpitest: " + err.Error())
	}
	reports = folder
	_ = os.Unsetenv(reportsVariable) // The rank's children keep their own output.
}

var reports string

// runRank never returns: the rest of the test is not the ranks' to run.
func (c Config) runRank(t *testing.T, faults []*inject.Fault, fn func(*testing.T, *comm.Comm)) {
	var opts []mpi.Option
	if c.Inject != "" {
		opts = append(opts, mpi.WithParam("inject", c.Inject))
	}
	inject.Witness = func(f *inject.Fault) {
		record(firedFile, f.Text)
		if f.Deadly() {
			record(struckFile)
		}
	}
	if err := mpi.Init(opts...); err != nil {
		t.Error(err)
		fail()
	}
	for rank := range mpi.World().Size() {
		if c.ULFM && slices.ContainsFunc(faults, func(f *inject.Fault) bool { return f.Deadly() && f.Aims(rank) }) {
			event.Forgive(rank)
		}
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
			t.Errorf("%s", report.Panic("", value))
		}
		if t.Failed() {
			fail() // Before fn's cleanups, which may wait for the other ranks.
		}
	}()
	fn(t, mpi.World())
	outcome = passedFile
	t.SkipNow()
}

// record adds lines to one of this rank's files, which says something even without any.
func record(kind string, lines ...string) {
	file, err := os.OpenFile(reportPath(reports, report.Rank(), kind), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		_, err = file.WriteString(strings.Join(append(lines, ""), "\n"))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		report.Warn("mpitest: " + err.Error())
	}
}

func fail() {
	record(failedFile)
	time.Sleep(failureGrace)
	ending.Abort(exit.Error, "", "the failed test")
}
