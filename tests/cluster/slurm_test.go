//go:build slurm

// These tests run on the login node of scripts/with-slurm.

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const slurmDeadline = 2 * time.Minute

// betweenNodes keeps the traffic on the cluster's own network, and spares its few cores.
var betweenNodes = []string{
	"OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=eth0", "OMPI_MCA_mpi_yield_when_idle=1",
	"OMPI_MCA_hwloc_base_binding_policy=none", "PRTE_MCA_hwloc_default_binding_policy=none", "UCX_TLS=self,tcp", "UCX_NET_DEVICES=eth0",
}

// barriersThatWait is the manual's advice. Slurm's default barrier is a tree, of which each node takes itself for the root
// if there are fewer than TreeWidth. A rank can then send to one that is still inside MPI_Init, which crashes.
const barriersThatWait = "SLURM_PMIX_FENCE=ring"

// slurm starts one of Slurm's commands in dir, where mpirun is the library's own.
func slurm(t *testing.T, dir string, words ...string) *harness.Job {
	t.Helper()
	require.NotEmpty(t, os.Getenv("WITH_SLURM_STATE"), `run this through "make test-slurm"`)
	tools := t.TempDir()
	// Open MPI 4's launchers can remove a folder that they share.
	harness.Write(t, tools+"/mpirun", fmt.Sprintf("#!/bin/sh\nOMPI_MCA_orte_tmpdir_base=%s exec %s \"$@\"\n", tools, os.Getenv("MPITEST_LAUNCHER")))
	ctx, cancel := context.WithTimeout(context.Background(), slurmDeadline)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, append(os.Environ(), barriersThatWait, "PATH="+tools+":"+os.Getenv("PATH")), time.Second
	cmd.Cancel = func() error { t.Errorf("%q has not ended", words); return cmd.Process.Signal(syscall.SIGTERM) }
	return harness.StartCommand(t, cmd, betweenNodes...)
}

// srunFlags returns the flag that goes with the library, and the one that does not.
func srunFlags() (right, wrong string) {
	if harness.IsOpenMPI() {
		return "--mpi=pmix", "--mpi=pmi2"
	}
	return "--mpi=pmi2", "--mpi=none"
}

func srun(t *testing.T, ranks int, p harness.Program) *harness.Job {
	t.Helper()
	right, _ := srunFlags()
	return slurm(t, t.TempDir(), p.Flagged("srun", "--oversubscribe", "--nodes=2", fmt.Sprint("--ntasks=", ranks), right)...)
}

// inBatch runs the words as a batch job on both nodes.
func inBatch(t *testing.T, ranks int, words ...string) harness.Result {
	t.Helper()
	return inBatchOn(t, "main", 2, ranks, words...)
}

func inBatchOn(t *testing.T, partition string, nodes, ranks int, words ...string) harness.Result {
	t.Helper()
	dir := t.TempDir()
	harness.Write(t, dir+"/job.sh", "#!/bin/sh\n\"$@\"\necho \"the status is $?.\"\n")
	id := strings.TrimSpace(slurm(t, dir, harness.Program(words).Flagged("sbatch", "--parsable", "--oversubscribe", "--partition="+partition, fmt.Sprint("--nodes=", nodes),
		fmt.Sprint("--ntasks=", ranks), "--output=log", "job.sh")...).Wait().Exits(0).Text)
	b := batchJob{t, dir, id}
	t.Cleanup(b.cleanUp)
	var status int
	harness.Get(fmt.Sscan(b.await(`the status is (\d+)\.`)[1], &status))
	return harness.Result{T: t, Status: status, Text: b.log()}
}

// batchJob has been submitted, and writes to the file "log".
type batchJob struct {
	t       *testing.T
	dir, id string
}

func (b batchJob) log() string {
	text, _ := os.ReadFile(b.dir + "/log")
	return string(text)
}

func (b batchJob) cleanUp() {
	if b.t.Failed() {
		b.t.Logf("job %s printed:\n%s", b.id, b.log())
	}
	_ = exec.Command("scancel", "--signal=KILL", "--full", b.id).Run() // Most have ended.
}

func (b batchJob) await(pattern string) []string {
	b.t.Helper()
	expression := regexp.MustCompile(pattern)
	require.Eventually(b.t, func() bool { return expression.MatchString(b.log()) }, slurmDeadline, 50*time.Millisecond, "the log should match %q", pattern)
	return expression.FindStringSubmatch(b.log())
}

