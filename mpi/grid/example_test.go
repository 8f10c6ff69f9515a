package grid_test

import (
	"context"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

// Heat spreads around a ring of 1,000 cells.
func Example() {
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		// Under the default handler, a call that fails does not return.
		g, _ := grid.New(world, []int{1000}, []bool{true})
		now, _ := grid.NewField[float64](g, grid.Stencil{Width: 1})
		next := make([]float64, len(now.Data))
		if g.Owner(0) == world.Rank() {
			*now.At(0) = 1
		}
		for range 100 {
			if err := now.Exchange(ctx); err != nil {
				return err
			}
			for i := 1; i < len(next)-1; i++ {
				next[i] = (now.Data[i-1] + 2*now.Data[i] + now.Data[i+1]) / 4
			}
			now.Data, next = next, now.Data
		}
		if g.Owner(0) == world.Rank() {
			fmt.Printf("%.4f is left in cell 0\n", *now.At(0))
		}
		return g.Free()
	})
	// Output: 0.0563 is left in cell 0
}
