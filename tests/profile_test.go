package tests

import (
	"context"
	"encoding/json"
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
)

// jobProfile is what mpiguard profile -json gives.
type jobProfile struct {
	Version, Size int
	Outcome       string
	MPIShare      float64 `json:"mpi_share"`
	Imbalance     float64
	Lines         []profileLine
	Ranks         []struct {
		Seconds float64
		InMPI   float64 `json:"mpi_seconds"`
		Outside float64 `json:"outside_seconds"`
	}
	Stragglers []struct {
		Ranks     []struct{ First, Last int }
		Host      string
		WholeHost bool    `json:"whole_host"`
		From      float64 `json:"from_seconds"`
	}
}

type profileLine struct {
	Call, Library, File string
	Line, Ranks         int
	Count, Bytes        int
	Overflow            bool
	Seconds             float64
	Least               float64 `json:"least_seconds"`
	Mean                float64 `json:"mean_seconds"`
	Most                float64 `json:"most_seconds"`
	Listening           float64 `json:"listening_seconds"`
}

func profileOf(t *testing.T, args ...string) (p jobProfile) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(tool(t, append([]string{"profile", "-json"}, args...)...).exits(0).text), &p))
	return p
}

// at lists the calls of a Go line, given as a pattern.
func (p jobProfile) at(place string) (lines []profileLine) {
	for _, l := range p.Lines {
		if regexp.MustCompile(place).MatchString(fmt.Sprintf("%s:%d", l.File, l.Line)) {
			lines = append(lines, l)
		}
	}
	return lines
}

// addsUp checks that no moment has counted twice.
func (p jobProfile) addsUp(t *testing.T) {
	var inLines, inRanks float64
	for _, l := range p.Lines {
		inLines += l.Seconds
		assert.True(t, l.Least <= l.Mean+1e-9 && l.Mean <= l.Most+1e-9, "%+v", l)
	}
	for _, k := range p.Ranks {
		inRanks += k.InMPI
		assert.InDelta(t, k.Seconds, k.InMPI+k.Outside, 1e-6)
	}
	assert.InDelta(t, inRanks, inLines, 1e-6)
	assert.LessOrEqual(t, p.MPIShare, 1.0)
}

// manyCalls is more than the ring holds, and manyInC more than the wrappers' log does between two looks.
const manyCalls, manyInC = 1500, 30_000

// nested gives one line more chains of callers than a rank tells apart.
//
//go:noinline
func nested(depth, turns int, c *comm.Comm) {
	switch {
	case depth == 0:
		must(c.Barrier()) // at: nested
	case turns%3 == 0:
		nested(depth-1, turns/3, c)
	case turns%3 == 1:
		nested(depth-1, turns/3, c)
	default:
		nested(depth-1, turns/3, c)
	}
}

var makesEveryKindOfCall = defineRun(func(ctx context.Context, world *comm.Comm) error {
	alone := get(world.Split(world.Rank(), 0))
	previous, next := neighbours(world)
	one, room := []int{1}, make([]int, 100)
	for range manyCalls {
		must(comm.Allreduce(alone, one, one, comm.Max)) // at: many
	}
	send := get(comm.Isend(world, one, next, 0))   // at: post
	get(comm.Recv(world, room, comm.AnySource, 0)) // at: short receive
	get(comm.TestAll(send))                        // at: test
	get(send.Wait(ctx))                            // at: wait

	batch := get(comm.NewBatch(get(comm.RecvInit(world, room[:2], previous, 1)), get(comm.SendInit(world, room[2:4], next, 1))))
	g := get(grid.New(world, []int{4 * world.Size()}, []bool{true}))
	field := get(grid.NewField[int](g, grid.Stencil{Width: 1}))
	for range 3 {
		must(batch.Run(ctx))      // at: run
		must(field.Exchange(ctx)) // at: exchange
	}
	must(checkpoint.Save(world, arg(0)+"/state", checkpoint.Array("data", one))) // at: save
	f := get(file.Open(world, arg(0)+"/data", file.WriteOnly|file.Create))
	must(f.Close()) // at: close

	inC := foreign.Comm(get(alone.Fortran()))
	for range manyInC {
		must(inC.Allreduce(one, foreign.OpSum))
	}
	// The waits of more goroutines than a record shows overlap, and nap.
	var all sync.WaitGroup
	for tag := range 70 {
		all.Go(func() { must(third(comm.RecvValue[int](ctx, alone, 0, tag))) }) // at: goroutines
	}
	time.Sleep(300 * time.Millisecond)
	for tag := range 70 {
		must(comm.SendValue(alone, tag, 0, tag))
	}
	all.Wait()
	for turns := range 729 {
		nested(6, turns, alone)
	}
	must(batch.Free())
	must(g.Free())
	return alone.Free() // at: last
})

