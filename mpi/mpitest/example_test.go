package mpitest_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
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
		fmt.Println("the sum is", sum[0])
	})
}

// TestSum calls Run for 3 ranks, each of which prints a sum. This is what
// "go test -v -run TestSum" shows of them.
func Example() {
	output, err := exec.Command(os.Args[0], "-test.v", "-test.run=TestSum", "-test.timeout=2m").Output()
	for line := range strings.Lines(string(output)) {
		if strings.Contains(line, "rank") || err != nil {
			fmt.Println(strings.TrimSpace(line))
		}
	}
	// Output:
	// rank 0: the sum is 3
	// rank 1: the sum is 3
	// rank 2: the sum is 3
}
