package codec

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEqualValuesAreTheSame(t *testing.T) {
	type state struct {
		Votes tally
		ByKey map[*Circle]float64
		A, B  *int
	}
	stateOf := func(last float64, a, b *int) []byte {
		s := state{tally{counts: map[string]int{}}, map[*Circle]float64{{}: last, {}: math.NaN(), {}: 1}, a, b}
		for i := range 50 {
			s.Votes.counts[fmt.Sprint(i)] = i
		}
		return encoded(t, s)
	}
	shared := new(1)
	for range 20 {
		for last, want := range map[float64]bool{5: true, 1: false, 0: false} {
			same, err := Same[state](stateOf(5, shared, shared), stateOf(last, new(1), new(1)))
			require.NoError(t, err)
			require.Equal(t, want, same)
		}
	}
	same, err := Same[float64](encoded(t, 0.0), encoded(t, math.Copysign(0, -1)))
	require.NoError(t, err)
	assert.False(t, same)
}

type site struct {
	Spin  int
	Bonds map[*site]float64
}

// lattice is a ring in which every site looks alike. The first also has a bond to the given one.
func lattice(sites, bondTo int) []*site {
	ring := make([]*site, sites)
	for i := range ring {
		ring[i] = &site{1, map[*site]float64{}}
	}
	for i, s := range ring {
		for _, step := range []int{1, 20, sites - 20, sites - 1} {
			s.Bonds[ring[(i+step)%sites]] = 1
		}
	}
	ring[0].Bonds[ring[bondTo]] = 1
	return ring
}

func TestGraphsAreComparedByTheirWiring(t *testing.T) {
	for bondTo, want := range map[int]bool{5: true, 6: false} {
		same, err := Same[[]*site](encoded(t, lattice(400, 5)), encoded(t, lattice(400, bondTo)))
		require.NoError(t, err)
		assert.Equal(t, want, same)
	}
	for spin, want := range map[int]bool{1: true, -1: false} {
		ring := lattice(400, 5)
		ring[1].Spin = spin
		same, err := Same[*site](encoded(t, lattice(400, 5)[0]), encoded(t, ring[0]))
		require.NoError(t, err)
		assert.Equal(t, want, same, "reached only through keys")
	}
	assert.True(t, MayVary(new(lattice(400, 5))))
	assert.False(t, MayVary(&map[string]time.Time{"a": time.Now(), "b": {}}))
}
