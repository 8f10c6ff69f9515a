package endings

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Marks: short, abi.
func TestExitWithoutFinalize(t *testing.T) {
	for _, c := range []struct {
		how, who string
		ranks    int
	}{{"return", "all", 1}, {"return", "all", 3}, {"exit 0", "all", 2}, {"exit 0", "1", 4}, {"exit 3", "0", 3}, {"exit 3", "all", 1}, {"return", "2", 3}} {
		harness.InEachMode(t, fmt.Sprint(c), func(t *testing.T, mode func(harness.Program) harness.Program) {
			harness.Launch(t, c.ranks, mode(harness.SkipsFinalize.With(c.how, c.who))).Fails().
				Says(`mpiguard: .*rank ` + strings.Replace(c.who, "all", `\d`, 1) + ` .*without Finalize`)
		})
	}
}

var ballast []byte

// It changes every page of a large heap after Init, of which a plain fork would keep the old copies.
var hasNoChildren = harness.Define(func() {
	ballast = bytes.Repeat([]byte{1}, 64<<20)
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		clear(ballast)
		if world.Size() > 1 { // Without a launcher, the library may have a child of its own.
			fmt.Println("no child:", errors.Is(harness.Second(syscall.Wait4(-1, nil, syscall.WNOHANG, nil)), syscall.ECHILD))
		}
		harness.Ready(world)
		for !harness.Exists(harness.Arg(0)) {
			time.Sleep(10 * time.Millisecond)
		}
		if harness.Arg(1) == "fails" && world.Rank() == 0 {
			return harness.ErrDiverged
		}
		return world.Barrier()
	})
})

func TestSentinelIsSmallAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		how      string
		launched bool
		status   int
	}{{"ends", true, 0}, {"fails", true, 1}, {"ends", false, 0}} {
		goOn := t.TempDir() + "/go-on"
		p := hasNoChildren.With(goOn, c.how)
		cmd := mpitest.Command(t, 2, p...)
		if !c.launched {
			cmd.Path, cmd.Args = p[0], p
		}
		j := harness.StartCommand(t, cmd)
		sentinel := harness.SentinelOf(j.PID(0))
		require.NotEmpty(t, sentinel)
		// A debugger finds the ranks by these.
		assert.Equal(t, "mpiguard-sentinel", strings.Trim(harness.TextOf(sentinel+"/cmdline")+harness.TextOf(sentinel+"/environ"), "\x00"))
		private := regexp.MustCompile(`Private_Dirty: +(\d+) kB`).FindStringSubmatch(harness.TextOf(sentinel + "/smaps_rollup"))
		assert.Less(t, harness.Get(strconv.Atoi(private[1])), 2048, "its private KiB")
		harness.Touch(t, goOn)
		j.Wait().Exits(c.status).Times(0, "no child: false|without Finalize")
		assert.Eventually(t, func() bool { return !harness.Exists(sentinel + "/fd/1") }, 5*time.Second, 10*time.Millisecond)
	}
}

// A launcher keeps its own place in a plain file, and writes over what others add.
func TestExitIsToldInAPlainFile(t *testing.T) {
	for _, how := range []string{"exit 0", "exit 3"} {
		harness.InEachMode(t, how, func(t *testing.T, mode func(harness.Program) harness.Program) {
			path := t.TempDir() + "/log"
			cmd := mpitest.Command(t, 3, mode(harness.SkipsFinalize.With(how, "1"))...)
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `exec "$@" >"$0" 2>&1`, path}, cmd.Args...)
			status := harness.StartCommand(t, cmd).Wait().Status
			harness.Result{T: t, Status: status, Text: harness.TextOf(path)}.Fails().Says(`(?m)^\x00?mpiguard: .*rank 1 .*without Finalize.*$`)
		})
	}
}

var lock sync.Mutex

func descend(levels int) int {
	if levels == 0 {
		return 0
	}
	return descend(levels-1) + 1
}

var failsInGosRuntime = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		switch harness.Arg(0) {
		case "out of memory":
			ballast = make([]byte, 1<<46)
		case "stack overflow":
			debug.SetMaxStack(1 << 20)
			fmt.Println(descend(1 << 30))
		default:
			lock.Unlock()
		}
	}
	return world.Barrier()
})

// Marks: long, vendor.
func TestFatalErrorOfGoHasACause(t *testing.T) {
	for _, cause := range []string{"out of memory", "stack overflow", "a fatal error"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			dir := harness.ReportFolder(t)
			harness.Launch(t, 2, failsInGosRuntime.With(cause), "MPIGUARD_REPORT_DIR="+dir).Exits(2).Says(`mpiguard: rank 1 of 2 .*crashed in Go.*Z: ` + cause)
			harness.Tool(t, "report", dir).Says("with an error", "Rank 1 ").Times(strings.Count(cause, "memory"), "out of memory")
		})
	}
}

var failsAtTheLastMoment = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	if world.Rank() == world.Size()-1 {
		calling := make(chan bool)
		go func() { close(calling); _ = comm.Send(world, []int{1}, -1, 0) }()
		<-calling
		time.Sleep(2 * time.Millisecond)
	}
	return nil
})

// Marks: short.
func TestAbortBeatsFinalize(t *testing.T) {
	t.Parallel()
	for _, ranks := range []int{1, 1, 2, 2, 3} {
		harness.Launch(t, ranks, failsAtTheLastMoment).Exits(1).Says(`handler "fatal" is aborting`)
	}
}
