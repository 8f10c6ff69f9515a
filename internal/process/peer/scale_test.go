package peer

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const manyRanks = 100_000

// The ranks' bundlers are the product's. A message takes up to one poll, on a simulated clock.
func TestFunnelTakesFewMessagesIfEveryRankPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const poll = 40 * time.Millisecond
		var messages, delivered atomic.Int64
		ranks := make([]bundler[int], manyRanks)
		for rank := range ranks {
			ranks[rank].pass = func(items []int) {
				if rank < outlets {
					time.Sleep(4 * poll)
					messages.Add(2 * (manyRanks - 1)) // A survey has a question and an answer for each other rank.
					delivered.Add(int64(len(items)))
					return
				}
				time.Sleep(poll * time.Duration(1+rank%7) / 7)
				answered := make(chan struct{})
				ranks[towardsOutlet(rank)].add(items, func() { close(answered) })
				<-answered
				messages.Add(2)
			}
		}
		var passing sync.WaitGroup
		passing.Add(manyRanks)
		began := time.Now()
		for rank := range ranks {
			ranks[rank].add([]int{rank}, passing.Done)
		}
		passing.Wait()
		synctest.Wait()
		t.Logf("%d messages a rank, in %v", messages.Load()/manyRanks, time.Since(began))
		assert.EqualValues(t, manyRanks, delivered.Load())
		assert.Less(t, messages.Load(), int64(200*manyRanks))
	})
}

func TestFailuresOfAllRanksGiveFewReports(t *testing.T) {
	for causes, shown := range map[int]int{1: 1, 3: 3, manyRanks: 8} {
		reportOf := func(rank int) string {
			return fmt.Sprintf("mpiguard: rank %d of %d (n%d): cause %d\n", rank, manyRanks, rank/128, rank%causes)
		}
		var ask func(first, last int) failures
		ask = func(first, last int) failures {
			parts := []failures{{1, []string{reportOf(first)}}}
			for from, to := range divide(first+1, last) {
				parts = append(parts, ask(from, to))
			}
			return mergeFailures(parts)
		}
		assert.Regexp(t, fmt.Sprintf(`^mpiguard: rank 777 .*\n(mpiguard: rank .*\n){%d}mpiguard: 100000 ranks have failed.*\n$`, shown-1), ask(0, manyRanks-1).text(reportOf(777)))
	}
	assert.Equal(t, "alone\n", failures{}.text("alone\n"), "the rank has not answered")
}
