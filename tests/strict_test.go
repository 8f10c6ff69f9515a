package tests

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
	"github.com/mpiguard/mpiguard/win"
)

const strict = "MPIGUARD_CHECK=Strict"

func TestStrictFindsBuffersThatAreWritten(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "strict")
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		checkCollectives(t, world)
		checkPersistentCollectives(t, world)
		other, out, in := 1-world.Rank(), []int{1}, []int{0}
		for _, spoilt := range [][]int{out, in} {
			receive, send := get(comm.Irecv(world, in, other, 0)), get(comm.Isend(world, out, other, 0)) // at: pending
			spoilt[0] += 7
			err := comm.WaitAll(background, receive, send)
			assert.ErrorIs(t, err, errhandler.ErrBuffer)
			assert.Regexp(t, place("pending"), err.Error())

			sum := get(comm.Iallreduce(world, out, in, comm.Sum))
			spoilt[0]++
			assert.ErrorIs(t, second(sum.Wait(background)), errhandler.ErrBuffer)
		}

		w, _ := allocate[int](world, 4)
		require.NoError(t, w.LockAll())
		require.NoError(t, win.Put(w, out, other, 0)) // at: put
		out[0]++
		err := w.Flush(other)
		assert.ErrorIs(t, err, errhandler.ErrBuffer)
		assert.Regexp(t, place("put"), err.Error())
		require.NoError(t, win.Get(w, in, other, 1))
		assert.ErrorIs(t, win.Get(w, in, other, 2), errhandler.ErrBuffer)
		require.NoError(t, win.Accumulate(w, []int{5}, other, 3, comm.Sum))
		assert.Equal(t, 5, get(win.FetchAndOp(w, 0, other, 3, comm.NoOp)))
		require.NoError(t, errors.Join(w.UnlockAll(), w.Free()))
	})
}

func TestStrictFindsConflictsBetweenFences(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "strict")
	onRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		w, own := allocate[int](world, 4)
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
			{[3]func() error{nothing, put, put}, "rank 1 at " + place("conflicting put") + ".*rank 2 at " + place("conflicting put")},
			{[3]func() error{nothing, put, fetch}, "Put of rank 1.*Get of rank 2"},
			{[3]func() error{store, put, nothing}, "Put of rank 1.*stored"},
			{[3]func() error{nothing, combine(comm.Sum), combine(comm.Max)}, "Sum.*Max"},
			{[3]func() error{combine(comm.Sum), combine(comm.Sum), combine(comm.Sum)}, ""},
			{[3]func() error{fetch, fetch, beside}, ""},
			{[3]func() error{store, beside, nothing}, ""},
		} {
			require.NoError(t, c.byRank[world.Rank()]())
			if err := w.Fence(); c.says == "" {
				assert.NoError(t, err, "case %d", i)
			} else if assert.ErrorIs(t, err, errhandler.ErrRMAConflict, "case %d", i) {
				assert.Regexp(t, c.says, err.Error())
			}
		}
		require.NoError(t, w.Free())
	})
}

var reliesOnBuffering = defineRun(func(_ context.Context, world *comm.Comm) error {
	rank, source := world.Rank(), 1-world.Rank()
	if arg(0) == "any" {
		source = comm.AnySource
	}
	for rank == 2 && arg(0) == "beside work" {
		get(comm.Sendrecv(world, []int{1}, 2, 0, []int{0}, 2, 0))
		time.Sleep(time.Millisecond)
	}
	if rank == 0 || arg(0) != "barrier" {
		must(comm.Send(world, []int{1}, 1-rank, 0)) // at: buffered
	}
	if arg(0) == "barrier" && world.Barrier() == nil && rank == 0 {
		return nil
	}
	return second(comm.Recv(world, []int{0}, source, 0))
})

func TestStrictFindsSendsThatNeedBuffering(t *testing.T) {
	for how, ranks := range map[string]int{"cross": 2, "any": 2, "barrier": 2, "beside work": 3} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			launch(t, ranks, reliesOnBuffering.with(how), strict).exits(3).says("relies on buffering", place("buffered"))
			if ranks == 2 {
				launch(t, ranks, reliesOnBuffering.with(how), "MPIGUARD_CHECK=on").succeeds()
			}
		})
	}
}

