// Package tasks hands independent pieces of work to ranks as they fall free.
//
// Rank 0 deals out the inputs and collects the results, and the other ranks work.
// A task that fails, panics or overruns has that as its result, and the job goes on.
package tasks

import (
	"cmp"
	"context"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

var opMap = call.Define("tasks.Map", call.Collective)

// Result is what became of one input.
type Result[Out any] struct {
	// Value is zero if Err is not nil.
	Value Out
	// Err has the text and the [errhandler.Class] of the task's error, or the value and stack
	// of its panic. After a timeout it is context.DeadlineExceeded, after too many deaths
	// ErrProcFailed, with no rank free ErrBusy, and for a task that is left undone, the error of Map.
	Err error
	// Rank is where the task last ran, and Tries how often it was handed out, also by earlier jobs that ended under it.
	// They are -1 and 0 if it never was.
	Rank, Tries int
}

// Option is an argument of [Map]. Only rank 0's count.
type Option struct{ apply func(*options) }

type options struct {
	timeout time.Duration
	retries int
	journal string
	key     string
}

const defaultRetries = 2

// WithTimeout ends each task's context after d. If a task ignores that, its rank takes no other until it
// returns. If no rank is free for a further d, the tasks that wait are ErrBusy. Zero is no limit. Local; no MPI call.
func WithTimeout(d time.Duration) Option { return Option{func(o *options) { o.timeout = d }} }

// WithRetries sets how often a task is handed out again after its rank has died, which is twice by default.
// The last try runs while no other task does. An error is never tried again. Local; no MPI call.
func WithRetries(n int) Option { return Option{func(o *options) { o.retries = n }} }

// WithJournal has rank 0 add each success to the file at path, and skip the tasks that are there already. An entry
// belongs to one occurrence of an input, one type of result, and one function, which goes by its name or by [WithKey].
// A function literal's name holds for one build. Other entries are kept and ignored. Under mpiguard run, the journal also counts the deaths of each task's
// ranks. An empty path is no journal. Local; no MPI call.
func WithJournal(path string) Option { return Option{func(o *options) { o.journal = path }} }

// WithKey stands for the function in a journal, in place of its name. Put into it whatever the results
// depend on beside the inputs, such as a closure's parameters or a version. An empty key is none. Local; no MPI call.
func WithKey(key string) Option { return Option{func(o *options) { o.key = key }} }

// Map calls fn on each of rank 0's inputs, and gives rank 0 the results in the same order. The other ranks
// get nil. Inputs and values travel as in [comm.SendValue], and a type that cannot is ErrType on all ranks.
// Rank 0 works only when it is alone. Under ULFM a dead rank's task goes to another, and the death is forgiven.
//
// A task's failure is no error of Map, but one line counts the failures. If ctx ends on a rank, all return its
// error, and rank 0 what was finished by then. After a handler's WindDown no task starts, those that are running
// finish, and if any is left, all return an error that is context.Canceled. A failure of the journal is returned on
// all ranks, through the default handler of files. Collective; MPI_Comm_dup or MPIX_Comm_shrink, MPI_Send and MPI_Improbe.
func Map[In, Out any](ctx context.Context, c *comm.Comm, inputs []In, fn func(context.Context, In) (Out, error), opts ...Option) ([]Result[Out], error) {
	o := options{retries: defaultRetries}
	for _, option := range opts {
		if option.apply != nil {
			option.apply(&o)
		}
	}
	private, err := openMapComm(c, func() error {
		switch {
		case ctx == nil || fn == nil:
			return core.Refuse(errhandler.ErrArg, "the context or the function is nil")
		case o.timeout < 0 || o.retries < 0:
			return core.Refuse(errhandler.ErrArg, "the timeout of %v or the %d retries are negative", o.timeout, o.retries)
		}
		return cmp.Or(codec.Check[In](), codec.Check[Out]())
	})
	if err != nil {
		return nil, err
	}
	defer private.endRecovery()

	w := worker[In, Out]{ctx, fn, private}
	var results []Result[Out]
	var end *ending
	if private.Rank() == 0 {
		d := newDealer(w, inputs, o)
		end, err = d.run()
		results = d.results
	} else {
		end, err = w.serve()
	}
	if err := cmp.Or(err, private.close(err != nil)); err != nil {
		return results, core.ObjectOf(c).Fail(opMap.Name, err)
	}
	return results, end.err(ctx)
}

func (e *ending) err(ctx context.Context) error {
	switch {
	case e.Journal != nil:
		return core.FamilyOf[*file.File]().Fail(opMap.Name, e.Path, &errhandler.Error{Class: e.Journal.Class(), Err: e.Journal})
	case e.Stop == running:
		return nil
	}
	return cmp.Or(ctx.Err(), e.Stop.err())
}
