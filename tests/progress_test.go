package tests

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
)

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// awaitReport returns the first report on a running job that matches.
func awaitReport(t *testing.T, dir, pattern string) (r result) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		r = tool(t, "report", dir)
		if matches(pattern, r.text) {
			return r
		}
		require.Less(t, time.Since(began), time.Minute, "no report has matched %q; the last was:\n%s", pattern, r.text)
	}
}

// The others wait for rank 1 in every step.
var stepsForLong = defineRun(func(_ context.Context, world *comm.Comm) error {
	ready(world)
	for step := 1; ; step++ {
		if world.Rank() == 1 {
			time.Sleep(50 * time.Millisecond)
		}
		must(world.Barrier())
		mpi.Progress(step, 100_000)
		if step == 3 {
			must(checkpoint.Save(world, arg(0)+"/state", checkpoint.Value("step", &step)))
		}
	}
})

func TestReportShowsTheProgressOfARunningJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := start(t, 2, stepsForLong.with(dir), "MPIGUARD_REPORT_DIR="+dir)
	j.pid(1)
	awaitReport(t, dir, `(?s)completed at step 3.*Rank 1 .* has been holding the others up since`).
		says(`is running`, `It is at step \d+ of 100000, at [\d.]+ (steps a second|m?s a step), with about \d+h\d+m\d+s left`, `The last checkpoint, completed at step 3, is .*s old`)
	var summary struct {
		Progress struct {
			Done, Total, Rate float64
			Left              float64 `json:"left_seconds"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(tool(t, "report", "-json", dir).text), &summary))
	p := summary.Progress
	assert.Less(t, p.Rate, 25.0, "no step is shorter than its sleep")
	assert.InEpsilon(t, p.Total-p.Done, p.Left*p.Rate, 1e-6)
	j.signal(1, syscall.SIGKILL)
	j.wait().fails()
	tool(t, "report", dir).says(`lost a rank`, `It ended at step \d+ of 100000`, `The last checkpoint, completed at step 3, was then .*s old`).times(0, "left")
}

func TestReportShowsTheStepOfADeath(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	launch(t, 1, demo(t, "heat", "-size", "16", "-steps", "40", "-checkpoint", dir+"/state", "-every", "10", "-kill", "0@25"), "MPIGUARD_REPORT_DIR="+dir).fails()
	tool(t, "report", dir).says(`It ended at step 25 of 40`, `checkpoint, completed at step 20,`)
	if !hasULFM() {
		return
	}
	// The job goes on without the rank, whose totals stay.
	launch(t, 3, tolerant(demo(t, "heat", "-size", "16", "-steps", "40", "-checkpoint", dir+"/other", "-every", "10", "-kill", "1@25")), "MPIGUARD_REPORT_DIR="+dir).exits(0)
	tool(t, "report", dir).says(`has finished`, `It ended at step 40 of 40`)
	tool(t, "profile", dir).says(`rank 1: counted until death`, `The folder holds 1 more`)
	p := profileOf(t, dir)
	p.addsUp(t)
	assert.Len(t, p.Ranks, 3)
	assert.Less(t, p.Ranks[1].Seconds, p.Ranks[0].Seconds)
}

// The first attempt dies at step 7, and the second goes on from there.
var stepsInTwoAttempts = defineRun(func(_ context.Context, world *comm.Comm) error {
	for step := range map[string]int{"1": 8, "2": 3}[attemptNumber()] {
		must(world.Barrier()) // at: attempt
		mpi.Progress(step, 0)
	}
	if attemptNumber() == "1" {
		die()
	}
	return nil
})

func TestAttemptsInOneFolderDoNotMix(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	startCommand(t, supervised(t, 1, stepsInTwoAttempts), "MPIGUARD_REPORT_DIR="+dir).wait().exits(0).says(`It ended at step 7,`)
	assert.Equal(t, 3, profileOf(t, dir).at(place("attempt"))[0].Count)
	first := regexp.MustCompile(`such as -job (\S+)\.\n`).FindStringSubmatch(tool(t, "profile", dir).text)
	require.NotNil(t, first)
	assert.Equal(t, 8, profileOf(t, "-job", first[1], dir).at(place("attempt"))[0].Count)
}

// Rank 1 computes for longer than the timeout while rank 0 waits, and its step changes or does not.
var computesForLong = define(func() {
	mpi.Progress(-1, -1) // It may come at any time.
	defer mpi.Progress(0, 0)
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		for step, began := 0, time.Now(); world.Rank() == 1 && (arg(0) == "same" || time.Since(began) < 5*time.Second); step++ {
			mpi.Progress(map[string]int{"changes": step, "same": 5}[arg(0)], step)
			time.Sleep(10 * time.Millisecond)
		}
		return world.Barrier()
	})
})

func TestAChangedStepIsProgress(t *testing.T) {
	t.Parallel()
	changes, same := start(t, 2, computesForLong.with("changes"), "MPIGUARD_HANG_TIMEOUT=2s"), start(t, 2, computesForLong.with("same"), "MPIGUARD_HANG_TIMEOUT=2s")
	changes.wait().succeeds()
	same.wait().exits(3)
}

// Its last task never ends.
var mapsForGood = defineRun(func(ctx context.Context, world *comm.Comm) error {
	ready(world)
	if arg(0) == "own step" && world.Rank() == 1 {
		mpi.Progress(12, 0)
	}
	return second(tasks.Map(ctx, world, []int{0, 0, 0, 0, 1}, func(_ context.Context, hours int) (int, error) {
		time.Sleep(time.Duration(hours) * time.Hour)
		return 0, nil
	}))
})

func TestReportShowsTheCountOfMap(t *testing.T) {
	t.Parallel()
	for how, says := range map[string]string{"no step": `It is at task 4 of 5, at `, "own step": `It is at step 12, but has been there for`} {
		dir := t.TempDir()
		j := start(t, 2, mapsForGood.with(how), "MPIGUARD_REPORT_DIR="+dir)
		j.pid(1)
		awaitReport(t, dir, says).times(1, "It is at")
		j.signal(1, syscall.SIGKILL)
		j.wait()
	}
}
