package tasks

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
)

// The time between two lines of progress starts at firstLine, and doubles up to longestWait.
const (
	firstLine   = 5 * time.Second
	longestWait = time.Minute
)

type progress struct {
	// restored counts the results that came from the journal.
	total, restored int
	done, failed    atomic.Int64
	// firstFailure describes that of the task that has failed first.
	firstFailure string
	taskWarnings int
}

// mostTaskWarnings keeps many bad tasks from flooding the output.
const mostTaskWarnings = 10

func printLine(format string, args ...any) { fmt.Fprintf(os.Stderr, "tasks: "+format+"\n", args...) }

// warnOfTask says something of a single task.
func (p *progress) warnOfTask(format string, args ...any) {
	p.taskWarnings++
	switch {
	case p.taskWarnings <= mostTaskWarnings:
		printLine(format, args...)
	case p.taskWarnings == mostTaskWarnings+1:
		printLine("there are more such tasks, which only their results tell of")
	}
}

// showFailures makes sure that they are seen, even if the program ignores each result's Err.
func (p *progress) showFailures() {
	if p.failed.Load() > 0 {
		printLine("%d of %d have failed; the first was %s", p.failed.Load(), p.total, p.firstFailure)
	}
}

func (p *progress) count(task int, err error) {
	call.NoteProgress() // A rank that works alone makes no call that would show it.
	core.NoteStep(p.restored+int(p.done.Add(1)), p.total, true)
	if err == nil {
		return
	}
	p.failed.Add(1)
	if p.firstFailure == "" {
		headline, _, _ := strings.Cut(err.Error(), "\n")
		p.firstFailure = fmt.Sprintf("task %d, with %.200q", task, headline)
	}
}

// show prints on standard error until stop.
func (p *progress) show() (stop func()) {
	core.NoteStep(p.restored+int(p.done.Load()), p.total, true)
	began, over := time.Now(), make(chan struct{})
	go func() {
		for wait := firstLine; ; wait = min(2*wait, longestWait) {
			select {
			case <-over:
				return
			case <-time.After(wait):
				printLine("%s", p.line(time.Since(began)))
			}
		}
	}()
	return func() { over <- struct{}{} }
}

func (p *progress) line(elapsed time.Duration) string {
	done := int(p.done.Load())
	text := fmt.Sprintf("%d of %d done (%d failed) after %v", p.restored+done, p.total, p.failed.Load(), elapsed.Round(time.Second))
	if done == 0 {
		return text
	}
	left := time.Duration(float64(elapsed) / float64(done) * float64(p.total-p.restored-done))
	return fmt.Sprintf("%s, about %v to go", text, left.Round(time.Second))
}
