package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

const spacing, cutoff, timeStep = 1.15, 2.5, 0.004

type vector [3]float64

type atom struct {
	id                        int
	position, velocity, force vector
}

// system is a box of cells that are at least a cutoff wide.
type system struct {
	grid         *grid.Grid
	length       float64
	cells, steps int
	atoms        []atom
	potential    float64
}

// newSystem puts the atoms on a lattice, with velocities that do not depend on the ranks.
func newSystem(c *comm.Comm, side int) (s *system, err error) {
	s = &system{length: spacing * float64(side)}
	s.cells = int(s.length / cutoff)
	if s.cells < 2 {
		return nil, fmt.Errorf("a side of %d atoms is shorter than twice the cutoff", side)
	}
	s.grid, err = grid.New(c, []int{s.cells, s.cells, s.cells}, []bool{true, true, true})
	if err != nil {
		return nil, err
	}
	for id := range side * side * side {
		a, random := atom{id: id}, rand.New(rand.NewPCG(uint64(id), 0))
		for axis, site := range [3]int{id / side / side, id / side % side, id % side} {
			a.position[axis], a.velocity[axis] = spacing*(float64(site)+0.5), random.NormFloat64()
		}
		if s.owner(a.position, [3]int{}) == c.Rank() {
			s.atoms = append(s.atoms, a)
		}
	}
	return s, s.computeForces()
}

// owner returns the rank of the cell that is so many steps from the one at p.
func (s *system) owner(p vector, steps [3]int) int {
	for axis := range steps {
		steps[axis] += int(math.Floor(p[axis] / s.length * float64(s.cells)))
	}
	return s.grid.Owner(steps[:]...)
}

// step moves the atoms on by one time step, by the velocity Verlet method.
func (s *system) step() error {
	s.kick()
	for i := range s.atoms {
		for axis, velocity := range s.atoms[i].velocity {
			s.atoms[i].position[axis] += timeStep * velocity
		}
	}
	err := s.migrate()
	s.kick()
	s.steps++
	return err
}

// migrate sends each atom to the rank that owns its cell, and then computes the forces.
func (s *system) migrate() error {
	leaving := make([][]atom, s.grid.Comm().Size())
	for _, a := range s.atoms {
		to := s.owner(a.position, [3]int{})
		leaving[to] = append(leaving[to], a)
	}
	arrived, err := comm.AlltoallAlloc(s.grid.Comm(), leaving)
	if err != nil {
		return err
	}
	s.atoms = slices.Concat(arrived...)
	return s.computeForces()
}

func (s *system) kick() {
	for i := range s.atoms {
		for axis, force := range s.atoms[i].force {
			s.atoms[i].velocity[axis] += timeStep / 2 * force
		}
	}
}

// nearby returns this rank's atoms, and copies of all that are in a cell next to one of its own.
func (s *system) nearby() ([]atom, error) {
	copies := make([][]atom, s.grid.Comm().Size())
	for _, a := range s.atoms {
		for n := range 27 {
			to := s.owner(a.position, [3]int{n/9 - 1, n/3%3 - 1, n%3 - 1})
			sent := copies[to]
			if len(sent) == 0 || sent[len(sent)-1].id != a.id {
				copies[to] = append(sent, a)
			}
		}
	}
	parts, err := comm.AlltoallAlloc(s.grid.Comm(), copies)
	return slices.Concat(parts...), err
}

// computeForces shifts the potential to zero at the cutoff, so that the energy has no jump there.
func (s *system) computeForces() error {
	others, err := s.nearby()
	atCutoff := 4 * (math.Pow(cutoff, -12) - math.Pow(cutoff, -6))
	s.potential = 0
	for i := range s.atoms {
		a := &s.atoms[i]
		a.force = vector{}
		for _, b := range others {
			var apart vector
			var square float64
			for axis := range apart {
				d := a.position[axis] - b.position[axis]
				apart[axis] = d - s.length*math.RoundToEven(d/s.length)
				square += apart[axis] * apart[axis]
			}
			if a.id == b.id || square >= cutoff*cutoff {
				continue
			}
			sixth := 1 / (square * square * square)
			s.potential += (4*sixth*(sixth-1) - atCutoff) / 2
			for axis := range apart {
				a.force[axis] += 24 * sixth * (2*sixth - 1) / square * apart[axis]
			}
		}
	}
	return err
}

type totals struct {
	atoms  int
	energy float64
}

func (s *system) totals() (totals, error) {
	sum := []totals{{len(s.atoms), s.potential}}
	for _, a := range s.atoms {
		for _, v := range a.velocity {
			sum[0].energy += v * v / 2
		}
	}
	err := comm.AllreduceFunc(s.grid.Comm(), sum, sum, func(a, b totals) totals { return totals{a.atoms + b.atoms, a.energy + b.energy} })
	return sum[0], err
}
