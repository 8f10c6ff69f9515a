package tasks

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/call"
)

// The lines of progress come at twice the last distance, within these bounds.
const (
	firstLine   = 5 * time.Second
	longestWait = time.Minute
)

type progress struct {
	// restored counts the results that came from the journal.
	total, restored int
	done, failed    atomic.Int64
}

func (p *progress) count(err error) {
	call.NoteProgress() // A rank that works alone makes no call that would show it.
	p.done.Add(1)
	if err != nil {
		p.failed.Add(1)
	}
}

// show prints on standard error until stop.
func (p *progress) show() (stop func()) {
	began, over := time.Now(), make(chan struct{})
	go func() {
		for wait := firstLine; ; wait = min(2*wait, longestWait) {
			select {
			case <-over:
				return
			case <-time.After(wait):
				fmt.Fprintln(os.Stderr, p.line(time.Since(began)))
			}
		}
	}()
	return func() { over <- struct{}{} }
}

func (p *progress) line(elapsed time.Duration) string {
	done := int(p.done.Load())
	text := fmt.Sprintf("tasks: %d of %d done (%d failed) after %v", p.restored+done, p.total, p.failed.Load(), elapsed.Round(time.Second))
	if done == 0 {
		return text
	}
	left := time.Duration(float64(elapsed) / float64(done) * float64(p.total-p.restored-done))
	return fmt.Sprintf("%s, about %v to go", text, left.Round(time.Second))
}
