package tests

import (
	"encoding/binary"
	"image/png"
	"math"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTour(t *testing.T) {
	t.Parallel()
	launch(t, 2, demo(t)).succeeds().times(2, `Send on "tour": invalid rank`).says(`class "invalid rank"`, "outside the window", `fs.ErrNotExist\) is true`)
}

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
			launch(t, 2, demo(t, strings.Fields(args)...)).exits(want.status).times(1, want.text)
		})
	}
}

// demoFailures returns the status of each kind of failure that the demo lists.
func demoFailures(t *testing.T) map[string]int {
	statuses := map[string]int{
		"panic": 2, "goroutine": 2, "worker": 2, "abort": 7, "signal": 143, "crash": 139, "early": 3, "deadlock": 3, "send-first": 3, "collective": 3, "buffering": 3,
	}
	kinds := regexp.MustCompile(`(?m)^  (\S+)`).FindAllStringSubmatch(launch(t, 1, demo(t, "fail")).text, -1)
	require.Greater(t, len(kinds), len(statuses))
	for _, kind := range kinds {
		statuses[kind[1]] = max(statuses[kind[1]], 1)
	}
	delete(statuses, "killed") // Its status is the launcher's.
	return statuses
}

const failureReport = `(?m)^mpiguard: (rank \d of 2|no rank has|the job can never)`

func TestEveryKindOfFailure(t *testing.T) {
	t.Parallel()
	for kind, status := range demoFailures(t) {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			launch(t, 2, demo(t, "fail", kind)).exits(status).says(failureReport)
		})
	}
}

func checksumOf(r result) string {
	r.t.Helper()
	r.exits(0).says(`checksum=[0-9a-f]{16}\n`)
	return regexp.MustCompile(`checksum=\w+`).FindString(r.text)
}

func mode(size, p, q, i, j int) float64 {
	return math.Sin(math.Pi*float64(p*(i+1))/float64(size+1)) * math.Sin(math.Pi*float64(q*(j+1))/float64(size+1))
}

func serialHeat(size, steps int) []float64 {
	grid := sequence(size*size, func(n int) float64 { return mode(size, 1, 1, n/size, n%size) + mode(size, 5, 4, n/size, n%size)/2 })
	for range steps {
		at := func(i, j int) float64 {
			if i < 0 || j < 0 || i == size || j == size {
				return 0
			}
			return grid[i*size+j]
		}
		grid = sequence(size*size, func(n int) float64 {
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
		sum := checksumOf(launch(t, ranks, demo(t, "heat", "-size", size, "-steps", "60", "-out", dir+"/grid", "-png", dir+"/grid.png")).succeeds().says("step 60 of 60"))
		return sum, get(os.ReadFile(dir + "/grid"))
	}
	sum, data := run(1, "61")
	for _, ranks := range []int{3, 4} {
		otherSum, otherData := run(ranks, "61")
		assert.True(t, sum == otherSum && string(data) == string(otherData), "on %d ranks", ranks)
	}
	assert.Equal(t, size, get(png.DecodeConfig(get(os.Open(dir+"/grid.png")))).Height)

	grid := make([]float64, size*size)
	get(binary.Decode(data, binary.NativeEndian, grid))
	assert.InDeltaSlice(t, serialHeat(size, steps), grid, 1e-12)
	decay := func(p, q float64) float64 {
		return math.Exp(-math.Pi * math.Pi * (p*p + q*q) * 0.2 * steps / (size + 1) / (size + 1))
	}
	assert.InDeltaSlice(t, sequence(size*size, func(n int) float64 {
		return decay(1, 1)*mode(size, 1, 1, n/size, n%size) + decay(5, 4)*mode(size, 5, 4, n/size, n%size)/2
	}), grid, 2e-3)

	_, data = run(4, "3")
	get(binary.Decode(data, binary.NativeEndian, grid[:9]))
	assert.Len(t, data, 9*8)
	assert.InEpsilonSlice(t, serialHeat(3, steps), grid[:9], 1e-9, "with more ranks than rows")
}

func TestHeatSurvivesAKill(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/state"
	plain := demo(t, "heat", "-size", "50", "-steps", "40")
	saving := plain.with("-checkpoint", path, "-every", "10")
	want := checksumOf(launch(t, 1, plain))

	launch(t, 3, saving.with("-kill", "1@25")).fails().times(0, "checksum")
	assert.Equal(t, want, checksumOf(launch(t, 2, saving).says("resumed at step 20")))
	launch(t, 2, saving.with("-size", "51")).exits(1).times(1, "cannot resume a grid of size 51")
	require.NoError(t, os.Truncate(path, 1000))
	launch(t, 2, saving).exits(1).times(1, path+".*cut short")
}

func TestHeatUnderULFM(t *testing.T) {
	needULFM(t)
	t.Parallel()
	dir := t.TempDir()
	plain := demo(t, "heat", "-size", "50", "-steps", "40")
	want := checksumOf(launch(t, 1, plain.with("-out", dir+"/want")))
	saving := plain.with("-checkpoint", dir+"/state", "-every", "10", "-kill", "0@5", "-kill", "2@25", "-out", dir+"/got")
	assert.Equal(t, want, checksumOf(launch(t, 4, tolerant(saving)).times(1, "resumed at step 20").times(1, "checksum").recovers().times(2, `has recovered, .* at \d{4}-`)))
	assert.Equal(t, get(os.ReadFile(dir+"/want")), get(os.ReadFile(dir+"/got")))
}

func TestHeatSavesAndStops(t *testing.T) {
	// Launchers leave no time after their own TERM, so that goes to one rank.
	for name, send := range map[string]func(*job){
		"USR1": func(j *job) { require.NoError(j.t, j.cmd.Process.Signal(syscall.SIGUSR1)) },
		"TERM": func(j *job) { j.signal(1, syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := t.TempDir() + "/state"
			heat := demo(t, "heat", "-size", "50", "-steps")
			announce := `echo "rank ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} is process $$."; exec "$@"`
			j := start(t, 2, heat.with("1000000000", "-checkpoint", path).flagged("sh", "-c", announce, "sh"))
			require.Eventually(t, func() bool { return exists(path) }, time.Minute, 5*time.Millisecond)
			send(j)
			step := j.await(`saved and stopped at step (\d+)\n`)[1]
			j.wait().succeeds()
			assert.Equal(t, checksumOf(launch(t, 1, heat.with(step))), checksumOf(launch(t, 3, heat.with(step, "-checkpoint", path)).says("resumed at step "+step)))
		})
	}
}
