package endings

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var buildTaker = sync.OnceValues(func() ([]byte, error) {
	harness.Must(os.MkdirAll(harness.Binaries, 0o777))
	return harness.Command(".", nil, "gcc", "-shared", "-fPIC", "-o", harness.Binaries+"/libtaker.so", "../testdata/signals.c").CombinedOutput()
})

// withTaker gives the program a library with signal handlers as its first argument.
func withTaker(t *testing.T, p harness.Program, args ...string) harness.Program {
	output, err := buildTaker()
	require.NoError(t, err, "%s", output)
	return p.With(harness.Binaries + "/libtaker.so").With(args...)
}

func callTaker(routine string, number syscall.Signal) int {
	return harness.Get(foreign.Call(harness.Arg(0), routine, f2c.Fint(number))) // at: taker
}

// Its other arguments are the library's routines to call before Init, after Init and after Finalize.
var meetsTaker = harness.Define(func() {
	run := func(routines string) {
		for _, routine := range strings.Fields(routines) {
			callTaker(routine, syscall.SIGURG)
		}
		harness.NeedSignals()
	}
	events := make(chan os.Signal)
	mpi.OnEvent(func(e mpi.Event) mpi.Action { events <- e.Signal; return mpi.Handled })
	run(harness.Arg(1))
	harness.Must(mpi.Init())
	run(harness.Arg(2))
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1} {
		harness.Must(syscall.Kill(os.Getpid(), sig))
		fmt.Println("event:", <-events)
	}
	harness.Must(mpi.Finalize())
	run(harness.Arg(3))
})

const takerWarning = `mpiguard: .*warning: .*libtaker.so has installed a handler without SA_ONSTACK for SIG`

// Marks: long.
func TestALibraryTakesGosSignals(t *testing.T) {
	for _, c := range []struct{ before, during, after string }{
		{"take", "", "set_defaults"},
		{"take", "restore", ""},
		{"", "take", "restore"},
		{"", "take set_defaults", "take"},
		{"", "take_one", ""},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			const ranks, phases = 2, 3
			harness.Launch(t, ranks, withTaker(t, meetsTaker, c.before, c.during, c.after).Flagged("env", "--default-signal")).Exits(0).
				Times(1, "mpiguard: ").Says(takerWarning).Times(0, "gives up").Times(3*ranks, "event: ").
				Times(phases*ranks, "recovered: .*nil pointer").Times(phases*ranks, "wrote: .*broken pipe").Says(harness.Place("nil"))
		})
	}
}

// This is what happens where the overrides are not in force.
var meetsUnseenTaker = harness.Define(func() {
	callTaker("take_unseen", syscall.SIGSEGV)
	mpi.Run(func(context.Context, *comm.Comm) error {
		harness.NeedSignals()
		return nil
	})
})

func TestAnUnseenHandlerIsOverruledAtInit(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, withTaker(t, meetsUnseenTaker)).Exits(0).Times(1, takerWarning+"SEGV; .*only afterwards").Times(2, "recovered: .*nil pointer")
}

var failsBesideTaker = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() != 1 {
		return world.Barrier()
	}
	switch harness.Arg(1) {
	case "nothing":
		callTaker("take", 0)
	case "crash":
		callTaker("take", 0)
		callTaker("crash", 0)
	case "crash with a handler for SEGV alone":
		callTaker("take_one", syscall.SIGSEGV)
		callTaker("crash", 0)
	case "panic":
		callTaker("take", 0)
		go func() {
			var nowhere *int
			*nowhere = 1 // at: stray nil
		}()
		time.Sleep(time.Hour)
	}
	return world.Barrier()
})

func TestALibraryTakesSignalsOnOneRank(t *testing.T) {
	for name, check := range map[string]func(harness.Result){
		"nothing": func(r harness.Result) { r.Exits(0).Times(1, "mpiguard: ").Says(takerWarning, "on rank 1,") },
		"crash": func(r harness.Result) {
			r.Exits(139).Says(`rank 1 of 2 .*fatal signal SIGSEGV\n    C: crash  libtaker.so`, harness.Place("taker"))
		},
		"crash with a handler for SEGV alone": func(r harness.Result) {
			r.Fails().Says(`(?s)fatal signal SIGSEGV.*` + harness.Place("taker") + `.*the library gives up on signal 11`)
		},
		"panic": func(r harness.Result) {
			r.Exits(2).Says("rank 1 of 2.*nil pointer", harness.Place("stray nil")).Times(0, "gives up")
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(harness.Launch(t, 2, withTaker(t, failsBesideTaker, name))) })
	}
}

var usesHandlers = harness.DefineRun(func(context.Context, *comm.Comm) error {
	counts := func(routine string, sig syscall.Signal, cause func()) {
		callTaker(routine, sig)
		for callTaker("counted", sig) == 0 {
			cause()
		}
	}
	for sig, routine := range map[syscall.Signal]string{
		syscall.SIGTERM: "count_properly", syscall.SIGURG: "count_properly", syscall.SIGALRM: "count_carelessly", syscall.SIGTSTP: "count_carelessly",
	} {
		counts(routine, sig, func() { harness.Must(syscall.Kill(os.Getpid(), sig)); time.Sleep(time.Millisecond) })
	}
	callTaker("profile", 1000)
	counts("count_carelessly", syscall.SIGPROF, func() { _ = strconv.Itoa(os.Getpid()) })
	callTaker("profile", 0)
	harness.Must(pprof.StartCPUProfile(io.Discard))
	fmt.Println("probed:", callTaker("probe_properly", 0))
	fmt.Println("doubled:", callTaker("write_behind_barrier", 21))
	harness.NeedSignals()
	pprof.StopCPUProfile()
	return nil
})

func TestALibrarysOwnSignalsReachIt(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, withTaker(t, usesHandlers)).Exits(0).Says("probed: 11", "doubled: 42", "recovered: .*nil pointer")
}
