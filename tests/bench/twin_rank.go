package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

// twinRank does the work of twin/twin.c through the public API.
type twinRank struct {
	ctx     context.Context
	world   *comm.Comm
	out, in []float64
	cube    *grid.Field[float64]
	line    *atomic.Uint64
	trips   uint64
}

// measureTwin takes the arguments FILE SAMPLES [WORK BYTES TIMES]...
func measureTwin(ctx context.Context, world *comm.Comm) {
	const side, longest = 64, 16 * mib
	samples, rows := get(strconv.Atoi(flag.Arg(1))), flag.Args()[2:]
	shared := get(os.OpenFile(flag.Arg(0), os.O_RDWR, 0))
	page := get(unix.Mmap(int(shared.Fd()), 0, 8, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	must(shared.Close())
	g := get(grid.Config{Ranks: []int{2, 1, 1}}.New(world, []int{2 * side, side, side}, []bool{true, true, true}))
	t := twinRank{
		ctx: ctx, world: world, cube: ones(g, grid.Stencil{Width: 1}), line: (*atomic.Uint64)(unsafe.Pointer(&page[0])),
		out: slices.Repeat([]float64{1}, 2*longest/8), in: slices.Repeat([]float64{1}, 2*longest/8),
	}
	touchHeap()
	works := map[string]func(count, times int){
		"pingpong": t.pingPong, "exchange": t.exchange, "allreduce": t.allreduce, "alltoall": t.alltoall, "solver": t.solver,
	}
	for row := range slices.Chunk(rows, 3) {
		work, count, times := works[row[0]], get(strconv.Atoi(row[1]))/8, get(strconv.Atoi(row[2]))
		work(count, times/2+1)
		must(world.Barrier())
		before := t.roundTrip()
		for range samples {
			took := timed(func() { work(count, times); must(world.Barrier()) })
			after := t.roundTrip()
			if world.Rank() == 0 {
				fmt.Println("sample", row[0], row[1], took/float64(times), before, after)
			}
			before = after
		}
	}
	must(g.Free())
}

// touchHeap has the system provide the pages that requests will take, as it has in a program that has run for a second.
func touchHeap() {
	runtime.GC()
	runtime.KeepAlive(filled(48 * mib))
	runtime.GC()
}

// roundTrip is the least time in which the two ranks pass a cache line there and back. No setting of MPI's can change it.
func (t *twinRank) roundTrip() float64 {
	const bursts, trips, spinsPerYield = 5, 100, 1 << 14
	least, rank := 1.0, uint64(t.world.Rank())
	for range bursts {
		least = min(least, timed(func() {
			for range trips {
				for spins := 1; t.line.Load() != 2*t.trips+rank; spins++ {
					if spins%spinsPerYield == 0 {
						_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
					}
				}
				t.line.Store(2*t.trips + rank + 1)
				t.trips++
			}
		})/trips)
	}
	return least
}

func (t *twinRank) pingPong(count, times int) { ourPingPong(t.world, t.in[:count], times) }

func (t *twinRank) exchange(count, times int) {
	other := 1 - t.world.Rank()
	for range times {
		receive := get(comm.Irecv(t.world, t.in[:count], other, 0))
		send := get(comm.Isend(t.world, t.out[:count], other, 0))
		must(comm.WaitAll(t.ctx, receive, send))
	}
}

func (t *twinRank) allreduce(count, times int) {
	for range times {
		must(comm.Allreduce(t.world, t.out[:count], t.in[:count], comm.Sum))
	}
}

func (t *twinRank) alltoall(count, times int) {
	for range times {
		must(comm.Alltoall(t.world, t.out[:2*count], t.in[:2*count]))
	}
}

func (t *twinRank) solver(count, times int) {
	for range times {
		must(t.cube.Exchange(t.ctx))
		t.allreduce(count, 2)
	}
}
