package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

func TestNewProofMustComeTwice(t *testing.T) {
	j := hangReporter{proof: "the suspicion"}
	for i, step := range []struct {
		proof     string
		confirmed bool
	}{{"", false}, {"another", false}, {"", false}, {"another", false}, {"another", true}, {"the suspicion", true}} {
		assert.Equal(t, step.confirmed, j.confirm(step.proof), "step %d", i)
	}
}

func TestLimits(t *testing.T) {
	quietFor := func(d time.Duration) surveyResult { return surveyResult{Snapshot: hang.Snapshot{Quiet: d}} }
	var off hangReporter
	assert.False(t, off.timedOut(quietFor(time.Hour)))
	assert.False(t, off.reportDue(quietFor(time.Hour)))

	j := hangReporter{Config: Config{Report: time.Hour, Timeout: 3 * time.Hour}}
	assert.Equal(t, time.Hour, j.limit())
	assert.False(t, j.reportDue(quietFor(time.Minute)))
	assert.True(t, j.reportDue(quietFor(time.Hour)))
	assert.False(t, j.timedOut(quietFor(time.Hour)))
	assert.True(t, j.timedOut(quietFor(3*time.Hour)))

	j.reported = time.Now().Add(-time.Hour)
	assert.False(t, j.reportDue(quietFor(2*time.Hour)), "this stretch has had its report")
	j.reported = time.Now().Add(-3 * time.Hour)
	assert.True(t, j.reportDue(quietFor(time.Hour)), "this is another stretch")
}

func TestClockLeavesOutASuspension(t *testing.T) {
	call.Progressed()
	var clock progressClock
	clock.read = time.Now().Add(-time.Hour)
	clock.progressed = clock.read.Add(-time.Minute)
	assert.Equal(t, time.Minute, clock.quiet().Round(time.Minute))
	call.NoteProgress()
	assert.Zero(t, clock.quiet())
}
