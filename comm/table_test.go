package comm_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// trial is one call of a row, with what its description says that each rank gives and gets.
type trial struct {
	comm.Row
	size, root, scale int
}

// count is the length of what goes from one rank to another.
func (t trial) count(from, to int) int {
	switch {
	case !t.HasRecv():
		return 0
	case !t.Counted():
		return 2 * t.scale
	case !t.SendsToEach():
		return from * t.scale
	case !t.GetsFromEach():
		return to * t.scale
	}
	return (from + to) * t.scale
}

func (t trial) block(from, to int) []int {
	block := make([]int, t.count(from, to))
	if !t.SendsToEach() {
		to = 0
	}
	for i := range block {
		block[i] = 1000*from + 100*to + i + 1
	}
	return block
}

func (t trial) sent(rank int) (send, counts []int) {
	if !t.SendsToEach() {
		return t.block(rank, 0), nil
	}
	for to := range t.size {
		send, counts = append(send, t.block(rank, to)...), append(counts, t.count(rank, to))
	}
	return send, counts
}

func (t trial) expected(rank int) (want, counts []int) {
	name := strings.ToLower(t.Name())
	switch {
	case t.Reduces():
		ranks := t.size
		if strings.Contains(name, "exscan") {
			ranks = rank
		} else if strings.Contains(name, "scan") {
			ranks = rank + 1
		}
		want = make([]int, t.count(0, rank))
		for from := range ranks {
			for i, value := range t.block(from, rank) {
				want[i] += value
			}
		}
	case t.GetsFromEach():
		for from := range t.size {
			want, counts = append(want, t.block(from, rank)...), append(counts, t.count(from, rank))
		}
	default:
		want = t.block(t.root, rank)
	}
	return want, counts
}

// inPlace lays the two buffers over each other.
func inPlace[T any](t trial, rank int, send, recv []T, sendCounts, recvCounts []int) (_, _ []T) {
	offset := func(counts []int) (sum int) {
		for _, count := range counts[:rank] {
			sum += count
		}
		return sum
	}
	switch {
	case t.InPlaceAtStart():
		return send, send[:len(recv)]
	case t.SendsToEach() == t.GetsFromEach():
		return send, send
	case t.SendsToEach():
		return send, send[offset(sendCounts):][:len(recv)]
	}
	own := recv[offset(recvCounts):][:len(send)]
	copy(own, send)
	return own, recv
}

func convert[T any](numbers []int, element func(int) T) []T {
	elements := make([]T, len(numbers))
	for i, n := range numbers {
		elements[i] = element(n)
	}
	return elements
}

func checkRow[T comparable](t *testing.T, c *comm.Comm, trial trial, sharing bool, element func(int) T) {
	rank, op := c.Rank(), comm.Op(0)
	if trial.Reduces() {
		op = comm.Sum
	}
	numbers, sendCounts := trial.sent(rank)
	wanted, recvCounts := trial.expected(rank)
	send, want := convert(numbers, element), convert(wanted, element)
	recv := convert(slices.Repeat([]int{-1}, len(want)), element)
	switch {
	case !trial.HasSend() && rank == trial.root:
		send, recv = nil, send
	case !trial.HasSend(), trial.OnlyRootSends() && rank != trial.root:
		send = nil
	case trial.OnlyRootGets() && rank != trial.root:
		recv, want = nil, nil
	case sharing:
		send, recv = inPlace(trial, rank, send, recv, sendCounts, recvCounts)
	}
	what := fmt.Sprintf("%s of %T, root %d, scale %d, in place %v", trial.Name(), want, trial.root, trial.scale, sharing)
	require.NoError(t, comm.CallRow(c, trial.Row, send, sendCounts, recv, recvCounts, op, trial.root), what)
	require.True(t, slices.Equal(want, recv), what)
}

type padded struct {
	flag  bool
	value int
	tail  [3]int16
}

func checkTable(t *testing.T, c *comm.Comm) {
	require.NoError(t, c.SetErrhandler(errhandler.Return))
	for _, row := range comm.Rows() {
		trial := trial{Row: row, size: c.Size()}
		if row.Rooted() {
			trial.root = c.Size() - 1
		}
		for _, trial.scale = range []int{0, 1, 700} {
			checkRow(t, c, trial, trial.scale == 700, func(n int) int { return n })
		}
		trial.scale = 1
		if !row.Reduces() {
			checkRow(t, c, trial, true, func(n int) padded { return padded{n%2 == 0, n, [3]int16{2: int16(n)}} })
		}

		one, many := make([]int, 1), make([]int, 2*c.Size()+1)
		if row.HasSend() {
			counts := slices.Repeat([]int{1}, c.Size())
			assert.ErrorIs(t, comm.CallRow(c, row, one, counts, many, counts, comm.Sum, c.Rank()), errhandler.ErrCount, row.Name())
		}
		assert.ErrorIs(t, comm.CallRow(c, row, one, nil, one, nil, comm.Sum, c.Size()), errhandler.ErrRoot, row.Name())
		assert.ErrorIs(t, comm.CallRow(c, row, []string{""}, nil, []string{""}, nil, comm.Sum, 0), errhandler.ErrType, row.Name())
		if row.Reduces() {
			assert.ErrorIs(t, comm.CallRow(c, row, one, nil, one, nil, comm.Replace, 0), errhandler.ErrOp, row.Name())
		}
	}
}

func TestEveryRow(t *testing.T) {
	for _, job := range []struct {
		ranks int
		check string
	}{{1, "on"}, {2, "on"}, {3, "off"}} {
		t.Run(fmt.Sprint(job.ranks), func(t *testing.T) {
			t.Setenv("MPIGUARD_CHECK", job.check)
			mpitest.Run(t, job.ranks, checkTable)
		})
	}
}
