package recorder

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// manyCalls is more than the ring holds, and manyInC more than the wrappers' log does between two looks.
const manyCalls, manyInC = 1500, 30_000

// nested gives one line more chains of callers than a rank tells apart.
//
//go:noinline
func nested(depth, turns int, c *comm.Comm) {
	switch {
	case depth == 0:
		harness.Must(c.Barrier()) // at: nested
	case turns%3 == 0:
		nested(depth-1, turns/3, c)
	case turns%3 == 1:
		nested(depth-1, turns/3, c)
	default:
		nested(depth-1, turns/3, c)
	}
}

var makesEveryKindOfCall = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	alone := harness.Get(world.Split(world.Rank(), 0))
	previous, next := harness.Neighbours(world)
	one, room := []int{1}, make([]int, 100)
	for range manyCalls {
		harness.Must(comm.Allreduce(alone, one, one, comm.Max)) // at: many
	}
	send := harness.Get(comm.Isend(world, one, next, 0))   // at: post
	harness.Get(comm.Recv(world, room, comm.AnySource, 0)) // at: short receive
	harness.Get(comm.TestAll(send))                        // at: test
	harness.Get(send.Wait(ctx))                            // at: wait

	batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(world, room[:2], previous, 1)), harness.Get(comm.SendInit(world, room[2:4], next, 1))))
	g := harness.Get(grid.New(world, []int{4 * world.Size()}, []bool{true}))
	field := harness.Get(grid.NewField[int](g, grid.Stencil{Width: 1}))
	for range 3 {
		harness.Must(batch.Run(ctx))      // at: run
		harness.Must(field.Exchange(ctx)) // at: exchange
	}
	harness.Must(checkpoint.Save(world, harness.Arg(0)+"/state", checkpoint.Array("data", one))) // at: save
	f := harness.Get(file.Open(world, harness.Arg(0)+"/data", file.WriteOnly|file.Create))
	harness.Must(f.Close()) // at: close

	inC := foreign.Comm(harness.Get(alone.Fortran()))
	for range manyInC {
		harness.Must(inC.Allreduce(one, foreign.OpSum))
	}
	// The waits of more goroutines than a record shows overlap, and nap.
	var all sync.WaitGroup
	for tag := range 70 {
		all.Go(func() { harness.Must(harness.Third(comm.RecvValue[int](ctx, alone, 0, tag))) }) // at: goroutines
	}
	time.Sleep(300 * time.Millisecond)
	for tag := range 70 {
		harness.Must(comm.SendValue(alone, tag, 0, tag))
	}
	all.Wait()
	for turns := range 729 {
		nested(6, turns, alone)
	}
	harness.Must(batch.Free())
	harness.Must(g.Free())
	return alone.Free() // at: last
})

var movesValuesAndCheckpoints = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	value := make([]byte, 1000)
	harness.Must(comm.BcastValue(world, &value, 0))
	harness.Get(comm.AllgatherValue(world, value))
	harness.Get(comm.GatherValue(world, value, 0))
	harness.Get(comm.ScatterValue(world, [][]byte{value, value}, 0))
	items := []checkpoint.Item{checkpoint.Array("array", make([]byte, 500)), checkpoint.PerRank("own", new(value[:500]))}
	harness.Must(checkpoint.Save(world, harness.Arg(0)+"/state", items...))
	harness.Must(checkpoint.Load(world, harness.Arg(0)+"/state", items...))
	f := harness.Get(file.Open(world, harness.Arg(0)+"/data", file.ReadWrite|file.Create))
	harness.Get(file.WriteAtAll(f, value, int64(1000*world.Rank())))
	harness.Get(file.ReadAtAll(f, value, int64(1000*world.Rank())))
	harness.Get(file.WriteOrdered(f, value))
	harness.Must(f.Close())
	series := harness.Get(checkpoint.Config{}.Open(world, harness.Arg(0)+"/series"))
	harness.Must(series.Save(items...))
	harness.Must(series.Load(items...))
	return series.Close()
})

