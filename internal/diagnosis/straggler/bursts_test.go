package straggler

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withExtra runs a job whose ranks have so many steps' worth of extra work in a step.
func withExtra(pattern string, size int, extra func(rank, step int) int) []Finding {
	return newJob(size, 1, time.Second, 0.05, func(rank, step int) float64 { return float64(1 + extra(rank, step)) }).run(patterns[pattern])
}

func onlyIf(applies bool, extra int) int {
	if applies {
		return extra
	}
	return 0
}

func TestRegularOutput(t *testing.T) {
	for _, name := range []string{"collective", "halo"} {
		for _, size := range []int{2, 3, 4, 12} {
			for _, every := range []int{4, 10, 25, 50, 100} {
				found := withExtra(name, size, func(rank, step int) int { return onlyIf(rank == 0 && step%every == every-1, every/2) })
				which := fmt.Sprint(name, " of ", size, ", every ", every)
				assert.Equal(t, []int{0}, blamed(found), which)
				var cost time.Duration
				for _, f := range found {
					cost += f.Busy - f.Usual
				}
				assert.InDelta(t, steps/2, cost.Seconds(), (1-explained)*steps/2, which)
				if every == 25 {
					assert.True(t, len(found) == 1 && found[0].InBursts, which)
				}
			}
		}
	}
}

func TestInputAndOutput(t *testing.T) {
	for _, size := range []int{3, 4, 12} {
		for _, writer := range []int{1, 2} {
			found := withExtra("collective", size, func(rank, step int) int {
				return onlyIf(rank == 1 && step == 0 || rank == writer && step == steps-1, 50)
			})
			assert.Len(t, found, 2, "%d ranks, of which %d writes", size, writer)
			assert.Equal(t, []int{1, 2}[:writer], blamed(found), "%d ranks", size)
		}
	}
}

func TestBalancedStretchPartsEpisodes(t *testing.T) {
	for _, name := range []string{"collective", "halo"} {
		for _, gap := range []int{70, 130} {
			found := withExtra(name, 4, func(rank, step int) int { return onlyIf(rank == 1 && (step < 40 || step >= 40+gap), 1) })
			require.Len(t, found, 2, name)
			assert.Equal(t, []int{1}, blamed(found), name)
			assert.InDelta(t, 80, min(found[0].Until, found[1].Until).Seconds(), 8, name)
			assert.InDelta(t, 80+gap, max(found[0].Since, found[1].Since).Seconds(), 8, name)
		}
	}
}

func TestShortTurnsGetNoBlame(t *testing.T) {
	for _, name := range []string{"collective", "halo"} {
		for _, size := range []int{2, 4, 10} {
			for _, turn := range []int{1, 2} {
				assert.Empty(t, withExtra(name, size, func(rank, step int) int { return onlyIf(step/turn%size == rank, 1) }), "%s of %d, turns of %d", name, size, turn)
			}
		}
	}
}
