package interop

import (
	"context"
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
	"github.com/mpiguard/mpiguard/tests/internal/harness"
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
			return harness.Second(harness.Get(comm.Iallreduce(c, in, out, comm.Sum)).Wait(context.Background()))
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

// Marks: short, abi.
func TestCollectivesFromEitherLanguageAgree(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, world *comm.Comm) {
		adopted, ours := harness.Get(comm.FromFortran(inC("Split", harness.Get(world.Fortran()), 0, -world.Rank()))), harness.Get(world.Dup())
		for _, c := range []*comm.Comm{world, ours, adopted} {
			handle, inGo := harness.Get(c.Fortran()), collectivesInGo(c)
			for i, name := range slices.Sorted(maps.Keys(inGo)) {
				want := harness.Get(inGo[name]())
				switch (i + c.Rank()) % 3 {
				case 0:
					assert.Equal(t, want, harness.Get(inGo[name]()), name)
				case 1:
					assert.EqualValues(t, want, foreign.Do(name, handle, c.Size()-1, 2), name)
				case 2:
					assert.EqualValues(t, want, foreign.Do(name, handle, c.Size()-1, -2), name)
				}
			}
		}
		step := 1
		require.NoError(t, checkpoint.Save(world, harness.SharedDir(t, world)+"/state", checkpoint.Value("step", &step)))
		require.NoError(t, ours.Free())
	})
}

// Rank 1 differs from the others, in a way that the library does not notice.
var differsInC = harness.Define(func() {
	runtime.LockOSThread()
	gompi.Start(true)
	defer gompi.Stop()
	harness.Must(mpi.Init())
	world := mpi.World()
	c, odd := harness.Get(world.Fortran()), world.Rank() == 1
	if harness.Arg(1) != "world" {
		c = inC("Split", c, 0, 0)
	}
	switch harness.Arg(0) {
	case "operation":
		foreign.Do(map[bool]string{true: "Max", false: "Allreduce"}[odd], c, 0, 1)
	case "operation in Go":
		if odd {
			harness.Get(collectivesInGo(world)["Max"]())
		} else {
			foreign.Do("Allreduce", c, 0, 2)
		}
	case "root":
		foreign.Do("Bcast", c, harness.Truth[int](odd), 0)
	case "number":
		for range 1 + harness.Truth[int](odd) {
			foreign.Do("Bcast", c, 0, 0)
		}
	case "type in Go":
		foreign.Barrier(c)
		if odd {
			harness.Must(comm.Bcast(world, []float32{0}, 0))
		} else {
			harness.Must(comm.Bcast(world, []int32{0}, 0))
		}
	}
	if harness.Arg(1) == "freed" {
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
			harness.Launch(t, 3, differsInC.With(c[0], c[1])).Exits(1).Says(c[2])
		})
	}
}
