package supervisor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// scripted puts mpiguard run in front of a script, in which "$@" is the launcher with the program.
func scripted(t *testing.T, ranks int, p harness.Program, script string, flags ...string) *exec.Cmd {
	return harness.Supervised(t, ranks, p, slices.Concat(flags, []string{"--", "bash", "-c", script, "job.sh"})...)
}

// inShell has a shell run lines, in which "$@" is the command.
func inShell(cmd *exec.Cmd, lines string) *exec.Cmd {
	cmd.Path, cmd.Args = harness.Get(exec.LookPath("bash")), append([]string{"bash", "-c", lines, "shell"}, cmd.Args...)
	return cmd
}

// Marks: long, vendor.
func TestRunLeavesEarlierProcessesAlone(t *testing.T) {
	for name, lines := range map[string]string{
		"tee":  `exec > >(tee log; touch done) 2>&1; exec "$@"`,
		"gzip": `exec "$@" > >(gzip >log.gz; gunzip log.gz; touch done) 2>&1`,
		// It waits for the end of the process that the shell has become.
		"monitor": `(while [ -e /proc/$$/fd/1 ]; do sleep 0.1; done; touch done) & exec "$@" >log 2>&1`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := inShell(harness.Supervised(t, 3, harness.FailsOnce.With("kill")), lines)
			status := harness.StartCommand(t, cmd).Wait().Status
			assert.Eventually(t, func() bool { return harness.Exists(cmd.Dir + "/done") }, time.Minute, 10*time.Millisecond)
			harness.Result{T: t, Status: status, Text: harness.TextOf(cmd.Dir + "/log")}.Exits(0).Times(1, harness.StartsAgain).Times(3, "finished in attempt 2")
		})
	}
}

// Marks: long, vendor.
func TestRunJudgesEveryStepOfAScript(t *testing.T) {
	const lost = harness.LostRankOne
	for name, c := range map[string]struct {
		script           string
		status, restarts int
		says             string
	}{
		"copies out after a failure": {`"$@" kill; status=$?; sleep 4; echo copied; exit $status`, 0, 1, `(?s)copied.*` + harness.StartsAgain + `.*copied`},
		"first of two steps":         {`"$@" kill; "$@" input; true`, 0, 0, `(?s)` + lost + `.*the records are in`},
		"fallback":                   {`"$@" kill || echo fell back`, 0, 0, `(?s)fell back.*` + lost},
		"error after a death":        {`"$@" kill || "$@" error`, 0, 1, `(?s)` + lost + `.*with an error`},
		"own status":                 {`"$@" error; exit 42`, 42, 0, "with an error"},
		"failure of its own":         {`"$@" input; exit 137`, 137, 0, "finished in attempt 1"},
		"own report_dir":             {`MPIGUARD_REPORT_DIR=elsewhere "$@" kill || exit 5`, 0, 1, lost},
		"step beside a failure":      {`(sleep 1; "$@" kill) & "$@" long; wait`, 0, 0, `(?s)finished in attempt 1.*` + lost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := scripted(t, 2, harness.FailsOnce, c.script)
			harness.StartCommand(t, cmd).Wait().Exits(c.status).Times(c.restarts, harness.StartsAgain).Says(c.says).Times(0, "is being ended|going by")
		})
	}
}

// Marks: long, vendor.
func TestRunLeavesAScriptsOwnProcessesAlone(t *testing.T) {
	t.Parallel()
	cmd := scripted(t, 2, harness.FailsOnce.With("kill"), `(sleep 6; touch "uploaded$MPIGUARD_RUN") >/dev/null 2>&1 & "$@" || exit`)
	harness.StartCommand(t, cmd).Wait().Exits(0).Times(1, harness.StartsAgain)
	assert.Eventually(t, func() bool { return len(harness.Get(filepath.Glob(cmd.Dir+"/uploaded*"))) == 2 }, time.Minute, 50*time.Millisecond)
}

var endsAfterFinalize = harness.Define(func() {
	var rank int
	mpi.Run(func(_ context.Context, world *comm.Comm) error { rank = world.Rank(); return nil })
	if rank == 1 && harness.AttemptNumber() == "1" {
		time.Sleep(300 * time.Millisecond)
		if harness.Arg(0) == "kill" {
			harness.Die()
		}
		os.Exit(harness.Get(strconv.Atoi(harness.Arg(0))))
	}
	time.Sleep(time.Second)
})

// Marks: short.
func TestRunTellsAnExitAfterFinalizeFromAKill(t *testing.T) {
	t.Parallel()
	harness.StartCommand(t, harness.Supervised(t, 3, endsAfterFinalize.With("9"))).Wait().Fails().Times(0, harness.StartsAgain)
	harness.StartCommand(t, harness.Supervised(t, 3, endsAfterFinalize.With("kill"))).Wait().Exits(0).Times(1, harness.StartsAgain)
}

// savesAndDies saves in each attempt, and dies until the attempt that it is told.
var savesAndDies = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	attempt := harness.Get(strconv.Atoi(harness.AttemptNumber()))
	step := attempt
	if harness.Arg(0) == "stuck" {
		step = 1
	}
	harness.Must(checkpoint.Save(world, "state", checkpoint.Value("step", &step)))
	if attempt < harness.Get(strconv.Atoi(harness.Arg(1))) {
		harness.Die()
	}
	return nil
})

// Marks: long, logic.
func TestRunEarnsRestartsBySaving(t *testing.T) {
	for name, c := range map[string]struct {
		p        harness.Program
		limit    string
		restarts int
		succeeds bool
	}{
		"gets further":   {savesAndDies.With("further", "5"), "1", 4, true},
		"never ends":     {savesAndDies.With("further", "99"), "1", 5, false},
		"saves the same": {savesAndDies.With("stuck", "99"), "1", 2, false},
		"may not":        {savesAndDies.With("further", "2"), "0", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := harness.StartCommand(t, harness.Supervised(t, 1, c.p, "-restarts", c.limit)).Wait().Times(c.restarts, harness.StartsAgain)
			assert.Equal(t, c.succeeds, r.Status == 0)
		})
	}
}

func TestRunRestartsARankWithoutALauncher(t *testing.T) {
	t.Parallel()
	p := savesAndDies.With("further", "2")
	cmd := harness.Supervised(t, 1, p)
	cmd.Args = slices.Concat(cmd.Args[:2], p)
	harness.StartCommand(t, cmd).Wait().Exits(0).Times(1, harness.StartsAgain)
}

func TestRunKeepsALimitedInput(t *testing.T) {
	t.Parallel()
	// The status 137 of a command without records counts as a death.
	counts := func(bytes int, restarts string) harness.Result {
		const script = `head -c $0 /dev/zero | "$@" sh -c 'wc -c; grep VmHWM /proc/$PPID/status; exit 137'`
		return harness.StartCommand(t, harness.Command(t.TempDir(), nil, "sh", "-c", script, fmt.Sprint(bytes), harness.ToolPath(t), "run", "-restarts", restarts)).Wait().Exits(137)
	}
	counts(64<<20, "1").Times(2, "67108864\n").Times(1, harness.StartsAgain)
	counts(64<<20+1, "1").Times(1, "67108865\n").Times(0, harness.StartsAgain).Says("more than the 64 MiB")
	counts(1<<28, "0").Times(1, "268435456\n").Says(`VmHWM:\s+[12]?\d{4} kB`, "no restart is left")
}
