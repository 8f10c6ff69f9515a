package watchdog

import (
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/mpiguard/mpiguard/"

// fileOf returns a file in which this build could have the function.
func fileOf(function string) string {
	pc := reflect.ValueOf(runtime.Gosched).Pointer()
	goFile, _ := runtime.FuncForPC(pc).FileLine(pc)
	_, ownFile, _, _ := runtime.Caller(0)
	switch {
	case strings.HasPrefix(function, "main."):
		return "/home/ann/solver/heat.go"
	case strings.HasPrefix(function, module):
		return filepath.Dir(ownFile) + "/ours.go"
	}
	return filepath.Dir(goFile) + "/standard.go"
}

// stack spells a goroutine as Go does. The innermost function comes first, and the creator last.
func stack(state string, functions ...string) string {
	lines := []string{fmt.Sprintf("goroutine 7 [%s]:", state)}
	for i, function := range functions {
		call := function + "(0xc000012345, {0x1?, 0x2})"
		if i == len(functions)-1 {
			call = "created by " + function + " in goroutine 1"
		}
		lines = append(lines, call, fmt.Sprintf("\t%s:%d +0x1d", fileOf(function), i+1))
	}
	return strings.Join(lines, "\n")
}

// The goroutines that the tests put together.
var (
	inRecv    = stack("syscall", module+"internal/calls/native._Cfunc_recv", module+"comm.Recv[...]", "main.step", "main.main")
	inWait    = stack("runnable", module+"internal/calls/core.KeepWaiting", module+"comm.WaitAll", "main.step", "main.main")
	asSpare   = stack("sleep", "time.Sleep", module+"internal/calls/core.KeepPolling", "main.step", "main.main")
	sleeping  = stack("sleep, 2 minutes", "time.Sleep", "main.step", "main.main")
	selecting = stack("select, locked to thread", "main.step", "main.main")
	onALock   = stack("sync.WaitGroup.Wait", "sync.(*WaitGroup).Wait", "main.step", "main.main")
)

func parseAll(stacks ...string) []*goroutine {
	if len(stacks) == 0 {
		return nil
	}
	return parseGoroutines(strings.Join(stacks, "\n\n"))
}

func TestWhatAGoroutineCanDo(t *testing.T) {
	for name, c := range map[string]struct {
		stack, function string
		canAct, works   bool
	}{
		"in a call":           {inRecv, "main.step", true, false},
		"in a wait":           {inWait, "main.step", true, false},
		"a spare":             {asSpare, "main.step", true, false},
		"sleeping":            {sleeping, "main.step", true, true},
		"in a select":         {selecting, "main.step", true, true},
		"on a lock":           {onALock, "main.step", false, false},
		"with labels":         {stack(`sync.Mutex.Lock labels:{"job": "a, [b]"}`, "main.step", "main.main"), "main.step", false, false},
		"in an unknown state": {stack("pondering", "main.step", "main.main"), "main.step", true, true},
		"unreadable":          {"goroutine running on other thread; stack unavailable", "", true, true},
		"in Close":            {stack("select", module+"internal/calls/core.awaitOrGiveUp", "main.step", "main.main"), "main.step", true, false},
		"in Go's code alone":  {stack("IO wait", "net.(*conn).Read", "io.Copy", "main.main"), "io.Copy", true, true},
		"in our code alone":   {stack("syscall", module+"comm.(*Comm).Barrier", "main.main"), "main.main", true, false},
	} {
		goroutines := parseAll(c.stack)
		require.Len(t, goroutines, 1, name)
		g := goroutines[0]
		assert.Equal(t, []bool{c.canAct, c.works}, []bool{g.canAct(), g.works()}, name)
		assert.Equal(t, c.function, g.frame.Function, name)
	}
}

func TestGoroutinesThatAreNotTheUsers(t *testing.T) {
	assert.Empty(t, parseAll(
		stack("IO wait", "os.(*File).Read", "io.ReadFull", module+"internal/process/event.watch", module+"internal/process/event.Start"),
		stack("select", module+"internal/diagnosis/watchdog.Start.func1", "sync.(*WaitGroup).Go.func1", "sync.(*WaitGroup).Go"),
		stack("sleep", "time.Sleep", module+"internal/process/ending.CompleteAbort", "time.goFunc"),
		stack("syscall", "os/signal.signal_recv", "os/signal.loop", "os/signal.Notify.func1.1"),
		stack("chan receive", "testing.(*T).Run", "main.main", "runtime.main"),
	))
}

func TestPanicIsTracedToItsLine(t *testing.T) {
	g := parseAll(stack("sync.WaitGroup.Wait", "main.cleanUp", "panic", "slices.Max[...]", "main.step", "main.main"))[0]
	assert.Equal(t, "main.step heat.go:4", g.panicked.Function+" "+g.panicked.Place)
}