// Rank 0 sends to itself too, and probes until both messages of each sender are there.
var takesAnySender = defineRun(func(ctx context.Context, world *comm.Comm) error {
	sends := []*comm.Request{get(comm.Isend(world, []int{0}, 0, 0)), get(comm.Isend(world, []int{1}, 0, 1))}
	if world.Rank() == 0 {
		for source := range world.Size() {
			get(comm.Probe[int](world, source, 1))
		}
		order, next := "", make([]int, world.Size())
		for i := range 2 * world.Size() {
			var status comm.Status
			if i%2 == 0 {
				status = get(comm.Recv(world, []int{0}, comm.AnySource, comm.AnyTag))
			} else {
				status = get(get(comm.Irecv(world, []int{0}, comm.AnySource, comm.AnyTag)).Wait(ctx))
			}
			if order += strconv.Itoa(status.Source); status.Tag != next[status.Source] {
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
		j := start(t, 3, takesAnySender, strict, fmt.Sprint("MPIGUARD_SEED=", seed))
		j.wait().succeeds()
		return j.await(`order (\d{6})`)[1]
	}
	first := order(1)
	assert.Equal(t, first, order(1))
	assert.NotEqual(t, []string{first, first}, []string{order(2), order(3)})
}

var readsTooEarly = defineRun(func(ctx context.Context, world *comm.Comm) error {
	buf := []int{0}
	receive := get(comm.Irecv(world, buf, 0, 0))
	fmt.Println(buf[0]) // at: early
	return errors.Join(comm.Send(world, []int{1}, 0, 0), second(receive.Wait(ctx)))
})

func TestRaceDetectorSeesPendingBuffers(t *testing.T) {
	t.Parallel()
	if ended := launch(t, 1, readsTooEarly); underRaceDetector() {
		ended.says("DATA RACE", place("early"), "PendingRequest")
	} else {
		ended.succeeds()
	}
}

func underRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func dot(c *comm.Comm) error { return receive(c, 1-c.Rank(), 8) }

func chatter(c *comm.Comm, peer int) {
	for {
		get(comm.Sendrecv(c, []int{1}, peer, 0, []int{0}, peer, 0))
		time.Sleep(5 * time.Millisecond)
	}
}

var stallsInPart = defineRun(func(ctx context.Context, world *comm.Comm) error {
	switch rank := world.Rank(); {
	case rank == 2:
		chatter(world, 2)
	case arg(0) == "heartbeat":
		go chatter(world, 1-rank)
	case arg(0) == "listeners":
		go func() { _ = dot(world) }()
		time.AfterFunc(3*time.Second, func() { mpi.Abort(7, errDiverged) })
		chatter(world, 1-rank)
	case arg(0) == "cancel":
		for {
			request := get(comm.Irecv(world, []int{0}, 1-rank, 0))
			must(errors.Join(request.Cancel(), second(request.Wait(ctx))))
			time.Sleep(time.Millisecond)
		}
	default:
		get(comm.Isend(world, []int{1}, 1-rank, 7))
	}
	return dot(world) // at: dot
}, mpi.WithParam("hang_report", "300ms"))

func TestHangsOfAPart(t *testing.T) {
	const partial = `some ranks have waited for each other`
	for name, check := range map[string]func(*testing.T){
		"beside other ranks": func(t *testing.T) {
			j := start(t, 3, stallsInPart.with("tags"), "MPIGUARD_HANG_TIMEOUT=20s")
			j.await(`(?s)` + partial + `.*from tests\.dot.*` + place("dot") + `.* on ` + regexp.QuoteMeta(get(os.Hostname())) + `.*tag 7 is there.*cycle: 0 waits for 1, 1 waits for 0\n +at \d{4}-`)
			time.Sleep(time.Second)
			assert.Equal(t, 1, strings.Count(j.text(), "mpiguard:"))
		},
		"beside a heartbeat": func(t *testing.T) { start(t, 2, stallsInPart.with("heartbeat")).await(partial) },
		"listeners":          func(t *testing.T) { launch(t, 2, stallsInPart.with("listeners")).exits(7).times(0, partial) },
		"Irecv and Cancel":   func(t *testing.T) { start(t, 2, stallsInPart.with("cancel")).await("no rank has made progress") },
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(t) })
	}
}

var failsVaguely = defineRun(func(ctx context.Context, world *comm.Comm) error {
	rank := world.Rank()
	switch arg(0) {
	case "timeout":
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		return second(get(comm.Irecv(world, []int{0}, 1-rank, 4)).Wait(brief)) // at: timeout
	case "truncation":
		return second(comm.Sendrecv(world, make([]int, 3), 1-rank, 4, []int{0}, 1-rank, 4))
	case "Bcast":
		return comm.Bcast(world, make([]int, 4-3*rank), 0)
	}
	c := get(world.Dup())
	if rank == 0 {
		must(comm.Send(c, []int{1}, 1, 0))
	} else {
		get(comm.Probe[int](c, 0, 0))
	}
	return c.Free()
})

func TestReportsReachTheBug(t *testing.T) {
	t.Parallel()
	launch(t, 2, failsVaguely.with("timeout")).exits(1).says(`deadline exceeded.*Irecv from \d, tag 4 on "world"`, place("timeout"), `\(status 1\) at \d{4}-`)
	launch(t, 2, failsVaguely.with("truncation")).exits(1).says(`the message from \d, tag 4(, of 3 elements,)? is longer`)
	launch(t, 2, failsVaguely.with("Bcast")).exits(1).says("check=on").times(0, "known error not in list")
	launch(t, 2, failsVaguely.with("freed")).exits(0).says(`leak: a message from 0 on "Dup at .*" was never received`)
}
