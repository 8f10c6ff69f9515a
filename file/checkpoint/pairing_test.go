package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// simulation plays all ranks of a job in turn. Each round runs every rank up to the first call whose answers are not known yet.
type simulation struct {
	size    int
	answers [][][]int // by call, and then by rank
	// most is the greatest number of integers that one rank has given or got in one call.
	most int
}

type simulatedRank struct {
	*simulation
	rank, calls int
	asked       []int
	answer      func(asked [][]int) [][]int
}

var errNotYet = errors.New("the other ranks have not come so far")

func (r *simulatedRank) Place() (rank, size int) { return r.rank, r.size }

func (r *simulatedRank) call(asked []int, answer func([][]int) [][]int) ([]int, error) {
	if r.calls == len(r.answers) {
		r.asked, r.answer = asked, answer
		return nil, errNotYet
	}
	got := r.answers[r.calls][r.rank]
	r.calls, r.most = r.calls+1, max(r.most, len(asked), len(got))
	return got, nil
}

func (r *simulatedRank) Deliver(packets []int, length int) ([]int, error) {
	return r.call(packets, func(asked [][]int) [][]int {
		got := make([][]int, len(asked))
		for _, packets := range slices.Backward(asked) {
			for packet := range slices.Chunk(packets, length) {
				got[packet[0]] = append(got[packet[0]], packet...)
			}
		}
		return got
	})
}

func runningSums(asked [][]int) (sums [][]int) {
	sum := 0
	for _, numbers := range asked {
		sum += numbers[0]
		sums = append(sums, []int{sum})
	}
	return sums
}

func (r *simulatedRank) Sum(numbers []int) error {
	got, err := r.call(numbers, func(asked [][]int) [][]int { return slices.Repeat(runningSums(asked)[len(asked)-1:], len(asked)) })
	copy(numbers, got)
	return err
}

func (r *simulatedRank) SumSoFar(numbers []int64) error {
	got, err := r.call([]int{int(numbers[0])}, runningSums)
	if err == nil {
		numbers[0] = int64(got[0])
	}
	return err
}

func pairAll(places []place) (pairings []pairing, most int) {
	oneHost := !slices.ContainsFunc(places, func(p place) bool { return p.Host != places[0].Host })
	s, pairings := &simulation{size: len(places)}, make([]pairing, len(places))
	for {
		asked := make([][]int, len(places))
		var r simulatedRank
		for rank, at := range places {
			r = simulatedRank{simulation: s, rank: rank}
			pairings[rank], _ = pairUp(&r, r.SumSoFar, at, oneHost)
			asked[rank] = r.asked
		}
		if r.answer == nil {
			return pairings, s.most
		}
		s.answers = append(s.answers, r.answer(asked))
	}
}

func TestEveryPartHasACopyOnAnotherHost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var places []place
		sharers := map[place][]int{}
		for rank, n := range rapid.SliceOfN(rapid.Uint64Range(0, 9), 1, 30).Draw(t, "places") {
			at := place{Host: hashOf(fmt.Sprint(n / 2)), Folder: n + 1}
			places, sharers[at] = append(places, at), append(sharers[at], rank)
		}
		oneHost := !slices.ContainsFunc(places, func(p place) bool { return p.Host != places[0].Host })
		all, _ := pairAll(places)
		for rank, p := range all {
			at := places[rank]
			require.Len(t, sharers[at], p.sharers)
			require.Equal(t, rank, sharers[at][p.indexInFolder])
			for _, sender := range p.senders {
				require.Equal(t, rank, all[sender].copyHolder)
			}
			if p.sharers == len(places) {
				require.Equal(t, noCopyHolder, p.copyHolder)
				continue
			}
			require.Contains(t, all[p.copyHolder].senders, rank)
			require.NotEqual(t, at.Folder, places[p.copyHolder].Folder)
			require.True(t, oneHost || at.Host != places[p.copyHolder].Host)
		}
	})
}

func TestEachOfManyRanksKeepsOneCopy(t *testing.T) {
	const ranks, onHost = 100_000, 100
	places := make([]place, ranks)
	for host := range ranks / onHost {
		at := place{hashOf(fmt.Sprint("node", host)), uint64(host + 1)}
		copy(places[host*onHost:], slices.Repeat([]place{at}, onHost))
	}
	all, most := pairAll(places)
	assert.False(t, slices.ContainsFunc(all, func(p pairing) bool { return len(p.senders) != 1 || p.sharers != onHost }))
	t.Logf("a rank gives or gets at most %d integers at once", most)
	assert.LessOrEqual(t, most, 8*onHost*packetLength)
}

func TestSumByDoubling(t *testing.T) {
	for _, size := range []int{1, 2, 5, 8, 37} {
		wires := make([]chan int64, size*size)
		for i := range wires {
			wires[i] = make(chan int64, 1)
		}
		var ranks sync.WaitGroup
		for rank := range size {
			ranks.Go(func() {
				sum, steps := []int64{int64(rank)}, 0
				assert.NoError(t, sumByDoubling(rank, size, sum, func(dest, source int, got []int64) error {
					wires[rank*size+dest] <- sum[0]
					got[0], steps = <-wires[source*size+rank], steps+1
					return nil
				}))
				assert.EqualValues(t, rank*(rank+1)/2, sum[0])
				assert.Less(t, 1<<steps, 2*size)
			})
		}
		ranks.Wait()
	}
}
