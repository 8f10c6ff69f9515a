package peer

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

const manyRanks = 100_000

// The ranks' funnels are the product's. A message takes up to one poll, on a simulated clock.
func TestFunnelTakesFewMessagesIfEveryRankPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const poll = 40 * time.Millisecond
		var messages, delivered atomic.Int64
		ranks := make([]Funnel[int], manyRanks)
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
		// Rank 777 has arrived first, and the last rank has failed first.
		failureOf := func(rank int) ending.Termination {
			text := fmt.Sprintf("mpiguard: rank %d of %d (n%d): cause %d\n", rank, manyRanks, rank/128, (manyRanks-1-rank)%causes)
			return ending.Termination{Cause: exit.ByError.WithStatus(1 + rank%200), Report: text, At: time.UnixMicro(int64(manyRanks - rank))}
		}
		var ask func(first, last int) failures
		ask = func(first, last int) failures {
			parts := []failures{{1, []ending.Termination{failureOf(first)}}}
			for from, to := range divide(first+1, last) {
				parts = append(parts, ask(from, to))
			}
			return mergeFailures(parts)
		}
		whole := ask(0, manyRanks-1).termination(failureOf(777))
		assert.Equal(t, 200, whole.Cause.Status(), "the last rank's")
		assert.Regexp(t, `^mpiguard: rank .*: cause 0\n(?s:.*)mpiguard: 100000 ranks have failed.*\n$`, whole.Report)
		assert.Contains(t, whole.Report, failureOf(777).Report)
		assert.Equal(t, shown, strings.Count(whole.Report, "mpiguard: rank "))
	}
	assert.Equal(t, "alone\n", failures{}.termination(ending.Termination{Report: "alone\n"}).Report, "the rank has not answered")
}
