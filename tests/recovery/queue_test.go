package recovery

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// cutQueue leaves the shared-memory queue of a rank, by its number on the host, as a sender does that is killed between its two writes.
// The queue's head and tail are the two words at the start of the rank's file, and two unused words serve as messages.
func cutQueue(rank int64, state string) {
	const none, first, second = -2, 64, 72
	path := regexp.MustCompile(fmt.Sprintf(`(?m)/.*/sm_segment\..*\.%d$`, rank)).Find(harness.Get(os.ReadFile("/proc/self/maps")))
	segment := harness.Get(os.OpenFile(string(path), os.O_WRONLY, 0))
	put := func(offset int64, words ...int64) {
		harness.Get(segment.WriteAt(harness.Get(binary.Append(nil, binary.NativeEndian, words)), offset))
	}
	head := int64(none)
	if state == "behind a message" { // The reader spins on that message's link.
		head = rank<<32 | first
	}
	put(first, none)
	put(0, head, rank<<32|second)
}

// In diesWhileSending, rank 1 dies and leaves the queue of the last rank in the given state.
// The others work on until that one has died too, or for seven seconds if its queue is sound.
var diesWhileSending = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	onHost := harness.Get(comm.AllgatherValue(world, harness.Get(strconv.ParseInt(os.Getenv("OMPI_COMM_WORLD_NODE_RANK"), 10, 64))))
	isSound := harness.Arg(0) == "sound"
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		err := c.Barrier()
		if world.Rank() == 1 {
			time.Sleep(100 * time.Millisecond)
			if !isSound {
				cutQueue(onHost[world.Size()-1], harness.Arg(0))
			}
			harness.Die()
		}
		going := make([]int32, 2048) // Short messages may go round the queue.
		for began := time.Now(); err == nil; {
			isDone := c.Size() == world.Size()-2 || isSound && c.Size() < world.Size() && time.Since(began) > 7*time.Second
			going[0] = harness.Truth[int32](!isDone)
			err = comm.Allreduce(c, going, going, comm.Max)
			if err == nil && going[0] == 0 {
				fmt.Println("done on", c.Size())
				break
			}
		}
		return err
	})
})

// Marks: long.
func TestARankWhoseQueueADeathHasBlockedDiesToo(t *testing.T) {
	harness.NeedULFM(t)
	for _, state := range []string{"at its start", "behind a message"} {
		for _, ranks := range []int{3, 6} {
			t.Run(fmt.Sprint(state, " on ", ranks), func(t *testing.T) {
				t.Parallel()
				harness.Launch(t, ranks, harness.Tolerant(diesWhileSending.With(state))).Exits(0).
					Says(fmt.Sprintf("rank %d of %d .*can receive no more", ranks-1, ranks)).Times(ranks-2, fmt.Sprint("done on ", ranks-2))
			})
		}
	}
	t.Run("a busy queue that is sound", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 3, harness.Tolerant(diesWhileSending.With("sound"))).Recovers().Times(2, "done on 2")
	})
}
