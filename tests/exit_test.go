package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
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
)

// inEachMode runs check without ULFM and, where the library has it, with it.
func inEachMode(t *testing.T, name string, check func(t *testing.T, mode func(program) program)) {
	t.Run(name, func(t *testing.T) { t.Parallel(); check(t, func(p program) program { return p }) })
	if hasULFM() {
		t.Run(name+" under ULFM", func(t *testing.T) { t.Parallel(); check(t, tolerant) })
	}
}

// among tells whether who, which is "all" or a list of digits, has the rank.
func among(who string, rank int) bool { return who == "all" || strings.Contains(who, fmt.Sprint(rank)) }

var skipsFinalize = define(func() {
	must(mpi.Init())
	world := mpi.World()
	if must(world.Barrier()); among(arg(1), world.Rank()) {
		switch arg(0) {
		case "return":
			return
		case "exit 0":
			os.Exit(0)
		case "exit 3":
			os.Exit(3)
		}
	}
	must(world.Barrier())
	must(mpi.Finalize())
})

func TestExitWithoutFinalize(t *testing.T) {
	for _, c := range []struct {
		how, who string
		ranks    int
	}{{"return", "all", 1}, {"return", "all", 3}, {"exit 0", "all", 2}, {"exit 0", "1", 4}, {"exit 3", "0", 3}, {"exit 3", "all", 1}, {"return", "2", 3}} {
		inEachMode(t, fmt.Sprint(c), func(t *testing.T, mode func(program) program) {
			launch(t, c.ranks, mode(skipsFinalize.with(c.how, c.who))).fails().
				says(`mpiguard: .*rank ` + strings.Replace(c.who, "all", `\d`, 1) + ` .*without Finalize`)
		})
	}
}

// sentinelOf finds the process that holds the rank's folder in /proc, or gives "".
func sentinelOf(rank int) string {
	for _, path := range get(filepath.Glob("/proc/[0-9]*/comm")) {
		if name, _ := os.ReadFile(path); string(name) != "mpiguard-sentin\n" {
			continue
		}
		for _, fd := range get(filepath.Glob(filepath.Dir(path) + "/fd/*")) {
			if held, _ := os.Readlink(fd); held == fmt.Sprint("/proc/", rank) {
				return filepath.Dir(path)
			}
		}
	}
	return ""
}

var ballast []byte

// It changes every page of a large heap after Init, of which a plain fork would keep the old copies.
var hasNoChildren = define(func() {
	ballast = bytes.Repeat([]byte{1}, 64<<20)
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		clear(ballast)
		if world.Size() > 1 { // Without a launcher, the library may have a child of its own.
			fmt.Println("no child:", errors.Is(second(syscall.Wait4(-1, nil, syscall.WNOHANG, nil)), syscall.ECHILD))
		}
		ready(world)
		for !exists(arg(0)) {
			time.Sleep(10 * time.Millisecond)
		}
		if arg(1) == "fails" && world.Rank() == 0 {
			return errDiverged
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
		p := hasNoChildren.with(goOn, c.how)
		cmd := mpitest.Command(t, 2, p...)
		if !c.launched {
			cmd.Path, cmd.Args = p[0], p
		}
		j := startCommand(t, cmd)
		sentinel := sentinelOf(j.pid(0))
		require.NotEmpty(t, sentinel)
		// A debugger finds the ranks by these.
		assert.Equal(t, "mpiguard-sentinel", strings.Trim(textOf(sentinel+"/cmdline")+textOf(sentinel+"/environ"), "\x00"))
		private := regexp.MustCompile(`Private_Dirty: +(\d+) kB`).FindStringSubmatch(textOf(sentinel + "/smaps_rollup"))
		assert.Less(t, get(strconv.Atoi(private[1])), 2048, "its private KiB")
		touch(t, goOn)
		j.wait().exits(c.status).times(0, "no child: false|without Finalize")
		assert.Eventually(t, func() bool { return !exists(sentinel + "/fd/1") }, 5*time.Second, 10*time.Millisecond)
	}
}

// A launcher keeps its own place in a plain file, and writes over what others add.
func TestExitIsToldInAPlainFile(t *testing.T) {
	for _, how := range []string{"exit 0", "exit 3"} {
		inEachMode(t, how, func(t *testing.T, mode func(program) program) {
			path := t.TempDir() + "/log"
			cmd := mpitest.Command(t, 3, mode(skipsFinalize.with(how, "1"))...)
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `exec "$@" >"$0" 2>&1`, path}, cmd.Args...)
			status := startCommand(t, cmd).wait().status
			result{t, status, textOf(path)}.fails().says(`(?m)^mpiguard: .*rank 1 .*without Finalize.*$`)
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

var failsInGosRuntime = defineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		switch arg(0) {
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

func TestFatalErrorOfGoHasACause(t *testing.T) {
	for _, cause := range []string{"out of memory", "stack overflow", "a fatal error"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			launch(t, 2, failsInGosRuntime.with(cause), "MPIGUARD_REPORT_DIR="+dir).exits(2).says(`mpiguard: rank 1 of 2 .*crashed in Go.*Z: ` + cause)
			tool(t, "report", dir).says("with an error", "Rank 1 ").times(strings.Count(cause, "memory"), "out of memory")
		})
	}
}

var failsBeforeInit = define(func() {
	if os.Getenv("PMI_RANK")+os.Getenv("OMPI_COMM_WORLD_RANK") == "1" {
		log.Fatal("no input file")
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error { return world.Barrier() })
})

func TestFailureBeforeInit(t *testing.T) {
	inEachMode(t, "hang_timeout", func(t *testing.T, mode func(program) program) {
		launch(t, 3, mode(failsBeforeInit), "MPIGUARD_HANG_TIMEOUT=2s").fails().says("no input file")
	})
}

var failsAtTheLastMoment = defineRun(func(_ context.Context, world *comm.Comm) error {
	if must(world.Barrier()); world.Rank() == world.Size()-1 {
		calling := make(chan bool)
		go func() { close(calling); _ = comm.Send(world, []int{1}, -1, 0) }()
		<-calling
		time.Sleep(2 * time.Millisecond)
	}
	return nil
})

func TestAbortBeatsFinalize(t *testing.T) {
	t.Parallel()
	for _, ranks := range []int{1, 1, 2, 2, 3} {
		launch(t, ranks, failsAtTheLastMoment).exits(1).says(`handler "fatal" is aborting`)
	}
}
