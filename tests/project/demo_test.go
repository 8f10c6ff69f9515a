package project

import (
	"encoding/binary"
	"image/png"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestTour(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, harness.Demo(t)).Succeeds().Times(2, `Send on "tour": invalid rank`).Says(`class "invalid rank"`, "outside the window", `fs.ErrNotExist\) is true`)
}

// Marks: long, logic.
func TestCommandLine(t *testing.T) {
	for args, want := range map[string]struct {
		status int
		text   string
	}{
		"-h": {0, "Usage:"}, "HEAT --help": {0, "-checkpoint FILE"}, "fail": {0, "deadlock +all receive first"}, "params": {0, `hang_report +duration +60s`},
		"heat -sise 3": {2, "not defined: -sise"}, "heat -size 0": {2, "from 1 to 32768"}, "heat -kill 2@1": {2, "outside the ranks"}, "cool": {2, `no command "cool"`},
		"heat -png /no/such/folder.png": {1, "cannot write"}, "heat -series a -checkpoint b": {2, "not both"},
		"doctor /no/such/folder": {1, "FAULT: .*\n +cure: name a folder"}, "doctor": {0, `(?s)library .*launcher .*MPI_THREAD_MULTIPLE.*binding.*ULFM.*foreign calls +seen.*quirk.*truncation +ok.*file +ok`},
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, harness.Demo(t, strings.Fields(args)...)).Exits(want.status).Times(1, want.text)
		})
	}
}

// Marks: long, short.
func TestEveryKindOfFailure(t *testing.T) {
	t.Parallel()
	for kind, status := range harness.DemoFailures(t) {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, harness.Demo(t, "fail", kind)).Exits(status).Says(harness.FailureReport)
		})
	}
}

func mode(size, p, q, i, j int) float64 {
	return math.Sin(math.Pi*float64(p*(i+1))/float64(size+1)) * math.Sin(math.Pi*float64(q*(j+1))/float64(size+1))
}

func serialHeat(size, steps int) []float64 {
	grid := harness.Sequence(size*size, func(n int) float64 { return mode(size, 1, 1, n/size, n%size) + mode(size, 5, 4, n/size, n%size)/2 })
	for range steps {
		at := func(i, j int) float64 {
			if i < 0 || j < 0 || i == size || j == size {
				return 0
			}
			return grid[i*size+j]
		}
		grid = harness.Sequence(size*size, func(n int) float64 {
			i, j := n/size, n%size
			return at(i, j) + 0.2*(at(i-1, j)+at(i+1, j)+at(i, j-1)+at(i, j+1)-4*at(i, j))
		})
	}
	return grid
}

func TestHeat(t *testing.T) {
	t.Parallel()
	const size, steps = 61, 60
	dir := t.TempDir()
	run := func(ranks int, size string) (string, []byte) {
		sum := harness.ChecksumOf(harness.Launch(t, ranks, harness.Demo(t, "heat", "-size", size, "-steps", "60", "-out", dir+"/grid", "-png", dir+"/grid.png")).Succeeds().Says("step 60 of 60"))
		return sum, harness.Get(os.ReadFile(dir + "/grid"))
	}
	sum, data := run(1, "61")
	for _, ranks := range []int{3, 4} {
		otherSum, otherData := run(ranks, "61")
		assert.True(t, sum == otherSum && string(data) == string(otherData), "on %d ranks", ranks)
	}
	assert.Equal(t, size, harness.Get(png.DecodeConfig(harness.Get(os.Open(dir+"/grid.png")))).Height)

	grid := make([]float64, size*size)
	harness.Get(binary.Decode(data, binary.NativeEndian, grid))
	assert.InDeltaSlice(t, serialHeat(size, steps), grid, 1e-12)
	decay := func(p, q float64) float64 {
		return math.Exp(-math.Pi * math.Pi * (p*p + q*q) * 0.2 * steps / (size + 1) / (size + 1))
	}
	assert.InDeltaSlice(t, harness.Sequence(size*size, func(n int) float64 {
		return decay(1, 1)*mode(size, 1, 1, n/size, n%size) + decay(5, 4)*mode(size, 5, 4, n/size, n%size)/2
	}), grid, 2e-3)

	_, data = run(4, "3")
	harness.Get(binary.Decode(data, binary.NativeEndian, grid[:9]))
	assert.Len(t, data, 9*8)
	assert.InEpsilonSlice(t, serialHeat(3, steps), grid[:9], 1e-9, "with more ranks than rows")
}

// Marks: race.
func TestHeatSurvivesAKill(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/state"
	plain := harness.Demo(t, "heat", "-size", "50", "-steps", "40")
	saving := plain.With("-checkpoint", path, "-every", "10")
	want := harness.ChecksumOf(harness.Launch(t, 1, plain))

	harness.Launch(t, 3, saving.With("-kill", "1@25")).Fails().Times(0, "checksum")
	assert.Equal(t, want, harness.ChecksumOf(harness.Launch(t, 2, saving).Says("resumed at step 20")))
	harness.Launch(t, 2, saving.With("-size", "51")).Exits(1).Times(1, "cannot resume a grid of size 51")
	require.NoError(t, os.Truncate(path, 1000))
	harness.Launch(t, 2, saving).Exits(1).Times(1, path+".*cut short")
}

func TestHeatUnderULFM(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	dir := t.TempDir()
	plain := harness.Demo(t, "heat", "-size", "50", "-steps", "40")
	want := harness.ChecksumOf(harness.Launch(t, 1, plain.With("-out", dir+"/want")))
	saving := plain.With("-checkpoint", dir+"/state", "-every", "10", "-kill", "0@5", "-kill", "2@25", "-out", dir+"/got")
	assert.Equal(t, want, harness.ChecksumOf(harness.Launch(t, 4, harness.Tolerant(saving)).Times(1, "resumed at step 20").Times(1, "checksum").Recovers().Times(2, `has recovered, .* at \d{4}-`)))
	assert.Equal(t, harness.Get(os.ReadFile(dir+"/want")), harness.Get(os.ReadFile(dir+"/got")))
}

// Marks: long, logic.
func TestHeatSavesAndStops(t *testing.T) {
	// Launchers leave no time after their own TERM, so that goes to one rank.
	for name, send := range map[string]func(*harness.Job){
		"USR1": func(j *harness.Job) { require.NoError(j.T, j.Cmd.Process.Signal(syscall.SIGUSR1)) },
		"TERM": func(j *harness.Job) { j.Signal(1, syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := t.TempDir() + "/state"
			heat := harness.Demo(t, "heat", "-size", "50", "-steps")
			announce := `echo "rank ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} is process $$."; exec "$@"`
			j := harness.Start(t, 2, heat.With("1000000000", "-checkpoint", path).Flagged("sh", "-c", announce, "sh"))
			require.Eventually(t, func() bool { return harness.Exists(path) }, time.Minute, 5*time.Millisecond)
			send(j)
			step := j.Await(`saved and stopped at step (\d+)\n`)[1]
			j.Wait().Succeeds()
			assert.Equal(t, harness.ChecksumOf(harness.Launch(t, 1, heat.With(step))), harness.ChecksumOf(harness.Launch(t, 3, heat.With(step, "-checkpoint", path)).Says("resumed at step "+step)))
		})
	}
}
