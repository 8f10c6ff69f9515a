package tests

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
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

var buildReader = sync.OnceValues(func() ([]byte, error) {
	return command(".", []string{"CGO_ENABLED=0"}, "go", "build", "-o", binaries+"/mpiguard", "../cmd/mpiguard").CombinedOutput()
})

func toolPath(t *testing.T) string {
	t.Helper()
	output, err := buildReader()
	require.NoError(t, err, "%s", output)
	return binaries + "/mpiguard"
}

func tool(t *testing.T, args ...string) result {
	t.Helper()
	return startCommand(t, command(".", nil, append([]string{toolPath(t)}, args...)...)).wait()
}

const oddName = "halo \"1\"\n</script>"

// Rank 1 is the slow one, and then fails as it is told.
var isRecorded = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(world.SetName(oddName))
	for step := range 1100 {
		if step == 1096 {
			must(world.Barrier())
		}
		if world.Rank() == 1 && step >= 1096 {
			time.Sleep(300 * time.Millisecond)
		}
		must(comm.Bcast(world, []int{0}, 1)) // at: last call
	}
	if ready(world); world.Rank() == 1 && arg(0) != "not" {
		failBy(arg(0), world)
	}
	return world.Barrier() // at: others
})

func TestReportNamesTheFirstRank(t *testing.T) {
	for how, says := range map[string]string{
		"kill": `lost a rank\.\nRank 1 .* died first`, "crash": `lost a rank\.\nRank 1 `, "log": `Rank 1 .* died first`, "panic": `(?s)error\.\nRank 1 .*status 2.*a bad cell`,
		"goroutine": `error\.\nRank 1 .*status 2`, "signal": `stopped by a signal\.\nRank 1 `, "hang": `in a hang\.\nRank \d .* has reported it`,
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			dir, timeout := t.TempDir()+"/a folder", map[string]string{"hang": "2s"}[how]
			launch(t, 3, isRecorded.with(how), "MPIGUARD_REPORT_DIR="+dir, "MPIGUARD_HANG_TIMEOUT="+timeout).fails()
			tool(t, "report", dir).exits(0).says(says, `after Bcast on "halo .*`+place("last call"), `in Barrier .*`+place("others"), `waited most for .*rank 1 \([1-9]`)
		})
	}
}

// Rank 0 stays outside MPI, and each of the others waits for it in another way.
var waitsElsewhere = defineRun(func(ctx context.Context, world *comm.Comm) error {
	must(os.Chdir(arg(0)))
	field := get(grid.NewField[int](get(grid.New(world, []int{16}, []bool{true})), grid.Stencil{Width: 1}))
	must(world.Barrier())
	ready(world)
	switch world.Rank() {
	case 1:
		return field.Exchange(ctx)
	case 2:
		return second(get(comm.Irecv(world, []int{0}, 0, 0)).Wait(ctx))
	case 3:
		return comm.WaitAll(ctx, get(comm.Irecv(world, []int{0}, 0, 0)))
	}
	time.Sleep(time.Hour)
	return nil
})

// The folder is a relative one, which the ranks leave behind after Init.
func TestAbortLeavesWaitsOpenAndReportsInTheirFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := start(t, 4, program{"env", "-C", dir}.with(waitsElsewhere.with(t.TempDir())...), "MPIGUARD_REPORT_DIR=reports")
	j.pid(0)
	waits := []string{`(?s)rank 1: in Exchange `, `rank 2: in Wait `, `rank 3: in WaitAll `}
	awaitReport(t, dir+"/reports", strings.Join(waits, ".*"))
	for rank := range 4 {
		j.signal(rank, syscall.SIGTERM)
	}
	j.wait().fails()
	tool(t, "report", dir+"/reports").exits(0).says("stopped by a signal", "after Barrier ", "in Exchange ", "in Wait ", "in WaitAll ")
	assert.NotEmpty(t, get(filepath.Glob(dir+"/reports/abort-*.json")))
}

func TestReportOnRunningAndFinishedJobs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	tool(t, "report", dir).exits(1).says("no record")
	tool(t, "report").exits(2).says("Usage")
	j := start(t, 2, isRecorded.with("hang"), "MPIGUARD_REPORT_DIR="+dir)
	j.pid(0)
	j.pid(1)
	tool(t, "Report", dir).exits(0).says("is running")
	j.signal(0, syscall.SIGTERM)
	j.wait()

	launch(t, 2, isRecorded.with("not"), "MPIGUARD_REPORT_DIR="+dir).succeeds()
	var summary struct {
		Outcome string
		Size    int
	}
	require.NoError(t, json.Unmarshal([]byte(tool(t, "report", dir, "-json").exits(0).text), &summary))
	assert.Equal(t, "finished 2", fmt.Sprint(summary.Outcome, " ", summary.Size), "two jobs do not mix")

	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Pid, Tid int
			Ts, Dur  float64
			Args     struct{ Object string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(tool(t, "trace", dir).exits(0).text), &trace))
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

	files := get(filepath.Glob(dir + "/*.calls"))
	require.Len(t, files, 2)
	assert.EqualValues(t, 2*192<<10, get(os.Stat(files[1])).Size())
	require.NoError(t, os.Truncate(files[1], 70_000))
	tool(t, "report", dir).exits(0).says("no record of rank", "cut short")
}

