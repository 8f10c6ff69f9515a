package recorder

import (
	"fmt"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
)

const ms = int64(time.Millisecond)

// Each caller has the row of its number. Caller 1 has started MPI.
type testLedger struct{ timeAccount }

func newLedger() *testLedger {
	l := new(testLedger)
	l.init(new(flight.Totals), 1)
	return l
}

func (l *testLedger) enter(id uintptr, receives bool, now int64) {
	l.begin(l.find(id), id, &entry{row: uint16(id), receives: receives}, now)
}

func (l *testLedger) leave(id uintptr, now int64) { l.end(l.find(id), now) }

func TestOverlappingCallsShareTheirTime(t *testing.T) {
	l := newLedger()
	l.enter(1, false, 10*ms)
	l.enter(2, false, 20*ms)
	l.leave(1, 40*ms)
	l.leave(2, 70*ms)
	assert.Equal(t, flight.Row{Count: 1, Time: 20 * ms, Before: 10 * ms}, l.Rows[1])
	assert.Equal(t, flight.Row{Count: 1, Time: 40 * ms}, l.Rows[2])
}

func TestListenerHidesNoWork(t *testing.T) {
	l := newLedger()
	l.enter(2, true, 1)
	for step := range int64(10) {
		l.enter(1, false, (100*step+80)*ms)
		l.leave(1, (100*step+100)*ms)
		l.leave(2, (100*step+110)*ms)
		l.enter(2, true, (100*step+111)*ms)
	}
	assert.Equal(t, 200*ms, l.Rows[1].Time)
	assert.InDelta(t, 800*ms, l.Rows[1].Before, 1)
	assert.Zero(t, l.Rows[2].Time)
	assert.InDelta(t, 1000*ms, l.Rows[2].Listening, float64(2*ms))
}

func TestRankThatOnlyWaitsIsNoListener(t *testing.T) {
	l := newLedger()
	for step := range int64(10) {
		l.enter(1, true, 100*step*ms+1)
		l.enter(2, true, 100*step*ms+1)
		l.leave(1, 100*(step+1)*ms)
		l.leave(2, 100*(step+1)*ms)
	}
	assert.InDelta(t, 1000*ms, l.Rows[1].Time+l.Rows[2].Time, float64(ms))
}

func TestNoMomentCountsTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, now, calls := newLedger(), int64(0), int64(0)
		for range rapid.IntRange(1, 400).Draw(t, "events") {
			now += rapid.SampledFrom([]int64{-5, 0, 100, ms, 30 * ms, 11_000 * ms}).Draw(t, "pause")
			id := uintptr(rapid.IntRange(1, 100).Draw(t, "lane"))
			switch k := l.find(id); {
			case id%10 == 0:
				l.showOpenCalls(now)
			case k != nil && k.open:
				l.leave(id, now)
			default:
				l.enter(id, id%2 == 0, now)
				calls++
			}
		}
		l.showOpenCalls(now)
		var total, counted, inWindows int64
		for _, c := range l.Open {
			if c.Start != 0 {
				l.AddCalls(c, l.Latest, 0)
			}
		}
		for _, w := range l.History.Windows {
			inWindows += w.Waited
		}
		for _, row := range l.Rows {
			total, counted, inWindows = total+row.Time+row.Before, counted+row.Count, inWindows-row.Time
		}
		assert.LessOrEqual(t, total, l.Latest)
		assert.Equal(t, calls, counted)
		assert.Zero(t, inWindows)
	})
}

func TestRateIsThatOfTheLastMinute(t *testing.T) {
	var c counter
	var shown flight.Counter
	for second := range int64(600) {
		c.note(&shown, min(10*second, 3000+second), 0, 1+1000*ms*second)
	}
	assert.Equal(t, shown.At-shown.Since, (shown.Done-shown.From)*1000*ms)
	c.note(&shown, 5, 7, 700_000*ms)
	assert.Equal(t, flight.Counter{Done: 5, Total: 7, At: 700_000 * ms, From: 5, Since: 700_000 * ms}, shown, "it starts again when the step goes back")
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestRoomIsBounded(t *testing.T) {
	var stack [4]uintptr
	runtime.Callers(1, stack[:1])
	region := new(flight.Region)
	before := liveBytes()
	r := newRecorder(Config{Flags: func() flight.Flags { return 0 }}, region)
	rows := map[uint16]bool{}
	for i := range 5000 {
		r.texts.addName(fmt.Sprint("a communicator of the number ", i))
	}
	for i := range 5000 {
		row := r.sites.rowOf(place{name: fmt.Sprint("call ", i), code: uint32(i)}, stack[:])
		require.Equal(t, i >= flight.RowsWithCallers+flight.Lines, row == flight.OverflowRow, i)
		rows[row] = true
	}
	assert.Len(t, rows, len(region.Totals.Rows))
	assert.LessOrEqual(t, liveBytes()-before+int(unsafe.Sizeof(*region)), 256<<10)
	late := place{name: "one more", code: 1 << 20}
	assert.Zero(t, testing.AllocsPerRun(10, func() { r.sites.rowOf(late, stack[:]) }))
	runtime.KeepAlive(r)
}

func TestClockKeepsToTheSystems(t *testing.T) {
	c := newClock()
	for range 8 {
		time.Sleep(20 * time.Millisecond)
		before, now, after := int64(time.Since(c.started)), c.now(), int64(time.Since(c.started))
		assert.True(t, now > before-ms && now < after+ms, "%d is between %d and %d", now, before, after)
		c.adjust()
	}
}
