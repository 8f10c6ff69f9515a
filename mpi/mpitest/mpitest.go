// Package mpitest runs tests on several MPI ranks under plain go test:
//
//	func TestBarrier(t *testing.T) {
//		mpitest.Run(t, 4, func(t *testing.T, world *comm.Comm) {
//			if err := world.Barrier(); err != nil {
//				t.Fatal(err)
//			}
//		})
//	}
//
// It finds the launcher of the linked library, or takes it from the variable
// MPITEST_LAUNCHER. A job has two minutes, or what MPITEST_TIMEOUT says.
package mpitest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
)

// The variables that tell a rank what to do.
const (
	callVariable    = "MPITEST_CALL"
	reportsVariable = "MPITEST_REPORTS"
)

// The files in which a rank leaves its output and its outcome.
const (
	logFile     = "log"
	failedFile  = "failed"
	skippedFile = "skipped"
	passedFile  = "passed"
)

func reportPath(folder string, rank int, kind string) string {
	return filepath.Join(folder, fmt.Sprint(rank, ".", kind))
}

// Run runs fn on so many ranks, between mpi.Init and mpi.Finalize, and shows
// each rank's output under its number. A failure on one rank ends the job.
//
// The ranks are new processes of the test binary. Each runs the test again from
// its start up to this call, so use t.Setenv before it for settings, and let
// rank 0 make any file that the ranks share. The code after it runs only in the
// test's own process. Local; the ranks call MPI_Init_thread and MPI_Finalize.
func Run(t *testing.T, ranks int, fn func(t *testing.T, world *comm.Comm)) {
	t.Helper()
	call := fmt.Sprintf("%d %q", nextCall(t), t.Name())
	if wanted, isRank := os.LookupEnv(callVariable); isRank {
		if wanted == call {
			runRank(t, fn)
		}
		return
	}

	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	reports := t.TempDir()
	cmd := Command(t, ranks, append([]string{binary}, testFlags(t)...)...)
	cmd.Env = append(cmd.Env, callVariable+"="+call, reportsVariable+"="+reports)
	output, err := cmd.CombinedOutput()

	outcomes := map[string][]int{}
	for rank := range ranks {
		for _, outcome := range []string{failedFile, skippedFile, passedFile} {
			if _, err := os.Stat(reportPath(reports, rank, outcome)); err == nil {
				outcomes[outcome] = append(outcomes[outcome], rank)
			}
		}
		log, _ := os.ReadFile(reportPath(reports, rank, logFile))
		show(t, fmt.Sprint("rank ", rank), log)
	}
	switch {
	case outcomes[failedFile] != nil:
		for _, rank := range outcomes[failedFile] {
			t.Errorf("mpitest: rank %d failed", rank)
		}
	case err != nil:
		show(t, "launcher", output)
		t.Errorf("mpitest: the job failed: %v", err)
	case len(outcomes[skippedFile]) == ranks:
		t.Skip("mpitest: every rank skipped the test")
	case len(outcomes[skippedFile])+len(outcomes[passedFile]) < ranks:
		show(t, "launcher", output)
		t.Errorf("mpitest: only the ranks %v got through this call of Run", outcomes[passedFile])
	}
}

var calls = struct {
	sync.Mutex
	made map[*testing.T]int
}{made: map[*testing.T]int{}}

// nextCall tells apart the calls of Run in one test.
func nextCall(t *testing.T) int {
	calls.Lock()
	defer calls.Unlock()
	calls.made[t]++
	return calls.made[t]
}

// testFlags selects t alone, and passes on the flags that matter inside it.
func testFlags(t *testing.T) []string {
	var levels []string
	for level := range strings.SplitSeq(t.Name(), "/") {
		levels = append(levels, "^"+regexp.QuoteMeta(level)+"$")
	}
	if asked := flag.Lookup("test.run").Value.String(); !strings.ContainsAny(asked, "|[") {
		parts := strings.Split(asked, "/")
		levels = append(levels, parts[min(len(levels), len(parts)):]...)
	}
	flags := []string{"-test.v", "-test.run=" + strings.Join(levels, "/")}
	flag.Visit(func(f *flag.Flag) {
		passed := f.Name == "test.short" || f.Name == "test.skip" || f.Name == "test.gocoverdir" || f.Name == "test.fullpath"
		if passed || !strings.HasPrefix(f.Name, "test.") {
			flags = append(flags, "-"+f.Name+"="+f.Value.String())
		}
	})
	return flags
}

// routine matches the lines that package testing prints for a test that is fine.
var routine = regexp.MustCompile(`^\s*(=== (RUN|PAUSE|CONT|NAME) |--- (PASS|SKIP): |PASS$|coverage: |$)`)

func show(t *testing.T, who string, output []byte) {
	for line := range strings.Lines(strings.ReplaceAll(string(output), "\x00", "")) {
		if line = strings.TrimRight(line, "\r\n"); !routine.MatchString(line) {
			_, _ = fmt.Fprintf(t.Output(), "%s: %s\n", who, strings.TrimPrefix(line, "    "))
		}
	}
}
