package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

func printResults(results []tasks.Result[int]) {
	for i, r := range results {
		fmt.Printf("task %d: right %t, given up %t, tries %d.\n", i, r.Err == nil && r.Value == i*i, errors.Is(r.Err, errhandler.ErrProcFailed), r.Tries)
	}
}

// awaitFile is how one rank's task waits for another's.
func awaitFile(path string) {
	for !exists(path) {
		time.Sleep(time.Millisecond)
	}
}

// hasADeadlyTask takes how task 7 ends its rank. With workers, task 6 is running beside it in the first two attempts.
var hasADeadlyTask = defineRun(func(ctx context.Context, world *comm.Comm) error {
	together := world.Size() > 2 && attemptNumber() <= "2"
	results, err := tasks.Map(ctx, world, upTo(12), func(ctx context.Context, n int) (int, error) {
		switch {
		case n == 6 && together:
			must(os.WriteFile("started"+attemptNumber(), nil, 0o666))
			time.Sleep(time.Hour)
		case n == 7:
			if together {
				awaitFile("started" + attemptNumber())
			}
			if arg(0) == "crash" {
				go panic("a bad input")
				time.Sleep(time.Hour)
			}
			die()
		}
		return square(ctx, n)
	}, tasks.WithJournal("journal"))
	printResults(results)
	return err
})

func TestRunGivesUpOnlyTheDeadlyTask(t *testing.T) {
	for _, c := range []struct {
		ranks         int
		how, recorder string
	}{{1, "crash", "on"}, {3, "kill", "off"}, {6, "kill", "on"}} {
		t.Run(fmt.Sprint(c.ranks), func(t *testing.T) {
			t.Parallel()
			ended := startCommand(t, supervised(t, c.ranks, hasADeadlyTask.with(c.how)), "MPIGUARD_RECORDER="+c.recorder).wait()
			ended.exits(0).times(11, "right true").says("task 7: right false, given up true").times(1, "tasks: task 7 is given up")
			if c.recorder == "on" {
				ended.says("in task 7 of tasks.Map")
			}
		})
	}
}

// isKilledOnce has its first job killed from outside, while its only task is running.
var isKilledOnce = defineRun(func(ctx context.Context, world *comm.Comm) error {
	results, err := tasks.Map(ctx, world, upTo(1), func(ctx context.Context, n int) (int, error) {
		if arg(1) == "wait" {
			ready(world)
			time.Sleep(time.Hour)
		}
		return square(ctx, n)
	}, tasks.WithJournal(arg(0)), tasks.WithRetries(0))
	printResults(results)
	return err
})

func TestADeathFromOutsideIsNoTasksFault(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/journal"
	j := startCommand(t, supervised(t, 1, isKilledOnce.with(path, "wait")))
	j.pid(0)
	must(j.cmd.Process.Signal(syscall.SIGTERM))
	j.wait().fails()
	j = start(t, 1, isKilledOnce.with(path, "wait"))
	j.signal(0, syscall.SIGKILL)
	j.wait().fails()
	startCommand(t, supervised(t, 1, isKilledOnce.with(path, "go"))).wait().exits(0).says("task 0: right true, given up false, tries 3", "go last: task 0")
}

// killsItsNeighbour has task 1 kill its own rank, and that of task 0 if that is running, as by using up a host's memory.
var killsItsNeighbour = defineRun(func(ctx context.Context, world *comm.Comm) error {
	results, err := tasks.Map(ctx, world, upTo(2), func(ctx context.Context, n int) (int, error) {
		first, second := arg(0)+"/first", arg(0)+"/second"
		switch {
		case n == 1:
			awaitFile(first)
			must(os.WriteFile(second, nil, 0o666))
			die()
		case !exists(first):
			must(os.WriteFile(first, nil, 0o666))
			awaitFile(second)
			die()
		}
		return square(ctx, n)
	}, tasks.WithRetries(1))
	printResults(results)
	return err
})

func TestTasksThatDiedTogetherAreTriedAlone(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 6, tolerant(killsItsNeighbour.with(t.TempDir()))).recovers().
		says("task 0: right true, given up false, tries 2", "task 1: right false, given up true, tries 2").times(2, `tasks: rank \d has died in task 1`)
}

