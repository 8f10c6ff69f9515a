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

// matrix is this rank's rows of a square matrix.
type matrix struct {
	comm        *comm.Comm
	size, first int
	// A column in rows is an index into vector, which holds this rank's elements and then those that arrive.
	rows   [][]entry
	vector []float64
	// The border rows need elements of other ranks, and the inner ones do not.
	inner, border []int
	// wanted lists the elements that other ranks need, in the order of outgoing.
	wanted   []int
	outgoing []float64
	exchange *comm.Batch
}

func newMatrix(c *comm.Comm, size int, row func(int) []entry) (*matrix, error) {
	each := (size + c.Size() - 1) / c.Size()
	a := &matrix{comm: c, size: size, first: min(c.Rank()*each, size)}
	for i := a.first; i < min(a.first+each, size); i++ {
		a.rows = append(a.rows, row(i))
	}
	columns := a.renumber()
	needs := make([][]int, c.Size())
	for _, column := range columns {
		needs[column/each] = append(needs[column/each], column%each)
	}
	wants, err := comm.AlltoallAlloc(c, needs)
	if err != nil {
		return nil, err
	}
	a.wanted = slices.Concat(wants...)
	a.outgoing, a.vector = make([]float64, len(a.wanted)), make([]float64, len(a.rows)+len(columns))
	receives, receiveErr := planParts(c, comm.RecvInit, a.vector[len(a.rows):], needs)
	sends, sendErr := planParts(c, comm.SendInit, a.outgoing, wants)
	a.exchange, err = comm.NewBatch(append(receives, sends...)...)
	if err != nil {
		return nil, err
	}
	return a, errors.Join(receiveErr, sendErr)
}

// renumber turns the columns into indices into vector, and returns the columns that other ranks own, in rising order.
func (a *matrix) renumber() (foreign []int) {
	isOwn := func(e entry) bool { return e.column >= a.first && e.column < a.first+len(a.rows) }
	for i, row := range a.rows {
		before := len(foreign)
		for _, e := range row {
			if !isOwn(e) {
				foreign = append(foreign, e.column)
			}
		}
		if len(foreign) == before {
			a.inner = append(a.inner, i)
		} else {
			a.border = append(a.border, i)
		}
	}
	slices.Sort(foreign)
	foreign = slices.Compact(foreign)
	for _, row := range a.rows {
		for i, e := range row {
			if isOwn(e) {
				row[i].column -= a.first
			} else {
				place, _ := slices.BinarySearch(foreign, e.column)
				row[i].column = len(a.rows) + place
			}
		}
	}
	return foreign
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
	copy(a.vector, x)
	a.multiplyRows(product, a.inner)
	if err := a.exchange.Wait(ctx); err != nil {
		return err
	}
	a.multiplyRows(product, a.border)
	return nil
}

// multiplyRows adds up each row in the order of its entries, whichever ranks have its columns.
func (a *matrix) multiplyRows(product []float64, rows []int) {
	for _, i := range rows {
		product[i] = 0
		for _, e := range a.rows[i] {
			product[i] += e.value * a.vector[e.column]
		}
	}
}
