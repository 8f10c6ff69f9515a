package tests

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
)

// freesAhead has so many Frees that even a short wait in each would outlast the job's deadline.
var freesAhead = defineRun(func(_ context.Context, world *comm.Comm) error {
	copies := make([]*comm.Comm, 1500)
	for i := range copies {
		copies[i] = get(world.Dup())
	}
	if arg(0) == "short" {
		must(copies[700].SetName("mesh"))
		must(shortGatherv(copies[700]))
	}
	if world.Rank() > 0 {
		get(comm.Recv(world, []int{0}, 0, 0))
	}
	for _, c := range copies {
		must(c.Free())
	}
	if world.Rank() == 0 {
		must(comm.Send(world, []int{0}, 1, 0))
	}
	if arg(0) == "short" {
		time.Sleep(time.Hour) // The comparison needs no further call.
	}
	return nil
})

func TestFreeDoesNotWait(t *testing.T) {
	t.Parallel()
	launch(t, 2, freesAhead.with("")).succeeds()
	launch(t, 2, freesAhead.with("short")).exits(1).times(1, `ranks disagree on "mesh"`)
}

// diesWithTallies has the rank arg(0) die after all others have freed a communicator, on which the rank arg(1) differs.
var diesWithTallies = defineRun(func(ctx context.Context, world *comm.Comm) error {
	mesh, own := namedDup(world, "mesh"), fmt.Sprint(world.Rank())
	if own == arg(1) {
		must(comm.Bcast(mesh, []float64{0}, 0))
	} else {
		must(comm.Bcast(mesh, []int64{0}, 0))
	}
	if own != arg(0) {
		must(mesh.Free())
	}
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		err := c.Barrier()
		if own == arg(0) {
			die()
		}
		if err != nil {
			return err
		}
		return c.Barrier()
	})
})

func TestDeathDropsNoComparison(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 3, tolerant(diesWithTallies.with("0", "none"))).recovers()
	launch(t, 3, tolerant(diesWithTallies.with("0", "2"))).exits(1).times(1, `ranks disagree on "mesh"`)
	// Rank 9 is the first whose tally passes through another rank than the first.
	launch(t, 10, tolerant(diesWithTallies.with("1", "9"))).exits(1).times(1, `ranks disagree on "mesh"`)
}

// listsMembers splits the world in orders that the search for members guesses, and in some that it does not.
var listsMembers = defineRun(func(_ context.Context, world *comm.Comm) error {
	for _, order := range [][]int{{0, 1, 2, 3, 4, 5}, {5, 4, 3, 2, 1, 0}, {1, 3, 5}, {0, 1, 2, 4, 5}, {2, 3, 5, 4, 0, 1}, {4}} {
		color, key := 0, slices.Index(order, world.Rank())
		if key < 0 {
			color = comm.Undefined
		}
		part := get(world.Split(color, key))
		if part == nil {
			continue
		}
		copied := get(part.Dup())
		if !slices.Equal(order, part.WorldRanks()) || !slices.Equal(order, copied.WorldRanks()) {
			return fmt.Errorf("%v has become %v, and in a copy %v", order, part.WorldRanks(), copied.WorldRanks())
		}
		must(copied.Free())
		must(part.Free())
	}
	return nil
})

func TestMembersWithoutAMessage(t *testing.T) {
	t.Parallel()
	launch(t, 6, listsMembers, "MPIGUARD_PEERS=off").succeeds()
	if hasULFM() {
		launch(t, 6, tolerant(listsMembers)).succeeds()
	}
}
