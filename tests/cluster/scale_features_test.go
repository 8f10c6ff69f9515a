//go:build full

package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// A feature is some calls whose result on a rank has one size in any job.
type feature struct {
	name string
	// use is nil for a feature that is no call of the program's. It may keep files in dir.
	use func(world *comm.Comm, dir string)
	// modes lists the jobs that use it beside the plain one.
	modes []string
	// rootHasAll says that the result on rank 0 has the job's size, so only the other ranks count.
	rootHasAll bool
	// bytesForEachRank is what the library may move for a result that has the job's size.
	bytesForEachRank int64
}

const plainMode, strictMode, peerlessMode = "plain", "strict", "peers=off"

var inStrict, inAllModes = []string{strictMode}, []string{strictMode, peerlessMode}

// counter.c relies on the places of the first two.
var features = []feature{
	{name: "Init", modes: inAllModes},
	{name: "comparisons", modes: inStrict},
	{name: "recorder"},
	{name: "Dup and Free", use: func(c *comm.Comm, _ string) { harness.Must(harness.Get(c.Dup()).Free()) }, modes: inAllModes},
	{name: "Split", use: func(c *comm.Comm, _ string) { harness.Must(harness.Get(c.Split(c.Rank()/4, -c.Rank())).Free()) }, modes: inAllModes},
	{name: "messages", use: useMessages, modes: inAllModes},
	{name: "reductions", use: useReductions, modes: inStrict},
	{name: "Agree", use: useAgree, modes: inStrict},
	{name: "values", use: useValues, modes: inStrict},
	{name: "exact sums", use: func(c *comm.Comm, _ string) { harness.Get(new(comm.ExactSum).Allreduce(c)) }},
	{name: "windows", use: useWindow, modes: inStrict},
	{name: "files", use: useFile},
	{name: "checkpoints", use: useCheckpoint},
	{name: "series", use: func(c *comm.Comm, dir string) { useSeries(c, dir+"/series", "") }},
	{name: "grids", use: useGrid},
	{name: "plans", use: usePlan},
	{name: "Notify", use: useNotify},
	{name: "WindingDown", use: func(c *comm.Comm, _ string) { harness.Get(mpi.WindingDown(c)) }},
	{name: "ulfm.Run", use: func(c *comm.Comm, _ string) { useRecovery(c, 0) }, modes: inStrict},
	// The ranks that work get a communicator of their own, with a list of its members.
	{name: "spares", use: func(c *comm.Comm, _ string) { useRecovery(c, 1) }, modes: inStrict, bytesForEachRank: 4},
	{name: "Gatherv", use: useGatherv, modes: inStrict, rootHasAll: true},
	{name: "gathered values", use: useGatheredValues, modes: inStrict, rootHasAll: true},
	{name: "tasks", use: useTasks, modes: inStrict, rootHasAll: true},
	{name: "series on hosts", use: useSeriesOnHosts},
	{name: "control", use: workForEachRank},
	{name: "Finalize", use: func(*comm.Comm, string) { harness.Must(mpi.Finalize()) }, modes: inAllModes},
}

func (f feature) isIn(mode string) bool { return mode == plainMode || slices.Contains(f.modes, mode) }

func featureNamed(name string) int {
	return slices.IndexFunc(features, func(f feature) bool { return f.name == name })
}

// workForEachRank grows in every count, to show that the test would notice.
func workForEachRank(c *comm.Comm, dir string) {
	harness.Get(comm.AllgatherAlloc(c, []byte{1}))
	if c.Rank() > 0 {
		harness.Must(comm.Send(c, []byte{1}, 0, 0))
		return
	}
	for rank := 1; rank < c.Size(); rank++ {
		harness.Get(comm.Recv(c, []byte{0}, rank, 0))
		harness.Get(os.Stat(dir))
	}
}

func useMessages(c *comm.Comm, _ string) {
	previous, next := harness.Neighbours(c)
	harness.Must(comm.WaitAll(context.Background(), harness.Get(comm.Irecv(c, []int{0}, previous, 0)), harness.Get(comm.Isend(c, []int{1}, next, 0))))
}

func useReductions(c *comm.Comm, _ string) {
	harness.Must(comm.Allreduce(c, []int{1, 2}, []int{0, 0}, comm.Sum))
	harness.Must(comm.WaitAll(context.Background(), harness.Get(comm.Iallreduce(c, []int{1, 2}, []int{0, 0}, comm.Sum))))
	harness.Must(comm.AllreduceFunc(c, []int{1}, []int{0}, func(a, b int) int { return a + b }))
}

// forRoot returns a one for each rank on rank 0, and nothing elsewhere.
func forRoot(c *comm.Comm) []int {
	if c.Rank() > 0 {
		return nil
	}
	return slices.Repeat([]int{1}, c.Size())
}

func useGatherv(parent *comm.Comm, _ string) {
	c := harness.Get(parent.Dup()) // It has no room for counts yet.
	harness.Must(comm.Gatherv(c, []int{1}, forRoot(c), forRoot(c), 0))
	harness.Must(comm.WaitAll(context.Background(), harness.Get(comm.Iscatterv(c, forRoot(c), forRoot(c), []int{0}, 0))))
	harness.Must(c.Free())
}

