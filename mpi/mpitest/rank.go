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
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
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
	reportFolder = folder
	log, err := openReport(logFile)
	if err == nil {
		err = errors.Join(unix.Dup2(int(log.Fd()), unix.Stdout), unix.Dup2(int(log.Fd()), unix.Stderr), log.Close())
	}
	if err != nil {
		report.Warn("mpitest: " + err.Error())
	}
	_ = os.Unsetenv(reportsVariable) // The rank's children keep their own output.
}

// reportFolder is the folder for this rank's files.
var reportFolder string

func openReport(kind string) (*os.File, error) {
	return os.OpenFile(reportPath(reportFolder, whoami.Rank(), kind), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// runRank runs fn on this rank. It never returns, since the ranks must not run the rest of the test.
func (c Config) runRank(t *testing.T, faults []*inject.Fault, fn func(*testing.T, *comm.Comm)) {
	var opts []mpi.Option
	if c.Inject != "" {
		opts = append(opts, mpi.WithParam("inject", c.Inject))
	}
	inject.OnFire = func(f *inject.Fault) {
		appendReport(firedFile, f.Text)
		if f.CanEndRank() {
			appendReport(fatalFaultFile)
		}
	}
	if err := mpi.Init(opts...); err != nil {
		t.Error(err)
		abortJob()
	}
	for rank := range mpi.World().Size() {
		if c.ULFM && slices.ContainsFunc(faults, func(f *inject.Fault) bool { return f.CanEndRank() && f.Targets(rank) }) {
			event.Forgive(rank)
		}
	}
	outcome := skippedFile
	// This cleanup is registered before any of fn's, so it runs after the others and after parallel subtests.
	t.Cleanup(func() {
		if !t.Failed() && mpi.Running() {
			if err := mpi.Finalize(); err != nil {
				t.Error(err)
			}
		}
		if t.Failed() {
			abortJob()
		}
		appendReport(outcome)
	})
	defer func() {
		value := recover()
		if value != nil {
			t.Errorf("%s", report.Panic("", value))
		}
		if t.Failed() {
			abortJob() // Before fn's cleanups, which may wait for the other ranks.
		}
	}()
	fn(t, mpi.World())
	outcome = passedFile
	t.SkipNow()
}

// appendReport adds lines to one of this rank's files. With no lines it only makes the file, whose presence is the message.
func appendReport(kind string, lines ...string) {
	file, err := openReport(kind)
	if err == nil {
		_, err = file.WriteString(strings.Join(append(lines, ""), "\n"))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		report.Warn("mpitest: " + err.Error())
	}
}

func abortJob() {
	appendReport(failedFile)
	time.Sleep(failureGrace)
	ending.Abort(exit.Error, "", "the failed test")
}
