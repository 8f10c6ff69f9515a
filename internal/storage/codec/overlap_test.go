package codec

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMemoryStaysSharedThroughConversions(t *testing.T) {
	type (
		celsius float64
		vector  [3]float64
		table   map[int]int
		state   struct {
			X       []float64
			Atoms   []*[3]float64
			Beyond  *vector
			Degrees *celsius
			Named   table
			Plain   map[int]int
			Shifted [2]*[3]float64
			Last    *float64
		}
	)
	x, y, m := []float64{0, 1, 2, 3, 4, 5, 6, 7}, []float64{0, 1, 2, 3}, map[int]int{}
	got := travels(t, state{
		x[:6], []*[3]float64{(*[3]float64)(x), (*[3]float64)(x[3:])}, (*vector)(x[5:]), (*celsius)(&x[1]), m, m,
		[2]*[3]float64{(*[3]float64)(y), (*[3]float64)(y[1:])}, &y[3],
	})
	assert.Same(t, &got.X[3], &got.Atoms[1][0])
	assert.Same(t, &got.X[5], &got.Beyond[0])
	assert.Same(t, &got.X[1], (*float64)(got.Degrees))
	assert.Same(t, &got.Shifted[1][2], got.Last)
	got.Named[1] = 2
	assert.Equal(t, 2, got.Plain[1])
}

func TestAViewKeepsItsCapacity(t *testing.T) {
	type arena struct {
		Bins  [][]int
		Cells []int
	}
	cells := make([]int, 12)
	got := travels(t, arena{[][]int{cells[0:0:2], cells[2:3:4], cells[2:3:3], cells[6:7], {}, make([]int, 0, 5)}, cells[:8]})
	var capacities []int
	for i, bin := range got.Bins {
		capacities, got.Bins[i] = append(capacities, cap(bin)), append(bin, 1+i)
	}
	assert.Equal(t, []int{2, 2, 1, 2, 0, 0}, capacities)
	assert.Equal(t, []int{1, 0, 0, 2, 0, 0, 0, 4}, got.Cells)
}