var movesValuesAndCheckpoints = defineRun(func(_ context.Context, world *comm.Comm) error {
	value := make([]byte, 1000)
	must(comm.BcastValue(world, &value, 0))
	get(comm.AllgatherValue(world, value))
	get(comm.GatherValue(world, value, 0))
	get(comm.ScatterValue(world, [][]byte{value, value}, 0))
	items := []checkpoint.Item{checkpoint.Array("array", make([]byte, 500)), checkpoint.PerRank("own", new(value[:500]))}
	must(checkpoint.Save(world, arg(0)+"/state", items...))
	must(checkpoint.Load(world, arg(0)+"/state", items...))
	f := get(file.Open(world, arg(0)+"/data", file.ReadWrite|file.Create))
	get(file.WriteAtAll(f, value, int64(1000*world.Rank())))
	get(file.ReadAtAll(f, value, int64(1000*world.Rank())))
	get(file.WriteOrdered(f, value))
	must(f.Close())
	series := get(checkpoint.Config{}.Open(world, arg(0)+"/series"))
	must(series.Save(items...))
	must(series.Load(items...))
	return series.Close()
})

func TestProfileHasTheBytesOfValuesAndCheckpoints(t *testing.T) {
	t.Parallel()
	dir, bytes := t.TempDir(), map[string]int{}
	launch(t, 2, movesValuesAndCheckpoints.with(dir), "MPIGUARD_REPORT_DIR="+dir).exits(0)
	for _, l := range profileOf(t, dir).Lines {
		bytes[l.Call] += l.Bytes
	}
	for _, call := range strings.Fields("BcastValue AllgatherValue GatherValue ScatterValue checkpoint.Save checkpoint.Load Series.Save Series.Load") {
		assert.InDelta(t, 2100, bytes[call], 100, "%s, where an encoding adds a little", call)
	}
	for _, call := range strings.Fields("WriteAtAll ReadAtAll WriteOrdered") {
		assert.Equal(t, 2000, bytes[call], call)
	}
}

func TestProfileCountsEveryCall(t *testing.T) {
	for _, ranks := range []int{1, 3, 6} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			launch(t, ranks, makesEveryKindOfCall.with(dir), "MPIGUARD_REPORT_DIR="+dir).succeeds()
			p := profileOf(t, dir)
			assert.Equal(t, fmt.Sprint(1, ranks, "finished"), fmt.Sprint(p.Version, p.Size, p.Outcome))
			p.addsUp(t)
			const unknown = -1
			for where, want := range map[string]profileLine{
				place("many"): {Call: "Allreduce", Count: manyCalls, Bytes: 8 * manyCalls}, place("post"): {Call: "Isend", Count: 1, Bytes: 8},
				place("short receive"): {Call: "Recv", Count: 1, Bytes: 8}, place("test"): {Call: "TestAll", Count: 1}, place("wait"): {Call: "Wait", Count: 1},
				place("run"): {Call: "Run", Count: 3, Bytes: 3 * 32}, place("exchange"): {Call: "Exchange", Count: 3, Bytes: min(ranks-1, 1) * 3 * 16},
				place("save"): {Call: "checkpoint.Save", Count: 1, Bytes: 8}, place("close"): {Call: "Close", Count: 1},
				place("goroutines"): {Call: "RecvValue", Count: 70, Bytes: unknown}, place("nested"): {Call: "Barrier", Count: 729}, place("last"): {Call: "Free", Count: 1},
				`foreign/arrays\.go`: {Call: "MPI_Allreduce", Library: "the program's C code", Count: manyInC, Bytes: 8 * manyInC},
			} {
				lines := p.at(where)
				require.Len(t, lines, 1, want.Call)
				got := lines[0]
				assert.Equal(t, fmt.Sprint(want.Call, want.Library, ranks, ranks*want.Count), fmt.Sprint(got.Call, got.Library, got.Ranks, got.Count))
				assert.True(t, want.Bytes == unknown || got.Bytes == ranks*want.Bytes, "%s has %d bytes", got.Call, got.Bytes)
				assert.Positive(t, got.Seconds+got.Listening, got.Call)
			}
			text := tool(t, "Profile", dir, "-pprof", dir+"/out.pprof").exits(0).
				says(`In MPI: [\d.]+% of the time`, `Imbalance: `, `Share +Least +Mean +Most +Ranks +Calls +Bytes +Call +Go line`, `more lines, which -json lists`).text
			assert.LessOrEqual(t, strings.Count(text, "\n"), 23, "it fits a screen")
			checkPprof(t, dir+"/out.pprof", ranks)
		})
	}
}

