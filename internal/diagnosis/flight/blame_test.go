package flight

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOpenCollectiveIsChargedToTheAbsent(t *testing.T) {
	const world = 20
	// Each case says what a rank is in for 3 s, after so many barriers. The zero Call stands for none.
	barrier := func(id uint64, turn uint32) Call {
		return Call{Kind: Collective, ID: id, Turn: turn, Peer: NoPeer, Object: world}
	}
	next, first := barrier(1, 11), barrier(1, 1)
	for name, c := range map[string]struct {
		before int
		in     [4]Call
		want   map[int]float64
	}{
		"one is absent":        {10, [4]Call{next, next, {}, next}, map[int]float64{2: 9}},
		"two are absent":       {10, [4]Call{next, {}, {}, next}, map[int]float64{1: 3, 2: 3}},
		"the first collective": {0, [4]Call{first, first, {}, first}, map[int]float64{2: 9}},
		"behind a receive":     {10, [4]Call{next, {Kind: Message, Peer: 2}, {}, next}, map[int]float64{2: 9}},
	} {
		delays := jobOf(t, 4, func(rank int) []byte {
			r, call := simulated(rank, 4, c.before, 0), c.in[rank]
			copy(r.Texts[world:], "\x05\x00world")
			if call.Kind != Other {
				call.Number, call.Start = uint64(c.before+1), r.Alive+int64(time.Millisecond)
				r.Ring[call.Number] = call
			}
			r.Alive += int64(3 * time.Second)
			return r.bytes()
		}).Summarize().WaitedFor
		got := map[int]float64{}
		for _, d := range delays {
			got[d.Rank] = d.Seconds
		}
		assert.InDeltaMapValues(t, c.want, got, 0.01, name)
	}
}

func TestTimeAfterTheLastCallHasNoLine(t *testing.T) {
	const hang = int64(time.Minute)
	found := jobOf(t, 3, func(rank int) []byte {
		r := simulated(rank, 3, 0, 0).addTotals(2, 0.75)
		if rank == 2 {
			r.Totals.Rows[2].Before = int64(time.Millisecond)
		} else {
			r.Totals.Open[0] = OpenCall{Start: r.Alive, Time: hang, Whom: r.Totals.History.Windows[0].Whom, Row: 1}
		}
		r.Alive += hang
		return r.bytes()
	}).Profile().Stragglers
	require.Len(t, found, 1)
	assert.Equal(t, "rank 2", found[0].Ranks.String())
	assert.Nil(t, found[0].Before)
}

func TestEachSpellHasItsOwnLine(t *testing.T) {
	withLines := func(first, second float64) *profiledRank {
		return &profiledRank{work: []ownLine{
			{line: &LineTotal{Site: Site{Line: 1}, Ranks: 2, Before: first}, before: first},
			{line: &LineTotal{Site: Site{Line: 2}, Ranks: 2, Before: second}, before: second},
		}}
	}
	assert.Equal(t, &Site{Line: 1}, withLines(2, 1).extraWork(2, 1))
	assert.Equal(t, &Site{Line: 2}, withLines(2, 1).extraWork(1, 2))
	assert.Equal(t, &Site{Line: 1}, withLines(3, 0).extraWork(1, 2))
	assert.Nil(t, withLines(1, 1).extraWork(1, 1), "either line may have it")
}

func TestChargeDoesNotPassToARankThatWaitsFarMore(t *testing.T) {
	const tenth = threeSeconds / 30
	charged := charges(threeRanks(t, func(rank int, r *Region) {
		start := r.Alive - threeSeconds + 100
		peer, tenths := []int32{NoPeer, 0, 1}[rank], []int64{25, 6, 10}[rank]
		r.Ring[11] = Call{Number: 11, Start: start, End: start + tenths*tenth, Peer: peer, Name: recvText, Kind: Message}
		r.Ring[12] = Call{Number: 12, Start: r.Alive, End: r.Alive, Peer: NoPeer, Name: recvText, Kind: Message}
	}).SummarizeEnded())
	assert.InDeltaMapValues(t, map[int]float64{1: 1, 0: 0.6}, charged, 0.05)
}
