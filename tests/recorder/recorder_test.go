package recorder

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const oddName = "halo \"1\"\n</script>"

// Rank 1 is the slow one, and then fails as it is told.
var isRecorded = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.SetName(oddName))
	for step := range 1100 {
		if step == 1096 {
			harness.Must(world.Barrier())
		}
		if world.Rank() == 1 && step >= 1096 {
			time.Sleep(300 * time.Millisecond)
		}
		harness.Must(comm.Bcast(world, []int{0}, 1)) // at: last call
	}
	harness.Ready(world)
	if world.Rank() == 1 && harness.Arg(0) != "not" {
		harness.FailBy(harness.Arg(0), world)
	}
	return world.Barrier() // at: others
})

// Marks: long, vendor.
func TestReportNamesTheFirstRank(t *testing.T) {
	for how, says := range map[string]string{
		"kill": `lost a rank\.\nRank 1 .* died first`, "crash": `lost a rank\.\nRank 1 `, "log": `Rank 1 .* died first`, "panic": `(?s)error\.\nRank 1 .*status 2.*a bad cell`,
		"goroutine": `error\.\nRank 1 .*status 2`, "signal": `stopped by a signal\.\nRank 1 `, "hang": `in a hang\.\nRank \d .* has reported it`,
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			dir, timeout := harness.ReportFolder(t)+"/a folder", map[string]string{"hang": "2s"}[how]
			harness.Launch(t, 3, isRecorded.With(how), "MPIGUARD_REPORT_DIR="+dir, "MPIGUARD_HANG_TIMEOUT="+timeout).Fails()
			harness.Tool(t, "report", dir).Exits(0).Says(says, `after Bcast on "halo .*`+harness.Place("last call"), `in Barrier .*`+harness.Place("others"), `waited most for .*rank 1 \([1-9]`)
		})
	}
}

// Rank 0 stays outside MPI, and each of the others waits for it in another way.
var waitsElsewhere = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	harness.Must(os.Chdir(harness.Arg(0)))
	field := harness.Get(grid.NewField[int](harness.Get(grid.New(world, []int{16}, []bool{true})), grid.Stencil{Width: 1}))
	harness.Must(world.Barrier())
	harness.Ready(world)
	switch world.Rank() {
	case 1:
		return field.Exchange(ctx)
	case 2:
		return harness.Second(harness.Get(comm.Irecv(world, []int{0}, 0, 0)).Wait(ctx))
	case 3:
		return comm.WaitAll(ctx, harness.Get(comm.Irecv(world, []int{0}, 0, 0)))
	}
	time.Sleep(time.Hour)
	return nil
})

// The folder is a relative one, which the ranks leave behind after Init.
func TestAbortLeavesWaitsOpenAndReportsInTheirFolder(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	j := harness.Start(t, 4, harness.Program{"env", "-C", dir}.With(waitsElsewhere.With(t.TempDir())...), "MPIGUARD_REPORT_DIR=reports")
	j.PID(0)
	waits := []string{`(?s)rank 1: in Exchange `, `rank 2: in Wait `, `rank 3: in WaitAll `}
	awaitReport(t, dir+"/reports", strings.Join(waits, ".*"))
	for rank := range 4 {
		j.Signal(rank, syscall.SIGTERM)
	}
	j.Wait().Fails()
	harness.Tool(t, "report", dir+"/reports").Exits(0).Says("stopped by a signal", "after Barrier ", "in Exchange ", "in Wait ", "in WaitAll ")
	assert.NotEmpty(t, harness.Get(filepath.Glob(dir+"/reports/abort-*.json")))
}

func TestReportOnRunningAndFinishedJobs(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	harness.Tool(t, "report", dir).Exits(1).Says("no record")
	harness.Tool(t, "report").Exits(2).Says("Usage")
	j := harness.Start(t, 2, isRecorded.With("hang"), "MPIGUARD_REPORT_DIR="+dir)
	j.PID(0)
	j.PID(1)
	harness.Tool(t, "Report", dir).Exits(0).Says("is running")
	j.Signal(0, syscall.SIGTERM)
	j.Wait()

	harness.Launch(t, 2, isRecorded.With("not"), "MPIGUARD_REPORT_DIR="+dir).Succeeds()
	var summary struct {
		Outcome string
		Size    int
	}
	require.NoError(t, json.Unmarshal([]byte(harness.Tool(t, "report", dir, "-json").Exits(0).Text), &summary))
	assert.Equal(t, "finished 2", fmt.Sprint(summary.Outcome, " ", summary.Size), "two jobs do not mix")

	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Pid, Tid int
			Ts, Dur  float64
			Args     struct{ Object string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(harness.Tool(t, "trace", dir).Exits(0).Text), &trace))
	calls, ends := map[int]int{}, map[int]float64{}
	for _, e := range trace.TraceEvents {
		require.Positive(t, e.Tid, "Perfetto takes thread 0 for the process's own")
		if e.Ph == "X" {
			require.Equal(t, oddName, e.Args.Object)
			require.GreaterOrEqual(t, e.Ts, ends[e.Pid]-0.001)
			calls[e.Pid], ends[e.Pid] = calls[e.Pid]+1, e.Ts+e.Dur
		}
	}
	assert.Equal(t, map[int]int{0: 1024, 1: 1024}, calls)

	files := harness.Get(filepath.Glob(dir + "/*.calls"))
	require.Len(t, files, 2)
	assert.EqualValues(t, 2*192<<10, harness.Get(os.Stat(files[1])).Size())
	require.NoError(t, os.Truncate(files[1], 70_000))
	harness.Tool(t, "report", dir).Exits(0).Says("no record of rank", "cut short")
}

