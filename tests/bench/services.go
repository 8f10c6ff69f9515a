package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/pool"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

func measureServices(world *comm.Comm) {
	idle(world)
	notify(world)
	workers(world)
	save(world, 256)
	save(world, 26)
	saveField(world)
	mapTasks(world)
}

func processorTime(clock int32) float64 {
	var used unix.Timespec
	must(unix.ClockGettime(clock, &used))
	return float64(used.Nano()) / 1e9
}

func idle(world *comm.Comm) {
	before := processorTime(unix.CLOCK_PROCESS_CPUTIME_ID)
	elapsed := timed(func() { time.Sleep(2 * time.Second) })
	emit(world, 100*(processorTime(unix.CLOCK_PROCESS_CPUTIME_ID)-before)/elapsed, "idle")
}

// measureStalls finds the processor time that other threads take from an 8 B
// ping-pong. The poller cannot be switched within a job, but this share can be
// compared between jobs.
func measureStalls(world *comm.Comm) {
	runtime.LockOSThread()
	others := func() float64 {
		return processorTime(unix.CLOCK_PROCESS_CPUTIME_ID) - processorTime(unix.CLOCK_THREAD_CPUTIME_ID)
	}
	buf, before := make([]byte, 8), others()
	elapsed := timed(func() { ourPingPong(world, buf, 500_000) })
	emit(world, 100*(others()-before)/elapsed, "stalls")
}

func notify(world *comm.Comm) {
	arrivals := make(chan int64)
	defer mpi.OnEvent(func(mpi.Event) mpi.Action { arrivals <- time.Now().UnixNano(); return mpi.Handled })()
	var worst float64
	for round := range 10 {
		time.Sleep(time.Duration(50+3*round) * time.Millisecond) // The pollers are idle again.
		sent := time.Now().UnixNano()
		if world.Rank() == 0 {
			must(mpi.Notify(errors.New("now")))
		}
		last := []int64{<-arrivals}
		must(comm.Allreduce(world, last, last, comm.Max))
		worst = max(worst, float64(last[0]-sent)/1e6)
	}
	emit(world, worst, "notify")
}

func workers(world *comm.Comm) {
	const batches = 50
	short := func(context.Context) error { return nil }
	for _, size := range []int{16, 256} {
		batch := slices.Repeat([]func(context.Context) error{short}, size)
		if world.Rank() == 0 {
			race(mpi.Self(), fmt.Sprint("pool ", size), 15, batches, contenders{
				"errgroup": func() {
					for range batches {
						group, ctx := errgroup.WithContext(context.Background())
						for _, task := range batch {
							group.Go(func() error { return task(ctx) })
						}
						must(group.Wait())
					}
				},
				ours: func() {
					for range batches {
						must(pool.Run(context.Background(), batch...))
					}
				},
			})
		} else {
			time.Sleep(400 * time.Millisecond) // A rank that waits in MPI would take a core.
		}
		must(world.Barrier())
	}
}

func raceSave(world *comm.Comm, work string, bytes int, item checkpoint.Item) {
	part, path := filled(bytes/world.Size()), os.Getenv(scratchVariable)+"/state"
	race(world, work, 5, 1, contenders{
		"plain": func() {
			f := get(os.Create(fmt.Sprint(path, world.Rank())))
			get(f.Write(part))
			must(errors.Join(f.Sync(), f.Close(), world.Barrier()))
		},
		ours: func() { must(checkpoint.Save(world, path, item)) },
	})
}

func save(world *comm.Comm, size int) {
	raceSave(world, fmt.Sprint("save ", size), size*mib, checkpoint.Array("part", filled(size*mib/world.Size())))
}

// saveField's array is divided into columns, so half of it changes ranks on its way to the file.
func saveField(world *comm.Comm) {
	g := get(grid.New(world, []int{4096, 8192}, nil))
	f := get(grid.NewField[float64](g, grid.Stencil{Width: 1}))
	for i := range f.Data {
		f.Data[i] = 1
	}
	raceSave(world, "save field", 256*mib, f.Item("field"))
	must(g.Free())
}

func mapTasks(world *comm.Comm) {
	inputs := make([]int, 50_000)
	rate := func(opts ...tasks.Option) float64 {
		return float64(len(inputs)) / timed(func() {
			get(tasks.Map(context.Background(), world, inputs, func(_ context.Context, n int) (int, error) { return n, nil }, opts...))
		})
	}
	emit(world, rate(), "map")
	path := os.Getenv(scratchVariable) + "/journal"
	emit(world, rate(tasks.WithJournal(path)), "map with a journal")
	if world.Rank() == 0 {
		must(os.Remove(path))
	}
}