func (b batchJob) awaitState(pattern string) {
	b.t.Helper()
	expression := regexp.MustCompile(pattern)
	require.Eventually(b.t, func() bool {
		description, _ := exec.Command("scontrol", "--oneliner", "show", "job", b.id).Output()
		return expression.Match(description)
	}, slurmDeadline, 200*time.Millisecond, "the job should come to %q", pattern)
}

func (b batchJob) control(words ...string) { harness.Execute(b.t, ".", nil, words...) }

func TestSlurmRunsTheFailures(t *testing.T) {
	for kind, status := range harness.DemoFailures(t) {
		t.Run("srun "+kind, func(t *testing.T) {
			t.Parallel()
			// With PMI-2 Slurm kills the ranks of a job that aborts, so its status is always that of KILL.
			r := srun(t, 2, harness.Demo(t, "fail", kind)).Wait().Fails().Says(harness.FailureReport)
			assert.True(t, !harness.IsOpenMPI() || r.Status == status || r.Status == 128+int(syscall.SIGKILL), "the status is %d", r.Status)
		})
		t.Run("sbatch "+kind, func(t *testing.T) {
			t.Parallel()
			inBatch(t, 2, harness.Demo(t, "fail", kind).Flagged("mpirun")...).Exits(status).Says(harness.FailureReport)
		})
	}
}

func TestSlurmStartsOneJob(t *testing.T) {
	t.Parallel()
	srun(t, 4, harness.Hello).Wait().Succeeds().Times(4, `hello from \d of 4`)
	inBatch(t, 4, harness.Hello.Flagged("mpirun")...).Succeeds().Times(4, `hello from \d of 4`)
	right, wrong := srunFlags()
	for _, flag := range []string{wrong, "--mpi=none"} {
		slurm(t, ".", harness.Hello.Flagged("srun", "--oversubscribe", "--nodes=2", "--ntasks=4", flag)...).Wait().Fails().Times(0, "hello").Says("mpiguard: .*" + right)
	}
}

func TestSlurmEndsAJobThatLosesARank(t *testing.T) {
	t.Parallel()
	srun(t, 4, harness.Demo(t, "heat", "-size", "50", "-kill", "2@25")).Wait().Fails().Times(0, "checksum").Says(`mpiguard: rank 2 of 4 \(n2\): ended without Finalize`)
	srun(t, 4, harness.SkipsFinalize.With("exit 0", "1")).Wait().Fails().Says("mpiguard: rank 1 of 4 .*without Finalize")
}

func TestSlurmRecovery(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	plain := harness.Demo(t, "heat", "-size", "50", "-steps", "40")
	killed := harness.Tolerant(plain.With("-checkpoint", t.TempDir()+"/state", "-every", "10", "-kill", "2@25"))
	// When it may oversubscribe, Open MPI 5 would put all ranks on the first node.
	recovered := inBatch(t, 4, killed.Flagged("mpirun", "--map-by", "ppr:2:node:oversubscribe")...).
		Says(`rank 2 of 4 \(n2\): ended without Finalize`, `rank 0 of 4 \(n1\): ulfm.Run has recovered`, "resumed at step 20")
	assert.Equal(t, harness.ChecksumOf(harness.Launch(t, 1, plain)), harness.ChecksumOf(recovered))
}

func TestSlurmSeriesOutlivesAHost(t *testing.T) {
	t.Parallel()
	right, _ := srunFlags()
	want := harness.UndisturbedResult(t, "0")
	loses := func(rank int) harness.Program {
		return harness.Struck("0 hosts", t.TempDir(), harness.Blow{Rank: rank, Attempt: 1, Milestone: 11, Host: true})
	}
	inBatchOn(t, "all", 3, 6, loses(0).Flagged(harness.ToolPath(t), "run", "--", "srun", "--oversubscribe", right)...).Exits(0).Times(1, harness.StartsAgain).Says(harness.LoadedFromHosts, want)
	if harness.HasULFM() {
		inBatchOn(t, "all", 3, 6, harness.Tolerant(loses(4)).Flagged("mpirun", "--map-by", "node:oversubscribe")...).Exits(0).Says(harness.LoadedFromHosts, want)
	}
}

