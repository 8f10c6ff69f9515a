package flight

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// These are offsets in the texts of a rank that afterBarriers gives. Each is also the row of that call.
const barrierText, recvText, finalizeText = 2, 20, 30

const threeSeconds = int64(3 * time.Second)

// afterBarriers gives one of three ranks, which has lived for 3 s after ten barriers.
func afterBarriers(rank int) *Region {
	r := simulated(rank, 3, 10, 0)
	copy(r.Texts[recvText:], "\x04\x00Recv")
	copy(r.Texts[finalizeText:], "\x08\x00Finalize")
	for _, name := range []uint16{barrierText, recvText, finalizeText} {
		r.Totals.Rows[name] = Row{Count: 1, Name: name}
	}
	r.Totals.History.Join(straggler.Group(1))
	r.Alive += threeSeconds
	return r
}

// enter begins a call after the barriers, in the table of those in progress alone.
func (r *Region) enter(row uint16, whom straggler.Whom) {
	r.Totals.Open[0] = OpenCall{Start: r.Alive - threeSeconds + 100, Time: threeSeconds - 100, Whom: whom, Row: row}
}

func (r *Region) enterBarrier() {
	r.enter(barrierText, straggler.Group(1))
	r.Ring[11] = Call{Number: 11, Start: r.Totals.Open[0].Start, ID: 1, Turn: 11, Peer: NoPeer, Name: barrierText, Kind: Collective}
}

// fillRing makes calls on another goroutine, which take no time.
func (r *Region) fillRing() {
	for n := uint64(12); n < 12+Calls; n++ {
		at := int64(20*time.Millisecond) + int64(n)
		r.Ring[n%Calls] = Call{Number: n, Start: at, End: at, Peer: NoPeer, Name: recvText, Kind: Message}
	}
}

func threeRanks(t *testing.T, change func(rank int, r *Region)) Job {
	return jobOf(t, 3, func(rank int) []byte {
		r := afterBarriers(rank)
		change(rank, r)
		return r.bytes()
	})
}

func charges(s Summary) map[int]float64 {
	seconds := map[int]float64{}
	for _, d := range s.WaitedFor {
		seconds[d.Rank] = d.Seconds
	}
	return seconds
}

func TestCallInProgressOutlivesTheRing(t *testing.T) {
	for _, busy := range [][3]bool{{true, false, true}, {true, false, false}, {true, true, true}} {
		job := threeRanks(t, func(rank int, r *Region) {
			if rank != 1 {
				r.enterBarrier()
			}
			if busy[rank] {
				r.fillRing()
			}
		})
		s := job.Summarize()
		assert.Equal(t, "in Barrier", s.First.LastCall, busy)
		assert.Contains(t, s.String(), "rank 2: in Barrier\n", busy)
		assert.InDeltaMapValues(t, map[int]float64{1: 6}, charges(s), 0.01, busy)
		var trace bytes.Buffer
		_, err := job.WriteTrace(&trace)
		require.NoError(t, err)
		assert.Equal(t, 2, bytes.Count(trace.Bytes(), []byte(`"unfinished":true`)), busy)
	}
}

func TestReceiveInProgressKeepsItsPeer(t *testing.T) {
	s := threeRanks(t, func(rank int, r *Region) {
		if rank == 2 {
			r.enter(recvText, straggler.Named(1))
			r.fillRing()
		}
	}).Summarize()
	assert.Contains(t, s.String(), "rank 2: in Recv with 1; besides that, after Recv\n")
	assert.InDeltaMapValues(t, map[int]float64{1: 3}, charges(s), 0.01)
}

func TestRankInFinalizeIsAbsentFromACollective(t *testing.T) {
	s := threeRanks(t, func(rank int, r *Region) {
		if rank == 1 {
			r.enter(finalizeText, straggler.Group(1))
		} else {
			r.enterBarrier()
		}
	}).Summarize()
	assert.Contains(t, s.String(), "rank 1: in Finalize\n")
	assert.InDeltaMapValues(t, map[int]float64{1: 6}, charges(s), 0.01)
}

func TestListenerHidesNoCall(t *testing.T) {
	const both = "in Recv with any rank, tag 9; besides that, after Barrier"
	for name, c := range map[string]struct {
		start   time.Duration
		listens uint16
		want    string
	}{
		"from before the last call": {time.Microsecond, 0, both},
		"known to be a listener":    {time.Second, 1, both},
		"an ordinary receive":       {time.Second, 0, "in Recv with any rank, tag 9"},
	} {
		r := afterBarriers(0)
		r.Ring[11] = Call{Number: 11, Start: int64(c.start), Peer: AnyPeer, Tag: 9, Name: recvText, Kind: Message}
		r.Totals.Open[0] = OpenCall{Start: int64(c.start), Row: recvText, Listens: c.listens}
		assert.Equal(t, c.want, jobOf(t, 1, func(int) []byte { return r.bytes() }).Summarize().First.LastCall, name)
	}
}

// Rank 1 fails after a balanced minute. For the next one, rank 0 is outside MPI and rank 2 waits for it.
func TestTimeAfterTheFirstFailureIsNotCharged(t *testing.T) {
	summaryWith := func(flags Flags) Summary {
		return jobOf(t, 3, func(rank int) []byte {
			r := simulated(rank, 3, 0, 0).addTotals(2, 0.5)
			r.Flags = flags
			if rank == 1 {
				r.State, r.Reason, r.Ended = Failed, exit.ByError, r.Alive
				return r.bytes()
			}
			if rank == 2 {
				r.Ring[1] = Call{Number: 1, Start: r.Alive - threeSeconds, End: r.Alive, Peer: 0, Kind: Message}
				r.Totals.Open[0] = OpenCall{Start: r.Alive, Time: int64(time.Minute), Whom: straggler.Named(0), Row: 1}
				r.Ring[2] = Call{Number: 2, Start: r.Alive, Peer: 0, Kind: Message}
			}
			r.Alive += int64(time.Minute)
			return r.bytes()
		}).Summarize()
	}
	s := summaryWith(0)
	assert.Empty(t, s.Stragglers)
	assert.InDeltaMapValues(t, map[int]float64{0: 3}, charges(s), 0.01)
	s = summaryWith(Tolerant)
	assert.Len(t, s.Stragglers, 1)
	assert.InDeltaMapValues(t, map[int]float64{0: 63}, charges(s), 0.01)
}

func TestRankThatReportsAHangHasNotFailed(t *testing.T) {
	s := threeRanks(t, func(_ int, r *Region) {
		r.State, r.Reason, r.Ended = Joining, exit.ByHang, r.Alive
		copy(r.Report[:], "hang_timeout")
	}).Summarize()
	assert.Contains(t, s.String(), "has ended in a hang.\nRank 0 () has reported it, at ")
}
