package main

// #cgo mpiabi CFLAGS: -DMPI_ABI
// #include "loops.h"
import "C"

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/win"
)

const kib, mib = 1 << 10, 1 << 20

func chars(buf []byte) *C.char { return (*C.char)(unsafe.Pointer(&buf[0])) }

// shortRounds is the number of rounds in a race of short calls. Each lasts about a millisecond.
const shortRounds = 101

func timesFor(bytes int) int { return max(4*mib/(bytes+4*kib), 2) }

// measureCalls is a tool for tuning. Its C loops run in our process and under our settings, so they show only what the Go side adds.
func measureCalls(world *comm.Comm) {
	pingPong(world, 8)
	pingPong(world, kib)
	allreduce(world, 8)
	persistentBatch(world)
	extremes(world, 8)
	extremes(world, mib)
	put(world)
	collectiveWrite(world)
}

func cPingPong(world *comm.Comm, buf []byte, times int) {
	C.pingpong_loop(chars(buf), C.int(len(buf)), C.int(world.Rank()), C.int(times))
}

func ourPingPong[T any](world *comm.Comm, buf []T, times int) {
	for rank := world.Rank(); times > 0; times-- {
		if rank == 0 {
			must(comm.Send(world, buf, 1, 0))
		}
		get(comm.Recv(world, buf, 1-rank, 0))
		if rank == 1 {
			must(comm.Send(world, buf, 0, 0))
		}
	}
}

// Each loop is written out, since a closure around a call would be measured too.
func pingPong(world *comm.Comm, bytes int) {
	buf, rank, times := make([]byte, bytes), world.Rank(), timesFor(bytes)
	race(world, fmt.Sprint("pingpong ", bytes), shortRounds, 2*times, contenders{
		"C": func() { cPingPong(world, buf, times) },
		"cgo": func() {
			for range times {
				if rank == 0 {
					C.one_send(chars(buf), C.int(bytes), 1)
				}
				C.one_recv(chars(buf), C.int(bytes), C.int(1-rank))
				if rank == 1 {
					C.one_send(chars(buf), C.int(bytes), 0)
				}
			}
		},
		ours: func() { ourPingPong(world, buf, times) },
	})
}

func allreduce(world *comm.Comm, bytes int) {
	in, out, times := make([]float64, bytes/8), make([]float64, bytes/8), timesFor(bytes)
	cIn, cOut, count := (*C.double)(&in[0]), (*C.double)(&out[0]), C.int(len(in))
	race(world, fmt.Sprint("allreduce ", bytes), shortRounds, times, contenders{
		"C": func() { C.allreduce_loop(cIn, cOut, count, C.int(times)) },
		"cgo": func() {
			for range times {
				C.one_allreduce(cIn, cOut, count)
			}
		},
		ours: func() {
			for range times {
				must(comm.Allreduce(world, in, out, comm.Sum))
			}
		},
	})
}

func persistentBatch(world *comm.Comm) {
	const times = 400
	cells, other := make([]byte, 8*kib), 1-world.Rank()
	requests := make([]*comm.Request, 8)
	for i := range 4 {
		requests[i] = get(comm.RecvInit(world, cells[i*kib:][:kib], other, i))
		requests[4+i] = get(comm.SendInit(world, cells[(4+i)*kib:][:kib], other, i))
	}
	batch := get(comm.NewBatch(requests...))
	C.halo_init(chars(cells), kib, C.int(world.Rank())) // The batch keeps cells pinned.
	race(world, "halo", shortRounds, times, contenders{
		"C": func() { C.halo_loop(C.int(times)) },
		"cgo": func() {
			for range times {
				C.halo_loop(1)
			}
		},
		ours: func() {
			for range times {
				must(batch.Run(context.Background()))
			}
		},
	})
	C.halo_free()
	must(batch.Free())
}

func put(world *comm.Comm) {
	const times = 2000
	w, _, err := win.Allocate[byte](world, 64)
	must(err)
	buf, other, handle := make([]byte, 8), 1-world.Rank(), C.int(get(w.Fortran()))
	must(w.LockAll())
	var pinner runtime.Pinner
	race(world, "put", shortRounds, times, contenders{
		"cgo": func() {
			for range times {
				pinner.Pin(&buf[0])
				C.one_put(chars(buf), 8, C.int(other), handle)
				C.one_flush(C.int(other), handle)
				pinner.Unpin()
			}
		},
		ours: func() {
			for range times {
				must(win.Put(w, buf, other, 0))
				must(w.Flush(other))
			}
		},
	})
	must(w.UnlockAll())
	must(w.Free())
}

func collectiveWrite(world *comm.Comm) {
	buf := filled(64 * mib / world.Size())
	f := get(file.Open(world, os.Getenv(scratchVariable)+"/write", file.WriteOnly|file.Create|file.DeleteOnClose))
	handle := C.int(get(f.Fortran()))
	race(world, "write", 21, 1, contenders{
		"C":  func() { C.one_write(chars(buf), C.int(len(buf)), C.int(world.Rank()), handle); must(world.Barrier()) },
		ours: func() { get(file.WriteAtAll(f, buf, int64(world.Rank()*len(buf)))); must(world.Barrier()) },
	})
	must(f.Close())
}
