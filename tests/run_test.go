package tests

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// supervised puts mpiguard run and its words in front of the launcher, in a folder of its own.
func supervised(t *testing.T, ranks int, p program, words ...string) *exec.Cmd {
	cmd := mpitest.Command(t, ranks, p...)
	cmd.Path, cmd.Dir = toolPath(t), t.TempDir()
	cmd.Args = slices.Concat([]string{cmd.Path, "run"}, words, cmd.Args)
	return cmd
}

func attemptNumber() string { return strings.TrimPrefix(filepath.Ext(os.Getenv("MPIGUARD_RUN")), ".") }

// failsOnce has rank 1 end the first attempt as it is told.
var failsOnce = define(func() {
	if arg(0) == "slow" {
		mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		if world.Rank() == 0 && arg(0) == "input" {
			fmt.Printf("attempt %s has read %d bytes.\n", attemptNumber(), len(get(io.ReadAll(os.Stdin))))
		}
		ready(world)
		if must(world.Barrier()); world.Rank() == 1 && attemptNumber() == "1" {
			switch arg(0) {
			case "log":
				log.Print("a bad input")
				time.Sleep(500 * time.Millisecond) // MPICH's launcher, woken by output, could collect the rank before its sentinel looks.
				os.Exit(1)
			case "wait", "slow":
				time.Sleep(time.Hour)
			case "long":
				time.Sleep(7 * time.Second)
			case "input":
			case "error":
				return errDiverged
			default:
				failBy(arg(0), world)
			}
		}
		must(world.Barrier())
		fmt.Println("finished in attempt", attemptNumber())
		return nil
	})
})

const again = "mpiguard: starting the job again"

func TestRunRestartsAfterDeathsAndHangs(t *testing.T) {
	for how, says := range map[string]string{"kill": `lost a rank\.\n.*Rank 1 `, "crash": `lost a rank\.\n.*Rank 1 `, "hang": "in a hang"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			cmd := supervised(t, 3, failsOnce.with(how), "--")
			startCommand(t, cmd, "MPIGUARD_HANG_TIMEOUT="+map[string]string{"hang": "2s"}[how]).wait().exits(0).says(says).times(1, again).times(3, "finished in attempt 2")
			assert.Empty(t, get(os.ReadDir(cmd.Dir)), "its own report_dir goes with a success")
		})
	}
}

func TestRunDoesNotRetryWhatWasReported(t *testing.T) {
	for how, status := range map[string]int{"error": 1, "panic": 2, "goroutine": 2, "log": 1, "signal": 143} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			startCommand(t, supervised(t, 3, failsOnce.with(how))).wait().exits(status).times(0, again).says("the records are in ")
		})
	}
}

func TestRunReplaysItsInputUntilNoRestartIsLeft(t *testing.T) {
	path := t.TempDir() + "/input"
	write(t, path, strings.Repeat("line\n", 2000))
	for name, input := range map[string]io.Reader{"pipe": strings.NewReader(textOf(path)), "file": get(os.Open(path))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd, dir := supervised(t, 2, failsOnce.with("input"), "-restarts", "1", "--"), t.TempDir()
			cmd.Stdin = input
			startCommand(t, cmd, "MPIGUARD_INJECT=rank=1 call=Barrier nth=2 do=kill attempt=all", "MPIGUARD_REPORT_DIR="+dir).wait().
				fails().times(2, `has read 10000 bytes`).times(1, again).says("no restart is left")
			tool(t, "report", dir).exits(0).says("lost a rank", "holds 1 more")
		})
	}
}

func TestRunPassesOnAStop(t *testing.T) {
	t.Parallel()
	j := startCommand(t, supervised(t, 2, failsOnce.with("wait")))
	ranks := []int{j.pid(0), j.pid(1)}
	must(j.cmd.Process.Signal(syscall.SIGTERM))
	j.wait().fails().times(0, again)
	for _, pid := range ranks {
		assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	}

	// A scheduler signals the ranks themselves, and kills those that take too long.
	j = startCommand(t, supervised(t, 2, failsOnce.with("slow")))
	j.signal(1, syscall.SIGTERM)
	time.Sleep(time.Second)
	j.signal(1, syscall.SIGKILL)
	j.wait().fails().times(0, again).says("stopped by a signal")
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
			write(t, fake, "#!/bin/sh\n"+c.launcher)
			j := startCommand(t, supervised(t, 2, failsOnce.with("kill"), "sh", "-c", c.around, "sh", fake))
			left := ""
			if c.launcher == lingers {
				left = j.await(`left (\d+)\.`)[1]
			}
			ended := j.wait().exits(0).times(1, again).times(2, "finished in attempt 2")
			if left != "" {
				ended.times(1, "has outlasted its job").times(2*strings.Count(c.around, "goes on"), "the script goes on")
				assert.NoDirExists(t, "/proc/"+left)
			}
		})
	}
}

func TestRunWithoutRecords(t *testing.T) {
	t.Parallel()
	for status, restarts := range map[int]int{0: 0, 2: 0, 3: 3, 9: 3, 137: 3, 141: 0, 143: 0} {
		tool(t, "run", "sh", "-c", fmt.Sprint("exit ", status)).exits(status).times(restarts+1, "going by the launcher's status").times(restarts, again)
	}
	startCommand(t, supervised(t, 2, failsOnce.with("error")), "MPIGUARD_RECORDER=off").wait().exits(1).times(0, again)
	t.Run("usage", func(t *testing.T) {
		tool(t, "run").exits(2).says("launcher's command")
		tool(t, "run", "-restarts=-1", "true").exits(2).says("0 or more")
		tool(t, "run", "-grace", "30", "true").exits(2).says("with a unit")
		tool(t, "run", "-grace", " 1 M ", "true").exits(0)
		tool(t, "run", "--", "no such launcher").exits(127).says("not found")
		assert.Empty(t, get(filepath.Glob("mpiguard-reports-*")))
	})
}

var repairsSlowly = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		err := c.Barrier()
		if err != nil {
			time.Sleep(3 * time.Second)
		}
		return err
	})
})

func TestRunLeavesARepairAlone(t *testing.T) {
	needULFM(t)
	t.Parallel()
	startCommand(t, supervised(t, 3, tolerant(repairsSlowly)), "MPIGUARD_INJECT=rank=1 call=Barrier do=kill").wait().exits(0).says("has recovered").times(0, again+"|outlasted")
	startCommand(t, supervised(t, 3, tolerant(repairsSlowly)), "MPIGUARD_INJECT=rank=1 call=Init do=kill").wait().exits(0).times(1, again)
}

// The survivors' calls fail at once, but their errors only follow from the death.
func TestRunRestartsAfterAnUnrepairedDeath(t *testing.T) {
	needULFM(t)
	t.Parallel()
	startCommand(t, supervised(t, 3, tolerant(failsOnce.with("kill")))).wait().exits(0).says(`lost a rank\.\n.*Rank 1 `).times(1, again)
	startCommand(t, supervised(t, 3, tolerant(failsOnce.with("error")))).wait().exits(1).times(0, again)
}