func checkPprof(t *testing.T, path string, ranks int) {
	parsed, err := profile.ParseData(get(os.ReadFile(path)))
	require.NoError(t, err)
	counts := map[int64]int64{}
	for _, s := range parsed.Sample {
		require.Equal(t, []string{get(os.Hostname())}, s.Label["host"])
		require.Len(t, s.NumLabel["rank"], 1)
		line := s.Location[1].Line[0]
		if regexp.MustCompile(place("many")).MatchString(fmt.Sprintf("%s:%d", line.Function.Filename, line.Line)) {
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
var waitsForGood = defineRun(func(_ context.Context, world *comm.Comm) error {
	for range 10 {
		must(world.Barrier()) // at: before the wait
	}
	ready(world)
	if world.Rank() == 0 {
		return second(comm.Recv(world, []int{0}, 1, 0)) // at: open call
	}
	return foreign.Ring{Comm: foreign.Comm(get(world.Fortran())), From: 0}.Recv([]int{0})
})

func TestProfileHasCallsInProgressAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := start(t, 3, waitsForGood, "MPIGUARD_REPORT_DIR="+dir)
	pids := []int{j.pid(0), j.pid(1), j.pid(2)}
	hasWaited := func(p jobProfile) bool {
		ours, theirs := p.at(place("open call")), p.at(`foreign/arrays\.go`)
		return len(ours) == 1 && len(theirs) == 1 && ours[0].Count == 1 && theirs[0].Count == 2 && min(ours[0].Least, theirs[0].Least) > 0.3
	}
	// A job that has only just begun has no totals.
	require.Eventually(t, func() bool { return tool(t, "profile", dir).status == 0 }, time.Minute, 200*time.Millisecond)
	require.Eventually(t, func() bool { p := profileOf(t, dir); return p.Outcome == "running" && hasWaited(p) }, time.Minute, 200*time.Millisecond)
	// A rank's group holds its sentinel too.
	for _, pid := range pids {
		if group, err := syscall.Getpgid(pid); err == nil && group == pid {
			pid = -pid
		}
		_ = syscall.Kill(pid, syscall.SIGKILL) // The launcher may have been quicker.
	}
	j.wait().fails()
	p := profileOf(t, dir)
	assert.True(t, hasWaited(p))
	assert.Equal(t, 30, p.at(place("before the wait"))[0].Count)
	p.addsUp(t)
}

func TestProfileRefusesBadInput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	tool(t, "profile").exits(2).says("takes one folder")
	tool(t, "profile", dir).exits(1).says("no record of a job")
	tool(t, "report", "-pprof", "out", dir).exits(2).says("pprof")
	launch(t, 1, hello, "MPIGUARD_REPORT_DIR="+dir).succeeds()
	tool(t, "profile", "-pprof", dir+"/missing/out", dir).exits(1).says("cannot write the profile for pprof")
	tool(t, "profile", "-pprof", "", dir).exits(1).says("cannot write the profile for pprof")

	path := get(filepath.Glob(dir + "/*.calls"))[0]
	older := get(os.ReadFile(path))[:128<<10]
	older[8] = 2
	require.NoError(t, os.WriteFile(path, older, 0o666))
	tool(t, "profile", dir).exits(1).says("earlier mpiguard, which kept no totals")
	tool(t, "report", dir).exits(0).says("has finished")
}

func TestOnlyTheCommandImportsPprof(t *testing.T) {
	t.Parallel()
	listing := execute(t, "..", nil, "go", "list", "-f", `{{range .Deps}}{{if eq . "github.com/google/pprof/profile"}}{{$.ImportPath}}{{end}}{{end}}`, "./...")
	assert.Equal(t, []string{module + "/cmd/mpiguard"}, strings.Fields(listing))
}
