package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// kind is a kind of step. Each checks the data that it gets.
type kind struct {
	name  string
	nests bool
	run   func(turn) error
}

var kinds []kind

func init() {
	kinds = []kind{
		{"ring", false, turn.ring}, {"collective", false, turn.collective}, {"varying", false, turn.varying}, {"checkpoint", false, turn.checkpoint},
		{"requests", true, turn.requests}, {"batch", true, turn.batch}, {"Iallreduce", true, turn.iallreduce}, {"part", true, turn.part},
		{"window", true, turn.window}, {"file", true, turn.file}, {"goroutines", true, turn.goroutines}, {"recovered", true, turn.recovered},
		{"values", false, turn.values}, {"composed", false, turn.composed}, {"field", true, turn.field}, {"persistent", true, turn.persistent},
		{"timers", false, turn.timers}, {"freed", true, turn.freed},
		{"Along", true, turn.along}, {"NewPlan", true, turn.newPlan}, {"PlanTo", true, turn.planTo},
	}
}

// turn is one rank's go at a step.
type turn struct {
	*step
	ctx   context.Context
	c     *comm.Comm
	fault *fault
	// path is unique to the group of ranks and the goroutine.
	path string
}

func (t turn) rank() int     { return t.c.Rank() }
func (t turn) root() int     { return t.variant % t.c.Size() }
func (t turn) next() int     { return (t.rank() + 1) % t.c.Size() }
func (t turn) previous() int { return (t.rank() + t.c.Size() - 1) % t.c.Size() }
func (t turn) room() []int   { return make([]int, t.length) }

func (t turn) dataOf(rank int) []int {
	data := t.room()
	for i := range data {
		data[i] = t.id<<24 + rank<<20 + i
	}
	return data
}

func (t turn) sumUpTo(ranks int) []int {
	sum := t.room()
	for rank := range ranks {
		for i, value := range t.dataOf(rank) {
			sum[i] += value
		}
	}
	return sum
}

var errWrongData = errors.New("wrong data")

func (t turn) expect(err error, got, want []int) error {
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("step %d: %w", t.id, errWrongData)
	}
	return err
}

// expectSum accepts any result where the operations differ, since it is for mpiguard to notice that.
func (t turn) expectSum(err error, got []int, ranks int) error {
	if t.fault.changesOperation(t) {
		return err
	}
	return t.expect(err, got, t.sumUpTo(ranks))
}

// perform does the steps, with a chance to fail before each.
func (t turn) perform(steps []*step) error {
	for _, t.step = range steps {
		if t.fault.skips(t, "step") {
			continue
		}
		if err := t.fault.strike(t.id, t.c); err != nil {
			return err
		}
		t.noteCalls()
		if err := t.kind.run(t); err != nil {
			return err
		}
	}
	return nil
}

func (t turn) performInner() error { return t.perform(t.inner) }

// cleanUp is deferred, and drops or joins the failure of free as programs do.
func (t turn) cleanUp(err *error, free func() error) {
	if t.fault.skips(t, "Free") {
		return
	}
	failure := free()
	if t.variant%2 == 0 {
		*err = errors.Join(*err, failure)
	}
}

func (t turn) ring() error {
	mine, got := t.dataOf(t.rank()), t.room()
	if t.variant%3 == 0 {
		return t.expect(harness.Second(comm.Sendrecv(t.c, mine, t.next(), t.id, got, t.previous(), t.id)), got, t.dataOf(t.previous()))
	}
	send, err := comm.Isend(t.c, mine, t.next(), t.id)
	if err != nil {
		return err
	}
	if t.variant%3 == 1 {
		err = cmp.Or(send.Free(), harness.Second(comm.Recv(t.c, got, comm.AnySource, t.id)))
	} else if got, _, err = comm.RecvAlloc[int](t.c, t.previous(), t.id); err == nil {
		_, err = send.Wait(t.ctx)
	}
	return t.expect(err, got, t.dataOf(t.previous()))
}

// The collectives of a step.
const (
	bcast = iota
	allreduce
	scan
	allgather
	windingDown
	barrier
)

