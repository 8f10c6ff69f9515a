//go:build full

package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	faultJobs = flag.Int("faults", 3, "the number of jobs in each fault run")
	faultSeed = flag.Uint64("seed", 1, "the seed of the fault runs")
)

// ranksOf finds the processes that run p.
func ranksOf(p program) (pids []int) {
	for _, path := range get(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if line, _ := os.ReadFile(path); string(line) == strings.Join(p, "\x00")+"\x00" {
			pids = append(pids, get(strconv.Atoi(strings.Split(path, "/")[2])))
		}
	}
	return pids
}

// faultRun kills random ranks at random moments after the first save, in jobs
// that spend most of their time saving.
func faultRun(t *testing.T, finish func(t *testing.T, p program, strike func(*job, int)) result) {
	t.Parallel()
	plain := demo(t, "heat", "-size", "200", "-steps", "120")
	want := checksumOf(launch(t, 1, plain))
	var struck, duringSave int
	for i := range *faultJobs {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			random, path := rand.New(rand.NewPCG(*faultSeed, uint64(i))), t.TempDir()+"/state"
			p := plain.with("-checkpoint", path, "-every", "2")
			assert.Equal(t, want, checksumOf(finish(t, p, func(j *job, most int) {
				j.await("step 12 of")
				pids := ranksOf(p)
				j.await(fmt.Sprint("step ", 12*(1+random.IntN(7)), " of"))
				// A second death follows within the time that a recovery takes.
				for _, victim := range random.Perm(len(pids))[:min(1+random.IntN(most), len(pids))] {
					time.Sleep(time.Duration(random.Int64N(int64(15 * time.Millisecond))))
					saving := exists(path + ".partial")
					if syscall.Kill(pids[victim], syscall.SIGKILL) == nil {
						struck, duringSave = struck+1, duringSave+truth[int](saving)
					}
				}
			})))
		})
	}
	assert.Positive(t, struck)
	t.Logf("%d jobs, %d ranks killed, %d of them with a save under way", *faultJobs, struck, duringSave)
}

func TestFaultsUnderULFM(t *testing.T) {
	needULFM(t)
	faultRun(t, func(t *testing.T, p program, strike func(*job, int)) result {
		j := start(t, 4, tolerant(p))
		strike(j, 2)
		return j.wait()
	})
}

func TestFaultsWithRestart(t *testing.T) {
	faultRun(t, func(t *testing.T, p program, strike func(*job, int)) result {
		j := start(t, 2, p)
		strike(j, 1)
		j.wait().times(0, "mpiguard: .*checkpoint")
		return launch(t, 1, p).says("resumed at step")
	})
}
