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
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func printResults(results []tasks.Result[int]) {
	for i, r := range results {
		fmt.Printf("task %d: right %t, given up %t, tries %d.\n", i, r.Err == nil && r.Value == i*i, errors.Is(r.Err, errhandler.ErrProcFailed), r.Tries)
	}
}

// awaitFile is how one rank's task waits for another's.
func awaitFile(path string) {
	for !harness.Exists(path) {
		time.Sleep(time.Millisecond)
	}
}

// hasADeadlyTask takes how task 7 ends its rank. With workers, task 6 is running beside it in the first two attempts.
var hasADeadlyTask = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	together := world.Size() > 2 && harness.AttemptNumber() <= "2"
	results, err := tasks.Map(ctx, world, harness.UpTo(12), func(ctx context.Context, n int) (int, error) {
		switch {
		case n == 6 && together:
			harness.Must(os.WriteFile("started"+harness.AttemptNumber(), nil, 0o666))
			time.Sleep(time.Hour)
		case n == 7:
			if together {
				awaitFile("started" + harness.AttemptNumber())
			}
			if harness.Arg(0) == "crash" {
				go panic("a bad input")
				time.Sleep(time.Hour)
			}
			harness.Die()
		}
		return harness.Square(ctx, n)
	}, tasks.WithJournal("journal"))
	printResults(results)
	return err
})

// Marks: long, logic.
func TestRunGivesUpOnlyTheDeadlyTask(t *testing.T) {
	for _, c := range []struct {
		ranks         int
		how, recorder string
	}{{1, "crash", "on"}, {3, "kill", "off"}, {6, "kill", "on"}} {
		t.Run(fmt.Sprint(c.ranks), func(t *testing.T) {
			t.Parallel()
			ended := harness.StartCommand(t, harness.Supervised(t, c.ranks, hasADeadlyTask.With(c.how)), "MPIGUARD_RECORDER="+c.recorder).Wait()
			ended.Exits(0).Times(11, "right true").Says("task 7: right false, given up true").Times(1, "tasks: task 7 is given up")
			if c.recorder == "on" {
				ended.Says("in task 7 of tasks.Map")
			}
		})
	}
}

// isKilledOnce has its first job killed from outside, while its only task is running.
var isKilledOnce = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	results, err := tasks.Map(ctx, world, harness.UpTo(1), func(ctx context.Context, n int) (int, error) {
		if harness.Arg(1) == "wait" {
			harness.Ready(world)
			time.Sleep(time.Hour)
		}
		return harness.Square(ctx, n)
	}, tasks.WithJournal(harness.Arg(0)), tasks.WithRetries(0))
	printResults(results)
	return err
})

func TestADeathFromOutsideIsNoTasksFault(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/journal"
	j := harness.StartCommand(t, harness.Supervised(t, 1, isKilledOnce.With(path, "wait")))
	j.PID(0)
	harness.Must(j.Cmd.Process.Signal(syscall.SIGTERM))
	j.Wait().Fails()
	j = harness.Start(t, 1, isKilledOnce.With(path, "wait"))
	j.Signal(0, syscall.SIGKILL)
	j.Wait().Fails()
	harness.StartCommand(t, harness.Supervised(t, 1, isKilledOnce.With(path, "go"))).Wait().Exits(0).Says("task 0: right true, given up false, tries 3", "go last: task 0")
}

// killsItsNeighbour has task 1 kill its own rank, and that of task 0 if that is running, as by using up a host's memory.
var killsItsNeighbour = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	results, err := tasks.Map(ctx, world, harness.UpTo(2), func(ctx context.Context, n int) (int, error) {
		first, second := harness.Arg(0)+"/first", harness.Arg(0)+"/second"
		switch {
		case n == 1:
			awaitFile(first)
			harness.Must(os.WriteFile(second, nil, 0o666))
			harness.Die()
		case !harness.Exists(first):
			harness.Must(os.WriteFile(first, nil, 0o666))
			awaitFile(second)
			harness.Die()
		}
		return harness.Square(ctx, n)
	}, tasks.WithRetries(1))
	printResults(results)
	return err
})

func TestTasksThatDiedTogetherAreTriedAlone(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 6, harness.Tolerant(killsItsNeighbour.With(t.TempDir()))).Recovers().
		Says("task 0: right true, given up false, tries 2", "task 1: right false, given up true, tries 2").Times(2, `tasks: rank \d has died in task 1`)
}

