package main

// #include "loops.h"
import "C"

import (
	"context"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
)

func measureRequests(world *comm.Comm) {
	exchange(world, 4, kib)
	exchange(world, 1, 8)
	waitAny(world)
	iallreduce(world)
	smallCollectives(world)
}

// exchange is the commonest pattern: so many Irecv, as many Isend, and WaitAll.
func exchange(world *comm.Comm, pairs, bytes int) {
	times, other, ctx := 1200/pairs, 1-world.Rank(), context.Background()
	cells, requests := make([]byte, 2*pairs*bytes), make([]*comm.Request, 2*pairs)
	race(world, fmt.Sprint("exchange ", pairs), shortRounds, times, contenders{
		"C": func() { C.exchange_loop(chars(cells), C.int(pairs), C.int(bytes), C.int(other), C.int(times)) },
		ours: func() {
			for range times {
				for i := range pairs {
					requests[i] = get(comm.Irecv(world, cells[i*bytes:][:bytes], other, i))
				}
				for i := range pairs {
					requests[pairs+i] = get(comm.Isend(world, cells[(pairs+i)*bytes:][:bytes], other, i))
				}
				must(comm.WaitAll(ctx, requests...))
			}
		},
	})
}

func waitAny(world *comm.Comm) {
	const pairs = 1000
	cells, requests, other := make([]byte, 2*pairs*8), make([]*comm.Request, 2*pairs), 1-world.Rank()
	race(world, "waitany", 21, 2*pairs, contenders{
		"C": func() { C.waitany_loop(chars(cells), pairs, C.int(other)) },
		ours: func() {
			for i := range pairs {
				requests[i] = get(comm.Irecv(world, cells[i*8:][:8], other, 0))
			}
			for i := range pairs {
				requests[pairs+i] = get(comm.Isend(world, cells[(pairs+i)*8:][:8], other, 0))
			}
			for range requests {
				_, _, err := comm.WaitAny(context.Background(), requests...)
				must(err)
			}
		},
	})
}

func iallreduce(world *comm.Comm) {
	const times = 500
	in, out, ctx := make([]float64, 1), make([]float64, 1), context.Background()
	race(world, "iallreduce", shortRounds, times, contenders{
		"C": func() { C.iallreduce_loop((*C.double)(&in[0]), (*C.double)(&out[0]), times) },
		ours: func() {
			for range times {
				get(get(comm.Iallreduce(world, in, out, comm.Sum)).Wait(ctx))
			}
		},
	})
}

func smallCollectives(world *comm.Comm) {
	const times = 1000
	out, in, counts, other := make([]byte, kib), make([]byte, kib), []int{128, 128}, 1-world.Rank()
	race(world, "alltoallv", shortRounds, times, contenders{
		"C": func() { C.alltoallv_loop(chars(out), chars(in), 128, times) },
		"cgo": func() {
			for range times {
				C.alltoallv_loop(chars(out), chars(in), 128, 1)
			}
		},
		ours: func() {
			for range times {
				must(comm.Alltoallv(world, out[:256], counts, in[:256], counts))
			}
		},
	})
	race(world, "sendrecv", shortRounds, times, contenders{
		"C": func() { C.sendrecv_loop(chars(out), chars(in), kib, C.int(other), times) },
		"cgo": func() {
			for range times {
				C.sendrecv_loop(chars(out), chars(in), kib, C.int(other), 1)
			}
		},
		ours: func() {
			for range times {
				get(comm.Sendrecv(world, out, other, 0, in, other, 0))
			}
		},
	})
	race(world, "allgather", shortRounds, times, contenders{
		"C": func() { C.allgather_loop(chars(out), chars(in), 8, times) },
		"cgo": func() {
			for range times {
				C.allgather_loop(chars(out), chars(in), 8, 1)
			}
		},
		ours: func() {
			for range times {
				must(comm.Allgather(world, out[:8], in[:16]))
			}
		},
	})
}

// extremes compares our operation for Max of floats with Sum, and with the library's own.
func extremes(world *comm.Comm, bytes int) {
	in, out, times := make([]float64, bytes/8), make([]float64, bytes/8), timesFor(bytes)
	with := func(op comm.Op) func() {
		return func() {
			for range times {
				must(comm.Allreduce(world, in, out, op))
			}
		}
	}
	race(world, fmt.Sprint("max ", bytes), shortRounds, times, contenders{
		"C":   func() { C.max_loop((*C.double)(&in[0]), (*C.double)(&out[0]), C.int(len(in)), C.int(times)) },
		"Sum": with(comm.Sum),
		ours:  with(comm.Max),
	})
}

// measureGrowth times many requests at once, and many communicators one after another.
func measureGrowth(world *comm.Comm) {
	// These come first, since a call after the requests waits for the other rank to work them off.
	for _, n := range []int{1000, 10_000} {
		emit(world, timed(func() {
			for range n {
				must(get(world.Dup()).Free())
			}
		}), "communicators %d", n)
	}
	for _, n := range []int{10_000, 100_000} {
		cells, requests, other := make([]int, n), make([]*comm.Request, n), 1-world.Rank()
		must(world.Barrier())
		emit(world, timed(func() {
			for i := range n / 2 {
				requests[i] = get(comm.Irecv(world, cells[i:i+1], other, 0))
			}
			must(world.Barrier())
			for i := n / 2; i < n; i++ {
				requests[i] = get(comm.Isend(world, cells[i:i+1], other, 0))
			}
			must(comm.WaitAll(context.Background(), requests...))
		}), "requests %d", n)
	}
}
