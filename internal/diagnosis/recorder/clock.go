package recorder

import (
	"os"
	"time"
)

// clock gives the nanoseconds since the start. The system's clock would be half of what recording a call costs, so where the
// kernel trusts the processor's counter, this reads that directly. Each heartbeat sets it by the system's again.
type clock struct {
	started time.Time
	trusted bool
	// first and last are the readings of both that give the rate.
	first, last reading
	// rate is the nanoseconds of 2^32 ticks. It holds for reach ticks after the last reading, which is 0 until it is known.
	rate, reach uint64
}

type reading struct {
	ticks uint64
	time  int64
}

func newClock() clock {
	source, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	c := clock{started: time.Now(), trusted: hasTicks && string(source) == "tsc\n"}
	c.adjust()
	return c
}

func (c *clock) now() int64 {
	passed := ticks() - c.last.ticks
	if passed < c.reach {
		return c.last.time + int64(passed*c.rate>>32)
	}
	return int64(time.Since(c.started))
}

// adjust reads the counter and the system's clock together, and works out the counter's rate anew.
func (c *clock) adjust() {
	const (
		// Something else has run during a reading that takes more ticks.
		longestReading = 10_000
		// The rate comes from a span between these, so that it is precise, and soon forgets a suspended machine.
		shortestSpan, longestSpan = int64(50 * time.Millisecond), int64(10 * time.Second)
	)
	before, now, after := ticks(), int64(time.Since(c.started)), ticks()
	if !c.trusted || after-before > longestReading {
		return
	}
	c.last = reading{before + (after-before)/2, now}
	if c.first.ticks == 0 || c.last.ticks <= c.first.ticks || now-c.first.time > longestSpan {
		c.first = c.last
	}
	span := now - c.first.time
	if span >= shortestSpan {
		perTick := float64(span) / float64(c.last.ticks-c.first.ticks)
		c.rate, c.reach = uint64(perTick*(1<<32)), uint64(float64(time.Second)/perTick)
	}
}
