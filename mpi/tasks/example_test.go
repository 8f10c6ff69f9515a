package tasks_test

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

// The ranks parse numbers. One that is malformed costs only its own result.
func Example() {
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		texts := []string{"1", "two", "3"}
		results, err := tasks.Map(ctx, world, texts, func(_ context.Context, text string) (int, error) {
			return strconv.Atoi(text)
		}, tasks.WithTimeout(time.Minute))
		for i, r := range results { // Only rank 0 has any.
			fmt.Println(texts[i], r.Value, r.Err != nil)
		}
		return err
	})
	// Output:
	// 1 1 false
	// two 0 true
	// 3 3 false
}
