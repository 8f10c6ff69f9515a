package comm_test

import (
	"context"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

func Example() {
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		next, previous := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
		got := make([]float64, 4)
		status, err := comm.Sendrecv(world, []float64{1.5, 2.5}, next, 0, got, previous, 0)
		fmt.Println(got[:status.Count])
		return err
	})
	// Output: [1.5 2.5]
}
