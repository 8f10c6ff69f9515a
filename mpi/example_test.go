package mpi_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

func Example() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Stop })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		if world.Rank() == 0 {
			if err := mpi.Notify(errors.New("converged")); err != nil {
				return err
			}
		}
		<-ctx.Done()
		fmt.Println(context.Cause(ctx))
		return nil
	})
	// Output: converged
}
