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
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/pool"
)

func measureServices(world *comm.Comm) {
	idle(world)
	notify(world)
	tasks(world)
	save(world, 256)
	save(world, 26)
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

func tasks(world *comm.Comm) {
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

func save(world *comm.Comm, size int) {
	part, path := filled(size*mib/world.Size()), os.Getenv(scratchVariable)+"/state"
	race(world, fmt.Sprint("save ", size), 5, 1, contenders{
		"plain": func() {
			f := get(os.Create(fmt.Sprint(path, world.Rank())))
			get(f.Write(part))
			must(errors.Join(f.Sync(), f.Close(), world.Barrier()))
		},
		ours: func() { must(checkpoint.Save(world, path, checkpoint.Array("part", part))) },
	})
}

// measureLong gives plain times, for jobs with and without single copy.
func measureLong(world *comm.Comm) {
	for _, bytes := range longSizes {
		buf, seconds := filled(bytes), make([]float64, min(max(64*mib/bytes, 5), 101))
		for i := range seconds {
			seconds[i] = timed(func() { cPingPong(world, buf, 1) })
		}
		emit(world, median(seconds), "long %d", bytes)
	}
}

var longSizes = []int{64 * kib, mib, 8 * mib, 64 * mib}

// measureRecovery times from the library's first error to the survivors' next collective.
func measureRecovery(world *comm.Comm) {
	var detected time.Time
	must(ulfm.Run(context.Background(), world, func(_ context.Context, c *comm.Comm) error {
		if c.Rank() == 3 {
			time.Sleep(100 * time.Millisecond)
			must(unix.Kill(os.Getpid(), unix.SIGKILL))
		}
		if err := c.Barrier(); err != nil {
			detected = time.Now()
			return err
		}
		emit(c, 1e3*time.Since(detected).Seconds(), "recovery")
		return nil
	}))
}
