package calls

import (
	"context"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// hardTerms returns terms of many sizes whose larger half cancels, and their sum by math/big.
func hardTerms(seed uint64) (terms []float64, sum float64) {
	random, wide := rand.New(rand.NewPCG(seed, 0)), new(big.Float).SetPrec(2200)
	for range 1000 {
		large, small := math.Ldexp(random.Float64(), random.IntN(1024)), math.Ldexp(random.NormFloat64(), random.IntN(60)-110*int(seed))
		terms = append(terms, large, small, -large)
		wide.Add(wide, big.NewFloat(small))
	}
	random.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
	sum, _ = wide.Float64()
	return terms, sum
}

func sumOfShare(c *comm.Comm, terms ...float64) (float64, error) {
	var sum comm.ExactSum
	sum.Add(terms[len(terms)*c.Rank()/c.Size() : len(terms)*(c.Rank()+1)/c.Size()]...)
	return sum.Allreduce(c)
}

func checkExactSums(t *testing.T, world *comm.Comm) {
	for _, seed := range []uint64{0, 3, 10} { // The last sum is subnormal.
		terms, want := hardTerms(seed)
		assert.Equal(t, want, harness.Get(sumOfShare(world, terms...)))
	}
	inf, minusZero := math.Inf(1), math.Copysign(0, -1)
	for _, c := range [][]float64{{0}, {minusZero, minusZero}, {0, minusZero, 0}, {inf, 1, inf}, {math.NaN(), inf, -inf}, {1e308, 1e308, 1e308, -1e308}} {
		assert.Equal(t, math.Float64bits(c[0]), math.Float64bits(harness.Get(sumOfShare(world, c[1:]...))), "the sum of %v", c[1:])
	}

	var sum comm.ExactSum
	sum.Add(1)
	copied, ranks := sum, float64(world.Size())
	assert.Equal(t, ranks, harness.Get(sum.Allreduce(world)))
	sum.AddProducts([]float64{1 + 0x1p-30, -1}, []float64{1 - 0x1p-30, 2})
	assert.Zero(t, harness.Get(sum.Allreduce(world)), "the first product is rounded to 1")
	assert.Equal(t, ranks, harness.Get(copied.Allreduce(world)))
	assert.Equal(t, 1.0, harness.Get(copied.Allreduce(mpi.Self())))
	assert.PanicsWithValue(t, "ExactSum.AddProducts: a has 1 elements and b has 2", func() { sum.AddProducts([]float64{1}, []float64{1, 2}) })
}

func checkWorldRanks(t *testing.T, world *comm.Comm) {
	var want []int
	for rank := world.Size() - 1; rank >= 0; rank-- {
		if rank%2 == world.Rank()%2 {
			want = append(want, rank)
		}
	}
	part := harness.Get(world.Split(world.Rank()%2, -world.Rank()))
	clear(part.WorldRanks())
	assert.Equal(t, want, part.WorldRanks())
	require.NoError(t, part.Free())
	assert.Equal(t, want, part.WorldRanks())
	assert.Equal(t, []int{world.Rank()}, mpi.Self().WorldRanks())
}

func TestExactSumsAndWorldRanks(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, world *comm.Comm) {
		checkExactSums(t, world)
		checkWorldRanks(t, world)
	})
}

func TestAShrinkKeepsAnExactSum(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	mpitest.Config{ULFM: true, Inject: "rank=1 call=ExactSum.Allreduce nth=2 do=kill"}.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		terms, want := hardTerms(1)
		var members []int
		require.NoError(t, ulfm.Run(context.Background(), world, func(_ context.Context, c *comm.Comm) error {
			members = c.WorldRanks()
			for range 3 {
				got, err := sumOfShare(c, terms...)
				if err != nil {
					return err
				}
				assert.Equal(t, want, got)
			}
			return nil
		}))
		assert.Equal(t, []int{0, 2, 3}, members)
	})
}

func TestCheckFindsAnExactSumAgainstAPlainOne(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "on")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		c := harness.Get(world.Dup())
		var err error
		if c.Rank() == 0 {
			_, err = sumOfShare(c, 1)
		} else {
			err = comm.Allreduce(c, []float64{1}, []float64{0}, comm.Sum)
		}
		assert.ErrorIs(t, err, errhandler.ErrNotSame)
		assert.ErrorContains(t, err, "ExactSum.Allreduce on rank 0")
		require.NoError(t, c.Free())
	})
}
