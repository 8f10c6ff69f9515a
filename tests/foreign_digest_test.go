package tests

import (
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	gompi "github.com/mpiguard/mpiguard/tests/gompi"
)

// collectivesInGo makes what foreign.Do makes under the same names, of two elements and with the last rank as the root.
func collectivesInGo(c *comm.Comm) map[string]func() (int32, error) {
	root, counts := c.Size()-1, slices.Repeat([]int{2}, c.Size())
	run := func(in, out int, call func(in, out []int32) error) func() (int32, error) {
		return func() (int32, error) {
			result := make([]int32, 2*out)
			err := call(slices.Repeat([]int32{int32(c.Rank() + 1)}, 2*in), result)
			return result[0], err
		}
	}
	n := c.Size()
	return map[string]func() (int32, error){
		"Barrier":   run(1, 1, func(_, _ []int32) error { return c.Barrier() }),
		"Bcast":     run(1, 1, func(in, out []int32) error { copy(out, in); return comm.Bcast(c, out, root) }),
		"Reduce":    run(1, 1, func(in, out []int32) error { return comm.Reduce(c, in, out, comm.Sum, root) }),
		"Allreduce": run(1, 1, func(in, out []int32) error { return comm.Allreduce(c, in, out, comm.Sum) }),
		"Max":       run(1, 1, func(in, out []int32) error { return comm.Allreduce(c, in, out, comm.Max) }),
		"Iallreduce": run(1, 1, func(in, out []int32) error {
			return second(get(comm.Iallreduce(c, in, out, comm.Sum)).Wait(background))
		}),
		"Scan":               run(1, 1, func(in, out []int32) error { return comm.Scan(c, in, out, comm.Sum) }),
		"ReduceScatterBlock": run(n, 1, func(in, out []int32) error { return comm.ReduceScatterBlock(c, in, out, comm.Sum) }),
		"ReduceScatter":      run(n, 1, func(in, out []int32) error { return comm.ReduceScatter(c, in, out, counts, comm.Sum) }),
		"Gather":             run(1, n, func(in, out []int32) error { return comm.Gather(c, in, out, root) }),
		"Scatter":            run(n, 1, func(in, out []int32) error { return comm.Scatter(c, in, out, root) }),
		"Allgather":          run(1, n, func(in, out []int32) error { return comm.Allgather(c, in, out) }),
		"Alltoall":           run(n, n, func(in, out []int32) error { return comm.Alltoall(c, in, out) }),
		"Gatherv":            run(1, n, func(in, out []int32) error { return comm.Gatherv(c, in, out, counts, root) }),
		"Alltoallv":          run(n, n, func(in, out []int32) error { return comm.Alltoallv(c, in, counts, out, counts) }),
	}
}

func TestCollectivesFromEitherLanguageAgree(t *testing.T) {
	onOneThreeAndSixRanks(t, func(t *testing.T, world *comm.Comm) {
		adopted, ours := get(comm.FromFortran(inC("Split", get(world.Fortran()), 0, -world.Rank()))), get(world.Dup())
		for _, c := range []*comm.Comm{world, ours, adopted} {
			handle, inGo := get(c.Fortran()), collectivesInGo(c)
			for i, name := range slices.Sorted(maps.Keys(inGo)) {
				want := get(inGo[name]())
				switch (i + c.Rank()) % 3 {
				case 0:
					assert.Equal(t, want, get(inGo[name]()), name)
				case 1:
					assert.EqualValues(t, want, foreign.Do(name, handle, c.Size()-1, 2), name)
				case 2:
					assert.EqualValues(t, want, foreign.Do(name, handle, c.Size()-1, -2), name)
				}
			}
		}
		step := 1
		require.NoError(t, checkpoint.Save(world, sharedDir(t, world)+"/state", checkpoint.Value("step", &step)))
		require.NoError(t, ours.Free())
	})
}

// Rank 1 differs from the others, in a way that the library does not notice.
var differsInC = define(func() {
	runtime.LockOSThread()
	gompi.Start(true)
	defer gompi.Stop()
	must(mpi.Init())
	world := mpi.World()
	c, odd := get(world.Fortran()), world.Rank() == 1
	if arg(1) != "world" {
		c = inC("Split", c, 0, 0)
	}
	switch arg(0) {
	case "operation":
		foreign.Do(map[bool]string{true: "Max", false: "Allreduce"}[odd], c, 0, 1)
	case "operation in Go":
		if odd {
			get(collectivesInGo(world)["Max"]())
		} else {
			foreign.Do("Allreduce", c, 0, 2)
		}
	case "root":
		foreign.Do("Bcast", c, truth[int](odd), 0)
	case "number":
		for range 1 + truth[int](odd) {
			foreign.Do("Bcast", c, 0, 0)
		}
	case "type in Go":
		foreign.Barrier(c)
		if odd {
			must(comm.Bcast(world, []float32{0}, 0))
		} else {
			must(comm.Bcast(world, []int32{0}, 0))
		}
	}
	if arg(1) == "freed" {
		foreign.FreeComm(c)
	}
})

func TestDisagreementInC(t *testing.T) {
	const onWorld, onTheirs = `ranks disagree on "world"`, "ranks disagree on a communicator that foreign code has made"
	for _, c := range [][3]string{
		{"operation", "world", onWorld}, {"operation in Go", "world", onWorld}, {"number", "world", onWorld}, {"type in Go", "world", onWorld},
		{"root", "live", onTheirs}, {"operation", "freed", onTheirs},
	} {
		t.Run(c[0]+", "+c[1], func(t *testing.T) {
			t.Parallel()
			launch(t, 3, differsInC.with(c[0], c[1])).exits(1).says(c[2])
		})
	}
}
