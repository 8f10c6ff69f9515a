package watchdog

import (
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
)

type progressClock struct {
	sync.Mutex
	// These are the times at which the rank last made progress, at which the clock was last read, and at which the rank last came back from a suspension.
	progressed, read, resumed time.Time
	// asked is the time of the last survey, and asker its origin.
	asked time.Time
	asker int
}

// quiet returns the time since this rank made progress, less any for which it was suspended.
func (c *progressClock) quiet() time.Duration {
	c.Lock()
	defer c.Unlock()
	now := time.Now()
	gap := now.Sub(c.read)
	if gap > suspension {
		c.resumed = now
	}
	if call.Progressed() || c.progressed.IsZero() {
		c.progressed = now
	} else if gap > suspension {
		c.progressed = c.progressed.Add(gap)
	}
	c.read = now
	return now.Sub(c.progressed)
}

// awake returns the time since this rank was last suspended.
func (c *progressClock) awake() time.Duration {
	c.Lock()
	defer c.Unlock()
	return time.Since(c.resumed)
}

func (c *progressClock) noteSurvey(origin int) {
	c.Lock()
	defer c.Unlock()
	c.asked, c.asker = time.Now(), origin
}

func (c *progressClock) lastSurvey() (since time.Duration, asker int) {
	c.Lock()
	defer c.Unlock()
	return time.Since(c.asked), c.asker
}
