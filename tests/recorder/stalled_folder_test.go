//go:build full

package recorder

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// fileServer serves the folder stored at the path served, through FUSE. Whatever uses that waits while the server is stopped.
type fileServer struct {
	*os.Process
	stored, served string
}

func startFileServer(t *testing.T) fileServer {
	s := fileServer{stored: t.TempDir(), served: t.TempDir()}
	harness.Write(t, s.stored+"/up", "")
	cmd := exec.Command("bindfs", "-f", s.stored, s.served)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	server := harness.StartCommand(t, cmd)
	s.Process = cmd.Process
	t.Cleanup(func() {
		assert.NoError(t, s.Kill())
		server.Wait()
		assert.NoError(t, syscall.Unmount(s.served, syscall.MNT_DETACH))
	})
	require.Eventually(t, func() bool { return harness.Exists(s.served + "/up") }, time.Minute, 10*time.Millisecond)
	return s
}

// Once the file of its first argument is there, it makes enough calls to change every page of the ring, and ends as it is told.
var outlastsItsFolder = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Ready(world)
	for !harness.Exists(harness.Arg(0)) {
		time.Sleep(10 * time.Millisecond)
	}
	for step := range 2000 {
		harness.Must(mpi.Self().Barrier())
		mpi.Progress(step+1, 0)
	}
	harness.Must(checkpoint.Save(world, harness.Arg(0)+".state", checkpoint.Array("data", []int{0})))
	if world.Rank() == 1 && harness.Arg(1) != "not" {
		harness.FailBy(harness.Arg(1), world)
	}
	return world.Barrier()
})

// Marks: logic.
func TestJobOutlastsAStalledFolder(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--mount") {
		return
	}
	for _, c := range []struct{ when, fails, log, report string }{
		{"from the start", "not", "", "has finished"}, {"later", "not", "", "has finished"},
		{"later", "panic", "a bad cell", `ended with an error\.\nRank 1 `}, {"later", "log", "without Finalize", `lost a rank\.\nRank 1 `},
	} {
		t.Run(c.when+" "+c.fails, func(t *testing.T) {
			t.Parallel()
			server, goOn := startFileServer(t), t.TempDir()+"/go-on"
			if c.when == "from the start" {
				require.NoError(t, server.Signal(syscall.SIGSTOP))
			}
			j := harness.Start(t, 2, outlastsItsFolder.With(goOn, c.fails), "MPIGUARD_REPORT_DIR="+server.served+"/new")
			j.PID(0)
			j.PID(1)
			require.NoError(t, server.Signal(syscall.SIGSTOP))
			harness.Touch(t, goOn)
			ended := j.Wait().Says(c.log)
			if c.fails == "not" {
				ended.Exits(0)
			} else {
				ended.Fails()
			}
			// The record catches up, though the job is gone.
			require.NoError(t, server.Signal(syscall.SIGCONT))
			awaitReport(t, server.stored+"/new", `(?s)`+c.report+`.*step 2000`)
			if c.fails == "panic" {
				assert.Eventually(t, func() bool { return harness.Get(filepath.Glob(server.stored+"/new/abort-*.json")) != nil }, time.Minute, 10*time.Millisecond)
			}
		})
	}
}

// Its records never show the job's end, which must not be taken for a death.
//
// Marks: logic.
func TestRunDoesNotRestartForAStalledFolder(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--mount") {
		return
	}
	server, goOn := startFileServer(t), t.TempDir()+"/go-on"
	j := harness.StartCommand(t, harness.Supervised(t, 2, outlastsItsFolder.With(goOn, "not")), "MPIGUARD_REPORT_DIR="+server.served)
	j.PID(0)
	j.PID(1)
	require.NoError(t, server.Signal(syscall.SIGSTOP))
	j.Await(`warning: the flight recorder .* nothing has been written there for 30s`)
	harness.Touch(t, goOn)
	j.Await(`status of 0 alone, since the folder .* does not answer`)
	require.NoError(t, server.Signal(syscall.SIGCONT))
	j.Wait().Exits(0).Times(2, "is process").Times(1, "warning: the flight recorder")
}

// Marks: logic.
func TestAWholeHostStraggles(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewTwoHosts(t)
	untilClear(t, func(milliseconds, dir string) bool {
		hosts.Start(4, solves.With("chain", milliseconds, "0", "23"), "MPIGUARD_REPORT_DIR="+dir).Wait().Succeeds()
		return matches(`The whole host b \(ranks 2-3\) held the others up`, harness.Tool(t, "profile", dir).Text)
	})
}
