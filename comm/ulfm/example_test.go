package ulfm_test

import (
	"context"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi"
)

func Example() {
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		return ulfm.Run(ctx, world, func(_ context.Context, alive *comm.Comm) error {
			// After a death this runs again, on the survivors.
			fmt.Println(world.Size()-alive.Size(), "ranks lost")
			return alive.Barrier()
		})
	})
	// Output: 0 ranks lost
}
