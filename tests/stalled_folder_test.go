//go:build full

package tests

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
)

// fileServer serves the folder stored at the path served, through FUSE. Whatever uses that waits while the server is stopped.
type fileServer struct {
	*os.Process
	stored, served string
}

func startFileServer(t *testing.T) fileServer {
	s := fileServer{stored: t.TempDir(), served: t.TempDir()}
	write(t, s.stored+"/up", "")
	cmd := exec.Command("bindfs", "-f", s.stored, s.served)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	server := startCommand(t, cmd)
	s.Process = cmd.Process
	t.Cleanup(func() {
		assert.NoError(t, s.Kill())
		server.wait()
		assert.NoError(t, syscall.Unmount(s.served, syscall.MNT_DETACH))
	})
	require.Eventually(t, func() bool { return exists(s.served + "/up") }, time.Minute, 10*time.Millisecond)
	return s
}

// Once the file of its first argument is there, it makes enough calls to change every page of the ring, and ends as it is told.
var outlastsItsFolder = defineRun(func(_ context.Context, world *comm.Comm) error {
	for ready(world); !exists(arg(0)); {
		time.Sleep(10 * time.Millisecond)
	}
	for step := range 2000 {
		must(mpi.Self().Barrier())
		mpi.Progress(step+1, 0)
	}
	must(checkpoint.Save(world, arg(0)+".state", checkpoint.Array("data", []int{0})))
	if world.Rank() == 1 && arg(1) != "not" {
		failBy(arg(1), world)
	}
	return world.Barrier()
})

func TestJobOutlastsAStalledFolder(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--mount") {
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
			j := start(t, 2, outlastsItsFolder.with(goOn, c.fails), "MPIGUARD_REPORT_DIR="+server.served+"/new")
			j.pid(0)
			j.pid(1)
			require.NoError(t, server.Signal(syscall.SIGSTOP))
			touch(t, goOn)
			if ended := j.wait().says(c.log); c.fails == "not" {
				ended.exits(0)
			} else {
				ended.fails()
			}
			// The record catches up, though the job is gone.
			require.NoError(t, server.Signal(syscall.SIGCONT))
			awaitReport(t, server.stored+"/new", `(?s)`+c.report+`.*step 2000`)
			if c.fails == "panic" {
				assert.Eventually(t, func() bool { return get(filepath.Glob(server.stored+"/new/abort-*.json")) != nil }, time.Minute, 10*time.Millisecond)
			}
		})
	}
}

// Its records never show the job's end, which must not be taken for a death.
func TestRunDoesNotRestartForAStalledFolder(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--mount") {
		return
	}
	server, goOn := startFileServer(t), t.TempDir()+"/go-on"
	j := startCommand(t, supervised(t, 2, outlastsItsFolder.with(goOn, "not")), "MPIGUARD_REPORT_DIR="+server.served)
	j.pid(0)
	j.pid(1)
	require.NoError(t, server.Signal(syscall.SIGSTOP))
	j.await(`warning: the flight recorder .* nothing has been written there for 30s`)
	touch(t, goOn)
	j.await(`status of 0 alone, since the folder .* does not answer`)
	require.NoError(t, server.Signal(syscall.SIGCONT))
	j.wait().exits(0).times(2, "is process").times(1, "warning: the flight recorder")
}

func TestAWholeHostStraggles(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := newTwoHosts(t)
	untilClear(t, func(milliseconds, dir string) bool {
		hosts.start(4, solves.with("chain", milliseconds, "0", "23"), "MPIGUARD_REPORT_DIR="+dir).wait().succeeds()
		return matches(`The whole host b \(ranks 2-3\) held the others up`, tool(t, "profile", dir).text)
	})
}
