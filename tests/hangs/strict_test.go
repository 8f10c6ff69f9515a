package hangs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// Marks: long, vendor, race.
func TestStrictFindsConflictsBetweenFences(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "strict")
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		w, own := harness.AllocateWindow[int](world, 4)
		put := func() error { return win.Put(w, []int{1, 2}, 0, 1) } // at: conflicting put
		fetch := func() error { return win.Get(w, []int{0}, 0, 2) }
		beside := func() error { return win.Put(w, []int{1}, 0, 3) }
		store := func() error { own[2] += 10; return nil }
		nothing := func() error { return nil }
		combine := func(op comm.Op) func() error { return func() error { return win.Accumulate(w, []int{1, 1}, 0, 2, op) } }
		require.NoError(t, w.Fence())
		for i, c := range []struct {
			byRank [3]func() error
			says   string
		}{
			{[3]func() error{nothing, put, put}, "rank 1 at " + harness.Place("conflicting put") + ".*rank 2 at " + harness.Place("conflicting put")},
			{[3]func() error{nothing, put, fetch}, "Put of rank 1.*Get of rank 2"},
			{[3]func() error{store, put, nothing}, "Put of rank 1.*stored"},
			{[3]func() error{nothing, combine(comm.Sum), combine(comm.Max)}, "Sum.*Max"},
			{[3]func() error{combine(comm.Sum), combine(comm.Sum), combine(comm.Sum)}, ""},
			{[3]func() error{fetch, fetch, beside}, ""},
			{[3]func() error{store, beside, nothing}, ""},
		} {
			require.NoError(t, c.byRank[world.Rank()]())
			err := w.Fence()
			if c.says == "" {
				assert.NoError(t, err, "case %d", i)
			} else if assert.ErrorIs(t, err, errhandler.ErrRMAConflict, "case %d", i) {
				assert.Regexp(t, c.says, err.Error())
			}
		}
		require.NoError(t, w.Free())
	})
}

var reliesOnBuffering = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	rank, source := world.Rank(), 1-world.Rank()
	if harness.Arg(0) == "any" {
		source = comm.AnySource
	}
	for rank == 2 && harness.Arg(0) == "beside work" {
		harness.Get(comm.Sendrecv(world, []int{1}, 2, 0, []int{0}, 2, 0))
		time.Sleep(time.Millisecond)
	}
	if rank == 0 || harness.Arg(0) != "barrier" {
		harness.Must(comm.Send(world, []int{1}, 1-rank, 0)) // at: buffered
	}
	if harness.Arg(0) == "barrier" && world.Barrier() == nil && rank == 0 {
		return nil
	}
	return harness.Second(comm.Recv(world, []int{0}, source, 0))
})

// Marks: long, vendor.
func TestStrictFindsSendsThatNeedBuffering(t *testing.T) {
	for how, ranks := range map[string]int{"cross": 2, "any": 2, "barrier": 2, "beside work": 3} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, ranks, reliesOnBuffering.With(how), harness.Strict).Exits(3).Says("relies on buffering", harness.Place("buffered"))
			if ranks == 2 {
				harness.Launch(t, ranks, reliesOnBuffering.With(how), "MPIGUARD_CHECK=on").Succeeds()
			}
		})
	}
}

// Rank 0 sends to itself too, and probes until both messages of each sender are there.
var takesAnySender = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	sends := []*comm.Request{harness.Get(comm.Isend(world, []int{0}, 0, 0)), harness.Get(comm.Isend(world, []int{1}, 0, 1))}
	if world.Rank() == 0 {
		for source := range world.Size() {
			harness.Get(comm.Probe[int](world, source, 1))
		}
		order, next := "", make([]int, world.Size())
		for i := range 2 * world.Size() {
			var status comm.Status
			if i%2 == 0 {
				status = harness.Get(comm.Recv(world, []int{0}, comm.AnySource, comm.AnyTag))
			} else {
				status = harness.Get(harness.Get(comm.Irecv(world, []int{0}, comm.AnySource, comm.AnyTag)).Wait(ctx))
			}
			order += strconv.Itoa(status.Source)
			if status.Tag != next[status.Source] {
				return errors.New("a message has overtaken its sender's earlier one")
			}
			next[status.Source]++
		}
		fmt.Println("order", order)
	}
	return comm.WaitAll(ctx, sends...)
})

func TestSeedChoosesTheSender(t *testing.T) {
	t.Parallel()
	order := func(seed int) string {
		j := harness.Start(t, 3, takesAnySender, harness.Strict, fmt.Sprint("MPIGUARD_SEED=", seed))
		j.Wait().Succeeds()
		return j.Await(`order (\d{6})`)[1]
	}
	first := order(1)
	assert.Equal(t, first, order(1))
	assert.NotEqual(t, []string{first, first}, []string{order(2), order(3)})
}

