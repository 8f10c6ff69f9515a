//go:build petsc

// Command poisson has PETSc solve -Δu = f on the unit square, with u = 0 on the edge, and
// compares the result with the known answer. Build it with -tags petsc, on PETSc's MPI.
package main

import (
	"context"
	"fmt"
	"math"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

func main() {
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		const n = 200
		if err := startPETSc(); err != nil {
			return err
		}
		worst, err := largestError(world, n)
		if err == nil && world.Rank() == 0 {
			fmt.Printf("%d x %d points on %d ranks: the largest error is %.1e\n", n, n, world.Size(), worst)
		}
		return err
	})
}

// The five-point stencil is exact for this answer, so only the solver's own error remains.
func answer(x, y float64) float64 { return x * (1 - x) * y * (1 - y) }

func source(x, y float64) float64 { return 2*x*(1-x) + 2*y*(1-y) }

// largestError solves on n by n inner points, of which each rank has a range.
func largestError(c *comm.Comm, n int) (float64, error) {
	first, end := n*n*c.Rank()/c.Size(), n*n*(c.Rank()+1)/c.Size()
	h := 1 / float64(n+1)
	point := func(i int) (x, y float64) { return float64((first+i)%n+1) * h, float64((first+i)/n+1) * h }

	f := make([]float64, end-first)
	for i := range f {
		f[i] = h * h * source(point(i))
	}
	u, err := solve(c, n, f)
	if err != nil {
		return 0, err
	}
	worst := []float64{0}
	for i := range u {
		worst[0] = max(worst[0], math.Abs(u[i]-answer(point(i))))
	}
	err = comm.Allreduce(c, worst, worst, comm.Max)
	return worst[0], err
}
