package exact

import (
	"flag"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

const least = math.SmallestNonzeroFloat64

var minusZero = math.Copysign(0, -1)

// total does what an Allreduce does.
func total(sums ...Sum) float64 {
	var all, one Words
	for i := range sums {
		sums[i].Store(&one)
		for j := range all {
			all[j] += one[j]
		}
	}
	return all.Round()
}

func wide(x float64) *big.Float { return new(big.Float).SetPrec(2300).SetFloat64(x) }

func byBig(terms []float64) float64 {
	if len(terms) == 0 {
		return 0
	}
	sum := wide(terms[0])
	for _, term := range terms[1:] {
		sum.Add(sum, big.NewFloat(term))
	}
	rounded, _ := sum.Float64()
	return rounded
}

func requireBits(t require.TestingT, want, got float64, about ...any) {
	require.Equal(t, fmt.Sprintf("%x %x", want, math.Float64bits(want)), fmt.Sprintf("%x %x", got, math.Float64bits(got)), about...)
}

// drawTerms favours what is hard: close exponents, both ends of the range, few bits, and cancellation.
func drawTerms(t *rapid.T) []float64 {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	centre := rapid.OneOf(rapid.IntRange(0, 2046), rapid.SampledFrom([]int{0, 1, 53, 2046})).Draw(t, "exponent")
	spread := rapid.SampledFrom([]int{0, 1, 54, 110, 2046}).Draw(t, "spread")
	keptBits := rapid.SampledFrom([]int{0, 1, 52}).Draw(t, "bits")
	signs := rapid.Uint64Range(1, 2).Draw(t, "signs")
	terms := make([]float64, rapid.SampledFrom([]int{0, 1, 2, 3, 5, manyTerms - 1, manyTerms, 1027, 9001}).Draw(t, "length"))
	for i := range terms {
		exponent := min(max(centre+random.IntN(2*spread+1)-spread, 0), 2046)
		terms[i] = math.Float64frombits(random.Uint64N(signs)<<63 | uint64(exponent)<<52 | random.Uint64N(1<<keptBits)<<(52-keptBits))
	}
	if rapid.Bool().Draw(t, "cancels") {
		for _, term := range terms[min(len(terms), 3):] {
			terms = append(terms, -term)
		}
	}
	random.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
	return terms
}

func TestAgainstBig(t *testing.T) {
	for range 5 {
		rapid.Check(t, func(t *rapid.T) {
			terms := drawTerms(t)
			sums := make([]Sum, rapid.IntRange(1, 6).Draw(t, "ranks"))
			for rest, i := terms, 0; len(rest) > 0; i++ {
				n := rapid.IntRange(len(rest)/3+1, len(rest)).Draw(t, "part")
				sums[i%len(sums)].Add(rest[:n])
				rest = rest[n:]
			}
			requireBits(t, byBig(terms), total(sums...))
		})
		_ = flag.Set("rapid.seed", flag.Lookup("rapid.seed").Value.String()+"1")
	}
}

func TestProductsAreRoundedFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := drawTerms(t)
		b, products := make([]float64, len(a)), make([]float64, len(a))
		for i := range a {
			b[i] = 1 / float64(3+i%7)
			products[i], _ = wide(0).Mul(wide(a[i]), wide(b[i])).Float64()
		}
		var s Sum
		s.AddProducts(a, b)
		requireBits(t, byBig(products), total(s))
	})
}

func TestEdges(t *testing.T) {
	const most, halfStep = math.MaxFloat64, 0x1p970
	inf, nan := math.Inf(1), math.NaN()
	for _, c := range []struct {
		want  float64
		terms []float64
	}{
		{minusZero, []float64{minusZero, minusZero}}, {0, []float64{minusZero, 0}}, {0, []float64{-1, minusZero, 1}},
		{1, []float64{1, 0x1p-53}}, {1 + 0x1p-52, []float64{1, 0x1p-53, least}}, {1 + 0x1p-51, []float64{1 + 0x1p-52, 0x1p-53}},
		{-1 - 0x1p-52, []float64{-1 - 0x1p-52, -0x1p-53, least}}, {2, []float64{2, -0x1p-53}},
		{3 * least, []float64{least, least, least}}, {0x1p-1022 - least, []float64{0x1p-1022, -least}}, {0x1p-1021, []float64{0x1p-1021, least}},
		{most, []float64{most, most, -most}}, {-least, []float64{most, most, -least, -most, -most}},
		{inf, []float64{most, halfStep}}, {most, []float64{most, halfStep, -least}}, {-inf, []float64{-most, -most}},
		{-inf, []float64{most, most, -inf}}, {inf, []float64{inf, inf, 1}}, {nan, []float64{inf, -inf}},
		{nan, []float64{1, math.Float64frombits(0xfff0000000000001), inf}}, {nan, []float64{math.Float64frombits(math.MaxUint64)}},
	} {
		// A term of -0 changes no sum, and enough of them take the others through each lane of the table.
		for _, padding := range []int{0, manyTerms, manyTerms + 1, manyTerms + 2, manyTerms + 3} {
			zeros := slices.Repeat([]float64{minusZero}, padding)
			terms := slices.Concat(zeros, c.terms, zeros)
			var added, multiplied Sum
			added.Add(terms)
			multiplied.AddProducts(terms, slices.Repeat([]float64{1}, len(terms)))
			requireBits(t, c.want, total(added), c.terms)
			requireBits(t, c.want, total(multiplied), c.terms)
		}
		each := make([]Sum, len(c.terms)+1)
		for i := range c.terms {
			each[i].Add(c.terms[i : i+1])
		}
		requireBits(t, c.want, total(each...), c.terms)
	}
	requireBits(t, 0, total(Sum{}))
}

// The state after billions of terms is made by multiplying that after one.
func TestNoLimbOverflows(t *testing.T) {
	const ranks = 1<<31 - 1
	for _, term := range []float64{0x1p53 - 1, 1 - 0x1p53, math.MaxFloat64, -math.MaxFloat64, 0x1p-1021 - least} {
		var one, s Sum
		one.Add([]float64{term})
		count := 0.0
		for range 20 {
			skipped := carryEvery - 1 - s.uncarried
			for i := range s.limbs {
				s.limbs[i] += skipped * one.limbs[i]
			}
			s.uncarried += skipped
			s.Add([]float64{term, term})
			require.Less(t, s.uncarried, int64(2))
			count += float64(skipped + 2)
		}
		var w Words
		s.Store(&w)
		for i := range w {
			w[i] *= ranks
		}
		product := wide(term)
		want, _ := product.Mul(product, wide(count)).Mul(product, wide(ranks)).Float64()
		requireBits(t, want, w.Round())
	}
}

func TestANewSumAllocatesNothing(t *testing.T) {
	terms := []float64{1, 2, 3}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		var s Sum
		s.Add(terms)
		s.AddProducts(terms, terms)
	}))
}
