// Command dynamics moves Lennard-Jones atoms in a periodic box. Each rank owns the atoms
// in its block of cells, and they migrate as they move. With -checkpoint, a job goes on
// from the last one's end, on any number of ranks.
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

func main() {
	side, steps := flag.Int("side", 8, "atoms along each side of the box"), flag.Int("steps", 200, "time steps")
	path := flag.String("checkpoint", "", "resume from `FILE` if it exists, and save to it every 50 steps")
	flag.Parse()
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		s, err := newSystem(world, *side)
		if err == nil && *path != "" {
			err = s.resume(*path)
		}
		for err == nil && s.steps < *steps {
			err = s.step()
			if err == nil && (s.steps%50 == 0 || s.steps == *steps) {
				err = report(s, *path)
			}
		}
		if err != nil {
			return err
		}
		return s.grid.Free()
	})
}

func report(s *system, path string) error {
	t, err := s.totals()
	if err == nil && s.grid.Comm().Rank() == 0 {
		fmt.Printf("step %d: %d atoms, energy %.6f\n", s.steps, t.atoms, t.energy)
	}
	if err != nil || path == "" {
		return err
	}
	return s.save(path)
}
