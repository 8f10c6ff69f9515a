package recorder

import (
	"context"
	"encoding/json"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// awaitReport returns the first report on a running job that matches.
func awaitReport(t *testing.T, dir, pattern string) (r harness.Result) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		r = harness.Tool(t, "report", dir)
		if matches(pattern, r.Text) {
			return r
		}
		require.Less(t, time.Since(began), time.Minute, "no report has matched %q; the last was:\n%s", pattern, r.Text)
	}
}

// The others wait for rank 1 in every step.
var stepsForLong = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Ready(world)
	for step := 1; ; step++ {
		if world.Rank() == 1 {
			time.Sleep(50 * time.Millisecond)
		}
		harness.Must(world.Barrier())
		mpi.Progress(step, 100_000)
		if step == 3 {
			harness.Must(checkpoint.Save(world, harness.Arg(0)+"/state", checkpoint.Value("step", &step)))
		}
	}
})

// Marks: long, logic.
func TestReportShowsTheProgressOfARunningJob(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	j := harness.Start(t, 2, stepsForLong.With(dir), "MPIGUARD_REPORT_DIR="+dir)
	j.PID(1)
	awaitReport(t, dir, `(?s)completed at step 3.*Rank 1 .* has been holding the others up since`).
		Says(`is running`, `It is at step \d+ of 100000, at [\d.]+ (steps a second|m?s a step), with about \d+h\d+m\d+s left`, `The last checkpoint, completed at step 3, is .*s old`)
	var summary struct {
		Progress struct {
			Done, Total, Rate float64
			Left              float64 `json:"left_seconds"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(harness.Tool(t, "report", "-json", dir).Text), &summary))
	p := summary.Progress
	assert.Less(t, p.Rate, 25.0, "no step is shorter than its sleep")
	assert.InEpsilon(t, p.Total-p.Done, p.Left*p.Rate, 1e-6)
	j.Signal(1, syscall.SIGKILL)
	j.Wait().Fails()
	harness.Tool(t, "report", dir).Says(`lost a rank`, `It ended at step \d+ of 100000`, `The last checkpoint, completed at step 3, was .*s old when the last rank ended`).Times(0, "left")
}

func TestReportShowsTheStepOfADeath(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	harness.Launch(t, 1, harness.Demo(t, "heat", "-size", "16", "-steps", "40", "-checkpoint", dir+"/state", "-every", "10", "-kill", "0@25"), "MPIGUARD_REPORT_DIR="+dir).Fails()
	harness.Tool(t, "report", dir).Says(`It ended at step 25 of 40`, `checkpoint, completed at step 20,`)
	if !harness.HasULFM() {
		return
	}
	// The job goes on without the rank, whose totals stay.
	harness.Launch(t, 3, harness.Tolerant(harness.Demo(t, "heat", "-size", "16", "-steps", "40", "-checkpoint", dir+"/other", "-every", "10", "-kill", "1@25")), "MPIGUARD_REPORT_DIR="+dir).Exits(0)
	harness.Tool(t, "report", dir).Says(`has finished`, `It ended at step 40 of 40`)
	harness.Tool(t, "profile", dir).Says(`rank 1: counted until death`, `The folder holds 1 more`)
	p := harness.ProfileOf(t, dir)
	p.AddsUp(t)
	assert.Len(t, p.Ranks, 3)
	assert.Less(t, p.Ranks[1].Seconds, p.Ranks[0].Seconds)
}

// The first attempt dies at step 7, and the second goes on from there.
var stepsInTwoAttempts = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	for step := range map[string]int{"1": 8, "2": 3}[harness.AttemptNumber()] {
		harness.Must(world.Barrier()) // at: attempt
		mpi.Progress(step, 0)
	}
	if harness.AttemptNumber() == "1" {
		harness.Die()
	}
	return nil
})

// Marks: long, logic.
func TestAttemptsInOneFolderDoNotMix(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	harness.StartCommand(t, harness.Supervised(t, 1, stepsInTwoAttempts), "MPIGUARD_REPORT_DIR="+dir).Wait().Exits(0).Says(`It ended at step 7,`)
	assert.Equal(t, 3, harness.ProfileOf(t, dir).At(harness.Place("attempt"))[0].Count)
	first := regexp.MustCompile(`such as -job (\S+)\.\n`).FindStringSubmatch(harness.Tool(t, "profile", dir).Text)
	require.NotNil(t, first)
	assert.Equal(t, 8, harness.ProfileOf(t, "-job", first[1], dir).At(harness.Place("attempt"))[0].Count)
}

// Rank 1 computes for longer than the timeout while rank 0 waits, and its step changes or does not.
var computesForLong = harness.Define(func() {
	mpi.Progress(-1, -1) // It may come at any time.
	defer mpi.Progress(0, 0)
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		for step, began := 0, time.Now(); world.Rank() == 1 && (harness.Arg(0) == "same" || time.Since(began) < 5*time.Second); step++ {
			mpi.Progress(map[string]int{"changes": step, "same": 5}[harness.Arg(0)], step)
			time.Sleep(10 * time.Millisecond)
		}
		return world.Barrier()
	})
})

// Marks: long, logic.
func TestAChangedStepIsProgress(t *testing.T) {
	t.Parallel()
	changes, same := harness.Start(t, 2, computesForLong.With("changes"), "MPIGUARD_HANG_TIMEOUT=2s"), harness.Start(t, 2, computesForLong.With("same"), "MPIGUARD_HANG_TIMEOUT=2s")
	changes.Wait().Succeeds()
	same.Wait().Exits(3)
}

// Its last task never ends.
var mapsForGood = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	harness.Ready(world)
	if harness.Arg(0) == "own step" && world.Rank() == 1 {
		mpi.Progress(12, 0)
	}
	return harness.Second(tasks.Map(ctx, world, []int{0, 0, 0, 0, 1}, func(_ context.Context, hours int) (int, error) {
		time.Sleep(time.Duration(hours) * time.Hour)
		return 0, nil
	}))
})

// Marks: long, logic.
func TestReportShowsTheCountOfMap(t *testing.T) {
	t.Parallel()
	for how, says := range map[string]string{"no step": `It is at task 4 of 5, at `, "own step": `It is at step 12, but has been there for`} {
		dir := harness.ReportFolder(t)
		j := harness.Start(t, 2, mapsForGood.With(how), "MPIGUARD_REPORT_DIR="+dir)
		j.PID(1)
		awaitReport(t, dir, says).Times(1, "It is at")
		j.Signal(1, syscall.SIGKILL)
		j.Wait()
	}
}
