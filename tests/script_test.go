package tests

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
)

// scripted puts mpiguard run in front of a script, in which "$@" is the launcher with the program.
func scripted(t *testing.T, ranks int, p program, script string, flags ...string) *exec.Cmd {
	return supervised(t, ranks, p, slices.Concat(flags, []string{"--", "bash", "-c", script, "job.sh"})...)
}

// inShell has a shell run lines, in which "$@" is the command.
func inShell(cmd *exec.Cmd, lines string) *exec.Cmd {
	cmd.Path, cmd.Args = get(exec.LookPath("bash")), append([]string{"bash", "-c", lines, "shell"}, cmd.Args...)
	return cmd
}

func TestRunLeavesEarlierProcessesAlone(t *testing.T) {
	for name, lines := range map[string]string{
		"tee":  `exec > >(tee log; touch done) 2>&1; exec "$@"`,
		"gzip": `exec "$@" > >(gzip >log.gz; gunzip log.gz; touch done) 2>&1`,
		// It waits for the end of the process that the shell has become.
		"monitor": `(while [ -e /proc/$$/fd/1 ]; do sleep 0.1; done; touch done) & exec "$@" >log 2>&1`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := inShell(supervised(t, 3, failsOnce.with("kill")), lines)
			status := startCommand(t, cmd).wait().status
			assert.Eventually(t, func() bool { return exists(cmd.Dir + "/done") }, time.Minute, 10*time.Millisecond)
			result{t, status, textOf(cmd.Dir + "/log")}.exits(0).times(1, again).times(3, "finished in attempt 2")
		})
	}
}

func TestRunJudgesEveryStepOfAScript(t *testing.T) {
	const lost = `lost a rank\.\n.*Rank 1 `
	for name, c := range map[string]struct {
		script           string
		status, restarts int
		says             string
	}{
		"copies out after a failure": {`"$@" kill; status=$?; sleep 4; echo copied; exit $status`, 0, 1, `(?s)copied.*` + again + `.*copied`},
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
			cmd := scripted(t, 2, failsOnce, c.script)
			startCommand(t, cmd).wait().exits(c.status).times(c.restarts, again).says(c.says).times(0, "is being ended|going by")
		})
	}
}

func TestRunLeavesAScriptsOwnProcessesAlone(t *testing.T) {
	t.Parallel()
	cmd := scripted(t, 2, failsOnce.with("kill"), `(sleep 6; touch "uploaded$MPIGUARD_RUN") >/dev/null 2>&1 & "$@" || exit`)
	startCommand(t, cmd).wait().exits(0).times(1, again)
	assert.Eventually(t, func() bool { return len(get(filepath.Glob(cmd.Dir+"/uploaded*"))) == 2 }, time.Minute, 50*time.Millisecond)
}

var endsAfterFinalize = define(func() {
	var rank int
	mpi.Run(func(_ context.Context, world *comm.Comm) error { rank = world.Rank(); return nil })
	if rank == 1 && attemptNumber() == "1" {
		time.Sleep(300 * time.Millisecond)
		if arg(0) == "kill" {
			die()
		}
		os.Exit(get(strconv.Atoi(arg(0))))
	}
	time.Sleep(time.Second)
})

func TestRunTellsAnExitAfterFinalizeFromAKill(t *testing.T) {
	t.Parallel()
	startCommand(t, supervised(t, 3, endsAfterFinalize.with("9"))).wait().fails().times(0, again)
	startCommand(t, supervised(t, 3, endsAfterFinalize.with("kill"))).wait().exits(0).times(1, again)
}

// savesAndDies saves in each attempt, and dies until the attempt that it is told.
var savesAndDies = defineRun(func(_ context.Context, world *comm.Comm) error {
	attempt := get(strconv.Atoi(attemptNumber()))
	step := attempt
	if arg(0) == "stuck" {
		step = 1
	}
	must(checkpoint.Save(world, "state", checkpoint.Value("step", &step)))
	if attempt < get(strconv.Atoi(arg(1))) {
		die()
	}
	return nil
})

func TestRunEarnsRestartsBySaving(t *testing.T) {
	for name, c := range map[string]struct {
		p        program
		limit    string
		restarts int
		succeeds bool
	}{
		"gets further":   {savesAndDies.with("further", "5"), "1", 4, true},
		"never ends":     {savesAndDies.with("further", "99"), "1", 5, false},
		"saves the same": {savesAndDies.with("stuck", "99"), "1", 2, false},
		"may not":        {savesAndDies.with("further", "2"), "0", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startCommand(t, supervised(t, 1, c.p, "-restarts", c.limit)).wait().times(c.restarts, again)
			assert.Equal(t, c.succeeds, r.status == 0)
		})
	}
}

func TestRunRestartsARankWithoutALauncher(t *testing.T) {
	t.Parallel()
	p := savesAndDies.with("further", "2")
	cmd := supervised(t, 1, p)
	cmd.Args = slices.Concat(cmd.Args[:2], p)
	startCommand(t, cmd).wait().exits(0).times(1, again)
}

func TestRunKeepsALimitedInput(t *testing.T) {
	t.Parallel()
	// The status 137 of a command without records counts as a death.
	counts := func(bytes int, restarts string) result {
		const script = `head -c $0 /dev/zero | "$@" sh -c 'wc -c; grep VmHWM /proc/$PPID/status; exit 137'`
		return startCommand(t, command(t.TempDir(), nil, "sh", "-c", script, fmt.Sprint(bytes), toolPath(t), "run", "-restarts", restarts)).wait().exits(137)
	}
	counts(64<<20, "1").times(2, "67108864\n").times(1, again)
	counts(64<<20+1, "1").times(1, "67108865\n").times(0, again).says("more than the 64 MiB")
	counts(1<<28, "0").times(1, "268435456\n").says(`VmHWM:\s+[12]?\d{4} kB`, "no restart is left")
}
