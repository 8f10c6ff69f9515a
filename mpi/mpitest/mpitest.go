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
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/internal/inject"
	"github.com/mpiguard/mpiguard/internal/native"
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
	// struckFile says that a fault which can end the rank has fired.
	struckFile = "struck"
	// firedFile has a line for each fault that has fired.
	firedFile = "fired"
)

func reportPath(folder string, rank int, kind string) string {
	return filepath.Join(folder, fmt.Sprint(rank, ".", kind))
}

// Run runs fn on so many ranks, between mpi.Init and mpi.Finalize, and shows
// each rank's output under its number. A failure on one rank ends the job.
//
// The ranks are new processes of the test binary. Each runs the test again from
// its start up to this call, so use t.Setenv before it for settings, and
// [TempDir] for files that the ranks share. The code after it runs only in the
// test's own process. Local; the ranks call MPI_Init_thread and MPI_Finalize.
func Run(t *testing.T, ranks int, fn func(t *testing.T, world *comm.Comm)) {
	t.Helper()
	Config{}.Run(t, ranks, fn)
}

// Config is the options of [Run].
type Config struct {
	// ULFM starts the job with fault tolerance, and skips the test where the library has none.
	// The ranks that Inject kills must then die, and their deaths are forgiven.
	ULFM bool
	// Inject is the setting inject, such as "rank=1 call=Allreduce nth=3 do=kill".
	// The test fails if one of its faults has fired on no rank.
	Inject string
	// Timeout is the job's deadline, in place of MPITEST_TIMEOUT.
	Timeout time.Duration
}

// Run is [Run] with the options. Local; the ranks call MPI_Init_thread and MPI_Finalize.
func (c Config) Run(t *testing.T, ranks int, fn func(t *testing.T, world *comm.Comm)) {
	t.Helper()
	faults, err := inject.Parse(c.Inject)
	if err != nil {
		t.Fatalf("mpitest: Inject: %v", err)
	}
	call, isRank, isChosen := nextCall(t)
	if isChosen {
		c.runRank(t, faults, fn)
	}
	if isRank {
		return
	}
	if c.ULFM && !native.HasULFM {
		t.Skip("mpitest: this library lacks ULFM")
	}
	j := c.launch(t, ranks, call)
	j.showRanks(t)
	failed, skipped, passed, dead := j.ranksWith(failedFile), j.ranksWith(skippedFile), j.ranksWith(passedFile), j.ranksWith(struckFile)
	dead = slices.DeleteFunc(dead, func(rank int) bool { return !c.ULFM || slices.Contains(passed, rank) || slices.Contains(skipped, rank) })
	switch {
	case failed != nil:
		for _, rank := range failed {
			t.Errorf("mpitest: rank %d failed", rank)
		}
	case j.err != nil:
		show(t, "launcher", j.output)
		t.Errorf("mpitest: the job failed: %v", j.err)
	case len(skipped) == ranks:
		t.Skip("mpitest: every rank skipped the test")
	case len(skipped)+len(passed)+len(dead) < ranks:
		show(t, "launcher", j.output)
		t.Errorf("mpitest: only the ranks %v got through this call of Run", passed)
	}
	if !t.Failed() {
		j.requireFired(t, faults)
	}
}

// requireFired fails a test that has passed without meeting one of its faults.
func (j job) requireFired(t *testing.T, faults []*inject.Fault) {
	t.Helper()
	var fired []string
	for rank := range j.ranks {
		fired = append(fired, j.lines(rank, firedFile)...)
	}
	for _, f := range faults {
		switch {
		case slices.Contains(fired, f.Text):
		case f.Do == inject.Kill:
			t.Errorf("mpitest: no rank has died of %q", f.Text)
		default:
			t.Errorf("mpitest: no rank has met the fault %q", f.Text)
		}
	}
}

// job is one that has ended.
type job struct {
	ranks   int
	reports string
	// output is the launcher's own.
	output []byte
	err    error
}

// launch runs one call of this package in new processes of the test binary.
func (c Config) launch(t *testing.T, ranks int, call string, env ...string) job {
	t.Helper()
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	j, args := job{ranks: ranks, reports: t.TempDir()}, append([]string{binary}, testFlags(t)...)
	if c.ULFM {
		args = append([]string{"--with-ft", "ulfm"}, args...)
	}
	removeFoldersAfter(t)
	cmd := c.command(t, ranks, args)
	cmd.Env = slices.Concat(cmd.Env, env, []string{callVariable + "=" + call, reportsVariable + "=" + j.reports, foldersVariable + "=" + folders()})
	j.output, j.err = cmd.CombinedOutput()
	return j
}

func (j job) read(rank int, kind string) (text []byte, there bool) {
	text, err := os.ReadFile(reportPath(j.reports, rank, kind))
	return text, err == nil
}

func (j job) lines(rank int, kind string) []string {
	text, _ := j.read(rank, kind)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (j job) ranksWith(kind string) (ranks []int) {
	for rank := range j.ranks {
		if _, there := j.read(rank, kind); there {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (j job) showRanks(t *testing.T) {
	for rank := range j.ranks {
		log, _ := j.read(rank, logFile)
		show(t, fmt.Sprint("rank ", rank), log)
	}
}

var calls = struct {
	sync.Mutex
	made map[*testing.T]int
}{made: map[*testing.T]int{}}

// nextCall names a call of Run or Sweep, and tells whether this process is a rank, and one of that call.
func nextCall(t *testing.T) (call string, isRank, isChosen bool) {
	calls.Lock()
	defer calls.Unlock()
	calls.made[t]++
	call = fmt.Sprintf("%d %q", calls.made[t], t.Name())
	wanted, isRank := os.LookupEnv(callVariable)
	return call, isRank, wanted == call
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
