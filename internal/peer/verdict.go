package peer

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/abort"
)

var verdicts = NewNotice("abort", true, func(v abort.Verdict) { go abort.Job(v.Status, v.Report, v.Actor) })

func init() {
	abort.Relay(func(v abort.Verdict) time.Duration {
		if !Running() {
			return 0
		}
		go verdicts.Tell(v) // A stuck poller must not hold up the abort.
		return 3 * Patience()
	})
}