func useAgree(c *comm.Comm, _ string) {
	harness.Must(c.Agree(nil))
	var own error
	if c.Rank() == 1 {
		own = errors.New("one rank fails")
	}
	if c.Agree(own) == nil {
		panic("the failure is lost")
	}
}

func useValues(c *comm.Comm, _ string) {
	previous, next := harness.Neighbours(c)
	value := map[string]int{"a": 1}
	harness.Must(comm.BcastValue(c, &value, 0))
	send := harness.Get(comm.IsendValue(c, value, next, 0))
	harness.Must(harness.Third(comm.RecvValue[map[string]int](context.Background(), c, previous, 0)))
	harness.Get(send.Wait(context.Background()))
}

func useGatheredValues(parent *comm.Comm, _ string) {
	c := harness.Get(parent.Dup())
	harness.Get(comm.ScatterValue(c, harness.Get(comm.GatherValue(c, "a", 0)), 0))
	harness.Get(comm.GatherAlloc(c, []int{1}, 0))
	harness.Must(c.Free())
}

func useWindow(c *comm.Comm, _ string) {
	_, next := harness.Neighbours(c)
	w, _, err := win.Allocate[int](c, 4)
	harness.Must(err)
	harness.Must(errors.Join(w.Fence(), win.Put(w, []int{1}, next, 0), w.Fence()))
	harness.Must(errors.Join(w.LockAll(), win.Get(w, []int{0}, next, 0), w.FlushAll(), w.UnlockAll(), w.Free()))
}

func useFile(c *comm.Comm, dir string) {
	// A rank that writes for others then writes more, whatever the job's size. These parts are too long for that.
	part := make([]byte, 128<<10)
	at := int64(c.Rank() * len(part))
	f := harness.Get(file.Open(c, dir+"/file", file.ReadWrite|file.Create))
	harness.Get(file.WriteAtAll(f, part, at))
	harness.Must(f.Sync())
	harness.Get(file.ReadAt(f, part[:8], at))
	harness.Get(file.WriteAt(f, part[:8], at))
	harness.Get(file.WriteOrdered(f, part[:8]))
	harness.Must(f.Close())
}

// rowsOfRank is the rows of one rank, which are the next rank's if shift is 1.
func rowsOfRank(c *comm.Comm, shift, rows, columns int) file.Block {
	return file.Block{Shape: []int{c.Size() * rows, columns}, Start: []int{(c.Rank() + shift) % c.Size() * rows, 0}, Count: []int{rows, columns}}
}

func smallItems() []checkpoint.Item {
	return []checkpoint.Item{checkpoint.Value("step", new(1)), checkpoint.Encoded("name", new("a")), checkpoint.PerRank("own", new("b")), checkpoint.Array("array", []int{1})}
}

func useCheckpoint(c *comm.Comm, dir string) {
	// The Block has the least size at which each rank writes a range of its own.
	items := append(smallItems(), checkpoint.Block("block", make([]byte, 1<<20), rowsOfRank(c, 1, 4, 1<<18)))
	harness.Must(checkpoint.Save(c, dir+"/checkpoint", items...))
	harness.Must(checkpoint.Load(c, dir+"/checkpoint", items...))
}

func useSeries(c *comm.Comm, folder, local string) {
	s, items := harness.Get(checkpoint.Config{Local: local}.Open(c, folder)), smallItems()
	harness.Must(errors.Join(s.Save(items...), s.Wait(), s.Load(items...), s.Close()))
}

// useSeriesOnHosts gives every two ranks a folder, which stands for their host's.
func useSeriesOnHosts(c *comm.Comm, dir string) {
	useSeries(c, dir+"/far", fmt.Sprint(dir, "/near", c.Rank()/2))
}

func useGrid(c *comm.Comm, _ string) {
	side := 4 * int(math.Sqrt(float64(c.Size())))
	g := harness.Get(grid.New(c, []int{side, side}, []bool{true, true}))
	f := harness.Get(grid.NewField[float64](g, grid.Stencil{Width: 1, Corners: true}))
	harness.Must(errors.Join(f.Exchange(context.Background()), f.Free(), g.Free()))
}

func usePlan(c *comm.Comm, _ string) {
	p := harness.Get(grid.NewPlan[int](c, rowsOfRank(c, 0, 2, 2), rowsOfRank(c, 1, 2, 2)))
	harness.Must(errors.Join(p.Run(context.Background(), make([]int, 4), make([]int, 4)), p.Free()))
}

// useTasks gives each worker one task.
func useTasks(c *comm.Comm, dir string) {
	inputs := forRoot(c)
	harness.Get(tasks.Map(context.Background(), c, inputs[min(len(inputs), 1):], func(_ context.Context, n int) (int, error) { return n, nil }, tasks.WithJournal(dir+"/journal")))
}

func useNotify(c *comm.Comm, _ string) {
	heard := make(chan struct{})
	defer mpi.OnEvent(func(mpi.Event) mpi.Action { close(heard); return mpi.Handled })()
	harness.Must(c.Barrier())
	if c.Rank() == c.Size()-1 {
		harness.Must(mpi.Notify(errors.New("news")))
	}
	<-heard
	harness.Must(c.Barrier())
}

func useRecovery(c *comm.Comm, spares int) {
	harness.Must(ulfm.Config{Spares: spares}.Run(context.Background(), c, func(_ context.Context, work *comm.Comm) error { return work.Barrier() }))
}
