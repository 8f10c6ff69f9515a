package hangs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var sleepsForLong = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	sleep := func(context.Context, *comm.Comm) error { time.Sleep(time.Hour); return nil }
	harness.Ready(world)
	if harness.Arg(0) == "in ulfm.Run" {
		return ulfm.Config{Spares: 1}.Run(ctx, world, sleep)
	}
	return sleep(ctx, world)
})

// withHelpers lists the folders in /proc of a rank, and of its sentinel and writer, which share a mapping with it.
func withHelpers(pid int) []string {
	folders := []string{fmt.Sprint("/proc/", pid)}
	own := string(harness.Get(os.ReadFile(folders[0] + "/maps")))
	for _, folder := range harness.Get(filepath.Glob("/proc/[0-9]*")) {
		if name, _ := os.ReadFile(folder + "/comm"); strings.HasPrefix(string(name), "mpiguard-") {
			maps, _ := os.ReadFile(folder + "/maps")
			if shared := sharedMapping.Find(maps); shared != nil && strings.Contains(own, string(shared)) {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

var sharedMapping = regexp.MustCompile(`(?m)^\S+ rw-s .*$`)

var voluntarySwitches = regexp.MustCompile(`(?m)^voluntary_ctxt_switches:\s*(\d+)`)

// wakeUps counts how often the processes' threads have gone to sleep. Being preempted does not count.
func wakeUps(folders []string) (n int) {
	for _, folder := range folders {
		for _, thread := range harness.Get(filepath.Glob(folder + "/task/*/status")) {
			status, _ := os.ReadFile(thread)
			if match := voluntarySwitches.FindSubmatch(status); match != nil {
				n += harness.Get(strconv.Atoi(string(match[1])))
			}
		}
	}
	return n
}

func TestSleepingRanksSeldomWake(t *testing.T) {
	for _, where := range []string{"plainly", "with the recorder", "in ulfm.Run"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			p, settings, processes := sleepsForLong.With(where), []string{"GOMAXPROCS=2"}, 2
			switch where {
			case "with the recorder":
				settings, processes = append(settings, "MPIGUARD_REPORT_DIR="+harness.ReportFolder(t)), 3
			case "in ulfm.Run":
				harness.NeedULFM(t)
				p = harness.Tolerant(p)
			}
			j := harness.Start(t, 2, p, settings...)
			for rank := range 2 {
				folders := withHelpers(j.PID(rank))
				assert.Len(t, folders, processes)
				// Load can add to one second's count, when Go's monitor waits for a thread that has lost its core. So the calmest one counts.
				const limit = 60
				fewest := limit * 100.0
				for tries := 0; tries < 20 && fewest > limit; tries++ {
					began, before := time.Now(), wakeUps(folders)
					time.Sleep(time.Second)
					fewest = min(fewest, float64(wakeUps(folders)-before)/time.Since(began).Seconds())
				}
				t.Logf("rank %d wakes %.0f times a second", rank, fewest)
				assert.LessOrEqual(t, fewest, float64(limit), "the wake-ups a second of rank %d", rank)
			}
		})
	}
}