// Marks: race.
func TestProfileHasTheBytesOfValuesAndCheckpoints(t *testing.T) {
	t.Parallel()
	dir, bytes := harness.ReportFolder(t), map[string]int{}
	harness.Launch(t, 2, movesValuesAndCheckpoints.With(dir), "MPIGUARD_REPORT_DIR="+dir).Exits(0)
	for _, l := range harness.ProfileOf(t, dir).Lines {
		bytes[l.Call] += l.Bytes
	}
	for _, call := range strings.Fields("BcastValue AllgatherValue GatherValue ScatterValue checkpoint.Save checkpoint.Load Series.Save Series.Load") {
		assert.InDelta(t, 2100, bytes[call], 100, "%s, where an encoding adds a little", call)
	}
	for _, call := range strings.Fields("WriteAtAll ReadAtAll WriteOrdered") {
		assert.Equal(t, 2000, bytes[call], call)
	}
}

// Marks: vendor, race.
func TestProfileCountsEveryCall(t *testing.T) {
	for _, ranks := range []int{1, 3, 6} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			t.Parallel()
			dir := harness.ReportFolder(t)
			harness.Launch(t, ranks, makesEveryKindOfCall.With(dir), "MPIGUARD_REPORT_DIR="+dir).Succeeds()
			p := harness.ProfileOf(t, dir)
			assert.Equal(t, fmt.Sprint(1, ranks, "finished"), fmt.Sprint(p.Version, p.Size, p.Outcome))
			p.AddsUp(t)
			const unknown = -1
			for where, want := range map[string]harness.ProfileLine{
				harness.Place("many"): {Call: "Allreduce", Count: manyCalls, Bytes: 8 * manyCalls}, harness.Place("post"): {Call: "Isend", Count: 1, Bytes: 8},
				harness.Place("short receive"): {Call: "Recv", Count: 1, Bytes: 8}, harness.Place("test"): {Call: "TestAll", Count: 1}, harness.Place("wait"): {Call: "Wait", Count: 1},
				harness.Place("run"): {Call: "Run", Count: 3, Bytes: 3 * 32}, harness.Place("exchange"): {Call: "Exchange", Count: 3, Bytes: min(ranks-1, 1) * 3 * 16},
				harness.Place("save"): {Call: "checkpoint.Save", Count: 1, Bytes: 8}, harness.Place("close"): {Call: "Close", Count: 1},
				harness.Place("goroutines"): {Call: "RecvValue", Count: 70, Bytes: unknown}, harness.Place("nested"): {Call: "Barrier", Count: 729}, harness.Place("last"): {Call: "Free", Count: 1},
				`foreign/arrays\.go`: {Call: "MPI_Allreduce", Library: "the program's C code", Count: manyInC, Bytes: 8 * manyInC},
			} {
				lines := p.At(where)
				require.Len(t, lines, 1, want.Call)
				got := lines[0]
				assert.Equal(t, fmt.Sprint(want.Call, want.Library, ranks, ranks*want.Count), fmt.Sprint(got.Call, got.Library, got.Ranks, got.Count))
				assert.True(t, want.Bytes == unknown || got.Bytes == ranks*want.Bytes, "%s has %d bytes", got.Call, got.Bytes)
				assert.Positive(t, got.Seconds+got.Listening, got.Call)
			}
			text := harness.Tool(t, "Profile", dir, "-pprof", dir+"/out.pprof").Exits(0).
				Says(`In MPI: [\d.]+% of the time`, `Imbalance: `, `Share +Least +Mean +Most +Ranks +Calls +Bytes +Call +Go line`, `more lines, which -json lists`).Text
			assert.LessOrEqual(t, strings.Count(text, "\n"), 23, "it fits a screen")
			checkPprof(t, dir+"/out.pprof", ranks)
		})
	}
}

