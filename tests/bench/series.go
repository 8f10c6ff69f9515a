package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

// measureSeries gives each rank a folder in memory, which stands for a host's. The items have 128 MiB a rank.
func measureSeries(world *comm.Comm) {
	const rows, columns = 4096, 4096
	g := get(grid.Config{Ranks: []int{1, world.Size()}}.New(world, []int{rows, columns * world.Size()}, nil))
	field := get(grid.NewField[float64](g, grid.Stencil{Width: 1}))
	for i := range field.Data {
		field.Data[i] = 1
	}
	raceSeries(world, "series array", checkpoint.Array("cells", field.Data[:rows*columns]))
	raceSeries(world, "series field", field.Item("cells"))
	must(g.Free())
}

func raceSeries(world *comm.Comm, work string, item checkpoint.Item) {
	local := get(os.MkdirTemp("/dev/shm", "bench"))
	defer func() { must(os.Remove(local)) }()
	series := get(checkpoint.Config{Local: local, Every: 100}.Open(world, fmt.Sprint(os.Getenv(scratchVariable), "/", work)))
	step := checkpoint.Value("step", new(1))
	from, to := filled(128*mib), filled(128*mib)
	// A round's time is that of its slowest rank.
	slowest := func(fn func()) float64 {
		must(world.Barrier())
		seconds := []float64{timed(fn)}
		must(comm.Allreduce(world, seconds, seconds, comm.Max))
		return seconds[0]
	}
	var pauses, completions, loads []float64
	for range 6 {
		time.Sleep(50 * time.Millisecond) // The last Load is still unmapping its files.
		plain := slowest(func() { copy(to, from) })
		must(world.Barrier())
		pause := timed(func() { must(series.Save(step, item)) })
		completions = append(completions, slowest(func() { must(series.Wait()) })/plain)
		pauses, loads = append(pauses, pause/plain), append(loads, slowest(func() { must(series.Load(step, item)) })/plain)
	}
	emit(world, pauses[0], "%s: first pause", work)
	emit(world, median(slices.Delete(pauses, 0, 1)), "%s: pause", work)
	emit(world, median(completions), "%s: completion", work)
	emit(world, median(loads), "%s: load", work)
	besideASolver(world, work, series, step, item)
	must(errors.Join(series.Close(), world.Barrier()))
}

// besideASolver finds how much of the core a Save takes from a loop that never calls MPI, and how much of it is left after two seconds.
func besideASolver(world *comm.Comm, work string, series *checkpoint.Series, items ...checkpoint.Item) {
	const span = 2 * time.Second
	must(series.Save(items...))
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := processorTime(unix.CLOCK_THREAD_CPUTIME_ID)
	for began := time.Now(); time.Since(began) < span; {
		runtime.KeepAlive(began)
	}
	emit(world, span.Seconds()-(processorTime(unix.CLOCK_THREAD_CPUTIME_ID)-before), "%s: taken", work)
	emit(world, timed(func() { must(series.Wait()) }), "%s: left", work)
}

// compareSaving runs the demo's solver with 128 MiB a rank for about 20 s, and has it save about every 5 s.
func (f figures) compareSaving(scratch string) {
	demo := command(scratch, "mpirun-demo")
	heat := func(steps int, flags ...string) float64 {
		defer func() { must(os.RemoveAll(scratch + "/heat")) }()
		return timed(func() {
			launch(2, append([]string{demo, "heat", "-size", "5792", "-steps", fmt.Sprint(steps)}, flags...)...)
		})
	}
	every := int(5 * 40 / (heat(50) - heat(10)))
	steps := 4*every - 1 // The job's end then does not wait for a save.
	alone := heat(steps)
	for _, flag := range []string{"-checkpoint", "-series"} {
		f["heat "+flag] = append(f["heat "+flag], 100*(heat(steps, flag, scratch+"/heat", "-every", fmt.Sprint(every))/alone-1))
	}
}