var losesItsRecord = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(world.Barrier())
	for _, path := range get(filepath.Glob(os.Getenv("MPIGUARD_REPORT_DIR") + "/*.calls")) {
		must(os.Truncate(path, 0))
	}
	must(world.Barrier())
	time.Sleep(300 * time.Millisecond)
	return world.Barrier()
})

func TestRecorderNeverHarmsAJob(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{t.TempDir(), "/dev/null/reports"} {
		launch(t, 3, losesItsRecord, "MPIGUARD_REPORT_DIR="+dir).exits(0).times(1, "mpiguard:").says("warning: the flight recorder")
	}
	dir := t.TempDir()
	launch(t, 2, isRecorded.with("not"), "MPIGUARD_REPORT_DIR="+dir, "MPIGUARD_RECORDER=No").succeeds()
	assert.Empty(t, get(os.ReadDir(dir)))
}

func TestRecorderAllocatesNothing(t *testing.T) {
	t.Setenv("MPIGUARD_REPORT_DIR", t.TempDir())
	onRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		buf := []int{0}
		assert.Zero(t, testing.AllocsPerRun(100, func() { must(comm.Allreduce(world, buf, buf, comm.Sum)); must(mpi.Self().Barrier()) }))
	})
}

// Its name keeps it from "make test-race", whose build allocates in these calls.
func TestRecordedStepAllocatesNothing(t *testing.T) {
	t.Setenv("MPIGUARD_REPORT_DIR", t.TempDir())
	onRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		batch := get(comm.NewBatch(get(comm.RecvInit(world, []int{0}, 0, 0)), get(comm.SendInit(world, []int{0}, 0, 0))))
		g := get(grid.New(world, []int{4}, []bool{true}))
		field, step := get(grid.NewField[int](g, grid.Stencil{Width: 1})), 0
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			must(batch.Run(background))
			must(field.Exchange(background))
			step++
			mpi.Progress(step, 0)
		}))
		require.NoError(t, errors.Join(batch.Free(), g.Free()))
	})
}

var waitsForAFile = defineRun(func(_ context.Context, world *comm.Comm) error {
	for ready(world); !exists(arg(0)); {
		time.Sleep(10 * time.Millisecond)
	}
	return world.Barrier()
})

// The last word of a host's first region is the time of its last flush, in milliseconds.
func TestHostFlushesOnceAndWritersLeaveNoTrace(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := start(t, 3, waitsForAFile.with(dir+"/go-on"), "MPIGUARD_REPORT_DIR="+dir)
	var writers []string
	for rank := range 3 {
		sentinel := sentinelOf(j.pid(rank))
		writer := "/proc/" + strings.TrimSpace(textOf(sentinel+"/task/"+filepath.Base(sentinel)+"/children"))
		assert.Equal(t, "mpiguard-writer", strings.Trim(textOf(writer+"/cmdline")+textOf(writer+"/environ"), "\x00"))
		assert.NotContains(t, textOf(fmt.Sprint("/proc/", j.pid(rank), "/maps")), dir, "no page of a rank's is the folder's")
		writers = append(writers, writer)
	}
	awaitReport(t, dir, `(?m)^ranks 0-2: `)
	path := get(filepath.Glob(dir + "/*.calls"))[0]
	var flushes []uint64
	for began := time.Now(); time.Since(began) < time.Second || flushes == nil; time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(began), time.Minute)
		if flushed := binary.LittleEndian.Uint64(get(os.ReadFile(path))[192<<10-8:]); flushed != 0 {
			flushes = slices.Compact(append(flushes, flushed))
		}
	}
	for i := 1; i < len(flushes); i++ {
		assert.GreaterOrEqual(t, flushes[i]-flushes[i-1], uint64(10_000))
	}
	touch(t, dir+"/go-on")
	j.wait().succeeds()
	for _, writer := range writers {
		assert.Eventually(t, func() bool { return get(filepath.Glob(writer+"/fd/*")) == nil }, time.Minute, 10*time.Millisecond)
	}
}