// windsDownInATask has task 2 ask for that, and return once its own rank has answered.
var windsDownInATask = harness.Define(func() {
	answered := make(chan struct{}, 1)
	mpi.OnEvent(func(mpi.Event) mpi.Action { answered <- struct{}{}; return mpi.WindDown })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		results, err := tasks.Map(ctx, world, harness.UpTo(5), func(ctx context.Context, n int) (int, error) {
			if n == 2 {
				harness.Must(syscall.Kill(os.Getpid(), syscall.SIGUSR2))
				<-answered
				// The answer takes effect after the handler, and the next event's comes after that.
				harness.Must(syscall.Kill(os.Getpid(), syscall.SIGALRM))
				<-answered
			}
			return harness.Square(ctx, n)
		})
		printResults(results)
		fmt.Println("cancelled", errors.Is(err, context.Canceled))
		if harness.Get(mpi.WindingDown(world)) {
			return harness.Second(tasks.Map(ctx, world, harness.UpTo(3), func(context.Context, int) (int, error) { return 0, errors.New("a\nb") }))
		}
		return nil
	})
})

// Marks: long, logic.
func TestMapWindsDownAndCountsFailures(t *testing.T) {
	t.Parallel()
	for ranks := 1; ranks <= 2; ranks++ {
		harness.Launch(t, ranks, windsDownInATask).Succeeds().Times(3, "right true").Times(2, "right false, given up false, tries 0").
			Times(ranks, "cancelled true").Times(1, `tasks: 3 of 3 have failed; the first was task 0, with "a"\n`)
	}
}

// windsDownOnABusyWorker has task 0 go on until no task has started for a long while.
var windsDownOnABusyWorker = harness.Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.WindDown })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		_, err := tasks.Map(ctx, world, harness.UpTo(1000), func(_ context.Context, n int) (int, error) {
			if n > 0 {
				time.Sleep(10 * time.Millisecond)
				return n, os.WriteFile(harness.Arg(0), nil, 0o666)
			}
			harness.Must(syscall.Kill(os.Getpid(), syscall.SIGUSR2))
			time.Sleep(time.Second)
			for os.Remove(harness.Arg(0)) == nil {
				time.Sleep(time.Second)
			}
			return 0, nil
		})
		fmt.Println("cancelled", errors.Is(err, context.Canceled))
		return nil
	})
})

// Marks: long, logic.
func TestMapHearsOfAWindDownOnABusyWorker(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, windsDownOnABusyWorker.With(t.TempDir()+"/alive")).Exits(0).Times(3, "cancelled true")
}

// killsInOneClosure gives the same inputs to two closures, of which the first kills its rank on input 1.
var killsInOneClosure = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	for _, deadly := range []bool{true, false} {
		printResults(harness.Get(tasks.Map(ctx, world, harness.UpTo(2), func(ctx context.Context, n int) (int, error) {
			if deadly && n == 1 {
				harness.Die()
			}
			return harness.Square(ctx, n)
		}, tasks.WithJournal("journal"), tasks.WithRetries(0))))
	}
	return nil
})

func TestAClosureInheritsNoDeaths(t *testing.T) {
	t.Parallel()
	harness.StartCommand(t, harness.Supervised(t, 1, killsInOneClosure)).Wait().Exits(0).Times(1, "task 1: right false, given up true").Times(1, "task 1: right true")
}

// killsAfterItsMap has a task that outlasts its timeout, and kills its rank once Map has returned.
var killsAfterItsMap = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	over := make(chan struct{})
	printResults(harness.Get(tasks.Map(ctx, world, harness.UpTo(1), func(context.Context, int) (int, error) {
		<-over
		harness.Die()
		return 0, nil
	}, tasks.WithJournal("journal"), tasks.WithRetries(0), tasks.WithTimeout(time.Millisecond))))
	harness.Must(world.Barrier())
	close(over)
	if harness.AttemptNumber() == "1" {
		time.Sleep(time.Hour)
	}
	return nil
})

func TestATaskThatKillsAfterItsMapIsGivenUp(t *testing.T) {
	t.Parallel()
	for ranks := 1; ranks <= 2; ranks++ {
		harness.StartCommand(t, harness.Supervised(t, ranks, killsAfterItsMap)).Wait().Exits(0).Times(1, "tasks: task 0 is given up")
	}
}