func (s *step) whichCollective() int { return s.variant / 8 % (barrier + 1) }

func (t turn) collective() error {
	mine, got := t.dataOf(t.rank()), t.room()
	switch t.whichCollective() {
	case bcast:
		return t.expect(comm.Bcast(t.c, mine, t.root()), mine, t.dataOf(t.root()))
	case allreduce:
		return t.expectSum(comm.Allreduce(t.c, mine, got, operation(t, comm.Sum, comm.Max)), got, t.c.Size())
	case scan:
		return t.expectSum(comm.Scan(t.c, mine, mine, operation(t, comm.Sum, comm.Max)), mine, t.rank()+1)
	case allgather:
		all := make([]int, t.length*t.c.Size())
		return t.expect(comm.Allgather(t.c, mine, all), all[t.root()*t.length:][:t.length], t.dataOf(t.root()))
	case windingDown:
		return harness.Second(mpi.WindingDown(t.c))
	}
	return t.c.Barrier()
}

func (t turn) varying() error {
	counts, all := make([]int, t.c.Size()), []int{}
	for rank := range counts {
		counts[rank] = t.length * (rank % 3) / 2
		all = append(all, t.dataOf(rank)[:counts[rank]]...)
	}
	mine := t.dataOf(t.rank())[:counts[t.rank()]]
	if t.variant/8%2 == 0 {
		got := make([]int, len(mine))
		return t.expect(comm.Scatterv(t.c, all, counts, got, t.root()), got, mine)
	}
	got := make([]int, len(all))
	return t.expect(comm.Allgatherv(t.c, mine, got, counts), got, all)
}

func (t turn) checkpoint() error {
	path, got := fmt.Sprint(t.path, "-", t.id), t.room()
	if err := checkpoint.Save(t.c, path, checkpoint.Array("data", t.dataOf(t.rank()))); err != nil {
		return err
	}
	return t.expect(checkpoint.Load(t.c, path, checkpoint.Array("data", got)), got, t.dataOf(t.rank()))
}

func (t turn) requests() error {
	got := t.room()
	receive, err := comm.Irecv(t.c, got, t.previous(), t.id)
	if err != nil {
		return err
	}
	send, err := comm.Isend(t.c, t.dataOf(t.rank()), t.next(), t.id)
	if err != nil {
		return err
	}
	if err := t.performInner(); err != nil || t.fault.skips(t, "Wait") {
		return err
	}
	switch t.variant % 4 {
	case 0:
		_, _, err = comm.WaitAny(t.ctx, send, nil, receive)
	case 1:
		_, err = comm.TestAll(send, nil, receive)
	case 2:
		_, err = comm.WaitSome(t.ctx, send, nil, receive, send)
	}
	return t.expect(cmp.Or(err, comm.WaitAll(t.ctx, receive, send)), got, t.dataOf(t.previous()))
}

func (t turn) batch() (err error) {
	got := t.room()
	receive, err := comm.RecvInit(t.c, got, t.previous(), t.id)
	if err != nil {
		return err
	}
	send, err := comm.SendInit(t.c, t.dataOf(t.rank()), t.next(), t.id)
	if err != nil {
		return err
	}
	batch, err := comm.NewBatch(receive, send)
	if err != nil {
		return err
	}
	defer t.cleanUp(&err, batch.Free)
	return t.expect(inOrder(func() error { return batch.Run(t.ctx) }, batch.Start, t.performInner, func() error { return batch.Wait(t.ctx) }), got, t.dataOf(t.previous()))
}

