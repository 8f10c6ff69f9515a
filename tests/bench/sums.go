package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

const million = 1_000_000

var (
	termKinds = []struct {
		name string
		draw func() float64
	}{
		{"uniform terms", rand.Float64},
		{"normal terms", rand.NormFloat64},
		{"equal terms", func() float64 { return 0.1 }},
		{"terms of which half are 0", func() float64 { return max(rand.NormFloat64(), 0) }},
		{"terms over 60 decades", func() float64 { return rand.NormFloat64() * math.Pow(10, 60*rand.Float64()) }},
	}
	productLengths = []int{100, 1000, million}
)

func drawTerms(draw func() float64) []float64 {
	terms := make([]float64, million)
	for i := range terms {
		terms[i] = draw()
	}
	return terms
}

//go:noinline
func plainSum(terms []float64) (sum float64) {
	for _, term := range terms {
		sum += term
	}
	return sum
}

//go:noinline
func plainDot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func measureSums(world *comm.Comm) {
	const calls = 50 // Few of such short rounds are disturbed by another process.
	var sum comm.ExactSum
	sum.Add(0.1, -float64(world.Rank()))
	mine, all := []float64{0.1}, []float64{0}
	race(world, "exact sum", 1001, calls, contenders{
		"plain": func() {
			for range calls {
				must(comm.Allreduce(world, mine, all, comm.Sum))
			}
		},
		ours: func() {
			for range calls {
				get(sum.Allreduce(world))
			}
		},
	})
	if world.Rank() == 0 {
		measureAdding(mpi.Self())
	}
}

func measureAdding(self *comm.Comm) {
	var sum comm.ExactSum
	for _, kind := range termKinds {
		terms := drawTerms(kind.draw)
		race(self, "add "+kind.name, 51, million, contenders{"plain": func() { plainSum(terms) }, ours: func() { sum.Add(terms...) }})
	}
	a, b := drawTerms(rand.NormFloat64), drawTerms(rand.NormFloat64)
	race(self, "add singly", 11, million, contenders{ours: func() {
		for _, term := range a {
			sum.Add(term)
		}
	}})
	for _, length := range productLengths {
		race(self, fmt.Sprint("products ", length), 21, million, contenders{
			"plain": func() {
				for at := 0; at < million; at += length {
					plainDot(a[at:at+length], b[at:at+length])
				}
			},
			ours: func() {
				for at := 0; at < million; at += length {
					var fresh comm.ExactSum
					fresh.AddProducts(a[at:at+length], b[at:at+length])
				}
			},
		})
	}
}