func checkPprof(t *testing.T, path string, ranks int) {
	parsed, err := profile.ParseData(harness.Get(os.ReadFile(path)))
	require.NoError(t, err)
	counts := map[int64]int64{}
	for _, s := range parsed.Sample {
		require.Equal(t, []string{harness.Get(os.Hostname())}, s.Label["host"])
		require.Len(t, s.NumLabel["rank"], 1)
		line := s.Location[1].Line[0]
		if regexp.MustCompile(harness.Place("many")).MatchString(fmt.Sprintf("%s:%d", line.Function.Filename, line.Line)) {
			assert.Equal(t, "Allreduce", s.Location[0].Line[0].Function.Name)
			assert.FileExists(t, line.Function.Filename)
			assert.Greater(t, len(s.Location), 2, "the line has its callers")
			counts[s.NumLabel["rank"][0]] += s.Value[0]
		}
	}
	for rank := range int64(ranks) {
		assert.EqualValues(t, manyCalls, counts[rank])
	}
}

// Rank 0 waits in one call for good, and the others in C.
var waitsForGood = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	for range 10 {
		harness.Must(world.Barrier()) // at: before the wait
	}
	harness.Ready(world)
	if world.Rank() == 0 {
		return harness.Second(comm.Recv(world, []int{0}, 1, 0)) // at: open call
	}
	return foreign.Ring{Comm: foreign.Comm(harness.Get(world.Fortran())), From: 0}.Recv([]int{0})
})

// Marks: race.
func TestProfileHasCallsInProgressAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	j := harness.Start(t, 3, waitsForGood, "MPIGUARD_REPORT_DIR="+dir)
	pids := []int{j.PID(0), j.PID(1), j.PID(2)}
	hasWaited := func(p harness.Profile) bool {
		ours, theirs := p.At(harness.Place("open call")), p.At(`foreign/arrays\.go`)
		return len(ours) == 1 && len(theirs) == 1 && ours[0].Count == 1 && theirs[0].Count == 2 && min(ours[0].Least, theirs[0].Least) > 0.3
	}
	// A job that has only just begun has no totals.
	require.Eventually(t, func() bool { return harness.Tool(t, "profile", dir).Status == 0 }, time.Minute, 200*time.Millisecond)
	require.Eventually(t, func() bool { p := harness.ProfileOf(t, dir); return p.Outcome == "running" && hasWaited(p) }, time.Minute, 200*time.Millisecond)
	// A rank's group holds its sentinel too.
	for _, pid := range pids {
		if group, err := syscall.Getpgid(pid); err == nil && group == pid {
			pid = -pid
		}
		_ = syscall.Kill(pid, syscall.SIGKILL) // The launcher may have been quicker.
	}
	j.Wait().Fails()
	p := harness.ProfileOf(t, dir)
	assert.True(t, hasWaited(p))
	assert.Equal(t, 30, p.At(harness.Place("before the wait"))[0].Count)
	p.AddsUp(t)
}

// Marks: logic.
func TestProfileRefusesBadInput(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	harness.Tool(t, "profile").Exits(2).Says("takes one folder")
	harness.Tool(t, "profile", dir).Exits(1).Says("no record of a job")
	harness.Tool(t, "report", "-pprof", "out", dir).Exits(2).Says("pprof")
	harness.Launch(t, 1, harness.Hello, "MPIGUARD_REPORT_DIR="+dir).Succeeds()
	harness.Tool(t, "profile", "-pprof", dir+"/missing/out", dir).Exits(1).Says("cannot write the profile for pprof")
	harness.Tool(t, "profile", "-pprof", "", dir).Exits(1).Says("cannot write the profile for pprof")

	path := harness.Get(filepath.Glob(dir + "/*.calls"))[0]
	older := harness.Get(os.ReadFile(path))[:128<<10]
	older[8] = 2
	require.NoError(t, os.WriteFile(path, older, 0o666))
	harness.Tool(t, "profile", dir).Exits(1).Says("earlier mpiguard, which kept no totals")
	harness.Tool(t, "report", dir).Exits(0).Says("has finished")
}

// Marks: logic.
func TestOnlyTheCommandImportsPprof(t *testing.T) {
	t.Parallel()
	listing := harness.Get(harness.Command("../..", nil, "go", "list", "-f", `{{range .Deps}}{{if eq . "github.com/google/pprof/profile"}}{{$.ImportPath}}{{end}}{{end}}`, "./...").Output())
	assert.Equal(t, []string{harness.Module + "/cmd/mpiguard"}, strings.Fields(string(listing)))
}
