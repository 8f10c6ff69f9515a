package watchdog

import (
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// suspicion is what a rank knows of its own reasons for a survey.
type suspicion struct {
	*Watchdog
	poller *peer.Poller
	// told is when this rank last asked for a survey, and stallsLooked when it last looked for stalled waits.
	told, stallsLooked time.Time
	// waits and closes say what the rank did at the last look.
	waits, closes bool
	lookRest      rest
}

func (s *suspicion) look() {
	waits := core.Observe()
	s.waits, s.closes = len(waits) > 0, slices.ContainsFunc(waits, func(o core.Observation) bool { return o.Closing })
}

// tick asks for a survey if this rank has reason to, and nobody has just made one.
func (s *suspicion) tick() {
	elapsed := s.clock.quiet()
	if elapsed < stuckAfter {
		s.waits, s.closes = false, false
	} else if s.lookRest.isOver() {
		// The waits of a quiet rank seldom change, and even a cheap look wakes Go's monitor thread.
		const leastCost = 2 * time.Millisecond
		s.lookRest.take(max(costOf(s.look), leastCost))
	}
	if s.waits || elapsed >= s.limit() {
		s.poller.PollNow() // A long poll_interval must not delay the result.
	}
	interval := min(max(s.limit()/4, 250*time.Millisecond), 5*time.Second)
	switch {
	case elapsed >= stuckAfter && (s.finishing.Load() || s.closes || s.Strict && s.waits):
		interval = min(interval, max(proofInterval, elapsed/backOff))
	case elapsed < s.limit():
		return
	}
	since, asker := s.clock.lastSurvey()
	// Where the last reporter has the same reason, its own timer comes first.
	if asker != whoami.Rank() && !s.finishing.Load() {
		interval += 2 * longestTick
	}
	if since >= interval && time.Since(s.told) >= interval {
		s.told = time.Now()
		suspicions.Tell(true)
	}
}
