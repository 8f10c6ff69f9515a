package mpitest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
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
	// fatalFaultFile says that a fault which can end the rank has fired.
	fatalFaultFile = "struck"
	// firedFile has a line for each fault that has fired.
	firedFile = "fired"
)

func reportPath(folder string, rank int, kind string) string {
	return filepath.Join(folder, fmt.Sprint(rank, ".", kind))
}

// job is a job that has ended. Its ranks have left their files in the folder reports.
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
	cmd.Env = slices.Concat(cmd.Env, env, []string{callVariable + "=" + call, reportsVariable + "=" + j.reports, foldersVariable + "=" + folderPrefix()})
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
		_, there := j.read(rank, kind)
		if there {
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

// testFlags selects t alone, and passes on the flags that matter inside it.
func testFlags(t *testing.T) []string {
	var levels []string
	for level := range strings.SplitSeq(t.Name(), "/") {
		levels = append(levels, "^"+regexp.QuoteMeta(level)+"$")
	}
	asked := flag.Lookup("test.run").Value.String()
	if !strings.ContainsAny(asked, "|[") {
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

// routineLine matches the lines that package testing prints for a test that is fine.
var routineLine = regexp.MustCompile(`^\s*(=== (RUN|PAUSE|CONT|NAME) |--- (PASS|SKIP): |PASS$|coverage: |$)`)

func show(t *testing.T, who string, output []byte) {
	for line := range strings.Lines(strings.ReplaceAll(string(output), "\x00", "")) {
		line = strings.TrimRight(line, "\r\n")
		if !routineLine.MatchString(line) {
			_, _ = fmt.Fprintf(t.Output(), "%s: %s\n", who, strings.TrimPrefix(line, "    "))
		}
	}
}
