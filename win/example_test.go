package win_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/win"
)

func Example() {
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		w, mine, err := win.Allocate[int](world, 2)
		if err != nil {
			return err
		}
		next := (world.Rank() + 1) % world.Size()
		err = errors.Join(w.Fence(), win.Put(w, []int{7}, next, 1), w.Fence())
		fmt.Println(mine)
		return errors.Join(err, w.Free())
	})
	// Output: [0 7]
}
