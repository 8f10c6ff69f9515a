package calls

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// freesAhead has so many Frees that even a short wait in each would outlast the job's deadline.
var freesAhead = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	copies := make([]*comm.Comm, 1500)
	for i := range copies {
		copies[i] = harness.Get(world.Dup())
	}
	if harness.Arg(0) == "short" {
		harness.Must(copies[700].SetName("mesh"))
		harness.Must(harness.ShortGatherv(copies[700]))
	}
	if world.Rank() > 0 {
		harness.Get(comm.Recv(world, []int{0}, 0, 0))
	}
	for _, c := range copies {
		harness.Must(c.Free())
	}
	if world.Rank() == 0 {
		harness.Must(comm.Send(world, []int{0}, 1, 0))
	}
	if harness.Arg(0) == "short" {
		time.Sleep(time.Hour) // The comparison needs no further call.
	}
	return nil
})

// Marks: long, logic.
func TestFreeDoesNotWait(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, freesAhead.With("")).Succeeds()
	harness.Launch(t, 2, freesAhead.With("short")).Exits(1).Times(1, `ranks disagree on "mesh"`)
}

// diesWithTallies has the rank arg(0) die after all others have freed a communicator, on which the rank arg(1) differs.
var diesWithTallies = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	mesh, own := harness.NamedDup(world, "mesh"), fmt.Sprint(world.Rank())
	if own == harness.Arg(1) {
		harness.Must(comm.Bcast(mesh, []float64{0}, 0))
	} else {
		harness.Must(comm.Bcast(mesh, []int64{0}, 0))
	}
	if own != harness.Arg(0) {
		harness.Must(mesh.Free())
	}
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		err := c.Barrier()
		if own == harness.Arg(0) {
			harness.Die()
		}
		if err != nil {
			return err
		}
		return c.Barrier()
	})
})

// Marks: long.
func TestDeathDropsNoComparison(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 3, harness.Tolerant(diesWithTallies.With("0", "none"))).Recovers()
	harness.Launch(t, 3, harness.Tolerant(diesWithTallies.With("0", "2"))).Exits(1).Times(1, `ranks disagree on "mesh"`)
	// Rank 9 is the first whose tally passes through another rank than the first.
	harness.Launch(t, 10, harness.Tolerant(diesWithTallies.With("1", "9"))).Exits(1).Times(1, `ranks disagree on "mesh"`)
}

// listsMembers splits the world in orders that the search for members guesses, and in some that it does not.
var listsMembers = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	for _, order := range [][]int{{0, 1, 2, 3, 4, 5}, {5, 4, 3, 2, 1, 0}, {1, 3, 5}, {0, 1, 2, 4, 5}, {2, 3, 5, 4, 0, 1}, {4}} {
		color, key := 0, slices.Index(order, world.Rank())
		if key < 0 {
			color = comm.Undefined
		}
		part := harness.Get(world.Split(color, key))
		if part == nil {
			continue
		}
		copied := harness.Get(part.Dup())
		if !slices.Equal(order, part.WorldRanks()) || !slices.Equal(order, copied.WorldRanks()) {
			return fmt.Errorf("%v has become %v, and in a copy %v", order, part.WorldRanks(), copied.WorldRanks())
		}
		harness.Must(copied.Free())
		harness.Must(part.Free())
	}
	return nil
})

func TestMembersWithoutAMessage(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 6, listsMembers, "MPIGUARD_PEERS=off").Succeeds()
	if harness.HasULFM() {
		harness.Launch(t, 6, harness.Tolerant(listsMembers)).Succeeds()
	}
}