var readsTooEarly = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	buf := []int{0}
	receive := harness.Get(comm.Irecv(world, buf, 0, 0))
	fmt.Println(buf[0]) // at: early
	return errors.Join(comm.Send(world, []int{1}, 0, 0), harness.Second(receive.Wait(ctx)))
})

// Marks: race.
func TestRaceDetectorSeesPendingBuffers(t *testing.T) {
	t.Parallel()
	ended := harness.Launch(t, 1, readsTooEarly)
	if underRaceDetector() {
		ended.Says("DATA RACE", harness.Place("early"), "PendingRequest")
	} else {
		ended.Succeeds()
	}
}

func underRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func dot(c *comm.Comm) error { return receive(c, 1-c.Rank(), 8) }

func chatter(c *comm.Comm, peer int) {
	for {
		harness.Get(comm.Sendrecv(c, []int{1}, peer, 0, []int{0}, peer, 0))
		time.Sleep(5 * time.Millisecond)
	}
}

var stallsInPart = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	switch rank := world.Rank(); {
	case rank == 2:
		chatter(world, 2)
	case harness.Arg(0) == "heartbeat":
		go chatter(world, 1-rank)
	case harness.Arg(0) == "listeners":
		go func() { _ = dot(world) }()
		time.AfterFunc(3*time.Second, func() { mpi.Abort(7, harness.ErrDiverged) })
		chatter(world, 1-rank)
	case harness.Arg(0) == "cancel":
		for {
			request := harness.Get(comm.Irecv(world, []int{0}, 1-rank, 0))
			harness.Must(errors.Join(request.Cancel(), harness.Second(request.Wait(ctx))))
			time.Sleep(time.Millisecond)
		}
	default:
		harness.Get(comm.Isend(world, []int{1}, 1-rank, 7))
	}
	return dot(world) // at: dot
}, mpi.WithParam("hang_report", "300ms"))

// Marks: long, logic, race.
func TestHangsOfAPart(t *testing.T) {
	const partial = `some ranks have waited for each other`
	for name, check := range map[string]func(*testing.T){
		"beside other ranks": func(t *testing.T) {
			j := harness.Start(t, 3, stallsInPart.With("tags"), "MPIGUARD_HANG_TIMEOUT=20s")
			j.Await(`(?s)` + partial + `.*from hangs\.dot.*` + harness.Place("dot") + `.* on ` + regexp.QuoteMeta(harness.Get(os.Hostname())) + `.*tag 7 is there.*cycle: 0 waits for 1, 1 waits for 0\n +at \d{4}-`)
			time.Sleep(time.Second)
			assert.Equal(t, 1, strings.Count(j.Text(), "mpiguard:"))
		},
		"beside a heartbeat": func(t *testing.T) { harness.Start(t, 2, stallsInPart.With("heartbeat")).Await(partial) },
		"listeners":          func(t *testing.T) { harness.Launch(t, 2, stallsInPart.With("listeners")).Exits(7).Times(0, partial) },
		"Irecv and Cancel": func(t *testing.T) {
			harness.Start(t, 2, stallsInPart.With("cancel")).Await("no rank has made progress")
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(t) })
	}
}

var failsVaguely = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	rank := world.Rank()
	switch harness.Arg(0) {
	case "timeout":
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		return harness.Second(harness.Get(comm.Irecv(world, []int{0}, 1-rank, 4)).Wait(brief)) // at: timeout
	case "truncation":
		return harness.Second(comm.Sendrecv(world, make([]int, 3), 1-rank, 4, []int{0}, 1-rank, 4))
	case "Bcast":
		return comm.Bcast(world, make([]int, 4-3*rank), 0)
	}
	c := harness.Get(world.Dup())
	if rank == 0 {
		harness.Must(comm.Send(c, []int{1}, 1, 0))
	} else {
		harness.Get(comm.Probe[int](c, 0, 0))
	}
	return c.Free()
})

func TestReportsReachTheBug(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, failsVaguely.With("timeout")).Exits(1).Says(`deadline exceeded.*Irecv from \d, tag 4 on "world"`, harness.Place("timeout"), `\(status 1\) at \d{4}-`)
	harness.Launch(t, 2, failsVaguely.With("truncation")).Exits(1).Says(`the message from \d, tag 4(, of 3 elements,)? is longer`)
	harness.Launch(t, 2, failsVaguely.With("Bcast")).Exits(1).Says("check=on").Times(0, "known error not in list")
	harness.Launch(t, 2, failsVaguely.With("freed")).Exits(0).Says(`leak: a message from 0 on "Dup at .*" was never received`)
}