func inOrder(calls ...func() error) error {
	for _, call := range calls {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

func (t turn) iallreduce() error {
	sum := t.dataOf(t.rank())
	request, err := comm.Iallreduce(t.c, sum, sum, comm.Sum)
	if err != nil {
		return err
	}
	return t.expect(inOrder(t.performInner, func() error { return harness.Second(request.Wait(t.ctx)) }), sum, t.sumUpTo(t.c.Size()))
}

// freed frees a communicator while a request on it is pending.
func (t turn) freed() error {
	c, err := t.c.Dup()
	if err != nil {
		return err
	}
	var request, send *comm.Request
	got, want := t.dataOf(t.rank()), t.dataOf(t.root())
	switch t.variant / 8 % 3 {
	case 0:
		want = t.sumUpTo(c.Size())
		request, err = comm.Iallreduce(c, got, got, comm.Sum)
	case 1:
		request, err = comm.Ibcast(c, got, t.root())
	default:
		want = t.dataOf(t.previous())
		request, err = comm.Irecv(c, got, t.previous(), t.id)
		if err == nil {
			send, err = comm.Isend(c, t.dataOf(t.rank()), t.next(), t.id)
		}
	}
	if err != nil {
		return err
	}
	return t.expect(inOrder(c.Free, t.performInner, func() error { return comm.WaitAll(t.ctx, request, send) }), got, want)
}

func (t turn) part() (err error) {
	colors := 1 + t.variant/8%3
	color := t.rank() % colors
	var members []int
	for rank, member := range slices.Backward(t.c.WorldRanks()) {
		if rank%colors == color {
			members = append(members, member)
		}
	}
	if t.c, err = t.c.Split(color, -t.rank()); err != nil {
		return err
	}
	defer t.cleanUp(&err, t.c.Free)
	t.path += fmt.Sprint("-part", color)
	return t.expect(t.performInner(), t.c.WorldRanks(), members)
}

func (t turn) window() (err error) {
	w, mine, err := win.Allocate[int](t.c, t.length)
	if err != nil {
		return err
	}
	defer t.cleanUp(&err, w.Free)
	put := func() error { return win.Put(w, t.dataOf(t.rank()), t.next(), 0) }
	if t.variant/8%2 == 0 {
		err = inOrder(w.Fence, put, t.performInner, w.Fence)
	} else {
		err = inOrder(w.LockAll, put, w.UnlockAll, t.performInner, w.Fence)
	}
	return t.expect(err, mine, t.dataOf(t.previous()))
}

func (t turn) file() (err error) {
	f, err := file.Open(t.c, fmt.Sprint(t.path, "-", t.id), file.ReadWrite|file.Create)
	if err != nil {
		return err
	}
	defer t.cleanUp(&err, f.Close)
	got := t.room()
	return t.expect(inOrder(
		func() error {
			return harness.Second(file.WriteAtAll(f, t.dataOf(t.rank()), int64(8*t.length*t.rank())))
		},
		t.performInner, f.Sync,
		func() error { return harness.Second(file.ReadAtAll(f, got, int64(8*t.length*t.next()))) },
	), got, t.dataOf(t.next()))
}

func (t turn) goroutines() (err error) {
	branches := make([]turn, len(t.inner))
	for i := range branches {
		branches[i] = t
		if branches[i].c, err = t.c.Dup(); err != nil {
			return err
		}
		defer t.cleanUp(&err, branches[i].c.Free)
	}
	failures := make([]error, len(branches))
	var wg sync.WaitGroup
	for i, branch := range branches {
		wg.Add(1)
		go func() {
			defer wg.Done()
			failures[i] = errors.New("Goexit ended a goroutine")
			failures[i] = errhandler.Try(func() error { return branch.perform(t.inner[i : i+1]) })
		}()
	}
	wg.Wait()
	return errors.Join(failures...)
}

var errHarmless = errors.New("a panic that is recovered")

// recovered frees a window and closes a file while a panic is under way.
func (t turn) recovered() (err error) {
	defer func() {
		if value := recover(); value != nil && value != errHarmless { //nolint:errorlint // It is that very value.
			panic(value)
		}
	}()
	w, _, err := win.Allocate[int](t.c, 1)
	if err != nil {
		return err
	}
	defer t.cleanUp(&err, w.Free)
	f, err := file.Open(t.c, filepath.Join(filepath.Dir(t.path), "empty"), file.ReadOnly)
	if err != nil {
		return err
	}
	defer t.cleanUp(&err, f.Close)
	if err = t.performInner(); err == nil && (t.variant/8%2 == 0 || t.rank() == t.root()) {
		panic(errHarmless)
	}
	return err
}
