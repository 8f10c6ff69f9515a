package campaign

import (
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// These steps use what is built on the plain calls.

func (t turn) values() error {
	mine := t.dataOf(t.rank())
	switch t.variant / 8 % 4 {
	case 3:
		return t.valuesInARing()
	case 0:
		err := comm.BcastValue(t.c, &mine, t.root())
		return t.expect(err, mine, t.dataOf(t.root()))
	case 1:
		all, err := comm.AllgatherValue(t.c, mine)
		if err != nil {
			return err
		}
		return t.expect(nil, all[t.root()], t.dataOf(t.root()))
	}
	for from := range t.c.Size() {
		var err error
		if from == t.root() {
			continue
		} else if t.rank() == from {
			err = comm.SendValue(t.c, mine, t.root(), t.id)
		} else if t.rank() == t.root() {
			mine, _, err = comm.RecvValue[[]int](t.ctx, t.c, from, t.id)
			err = t.expect(err, mine, t.dataOf(from))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t turn) valuesInARing() error {
	mine := t.dataOf(t.rank())
	send, err := comm.IsendValue(t.c, mine, t.next(), t.id)
	if err != nil {
		return err
	}
	clear(mine)
	got, _, err := comm.RecvValue[[]int](t.ctx, t.c, t.previous(), t.id)
	if err == nil {
		_, err = send.Wait(t.ctx)
	}
	return t.expect(err, got, t.dataOf(t.previous()))
}

// exactSum hides small terms behind large ones, which cancel only between ranks.
func (t turn) exactSum() error {
	var sum comm.ExactSum
	sum.Add(1e200*float64(t.rank()), -1e200*float64(t.next()))
	sum.AddProducts(slices.Repeat([]float64{0.5}, t.length), slices.Repeat([]float64{2}, t.length))
	total, err := sum.Allreduce(t.c)
	return t.expect(err, []int{int(total)}, []int{t.length * t.c.Size()})
}

func (t turn) composed() error {
	mine := t.dataOf(t.rank())
	switch t.variant / 8 % 4 {
	case 3:
		return t.exactSum()
	case 0:
		return t.expect(comm.AllreduceFunc(t.c, mine, mine, func(a, b int) int { return a + b }), mine, t.sumUpTo(t.c.Size()))
	case 1:
		_, holder, err := comm.MaxLoc(t.c, t.next())
		return t.expect(err, []int{holder}, []int{max(t.c.Size()-2, 0)})
	}
	parts := make([][]int, t.c.Size())
	parts[t.next()] = mine
	parts, err := comm.AlltoallAlloc(t.c, parts)
	return t.expect(err, slices.Concat(parts...), t.dataOf(t.previous()))
}

func (t turn) persistent() (err error) {
	sum := t.room()
	request, err := comm.AllreduceInit(t.c, t.dataOf(t.rank()), sum, comm.Sum)
	if err != nil {
		return err
	}
	defer t.cleanUp(&err, request.Free)
	wait := func() error { return harness.Second(request.Wait(t.ctx)) }
	return t.expect(inOrder(request.Start, wait, request.Start, t.performInner, wait), sum, t.sumUpTo(t.c.Size()))
}
