package main

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/pool"
	"github.com/mpiguard/mpiguard/win"
)

// failure is a way to fail. The culprit is rank 1, or the only rank.
type failure struct {
	name, help string
	run        func(ctx context.Context, world *comm.Comm, culprit bool) error
	// needsPeer says that one rank alone cannot fail like this.
	needsPeer bool
	// setting is name=value, or empty. The user's own value for that name comes first.
	setting string
}

var errDemo = errors.New("the mesh has a negative volume")

var failures = []failure{
	{name: "rank", help: "send to a rank that does not exist", run: onCulprit(sendToNobody)},
	{name: "truncate", help: "receive 256 KiB into 8 bytes", run: onCulprit(truncate)},
	{name: "error", help: "return an error", run: onCulprit(func(*comm.Comm) error { return errDemo })},
	{name: "throw", help: "throw, with no Try", run: onCulprit(throw)},
	{name: "panic", help: "index out of range", run: onCulprit(indexTooFar)},
	{name: "goexit", help: "call runtime.Goexit", run: onCulprit(func(*comm.Comm) error { runtime.Goexit(); return nil })},
	{name: "abort", help: "call mpi.Abort with status 7", run: onCulprit(func(*comm.Comm) error { mpi.Abort(7, errDemo); return nil })},
	{name: "window", help: "put past the end of a window", run: putTooFar},
	{name: "file", help: "open a file that one rank misspells", run: openMisspelled},
	{name: "event", help: "notify the others, who have no handler", run: onCulprit(func(*comm.Comm) error { return waitAfter(mpi.Notify(errDemo)) })},
	{name: "signal", help: "get SIGTERM", run: onCulprit(func(*comm.Comm) error { return raise(unix.SIGTERM) })},
	{name: "crash", help: "crash inside the MPI library", run: onCulprit(crashInC)},
	{name: "goroutine", help: "panic on a goroutine of its own", run: onCulprit(panicElsewhere)},
	{name: "worker", help: "panic in a task of the pool", run: onCulprit(panicInTask)},
	{name: "early", help: "return nil while the others wait", run: leaveEarly, needsPeer: true},
	{name: "deadlock", help: "all receive first", run: receiveFirst, setting: "hang_timeout=3s"},
	{name: "send-first", help: "all send 64 MiB first", run: sendFirst(64 << 20), needsPeer: true, setting: "hang_timeout=3s"},
	{name: "collective", help: "Barrier against Allreduce", run: differentCalls, needsPeer: true, setting: "hang_timeout=3s"},
	{name: "disagree", help: "Max against Sum, found at Finalize", run: differentOps, needsPeer: true},
	{name: "check", help: "the same, found at the call", run: differentOps, needsPeer: true, setting: "check=on"},
	{name: "type", help: "send int64, receive float64", run: onCulprit(differentTypes), setting: "check=on"},
	{name: "buffer", help: "write to the buffer of a pending Isend", run: onCulprit(writeTooEarly), setting: "check=strict"},
	{name: "buffering", help: "all send 8 bytes first", run: sendFirst(8), setting: "check=strict"},
	{name: "conflict", help: "all put into one cell", run: putIntoOneCell, needsPeer: true, setting: "check=strict"},
	{name: "part", help: "wait for the wrong tag while a heartbeat goes on, for 8 s", run: deadlockBesideHeartbeat, needsPeer: true, setting: "hang_report=500ms"},
	{name: "killed", help: "get SIGKILL; set MPIGUARD_REPORT_DIR, and run mpiguard report", run: onCulprit(func(*comm.Comm) error { return raise(unix.SIGKILL) })},
}

func parseFail(args []string) (job, error) {
	rows, names := [][]string{}, []string{}
	for _, f := range failures {
		if f.setting != "" {
			f.help += " (with " + f.setting + ")"
		}
		rows, names = append(rows, []string{"  " + f.name, f.help}), append(names, f.name)
	}
	if len(args) == 0 || wantsHelp(args) {
		return printing("mpirun-demo fail KIND makes one rank:\n" + table(rows)), nil
	}
	i := slices.Index(names, strings.NewReplacer("_", "-", " ", "-").Replace(word(strings.Join(args, " "))))
	if i < 0 {
		return job{}, mistake("there is no kind of failure %q; use %s", strings.Join(args, " "), strings.Join(names, ", "))
	}
	f := failures[i]
	j := job{run: func(ctx context.Context, world *comm.Comm) error {
		if f.needsPeer && world.Size() == 1 {
			return mistake("fail %s needs at least two ranks", f.name)
		}
		return f.run(ctx, world, world.Rank() == min(1, world.Size()-1))
	}}
	name, value, hasSetting := strings.Cut(f.setting, "=")
	if hasSetting && os.Getenv("MPIGUARD_"+strings.ToUpper(name)) == "" {
		j.options = append(j.options, mpi.WithParam(name, value))
	}
	return j, nil
}

