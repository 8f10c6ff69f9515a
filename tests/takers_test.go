package tests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
)

var buildTaker = sync.OnceValues(func() ([]byte, error) {
	must(os.MkdirAll(binaries, 0o777))
	return command(".", nil, "gcc", "-shared", "-fPIC", "-o", binaries+"/libtaker.so", "testdata/signals.c").CombinedOutput()
})

// withTaker gives the program a library with signal handlers as its first argument.
func withTaker(t *testing.T, p program, args ...string) program {
	output, err := buildTaker()
	require.NoError(t, err, "%s", output)
	return p.with(binaries + "/libtaker.so").with(args...)
}

func callTaker(routine string, number syscall.Signal) int {
	return get(foreign.Call(arg(0), routine, f2c.Fint(number))) // at: taker
}

func recoverFrom(fault func()) {
	defer func() { fmt.Printf("recovered: %v\n%s", recover(), debug.Stack()) }()
	fault()
}

// needSignals does what Go needs URG, SEGV and PIPE for.
func needSignals() {
	var spinning, done atomic.Bool
	go func() {
		for spinning.Store(true); !done.Load(); {
		}
	}()
	for !spinning.Load() {
		runtime.Gosched()
	}
	runtime.GC() // Only a signal can stop that loop.
	done.Store(true)

	var nowhere *int
	recoverFrom(func() { *nowhere = 1 }) // at: nil

	reader, writer, err := os.Pipe()
	must(errors.Join(err, reader.Close()))
	fmt.Println("wrote:", second(writer.WriteString("lost")))
}

// Its other arguments are the library's routines to call before Init, after Init and after Finalize.
var meetsTaker = define(func() {
	run := func(routines string) {
		for _, routine := range strings.Fields(routines) {
			callTaker(routine, syscall.SIGURG)
		}
		needSignals()
	}
	events := make(chan os.Signal)
	mpi.OnEvent(func(e mpi.Event) mpi.Action { events <- e.Signal; return mpi.Handled })
	run(arg(1))
	must(mpi.Init())
	run(arg(2))
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1} {
		must(syscall.Kill(os.Getpid(), sig))
		fmt.Println("event:", <-events)
	}
	must(mpi.Finalize())
	run(arg(3))
})

const takerWarning = `mpiguard: .*warning: .*libtaker.so has installed a handler without SA_ONSTACK for SIG`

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
			launch(t, ranks, withTaker(t, meetsTaker, c.before, c.during, c.after).flagged("env", "--default-signal")).exits(0).
				times(1, "mpiguard: ").says(takerWarning).times(0, "gives up").times(3*ranks, "event: ").
				times(phases*ranks, "recovered: .*nil pointer").times(phases*ranks, "wrote: .*broken pipe").says(place("nil"))
		})
	}
}

// This is what happens where the overrides are not in force.
var meetsUnseenTaker = define(func() {
	callTaker("take_unseen", syscall.SIGSEGV)
	mpi.Run(func(context.Context, *comm.Comm) error {
		needSignals()
		return nil
	})
})

func TestAnUnseenHandlerIsOverruledAtInit(t *testing.T) {
	t.Parallel()
	launch(t, 2, withTaker(t, meetsUnseenTaker)).exits(0).times(1, takerWarning+"SEGV; .*only afterwards").times(2, "recovered: .*nil pointer")
}

var failsBesideTaker = defineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() != 1 {
		return world.Barrier()
	}
	switch arg(1) {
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
	for name, check := range map[string]func(result){
		"nothing": func(r result) { r.exits(0).times(1, "mpiguard: ").says(takerWarning, "on rank 1,") },
		"crash": func(r result) {
			r.exits(139).says(`rank 1 of 2 .*fatal signal SIGSEGV\n    C: crash  libtaker.so`, place("taker"))
		},
		"crash with a handler for SEGV alone": func(r result) {
			r.fails().says(`(?s)fatal signal SIGSEGV.*` + place("taker") + `.*the library gives up on signal 11`)
		},
		"panic": func(r result) {
			r.exits(2).says("rank 1 of 2.*nil pointer", place("stray nil")).times(0, "gives up")
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(launch(t, 2, withTaker(t, failsBesideTaker, name))) })
	}
}

var usesHandlers = defineRun(func(context.Context, *comm.Comm) error {
	counts := func(routine string, sig syscall.Signal, cause func()) {
		for callTaker(routine, sig); callTaker("counted", sig) == 0; {
			cause()
		}
	}
	for sig, routine := range map[syscall.Signal]string{
		syscall.SIGTERM: "count_properly", syscall.SIGURG: "count_properly", syscall.SIGALRM: "count_carelessly", syscall.SIGTSTP: "count_carelessly",
	} {
		counts(routine, sig, func() { must(syscall.Kill(os.Getpid(), sig)); time.Sleep(time.Millisecond) })
	}
	callTaker("profile", 1000)
	counts("count_carelessly", syscall.SIGPROF, func() { _ = strconv.Itoa(os.Getpid()) })
	callTaker("profile", 0)
	must(pprof.StartCPUProfile(io.Discard))
	fmt.Println("probed:", callTaker("probe_properly", 0))
	fmt.Println("doubled:", callTaker("write_behind_barrier", 21))
	needSignals()
	pprof.StopCPUProfile()
	return nil
})

func TestALibrarysOwnSignalsReachIt(t *testing.T) {
	t.Parallel()
	launch(t, 1, withTaker(t, usesHandlers)).exits(0).says("probed: 11", "doubled: 42", "recovered: .*nil pointer")
}
