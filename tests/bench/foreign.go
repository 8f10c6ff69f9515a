package main

// void wrapped_loop(int work, int times);
// void direct_loop(int work, int times);
import "C"

import "github.com/mpiguard/mpiguard/comm"

// foreignWork has the order of foreign_loop.h.
var foreignWork = []struct {
	name  string
	calls int
}{{"Send", 1}, {"Allreduce", 1}, {"Irecv, Isend, Waitall", 3}}

func measureForeign(world *comm.Comm) {
	const times = 1000
	for i, work := range foreignWork {
		race(world, "foreign "+work.name, shortRounds, times*work.calls, contenders{
			"C":  func() { C.direct_loop(C.int(i), times) },
			ours: func() { C.wrapped_loop(C.int(i), times) },
		})
	}
}