// onCulprit has the culprit call fn while the others wait for it.
func onCulprit(fn func(*comm.Comm) error) func(context.Context, *comm.Comm, bool) error {
	return func(_ context.Context, world *comm.Comm, culprit bool) error {
		if culprit {
			if err := fn(world); err != nil {
				return err
			}
		}
		return world.Barrier()
	}
}

// waitAfter leaves time for a failure that comes from outside the goroutine.
func waitAfter(err error) error {
	if err == nil {
		time.Sleep(time.Minute)
	}
	return err
}

func raise(sig unix.Signal) error { return waitAfter(unix.Kill(os.Getpid(), sig)) }

func sendToSelf[S, R comm.Elem](c *comm.Comm, send []S, recv []R) error {
	request, err := comm.Isend(c, send, c.Rank(), 0)
	if err != nil {
		return err
	}
	if _, err := comm.Recv(c, recv, c.Rank(), 0); err != nil {
		return err
	}
	_, err = request.Wait(context.Background())
	return err
}

func truncate(c *comm.Comm) error { return sendToSelf(c, make([]byte, 256<<10), make([]byte, 8)) }

func differentTypes(c *comm.Comm) error { return sendToSelf(c, []int64{42}, make([]float64, 1)) }

func throw(c *comm.Comm) error {
	return errors.Join(c.SetErrhandler(errhandler.Throw), sendToNobody(c))
}

func indexTooFar(c *comm.Comm) error {
	cells := make([]error, c.Size())
	return cells[c.Size()]
}

func panicElsewhere(c *comm.Comm) error {
	go func() { _ = indexTooFar(c) }()
	return waitAfter(nil)
}

func panicInTask(c *comm.Comm) error {
	return pool.Run(context.Background(), func(context.Context) error { return indexTooFar(c) })
}

func crashInC(*comm.Comm) error {
	forbidden, err := unix.Mmap(-1, 0, 4096, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	return comm.Allgather(mpi.Self(), make([]byte, len(forbidden)), forbidden)
}

func putTooFar(_ context.Context, world *comm.Comm, culprit bool) error {
	w, _, err := win.Allocate[int64](world, 8)
	if err != nil {
		return err
	}
	err = w.Fence()
	if err == nil && culprit {
		err = win.Put(w, []int64{1}, 0, 8)
	}
	if err != nil {
		return err
	}
	return errors.Join(w.Fence(), w.Free())
}

func openMisspelled(_ context.Context, world *comm.Comm, culprit bool) error {
	name := os.DevNull
	if culprit {
		name += "l"
	}
	f, err := file.Open(world, name, file.ReadOnly)
	if err != nil {
		return err
	}
	return f.Close()
}

func leaveEarly(_ context.Context, world *comm.Comm, culprit bool) error {
	if culprit {
		return nil
	}
	return world.Barrier()
}

func receiveFirst(_ context.Context, world *comm.Comm, _ bool) error {
	cell := []float64{0}
	previous, next := neighbours(world)
	if _, err := comm.Recv(world, cell, previous, 7); err != nil {
		return err
	}
	return comm.Send(world, cell, next, 7)
}

func sendFirst(bytes int) func(context.Context, *comm.Comm, bool) error {
	return func(_ context.Context, world *comm.Comm, _ bool) error {
		cells := make([]byte, bytes)
		previous, next := neighbours(world)
		if err := comm.Send(world, cells, next, 7); err != nil {
			return err
		}
		_, err := comm.Recv(world, cells, previous, 7)
		return err
	}
}

func differentCalls(_ context.Context, world *comm.Comm, culprit bool) error {
	if culprit {
		return world.Barrier()
	}
	cell := []float64{1}
	return comm.Allreduce(world, cell, cell, comm.Sum)
}

func differentOps(_ context.Context, world *comm.Comm, culprit bool) error {
	cell, op := []float64{1}, comm.Sum
	if culprit {
		op = comm.Max
	}
	return comm.Allreduce(world, cell, cell, op)
}
