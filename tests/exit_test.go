package tests

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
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

var hasNoChildren = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(exec.Command("true").Start())
	get(syscall.Wait4(-1, nil, 0, nil))
	fmt.Println("no other child:", errors.Is(second(syscall.Wait4(-1, nil, 0, nil)), syscall.ECHILD))
	ready(world)
	if len(os.Args) > 3 && world.Rank() == 0 {
		return errDiverged
	}
	return world.Barrier()
})

func TestSentinelLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for status, p := range []program{hasNoChildren, hasNoChildren.with("fails")} {
		j := start(t, 2, p)
		mark := fmt.Sprintf("rank_pid=%d\x00", j.pid(0))
		j.wait().exits(status).says("no other child: true").times(0, "without Finalize")
		assert.Eventually(t, func() bool {
			for _, path := range get(filepath.Glob("/proc/[0-9]*/environ")) {
				if environment, _ := os.ReadFile(path); strings.Contains(string(environment), mark) {
					return false
				}
			}
			return true
		}, 5*time.Second, 10*time.Millisecond)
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
