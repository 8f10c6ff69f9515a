package mpitest

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// outcome is what a sweep's failure has led to. It completes the sentence "a failure on rank 0".
type outcome string

const (
	reported  outcome = "was reported"
	swallowed outcome = "was swallowed"
	replaced  outcome = "was not returned; the function gave another error, "
	hanging   outcome = "left the job hanging"
	crashed   outcome = "led to a panic or a crash"
	unreached outcome = "could not be tried, since the job did not come there again; " +
		"every run must make the same calls, so remove what an earlier one has left, such as a checkpoint"
)

// outcome reads a job in which a call of that rank was to fail.
func (j job) outcome(rank int) outcome {
	var ended *exec.ExitError
	errors.As(j.err, &ended)
	_, fired := j.read(rank, fatalFaultFile)
	others := j.ranksWith(otherErrorFile)
	switch {
	case !fired:
		return unreached
	case j.ranksWith(returnedFile) != nil, j.endedWithInjected():
		return reported
	case others != nil:
		text, _ := j.read(others[0], otherErrorFile)
		return replaced + outcome(strings.TrimSpace(string(text)))
	case ended == nil:
		return swallowed
	case ended.ExitCode() == exit.Hang.Status():
		return hanging
	case ended.ExitCode() == exit.Error.Status():
		return swallowed // What has ended the job was a later check, of ours or of the program's.
	}
	return crashed
}

// injectedText is in the text of the injected error, which is all that is left of it on
// another rank, behind a %v, or in a log.
const injectedText = `injected by "` + sweepName + `"`

// isInjected also looks into wrappers that leave their cause out of their text.
func isInjected(err error) bool {
	if err == nil {
		return false
	}
	joined, isJoined := err.(interface{ Unwrap() []error })
	return strings.Contains(err.Error(), injectedText) || isInjected(errors.Unwrap(err)) || isJoined && slices.ContainsFunc(joined.Unwrap(), isInjected)
}

func (j job) endedWithInjected() bool {
	for _, rank := range j.ranksWith(logFile) {
		log, _ := j.read(rank, logFile)
		// The sentinel is older than the rank's log, and writes to the launcher.
		exited := regexp.MustCompile(fmt.Sprintf(`mpiguard: rank %d of .*ended without Finalize.*`, rank)).Find(j.output)
		if endsWithInjected(string(log) + "\n" + string(exited)) {
			return true
		}
	}
	return false
}

var (
	// logEntry is a line of a log with those that continue it. Package testing indents the first by four spaces.
	logEntry = regexp.MustCompile(`(?m)^.+(\n(\t| {5}).*)*`)
	// warningLine matches a warning of ours, or what a binary for go test -cover prints in os.Exit.
	warningLine = regexp.MustCompile(`^(mpiguard: .*: warning: |warning: GOCOVERDIR |program not built with -cover)`)
	// rankReport matches a report of ours, or Go's report of a panic.
	rankReport = regexp.MustCompile(`^(mpiguard|panic): `)
	// causelessReport matches the report of an end whose cause the program has printed just before, as log.Fatal and t.Fatal do.
	causelessReport = regexp.MustCompile(`^mpiguard: .*(ended without Finalize|runtime\.Goexit)`)
)

// endsWithInjected tells from its log whether a rank has ended the job with the injected
// error in hand. One that has printed the error and gone on has not.
func endsWithInjected(log string) bool {
	previous := ""
	for _, text := range logEntry.FindAllString(log, -1) {
		// A quoted error has backslashes.
		text = strings.ReplaceAll(text, `\`, "")
		switch {
		case warningLine.MatchString(text):
		case causelessReport.MatchString(text):
			return strings.Contains(previous, injectedText) && !strings.Contains(text, "killed by signal")
		case rankReport.MatchString(text):
			return strings.Contains(text, injectedText)
		default:
			previous = text
		}
	}
	return false
}
