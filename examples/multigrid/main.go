// Command multigrid solves Poisson's equation on the unit square by V-cycles on nested grids. With -checkpoint,
// a job goes on from the last one's end. The result has the same bits on any number of ranks, restarted or not.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

func main() {
	levels := flag.Int("levels", 8, "nested grids; the finest has 2^levels-1 points along each side")
	cycles := flag.Int("cycles", 10, "V-cycles")
	path := flag.String("checkpoint", "", "resume from `FILE` if it exists, and save to it after every cycle")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		finest, err := newProblem(world, *levels)
		if err != nil {
			return err
		}
		err = solve(ctx, finest, *cycles, *path, func(cycle int, residual float64) {
			if world.Rank() == 0 {
				fmt.Printf("after cycle %d, the residual is %v\n", cycle, residual)
			}
		})
		if err != nil {
			return err
		}
		distance, err := distanceFromKnown(finest)
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("the error is %v\n", distance)
		}
		return finest.free()
	})
}

// known is the solution, which is zero on the square's edges.
func known(x, y float64) float64 { return x * (1 - x) * math.Exp(x) * math.Sin(math.Pi*y) }

// source is the negative of known's Laplacian.
func source(x, y float64) float64 {
	return x*(x+3)*math.Exp(x)*math.Sin(math.Pi*y) + math.Pi*math.Pi*known(x, y)
}

// newProblem returns the finest level, with a first guess of zero.
func newProblem(c *comm.Comm, levels int) (*level, error) {
	if levels < 1 || levels > 30 {
		return nil, fmt.Errorf("-levels is %d, and must be 1 to 30", levels)
	}
	l, err := newLevel(c, 1<<levels-1, grid.Config{})
	if err != nil {
		return nil, err
	}
	for i := l.top; i < l.bottom; i++ {
		b := l.b.Row(i)
		for k := 1; k <= l.columns; k++ {
			b[k] = l.h * l.h * source(l.point(i, k))
		}
	}
	return l, nil
}

// solve goes on until so many cycles are done, those of the checkpoint included.
func solve(ctx context.Context, l *level, cycles int, path string, report func(cycle int, residual float64)) error {
	done := 0
	// Each cycle makes the coarser levels' values anew, so they need no saving.
	state := []checkpoint.Item{checkpoint.Value("cycles", &done), l.u.Item("u")}
	if path != "" {
		err := checkpoint.Load(l.grid.Comm(), path, state...)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for done < cycles {
		if err := l.cycle(ctx); err != nil {
			return err
		}
		done++
		if err := l.findResidual(ctx); err != nil {
			return err
		}
		residual, err := l.norm(l.r)
		if err != nil {
			return err
		}
		report(done, residual/(l.h*l.h))
		if path != "" {
			if err := checkpoint.Save(l.grid.Comm(), path, state...); err != nil {
				return err
			}
		}
	}
	return nil
}

// distanceFromKnown returns the norm of the error, for which it overwrites the residual.
func distanceFromKnown(l *level) (float64, error) {
	for i := l.top; i < l.bottom; i++ {
		u, difference := l.u.Row(i), l.r.Row(i)
		for k := 1; k <= l.columns; k++ {
			difference[k] = u[k] - known(l.point(i, k))
		}
	}
	return l.norm(l.r)
}