func TestSlurmLeavesChildrenAlone(t *testing.T) {
	t.Parallel()
	const child = "(?s)the child says .*hello from 0 of 1"
	srun(t, 2, harness.StartsChildren).Wait().Succeeds().Says(child)
	inBatch(t, 2, harness.StartsChildren.Flagged("mpirun")...).Succeeds().Says(child)
	inBatch(t, 2, harness.Get(os.Executable()), "-test.run=^TestRanksStayOnOneHost$", "-test.v").Exits(0).Says("--- PASS: TestRanksStayOnOneHost")
}

func TestRanksStayOnOneHost(t *testing.T) {
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		host := harness.Get(world.SplitShared())
		assert.Equal(t, 3, host.Size())
		assert.NoError(t, host.Free())
	})
}

// submitScript runs the manual's script on a problem that does not end by itself, up to its first checkpoint.
func submitScript(t *testing.T, env ...string) batchJob {
	dir := t.TempDir()
	harness.Write(t, dir+"/heat.sh", harness.CodeBlocks("../../docs/cluster.md", "bash")[0])
	require.NoError(t, os.Symlink(harness.Demo(t)[0], dir+"/mpirun-demo"))
	submit := harness.Program{"sbatch", "--parsable", "--oversubscribe", "--output=log", "heat.sh", "-size", "50", "-steps", "2000000000"}
	b := batchJob{t, dir, strings.TrimSpace(slurm(t, dir, submit.Flagged(env...).Flagged("env")...).Wait().Exits(0).Text)}
	t.Cleanup(b.cleanUp)
	require.Eventually(t, func() bool { return harness.Exists(dir + "/heat.ckpt") }, slurmDeadline, 50*time.Millisecond)
	return b
}

// checkSaved compares the job's checkpoint with a serial run.
func (b batchJob) checkSaved() {
	heat := harness.Demo(b.t, "heat", "-size", "50", "-steps")
	b.awaitState("JobState=COMPLETED .*ExitCode=0:0")
	step := b.await(`(?s).*saved and stopped at step (\d+)\n`)[1] // A requeue has saved too.
	assert.Equal(b.t, harness.ChecksumOf(harness.Launch(b.t, 1, heat.With(step))), harness.ChecksumOf(harness.Launch(b.t, 2, heat.With(step, "-checkpoint", b.dir+"/heat.ckpt"))))
}

func TestSlurmScriptOfTheManual(t *testing.T) {
	t.Run("requeue, suspend and time limit", func(t *testing.T) {
		b := submitScript(t)
		b.control("scontrol", "requeue", b.id)
		b.await(`resumed at step [1-9]`)
		b.control("scontrol", "suspend", b.id)
		time.Sleep(4 * time.Second)
		b.control("scontrol", "resume", b.id)
		b.control("scontrol", "update", "JobId="+b.id, "TimeLimit=5")
		b.checkSaved()
	})
	t.Run("scancel", func(t *testing.T) {
		b := submitScript(t)
		b.control("scancel", "--batch", "--signal=USR1", b.id)
		b.checkSaved()

		b = submitScript(t)
		b.control("scancel", b.id)
		b.awaitState("JobState=CANCELLED")
		harness.Launch(t, 2, harness.Demo(t, "heat", "-size", "50", "-steps", "0", "-checkpoint", b.dir+"/heat.ckpt")).Exits(1).Says(`is at step [1-9]\d*, outside`)
	})
}

func TestSlurmRestartsInTheAllocation(t *testing.T) {
	t.Parallel()
	right, _ := srunFlags()
	inBatch(t, 2, harness.FailsOnce.With("kill").Flagged(harness.ToolPath(t), "run", "--", "srun", "--oversubscribe", right)...).
		Exits(0).Says(harness.LostRankOne).Times(1, harness.StartsAgain).Times(2, "finished in attempt 2")
}

