package mpitest_test

import (
	"fmt"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func TestSum(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		sum := []int{world.Rank()}
		if err := comm.Allreduce(world, sum, sum, comm.Sum); err != nil || sum[0] != 3 {
			t.Fatalf("the sum is %d: %v", sum[0], err)
		}
	})
}

// A test calls Run, and plain go test starts its ranks.
func Example() {
	test := func(t *testing.T) {
		mpitest.Run(t, 4, func(t *testing.T, world *comm.Comm) {
			if world.Size() != 4 {
				t.Errorf("the world has %d ranks", world.Size())
			}
		})
	}
	fmt.Printf("%T\n", test)
	// Output: func(*testing.T)
}