var losesItsRecord = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	for _, path := range harness.Get(filepath.Glob(os.Getenv("MPIGUARD_REPORT_DIR") + "/*.calls")) {
		harness.Must(os.Truncate(path, 0))
	}
	harness.Must(world.Barrier())
	time.Sleep(300 * time.Millisecond)
	return world.Barrier()
})

// Marks: race.
func TestRecorderNeverHarmsAJob(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{harness.ReportFolder(t), "/dev/null/reports"} {
		harness.Launch(t, 3, losesItsRecord, "MPIGUARD_REPORT_DIR="+dir).Exits(0).Times(1, "mpiguard:").Says("warning: the flight recorder")
	}
	dir := harness.ReportFolder(t)
	harness.Launch(t, 2, isRecorded.With("not"), "MPIGUARD_REPORT_DIR="+dir, "MPIGUARD_RECORDER=No").Succeeds()
	assert.Empty(t, harness.Get(os.ReadDir(dir)))
}

// Marks: race.
func TestRecorderAllocatesNothing(t *testing.T) {
	t.Setenv("MPIGUARD_REPORT_DIR", t.TempDir())
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		buf := []int{0}
		assert.Zero(t, harness.FewestAllocations(func() { harness.Must(comm.Allreduce(world, buf, buf, comm.Sum)); harness.Must(mpi.Self().Barrier()) }))
	})
}

// Its name keeps it from "make test-race", whose build allocates in these calls.
func TestRecordedStepAllocatesNothing(t *testing.T) {
	t.Setenv("MPIGUARD_REPORT_DIR", t.TempDir())
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(world, []int{0}, 0, 0)), harness.Get(comm.SendInit(world, []int{0}, 0, 0))))
		g := harness.Get(grid.New(world, []int{4}, []bool{true}))
		field, step := harness.Get(grid.NewField[int](g, grid.Stencil{Width: 1})), 0
		assert.Zero(t, harness.FewestAllocations(func() {
			harness.Must(batch.Run(context.Background()))
			harness.Must(field.Exchange(context.Background()))
			step++
			mpi.Progress(step, 0)
		}))
		require.NoError(t, errors.Join(batch.Free(), g.Free()))
	})
}

var waitsForAFile = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Ready(world)
	for !harness.Exists(harness.Arg(0)) {
		time.Sleep(10 * time.Millisecond)
	}
	return world.Barrier()
})

// The last word of a host's first region is the time of its last flush, in milliseconds.
func TestHostFlushesOnceAndWritersLeaveNoTrace(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	j := harness.Start(t, 3, waitsForAFile.With(dir+"/go-on"), "MPIGUARD_REPORT_DIR="+dir)
	var writers []string
	for rank := range 3 {
		sentinel := harness.SentinelOf(j.PID(rank))
		writer := "/proc/" + strings.TrimSpace(harness.TextOf(sentinel+"/task/"+filepath.Base(sentinel)+"/children"))
		assert.Equal(t, "mpiguard-writer", strings.Trim(harness.TextOf(writer+"/cmdline")+harness.TextOf(writer+"/environ"), "\x00"))
		assert.NotContains(t, harness.TextOf(fmt.Sprint("/proc/", j.PID(rank), "/maps")), dir, "no page of a rank's is the folder's")
		writers = append(writers, writer)
	}
	awaitReport(t, dir, `(?m)^ranks 0-2: `)
	path := harness.Get(filepath.Glob(dir + "/*.calls"))[0]
	var flushes []uint64
	for began := time.Now(); time.Since(began) < time.Second || flushes == nil; time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(began), time.Minute)
		if flushed := binary.LittleEndian.Uint64(harness.Get(os.ReadFile(path))[192<<10-8:]); flushed != 0 {
			flushes = slices.Compact(append(flushes, flushed))
		}
	}
	for i := 1; i < len(flushes); i++ {
		assert.GreaterOrEqual(t, flushes[i]-flushes[i-1], uint64(10_000))
	}
	harness.Touch(t, dir+"/go-on")
	j.Wait().Succeeds()
	for _, writer := range writers {
		assert.Eventually(t, func() bool { return harness.Get(filepath.Glob(writer+"/fd/*")) == nil }, time.Minute, 10*time.Millisecond)
	}
}
