package supervisor

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestRunRestartsAfterDeathsAndHangs(t *testing.T) {
	for how, says := range map[string]string{"kill": harness.LostRankOne, "crash": harness.LostRankOne, "hang": "in a hang"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			cmd := harness.Supervised(t, 3, harness.FailsOnce.With(how), "--")
			harness.StartCommand(t, cmd, "MPIGUARD_HANG_TIMEOUT="+map[string]string{"hang": "2s"}[how]).Wait().Exits(0).Says(says).Times(1, harness.StartsAgain).Times(3, "finished in attempt 2")
			assert.Empty(t, harness.Get(os.ReadDir(cmd.Dir)), "its own report_dir goes with a success")
		})
	}
}

// Marks: long, vendor.
func TestRunDoesNotRetryWhatWasReported(t *testing.T) {
	for how, status := range map[string]int{"error": 1, "panic": 2, "goroutine": 2, "log": 1, "signal": 143} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			harness.StartCommand(t, harness.Supervised(t, 3, harness.FailsOnce.With(how))).Wait().Exits(status).Times(0, harness.StartsAgain).Says("the records are in ")
		})
	}
}

// Marks: long, vendor.
func TestRunReplaysItsInputUntilNoRestartIsLeft(t *testing.T) {
	path := t.TempDir() + "/input"
	harness.Write(t, path, strings.Repeat("line\n", 2000))
	for name, input := range map[string]io.Reader{"pipe": strings.NewReader(harness.TextOf(path)), "file": harness.Get(os.Open(path))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd, dir := harness.Supervised(t, 2, harness.FailsOnce.With("input"), "-restarts", "1", "--"), harness.ReportFolder(t)
			cmd.Stdin = input
			harness.StartCommand(t, cmd, "MPIGUARD_INJECT=rank=1 call=Barrier nth=2 do=kill attempt=all", "MPIGUARD_REPORT_DIR="+dir).Wait().
				Fails().Times(2, `has read 10000 bytes`).Times(1, harness.StartsAgain).Says("no restart is left")
			harness.Tool(t, "report", dir).Exits(0).Says("lost a rank", "holds 1 more")
		})
	}
}

func TestRunPassesOnAStop(t *testing.T) {
	t.Parallel()
	j := harness.StartCommand(t, harness.Supervised(t, 2, harness.FailsOnce.With("wait")))
	ranks := []int{j.PID(0), j.PID(1)}
	harness.Must(j.Cmd.Process.Signal(syscall.SIGTERM))
	j.Wait().Fails().Times(0, harness.StartsAgain)
	for _, pid := range ranks {
		assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	}

	// A scheduler signals the ranks themselves, and kills those that take too long.
	j = harness.StartCommand(t, harness.Supervised(t, 2, harness.FailsOnce.With("slow")))
	j.Signal(1, syscall.SIGTERM)
	time.Sleep(time.Second)
	j.Signal(1, syscall.SIGKILL)
	j.Wait().Fails().Times(0, harness.StartsAgain).Says("stopped by a signal")
}

// These scripts, under a launcher's name, stand for launchers that misbehave.
func TestRunDistrustsTheLauncher(t *testing.T) {
	const lingers = `"$@" || { setsid sleep 600 & echo "left $!."; trap '' TERM; sleep 600; }`
	for name, c := range map[string]struct{ around, launcher string }{
		"says 0":              {`exec "$@"`, `"$@"; exit 0`},
		"lingers":             {`exec "$@"`, lingers},
		"lingers in a script": {`"$@"; status=$?; echo "the script goes on"; exit $status`, lingers},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := t.TempDir() + "/mpirun"
			harness.Write(t, fake, "#!/bin/sh\n"+c.launcher)
			j := harness.StartCommand(t, harness.Supervised(t, 2, harness.FailsOnce.With("kill"), "sh", "-c", c.around, "sh", fake))
			left := ""
			if c.launcher == lingers {
				left = j.Await(`left (\d+)\.`)[1]
			}
			ended := j.Wait().Exits(0).Times(1, harness.StartsAgain).Times(2, "finished in attempt 2")
			if left != "" {
				ended.Times(1, "has outlasted its job").Times(2*strings.Count(c.around, "goes on"), "the script goes on")
				assert.NoDirExists(t, "/proc/"+left)
			}
		})
	}
}

func TestRunWithoutRecords(t *testing.T) {
	t.Parallel()
	for status, restarts := range map[int]int{0: 0, 2: 0, 3: 3, 9: 3, 137: 3, 141: 0, 143: 0} {
		harness.Tool(t, "run", "sh", "-c", fmt.Sprint("exit ", status)).Exits(status).Times(restarts+1, "going by the launcher's status").Times(restarts, harness.StartsAgain)
	}
	harness.StartCommand(t, harness.Supervised(t, 2, harness.FailsOnce.With("error")), "MPIGUARD_RECORDER=off").Wait().Exits(1).Times(0, harness.StartsAgain)
	t.Run("usage", func(t *testing.T) {
		harness.Tool(t, "run").Exits(2).Says("launcher's command")
		harness.Tool(t, "run", "-restarts=-1", "true").Exits(2).Says("0 or more")
		harness.Tool(t, "run", "-grace", "30", "true").Exits(2).Says("with a unit")
		harness.Tool(t, "run", "-grace", " 1 M ", "true").Exits(0)
		harness.Tool(t, "run", "--", "no such launcher").Exits(127).Says("not found")
		assert.Empty(t, harness.Get(filepath.Glob("mpiguard-reports-*")))
	})
}

var repairsSlowly = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		err := c.Barrier()
		if err != nil {
			time.Sleep(3 * time.Second)
		}
		return err
	})
})

// Marks: long, vendor.
func TestRunLeavesARepairAlone(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.StartCommand(t, harness.Supervised(t, 3, harness.Tolerant(repairsSlowly)), "MPIGUARD_INJECT=rank=1 call=Barrier do=kill").Wait().Exits(0).Says("has recovered").Times(0, harness.StartsAgain+"|outlasted")
	harness.StartCommand(t, harness.Supervised(t, 3, harness.Tolerant(repairsSlowly)), "MPIGUARD_INJECT=rank=1 call=Init do=kill").Wait().Exits(0).Times(1, harness.StartsAgain)
}

// The survivors' calls fail at once, but their errors only follow from the death.
func TestRunRestartsAfterAnUnrepairedDeath(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.StartCommand(t, harness.Supervised(t, 3, harness.Tolerant(harness.FailsOnce.With("kill")))).Wait().Exits(0).Says(harness.LostRankOne).Times(1, harness.StartsAgain)
	harness.StartCommand(t, harness.Supervised(t, 3, harness.Tolerant(harness.FailsOnce.With("error")))).Wait().Exits(1).Times(0, harness.StartsAgain)
}
