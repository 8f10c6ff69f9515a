package ending

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// inProcess runs fn in a process of its own, since a rank ends only once. It returns the status and the output.
func inProcess(t *testing.T, fn func()) (int, string) {
	const variable = "ENDING_TEST_CHILD"
	if os.Getenv(variable) != "" {
		fn()
		t.SkipNow()
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=yes")
	output, _ := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState)
	return cmd.ProcessState.ExitCode(), string(output)
}

func TestOnlyOneAbortIsHeard(t *testing.T) {
	status, output := inProcess(t, func() {
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() { Abort(exit.ByError.WithStatus(10+i), fmt.Sprintln("cause", 10+i), "a test") })
		}
		all.Wait()
	})
	assert.Equal(t, 1, strings.Count(output, "is aborting"))
	assert.Contains(t, output, fmt.Sprintln("cause", status))
}

func TestAbortGoesThroughItsFuncs(t *testing.T) {
	status, output := inProcess(t, func() {
		OnAborting(sync.OnceFunc(func() { fmt.Println("gate closed") }))
		SetEndHook(func(v Termination, alone bool) { fmt.Println("witness", v.Cause.Reason(), alone) })
		SetAbortFuncs(AbortFuncs{EndJob: func(status int) { os.Exit(40 + status) }})
		Abort(exit.Hang, "stuck\n", "a test")
	})
	assert.Equal(t, 43, status)
	assert.Regexp(t, `^gate closed\n(witness 3 false\n)+stuck\nmpiguard: a test is aborting the job \(status 3\)`, output)
}

func TestPostponedTerminationGivesWayToAFirstCause(t *testing.T) {
	status, output := inProcess(t, func() {
		Termination{Cause: exit.Hang, Report: "the effect\n", Shared: true}.Postpone()
		Abort(exit.Panic, "the cause\n", "a test")
	})
	assert.Equal(t, 2, status)
	assert.NotContains(t, output, "the effect")
}

func TestPostponedTerminationIsCarriedOutUnasked(t *testing.T) {
	status, output := inProcess(t, func() {
		Termination{Cause: exit.Error, Report: "the first\n"}.Postpone()
		Termination{Cause: exit.Hang, Report: "the second\n"}.Postpone()
		time.Sleep(time.Hour)
	})
	assert.Equal(t, 1, status)
	assert.Equal(t, 1, strings.Count(output, "the first"))
	assert.NotContains(t, output, "the second")
}

func TestTeardownKeepsItsOrderAndStopsAtAFailure(t *testing.T) {
	status, output := inProcess(t, func() {
		At(FinalizeLibrary, func() { fmt.Println("finalized") })
		At(StopPoller, func() { fmt.Println("second"); Termination{Cause: exit.Error, Shared: true}.Postpone() })
		At(StopWatchdog, func() { fmt.Println("first") })
		TearDownThrough(StopWatchdog)
		TearDown()
	})
	assert.Equal(t, 1, status)
	assert.Regexp(t, "^first\nsecond\nmpiguard: ", output)
}

func TestDeferredFinalizeIsReleasedWithoutASecondReport(t *testing.T) {
	status, output := inProcess(t, func() {
		v := Termination{Cause: exit.Hang, Report: "another rank's report\n", Shared: true}
		v.ReleaseDeferredFinalize()
		fmt.Println("unconcerned:", Current() != Aborting)
		reported, _ := WaitInDeferredFinalize()
		v.ReleaseDeferredFinalize()
		fmt.Println("released:", <-reported == v)
		Enter(Ended)
	})
	assert.Equal(t, 3, status)
	assert.Regexp(t, "^unconcerned: true\nreleased: true\nmpiguard: ", output)
}

func TestInHook(t *testing.T) {
	RunAsHook(func() {
		assert.True(t, InHook())
		other := make(chan bool)
		go func() { other <- InHook() }()
		assert.False(t, <-other)
	})
	assert.False(t, InHook())
}
