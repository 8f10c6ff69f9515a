package pool

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// TaskError is the first failure among the tasks of one Run.
type TaskError struct {
	// Task is the task's place among Run's tasks, from 0.
	Task int
	Err  error
}

func (e *TaskError) Error() string { return fmt.Sprintf("task %d: %v", e.Task, e.Err) }

// Unwrap returns the task's error.
func (e *TaskError) Unwrap() error { return e.Err }

// batch is the tasks of one Run.
type batch struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	tasks   []func(context.Context) error
	started atomic.Int64
	left    atomic.Int64
	done    chan struct{}
	failure atomic.Pointer[TaskError]
}

func newBatch(ctx context.Context, tasks []func(context.Context) error) *batch {
	b := &batch{tasks: tasks, done: make(chan struct{})}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	b.left.Store(int64(len(tasks)))
	return b
}

func (b *batch) unstarted() int { return max(len(b.tasks)-int(b.started.Load()), 0) }

func (b *batch) finished() bool { return b.left.Load() == 0 }

// work runs tasks until none is left to start.
func (b *batch) work() {
	var finished int64
	for task := int(b.started.Add(1)) - 1; task < len(b.tasks); task = int(b.started.Add(1)) - 1 {
		if err := b.runTask(task); err != nil {
			b.fail(&TaskError{task, err})
		}
		finished++
	}
	if finished > 0 && b.left.Add(-finished) == 0 {
		close(b.done)
	}
}

// fail keeps the first failure, and cancels the other tasks' context with it.
func (b *batch) fail(failure *TaskError) {
	if b.failure.CompareAndSwap(nil, failure) {
		b.cancel(failure)
	}
}

func (b *batch) runTask(task int) (err error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		switch value := recover().(type) {
		case ending.Thrown:
			err = value.Err
		case nil:
			event.Crash(exit.Panic, report.Format(fmt.Sprintf("runtime.Goexit ended task %d early", task), traceback.Stack()), "the pool")
		default:
			event.Crash(exit.Panic, report.Panic(fmt.Sprint(" in task ", task), value), "the pool")
		}
	}()
	err = b.tasks[task](b.ctx)
	returned = true
	return err
}

func (b *batch) wait() error {
	<-b.done
	failure := b.failure.Load()
	if failure != nil {
		return failure
	}
	return nil
}
