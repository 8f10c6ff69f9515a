package main

import (
	"context"
	"errors"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
)

type entry struct {
	column int
	value  float64
}

// matrix is this rank's rows of a square one.
type matrix struct {
	comm        *comm.Comm
	size, first int
	// A row's own entries index this rank's part of a vector, and its foreign ones incoming.
	own, foreign [][]entry
	// wanted lists the elements that other ranks need, in the order of outgoing.
	wanted             []int
	outgoing, incoming []float64
	exchange           *comm.Batch
}

func newMatrix(c *comm.Comm, size int, row func(int) []entry) (*matrix, error) {
	each := (size + c.Size() - 1) / c.Size()
	a := &matrix{comm: c, size: size, first: min(c.Rank()*each, size)}
	var columns []int
	for i := a.first; i < min(a.first+each, size); i++ {
		var own, foreign []entry
		for _, e := range row(i) {
			if e.column/each == c.Rank() {
				own = append(own, entry{e.column - a.first, e.value})
			} else {
				foreign, columns = append(foreign, e), append(columns, e.column)
			}
		}
		a.own, a.foreign = append(a.own, own), append(a.foreign, foreign)
	}
	slices.Sort(columns)
	columns = slices.Compact(columns)
	for _, foreign := range a.foreign {
		for i := range foreign {
			foreign[i].column, _ = slices.BinarySearch(columns, foreign[i].column)
		}
	}
	needs := make([][]int, c.Size())
	for _, column := range columns {
		needs[column/each] = append(needs[column/each], column%each)
	}
	wants, err := comm.AlltoallAlloc(c, needs)
	if err != nil {
		return nil, err
	}
	a.wanted = slices.Concat(wants...)
	a.outgoing, a.incoming = make([]float64, len(a.wanted)), make([]float64, len(columns))
	receives, receiveErr := planParts(c, comm.RecvInit, a.incoming, needs)
	sends, sendErr := planParts(c, comm.SendInit, a.outgoing, wants)
	if a.exchange, err = comm.NewBatch(append(receives, sends...)...); err != nil {
		return nil, err
	}
	return a, errors.Join(receiveErr, sendErr)
}

// planParts makes a request for each rank that has a part of buf.
func planParts(c *comm.Comm, plan func(*comm.Comm, []float64, int, int) (*comm.Request, error), buf []float64, parts [][]int) (requests []*comm.Request, err error) {
	for rank, part := range parts {
		if len(part) == 0 {
			continue
		}
		request, err := plan(c, buf[:len(part)], rank, 0)
		if err != nil {
			return nil, err
		}
		requests, buf = append(requests, request), buf[len(part):]
	}
	return requests, nil
}

func (a *matrix) multiply(ctx context.Context, product, x []float64) error {
	for i, at := range a.wanted {
		a.outgoing[i] = x[at]
	}
	if err := a.exchange.Start(); err != nil {
		return err
	}
	clear(product)
	accumulate(product, a.own, x)
	if err := a.exchange.Wait(ctx); err != nil {
		return err
	}
	accumulate(product, a.foreign, a.incoming)
	return nil
}

func accumulate(product []float64, rows [][]entry, x []float64) {
	for i, row := range rows {
		for _, e := range row {
			product[i] += e.value * x[e.column]
		}
	}
}
