package main

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
)

// diffusion is the time step over the square of the spacing. Up to 1/4 is stable.
const diffusion = 0.2

const upward, downward = 1, 2

// plate is this rank's rows of a square whose edges are held at zero.
type plate struct {
	comm              *comm.Comm
	size, first, rows int
	now, next         layer
}

// layer is the rows at one time, between a row from each neighbour.
type layer struct {
	cells []float64
	halo  *comm.Batch
}

// rowsOf gives the first ranks one row more. With more ranks than rows, the last have none.
func rowsOf(rank, ranks, size int) (first, rows int) {
	start := func(rank int) int { return rank*(size/ranks) + min(rank, size%ranks) }
	return start(rank), start(rank+1) - start(rank)
}

func newPlate(c *comm.Comm, size int) (p *plate, err error) {
	p = &plate{comm: c, size: size}
	p.first, p.rows = rowsOf(c.Rank(), c.Size(), size)
	for _, l := range []*layer{&p.now, &p.next} {
		l.cells = make([]float64, (p.rows+2)*size)
		l.halo, err = p.planHalo(l.cells)
		if err != nil {
			return nil, err
		}
	}
	wave := func(number, index int) float64 {
		return math.Sin(math.Pi * float64(number*(index+1)) / float64(size+1))
	}
	for i := range p.rows {
		for j := range size {
			p.grid()[i*size+j] = wave(1, p.first+i)*wave(1, j) + wave(5, p.first+i)*wave(4, j)/2
		}
	}
	return p, nil
}

func (p *plate) row(cells []float64, i int) []float64 { return cells[i*p.size : (i+1)*p.size] }

// grid returns the rank's own cells.
func (p *plate) grid() []float64 { return p.now.cells[p.size : (p.rows+1)*p.size] }

func (p *plate) planHalo(cells []float64) (*comm.Batch, error) {
	above, below := p.comm.Rank()-1, p.comm.Rank()+1
	if p.first == 0 {
		above = comm.ProcNull
	}
	if p.first+p.rows == p.size {
		below = comm.ProcNull
	}
	if p.rows == 0 {
		return comm.NewBatch()
	}
	var requests [4]*comm.Request
	var errs [4]error
	requests[0], errs[0] = comm.RecvInit(p.comm, p.row(cells, 0), above, downward)
	requests[1], errs[1] = comm.RecvInit(p.comm, p.row(cells, p.rows+1), below, upward)
	requests[2], errs[2] = comm.SendInit(p.comm, p.row(cells, 1), above, upward)
	requests[3], errs[3] = comm.SendInit(p.comm, p.row(cells, p.rows), below, downward)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return comm.NewBatch(requests[:]...)
}

func (p *plate) free() error { return errors.Join(p.now.halo.Free(), p.next.halo.Free()) }

func (p *plate) step(ctx context.Context) error {
	if err := p.now.halo.Run(ctx); err != nil {
		return err
	}
	for i := 1; i <= p.rows; i++ {
		above, here, below := p.row(p.now.cells, i-1), p.row(p.now.cells, i), p.row(p.now.cells, i+1)
		next, left := p.row(p.next.cells, i), 0.0
		for j, centre := range here {
			right := 0.0
			if j+1 < len(here) {
				right = here[j+1]
			}
			next[j], left = centre+diffusion*(above[j]+below[j]+left+right-4*centre), centre
		}
	}
	p.now, p.next = p.next, p.now
	return nil
}

func (p *plate) hottest() (float64, error) {
	peak := []float64{0}
	if p.rows > 0 {
		peak[0] = slices.Max(p.grid())
	}
	err := comm.Allreduce(p.comm, peak, peak, comm.Max)
	return peak[0], err
}

// checksum adds up a hash of each row and its number, so the ranks' shares do not matter.
func (p *plate) checksum() (uint64, error) {
	sum := []uint64{0}
	for i := range p.rows {
		hash := fnv.New64a()
		if err := errors.Join(
			binary.Write(hash, binary.LittleEndian, int64(p.first+i)),
			binary.Write(hash, binary.LittleEndian, p.row(p.grid(), i)),
		); err != nil {
			return 0, err
		}
		sum[0] += hash.Sum64()
	}
	err := comm.Allreduce(p.comm, sum, sum, comm.Sum)
	return sum[0], err
}
