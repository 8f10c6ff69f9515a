package file_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
)

func Example() {
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		f, err := file.Open(world, "ranks.dat", file.WriteOnly|file.Create|file.DeleteOnClose)
		if err != nil {
			return err
		}
		n, err := file.WriteAtAll(f, []int64{int64(world.Rank())}, int64(8*world.Rank()))
		fmt.Println(n, "element written")
		return errors.Join(err, f.Close())
	})
	// Output: 1 element written
}