func TestSlurmScriptOfTheTutorial(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.FollowTutorial(t, dir, func(string, string) {})
	harness.Execute(t, ".", nil, "go", "build", "-o", dir+"/rod", dir+"/main.go", dir+"/rod.go", dir+"/solve.go")
	harness.Write(t, dir+"/job.sh", harness.CodeBlocks(harness.Tutorial, "bash")[0])
	submit := `PATH=$PATH:$(dirname "$0") MPIGUARD_INJECT='rank=1 call=Sendrecv nth=900 do=kill' sbatch --parsable --oversubscribe --output=log job.sh`
	b := batchJob{t, dir, strings.TrimSpace(slurm(t, dir, "sh", "-c", submit, harness.ToolPath(t)).Wait().Exits(0).Text)}
	t.Cleanup(b.cleanUp)
	// The log has the standard error too, whose lines may come between these two.
	b.await("(?s)resumed at step [34]00\n.*" + harness.CodeBlocks(harness.Tutorial, "text")[0])
	b.awaitState("JobState=COMPLETED .*ExitCode=0:0")
	assert.Contains(t, harness.Execute(t, dir, nil, harness.ToolPath(t), "report", "reports"), "has finished")
}

// The shell of a step is no rank, so a program that fails in it must leave the step alone.
func TestSlurmLeavesAShellsStepAlone(t *testing.T) {
	right, _ := srunFlags()
	for _, flag := range []string{"--mpi=none", right} {
		for name, p := range map[string]harness.Program{"abort": failsAlone.With("abort"), "exit": harness.SkipsFinalize.With("exit 3", "0"), "kill": failsAlone.With("kill"), "crash": failsAlone.With("crash")} {
			t.Run(flag+" "+name, func(t *testing.T) {
				t.Parallel()
				const script = `"$@"; echo "the status is $?."; sleep 3; echo "the shell lives"`
				shell := p.Flagged("srun", "--oversubscribe", "--ntasks=1", flag, "bash", "-c", script, "bash")
				slurm(t, t.TempDir(), shell...).Wait().Says("mpiguard: rank 0 of 1", `the status is [1-9]`, "the shell lives")
			})
		}
	}
}

var failsAlone = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.FailBy(harness.Arg(0), world)
	return nil
})

func TestSlurmLeavesAnInteractiveShellAlone(t *testing.T) {
	t.Parallel()
	typed := strings.Join(failsAlone.With("log"), " ") + `; echo "the status is $?."; sleep 3; echo the shell lives$((1+1)); exit` + "\n"
	for _, tasks := range []string{"1", "2"} {
		// The command script gives srun the terminal that it needs.
		session := `{ sleep 2; printf %s "$0"; sleep 8; } | script -qec "srun --oversubscribe --ntasks=$1 --pty bash --norc" /dev/null`
		slurm(t, t.TempDir(), "sh", "-c", session, typed, tasks).Wait().Exits(0).Says("a bad cell", `the status is 1\.`, "the shell lives2")
	}
}

func TestSlurmStepIsCancelledOnce(t *testing.T) {
	t.Parallel()
	right, _ := srunFlags()
	tools := t.TempDir()
	harness.Write(t, tools+"/scancel", fmt.Sprintf("#!/bin/sh\necho \"$@\" >>%s/calls\nexec %s \"$@\"\n", tools, harness.Get(exec.LookPath("scancel"))))
	step := harness.SkipsFinalize.With("exit 0", "123").Flagged("env", "PATH="+tools+":"+os.Getenv("PATH"), "srun", "--oversubscribe", "--nodes=2", "--ntasks=4", right)
	slurm(t, t.TempDir(), step...).Wait().Fails().Says("without Finalize")
	calls, _ := os.ReadFile(tools + "/calls")
	assert.LessOrEqual(t, strings.Count(string(calls), "\n"), 1, "Slurm may have ended the step by itself, but the calls are %q", calls)
}

func TestSlurmBringsAWarningThroughSrun(t *testing.T) {
	right, _ := srunFlags()
	for peers, arrives := range map[string]string{"on": "SIGUSR2", "off": "SIGUSR1"} {
		t.Run("peers="+peers, func(t *testing.T) {
			t.Parallel()
			words := harness.SavesOnASignal.With("0s").Flagged("env", "MPIGUARD_PEERS="+peers, harness.ToolPath(t), "run", "srun", "--oversubscribe", "--nodes=2", "--ntasks=2", right)
			j := slurm(t, t.TempDir(), words...)
			j.Await("(?s)is process.*is process")
			time.Sleep(3 * time.Second) // Ranks without peers look into the folder only at their start.
			j.SignalCommand(2, syscall.SIGUSR2).Wait().Exits(0).Times(2, "received "+arrives).Times(2, "saved")
		})
	}
}
