// Command gradients solves a sparse system by conjugate gradients. Each rank has some
// rows, and multiplies those that need no other rank while the rest of the vector is on its way.
// The result has the same bits on any number of ranks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

func main() {
	side := flag.Int("side", 100, "points along each side of the square")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		_, worst, steps, err := solveKnown(ctx, world, *side)
		if err == nil && world.Rank() == 0 {
			fmt.Printf("after %d steps, the largest error is %v\n", steps, worst)
		}
		return err
	})
}

// laplacian gives a row of the five-point matrix on a square.
func laplacian(side int) func(row int) []entry {
	return func(row int) []entry {
		entries := []entry{{row, 4}}
		for _, step := range [][2]int{{-1, 0}, {1, 0}, {0, -1}, {0, 1}} {
			i, j := row/side+step[0], row%side+step[1]
			if min(i, j) >= 0 && max(i, j) < side {
				entries = append(entries, entry{i*side + j, -1})
			}
		}
		return entries
	}
}

// solveKnown makes up a solution, and returns this rank's part of what the solver finds, and how far off that is.
func solveKnown(ctx context.Context, c *comm.Comm, side int) (x []float64, worst float64, steps int, err error) {
	a, err := newMatrix(c, side*side, laplacian(side))
	if err != nil {
		return nil, 0, 0, err
	}
	defer func() { err = errors.Join(err, a.exchange.Free()) }()
	known, b := make([]float64, len(a.rows)), make([]float64, len(a.rows))
	for i := range known {
		known[i] = math.Sin(float64(a.first + i))
	}
	if err := a.multiply(ctx, b, known); err != nil {
		return nil, 0, 0, err
	}
	x, steps, err = solve(ctx, a, b, 1e-10)
	if err != nil {
		return nil, 0, steps, err
	}
	for i := range x {
		worst = max(worst, math.Abs(x[i]-known[i]))
	}
	worst, _, err = comm.MaxLoc(c, worst)
	return x, worst, steps, err
}

// dot is exact, since a plain sum would round differently for each way of dividing the rows.
func dot(c *comm.Comm, u, v []float64) (float64, error) {
	var sum comm.ExactSum
	sum.AddProducts(u, v)
	return sum.Allreduce(c)
}

func solve(ctx context.Context, a *matrix, b []float64, tolerance float64) (x []float64, steps int, err error) {
	x, residual := make([]float64, len(b)), append([]float64(nil), b...)
	direction, image := make([]float64, len(b)), make([]float64, len(b))
	for previous := 1.0; steps <= 10*a.size; steps++ {
		square, err := dot(a.comm, residual, residual)
		if err != nil || square <= tolerance*tolerance {
			return x, steps, err
		}
		for i := range direction {
			direction[i] = residual[i] + square/previous*direction[i]
		}
		if err := a.multiply(ctx, image, direction); err != nil {
			return nil, steps, err
		}
		curvature, err := dot(a.comm, direction, image)
		if err != nil {
			return nil, steps, err
		}
		for i := range x {
			x[i] += square / curvature * direction[i]
			residual[i] -= square / curvature * image[i]
		}
		previous = square
	}
	return nil, steps, errors.New("the solver does not converge")
}
