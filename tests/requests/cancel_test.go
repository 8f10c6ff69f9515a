package requests

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// The tag of the numbers is the one that package foreign uses.
const numberTag, goAheadTag, endTag, numbersSent = 7, 8, 9, 60

// receiveOrCancel posts a receive and cancels it after a pause. It returns the number that came in time, or 0.
func receiveOrCancel(world *comm.Comm, language string, source, length int, pause time.Duration) int {
	if language == "C" {
		return foreign.Do("Cancel", harness.Get(world.Fortran()), source, int(pause.Microseconds()))
	}
	buf := make([]int32, length)
	request := harness.Get(comm.Irecv(world, buf, source, numberTag))
	time.Sleep(pause)
	harness.Must(request.Cancel())
	if harness.Get(request.Wait(context.Background())).Cancelled {
		return 0
	}
	return int(buf[length-1])
}

// In cancelsAsMessagesCome, rank 0 cancels receives while another of its threads takes in their messages. The last rank sends them.
var cancelsAsMessagesCome = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	language, length, sender := harness.Arg(0), map[string]int{"short": 1, "long": 1 << 16}[harness.Arg(1)], world.Size()-1
	harness.Must(os.Setenv("SLOW_UNLOCK", "1"))
	defer func() { harness.Must(os.Setenv("SLOW_UNLOCK", "0")) }()
	var others errgroup.Group
	if world.Rank() == sender {
		others.Go(func() error {
			for n := range int32(numbersSent) {
				harness.Must(harness.Receive(world, 0, goAheadTag))
				time.Sleep(time.Duration(n) * 20 * time.Microsecond)
				harness.Must(comm.Send(world, slices.Repeat([]int32{n + 1}, length), 0, numberTag))
			}
			return comm.Send(world, []int{0}, 0, endTag)
		})
	}
	if world.Rank() == 0 {
		others.Go(func() error { return harness.Receive(world, sender, endTag) })
		for want := 1; want <= numbersSent; want++ {
			harness.Must(comm.Send(world, []int{0}, sender, goAheadTag))
			got := 0
			for began := time.Now(); got == 0 && time.Since(began) < 20*time.Second; {
				got = receiveOrCancel(world, language, sender, length, time.Duration(want%8)*100*time.Microsecond)
			}
			if got != want {
				return fmt.Errorf("got %d for message %d", got, want)
			}
		}
	}
	return others.Wait()
})

func TestCancelLosesNoMessage(t *testing.T) {
	t.Parallel()
	preload := "LD_PRELOAD=" + harness.Compile(t, "mpicc", "gcc", "-shared", "-fPIC", "testdata/slow_unlock.c") + " " + os.Getenv("LD_PRELOAD")
	for _, ranks := range []int{1, 2} {
		for _, args := range [][]string{{"Go", "short"}, {"Go", "long"}, {"C", "short"}} {
			t.Run(fmt.Sprint(ranks, args), func(t *testing.T) {
				t.Parallel()
				harness.Launch(t, ranks, cancelsAsMessagesCome.With(args...).Flagged("env", "SLOW_UNLOCK=0", preload)).Succeeds()
			})
		}
	}
}
