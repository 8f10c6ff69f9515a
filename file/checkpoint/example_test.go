package checkpoint_test

import (
	"context"
	"fmt"
	"os"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
)

func Example() {
	defer func() { _ = os.Remove("state.ckpt") }()
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		step, part := 40, []float64{1, 2}
		items := []checkpoint.Item{checkpoint.Value("step", &step), checkpoint.Array("grid", part)}
		if err := checkpoint.Save(world, "state.ckpt", items...); err != nil {
			return err
		}
		step, part[0] = 0, 0
		err := checkpoint.Load(world, "state.ckpt", items...)
		fmt.Println(step, part)
		return err
	})
	// Output: 40 [1 2]
}
