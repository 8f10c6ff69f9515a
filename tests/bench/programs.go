package main

// #include "loops.h"
import "C"

import (
	"context"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
)

func measurePrograms(world *comm.Comm) {
	structs(world)
	minLoc(world)
}

func structs(world *comm.Comm) {
	const times = 40
	type particle struct {
		id                 int
		position, velocity [3]float64
	}
	particles, bytes := make([]particle, 1000), make([]byte, 56_000)
	race(world, "structs", shortRounds, 2*times, contenders{
		"bytes": func() { ourPingPong(world, bytes, times) },
		ours:    func() { ourPingPong(world, particles, times) },
	})
}

func minLoc(world *comm.Comm) {
	const times = 1000
	race(world, "minloc", shortRounds, times, contenders{
		"C": func() { C.minloc_loop(C.int(world.Rank()), times) },
		ours: func() {
			for range times {
				_, _, err := comm.MinLoc(world, 1.5)
				must(err)
			}
		},
	})
}

// values races an 8 B ping-pong in C, as peer.py does with the like.
func values(world *comm.Comm) {
	const times = 200
	type task struct {
		ID     int
		Name   string
		Weight float64
	}
	buf, rank := make([]byte, 8), world.Rank()
	race(world, "value", shortRounds, 2*times, contenders{
		"C": func() { cPingPong(world, buf, times) },
		ours: func() {
			for range times {
				if rank == 0 {
					must(comm.SendValue(world, task{7, "seven", 0.5}, 1, 0))
				}
				got, _, err := comm.RecvValue[task](context.Background(), world, 1-rank, 0)
				must(err)
				if rank == 1 {
					must(comm.SendValue(world, got, 0, 0))
				}
			}
		},
	})
}

// longValue times one way, until the receiver has answered. The plain receive has its buffer already.
func longValue(world *comm.Comm) {
	type field struct {
		Name  string
		Cells []float64
	}
	value := field{"u", slices.Repeat([]float64{1}, 100*mib/8)}
	oneWay := func(send, receive func()) func() {
		return func() {
			[]func(){send, receive}[world.Rank()]()
			must(world.Barrier())
		}
	}
	race(world, "long value", 15, 1, contenders{
		"Send": oneWay(func() { must(comm.Send(world, value.Cells, 1, 0)) }, func() { get(comm.Recv(world, value.Cells, 0, 0)) }),
		ours: oneWay(func() { must(comm.SendValue(world, value, 1, 0)) }, func() {
			_, _, err := comm.RecvValue[field](context.Background(), world, 0, 0)
			must(err)
		}),
	})
}