// windsDownInATask has task 2 ask for that, and return once its own rank has answered.
var windsDownInATask = define(func() {
	answered := make(chan struct{}, 1)
	mpi.OnEvent(func(mpi.Event) mpi.Action { answered <- struct{}{}; return mpi.WindDown })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		results, err := tasks.Map(ctx, world, upTo(5), func(ctx context.Context, n int) (int, error) {
			if n == 2 {
				must(syscall.Kill(os.Getpid(), syscall.SIGUSR2))
				<-answered
				// The answer takes effect after the handler, and the next event's comes after that.
				must(syscall.Kill(os.Getpid(), syscall.SIGALRM))
				<-answered
			}
			return square(ctx, n)
		})
		printResults(results)
		fmt.Println("cancelled", errors.Is(err, context.Canceled))
		if get(mpi.WindingDown(world)) {
			return second(tasks.Map(ctx, world, upTo(3), func(context.Context, int) (int, error) { return 0, errors.New("a\nb") }))
		}
		return nil
	})
})

func TestMapWindsDownAndCountsFailures(t *testing.T) {
	t.Parallel()
	for ranks := 1; ranks <= 2; ranks++ {
		launch(t, ranks, windsDownInATask).succeeds().times(3, "right true").times(2, "right false, given up false, tries 0").
			times(ranks, "cancelled true").times(1, `tasks: 3 of 3 have failed; the first was task 0, with "a"\n`)
	}
}

// windsDownOnABusyWorker has task 0 go on until no task has started for a long while.
var windsDownOnABusyWorker = define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.WindDown })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		_, err := tasks.Map(ctx, world, upTo(1000), func(_ context.Context, n int) (int, error) {
			if n > 0 {
				time.Sleep(10 * time.Millisecond)
				return n, os.WriteFile(arg(0), nil, 0o666)
			}
			must(syscall.Kill(os.Getpid(), syscall.SIGUSR2))
			for time.Sleep(time.Second); os.Remove(arg(0)) == nil; {
				time.Sleep(time.Second)
			}
			return 0, nil
		})
		fmt.Println("cancelled", errors.Is(err, context.Canceled))
		return nil
	})
})

func TestMapHearsOfAWindDownOnABusyWorker(t *testing.T) {
	t.Parallel()
	launch(t, 3, windsDownOnABusyWorker.with(t.TempDir()+"/alive")).exits(0).times(3, "cancelled true")
}

// killsInOneClosure gives the same inputs to two closures, of which the first kills its rank on input 1.
var killsInOneClosure = defineRun(func(ctx context.Context, world *comm.Comm) error {
	for _, deadly := range []bool{true, false} {
		printResults(get(tasks.Map(ctx, world, upTo(2), func(ctx context.Context, n int) (int, error) {
			if deadly && n == 1 {
				die()
			}
			return square(ctx, n)
		}, tasks.WithJournal("journal"), tasks.WithRetries(0))))
	}
	return nil
})

func TestAClosureInheritsNoDeaths(t *testing.T) {
	t.Parallel()
	startCommand(t, supervised(t, 1, killsInOneClosure)).wait().exits(0).times(1, "task 1: right false, given up true").times(1, "task 1: right true")
}

// killsAfterItsMap has a task that outlasts its timeout, and kills its rank once Map has returned.
var killsAfterItsMap = defineRun(func(ctx context.Context, world *comm.Comm) error {
	over := make(chan struct{})
	printResults(get(tasks.Map(ctx, world, upTo(1), func(context.Context, int) (int, error) {
		<-over
		die()
		return 0, nil
	}, tasks.WithJournal("journal"), tasks.WithRetries(0), tasks.WithTimeout(time.Millisecond))))
	must(world.Barrier())
	close(over)
	if attemptNumber() == "1" {
		time.Sleep(time.Hour)
	}
	return nil
})

func TestATaskThatKillsAfterItsMapIsGivenUp(t *testing.T) {
	t.Parallel()
	for ranks := 1; ranks <= 2; ranks++ {
		startCommand(t, supervised(t, ranks, killsAfterItsMap)).wait().exits(0).times(1, "tasks: task 0 is given up")
	}
}
