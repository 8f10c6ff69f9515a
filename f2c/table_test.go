package f2c_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/f2c"
)

func Example() {
	var table f2c.Table[string]
	index := table.Add("mesh")
	fmt.Println(table.Remove(index))
	_, err := table.Get(index)
	fmt.Println(err)
	// Output:
	// mesh <nil>
	// index 0: its object is gone
}

func TestTableAgainstAMap(t *testing.T) {
	var table f2c.Table[int]
	model, random, next := map[f2c.Index]int{}, rand.New(rand.NewPCG(1, 1)), f2c.Index(0)
	for step := range 20_000 {
		// The table grows, and then shrinks far enough to be rebuilt.
		if step < 1000 || step%50 == 0 {
			require.Equal(t, next, table.Add(step))
			model[next] = step
			next++
		}
		index := f2c.Index(random.IntN(int(next)+4) - 2)
		want, live := model[index]
		got, err := table.Remove(index)
		switch {
		case live:
			require.True(t, err == nil && got == want)
		case index < 0 || index >= next:
			require.ErrorIs(t, err, f2c.ErrInvalid)
		default:
			require.ErrorIs(t, err, f2c.ErrStale)
		}
		delete(model, index)
		require.Equal(t, len(model), table.Len())
	}
	assert.IsIncreasing(t, table.Values())
}

func TestMemoryFollowsLiveEntries(t *testing.T) {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	var table f2c.Table[int]
	kept, before := table.Add(7), heap()
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			burst := make([]f2c.Index, 100_000)
			for round := range 50 {
				for i := range burst {
					burst[i] = table.Add(i)
					if round > 0 {
						_, _ = table.Remove(burst[i])
					}
				}
				for i := 0; round == 0 && i < len(burst); i++ {
					_, _ = table.Remove(burst[i])
				}
			}
		})
	}
	wg.Wait()
	assert.Less(t, heap(), before+64<<10)
	value, err := table.Get(kept)
	assert.True(t, value == 7 && err == nil && table.Len() == 1)
}
