package event

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func start(t *testing.T, stop func(error)) *Job {
	j := NewJob()
	t.Cleanup(j.Start(Config{Log: slog.New(slog.DiscardHandler), Stop: stop}))
	return j
}

func awaitHandlers(t *testing.T, j *Job) {
	require.Eventually(t, func() bool { return !j.Dispatching() }, time.Minute, time.Millisecond)
}

func TestChainAsksTheNewestFirstUntilOneAnswers(t *testing.T) {
	var steps []string
	note := func(step string) { steps = append(steps, step) }
	j := start(t, func(cause error) { note("stopped by " + cause.Error()) })
	answers := func(name string, action Action) (remove func()) {
		return On(func(Event) Action { note(name); return action })
	}
	e := Event{Kind: Notified, Err: errors.New("news"), unhandled: func() { note("default") }}
	defer answers("oldest", Pass)()
	remove := answers("stopper", Stop)
	defer answers("nonsense", 99)()
	j.raise(e)
	awaitHandlers(t, j)
	remove()
	j.raise(e)
	awaitHandlers(t, j)
	assert.Equal(t, []string{"nonsense", "stopper", "stopped by news", "nonsense", "oldest", "default"}, steps)
	assert.True(t, WindingDown())
}

func TestSignalsOvertakeNoticesAndMerge(t *testing.T) {
	j := start(t, nil)
	var kinds []Kind
	defer On(func(e Event) Action { kinds = append(kinds, e.Kind); return Handled })()
	notice, signal := Event{Kind: Notified}, Event{Kind: Signaled, Signal: syscall.SIGUSR2}
	j.raise(notice, signal, notice, signal)
	awaitHandlers(t, j)
	assert.Equal(t, []Kind{Signaled, Notified, Notified}, kinds)
	assert.False(t, WindingDown())
}

func TestBatchCountsOnceInAnyOrder(t *testing.T) {
	j := NewJob()
	var fresh []uint64
	for _, serial := range []uint64{1, 0, 1, 3, 0, 2, 3} {
		if j.isNew(5, serial) {
			fresh = append(fresh, serial)
		}
	}
	assert.Equal(t, []uint64{1, 0, 3, 2}, fresh)
	assert.Empty(t, j.seen[5].early)
}

func TestRankTakesEachPostedSignalOnce(t *testing.T) {
	var s signalCount
	posted := []syscall.Signal{syscall.SIGUSR1, syscall.SIGINT, syscall.SIGKILL, syscall.SIGUSR1, 200}
	assert.Equal(t, posted[:2], s.take(posted), "repeats and signals that are no events are left out")
	assert.Empty(t, s.take(posted))
	assert.Empty(t, s.take(posted[:1]), "a survey may come late")
	assert.Equal(t, posted[:1], s.take(append(posted, syscall.SIGUSR1)))
}

type postbox struct{ taken atomic.Int32 }

func (*postbox) Posted() []syscall.Signal { return []syscall.Signal{syscall.SIGXCPU} }
func (p *postbox) NoteTaken(count int)    { p.taken.Store(int32(count)) }

func TestPostedSignalBecomesAnEvent(t *testing.T) {
	j := start(t, nil)
	events := make(chan Event, 1)
	defer On(func(e Event) Action { events <- e; return Pass })()
	var box postbox
	defer j.TakeSignals(&box, false)()
	assert.Equal(t, syscall.SIGXCPU, (<-events).Signal)
	assert.EqualValues(t, 1, box.taken.Load())
	assert.False(t, j.AskedToStop())
	awaitHandlers(t, j)
}
