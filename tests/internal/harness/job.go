package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// Job is a program under its launcher.
type Job struct {
	T      *testing.T
	Cmd    *exec.Cmd
	mu     sync.Mutex
	output bytes.Buffer
	ended  chan struct{}
}

// Write collects the job's output. Open MPI 5's launcher ends its complaints with a NUL,
// which is dropped, since it would hide the start of whichever line comes next.
func (j *Job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.output.Write(bytes.ReplaceAll(p, []byte{0}, nil))
	return len(p), nil
}

// Text returns what the job has printed so far. The launcher reads each rank's standard output and standard
// error separately, and a sentinel writes past it. So a pattern may rely on two lines being adjacent only if one write
// has made both, and on their order only within one stream of one process, or if the launcher has ended between them.
func (j *Job) Text() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.String()
}

// Start starts a program under the launcher, with env added to its environment.
func Start(t *testing.T, ranks int, p Program, env ...string) *Job {
	t.Helper()
	return StartCommand(t, mpitest.Command(t, ranks, p...), env...)
}

// StartCommand starts any command as a job. A test that fails shows its output.
func StartCommand(t *testing.T, cmd *exec.Cmd, env ...string) *Job {
	t.Helper()
	j := &Job{T: t, Cmd: cmd, ended: make(chan struct{})}
	// A job that may have foreign ranks gets the variable that the manual asks for. The helper uncured takes it away.
	if words := strings.Join(slices.Concat(cmd.Args, env), " "); strings.Contains(words, "MPIGUARD_PEERS=") {
		cmd.Env = append(cmd.Env, "OMPI_MCA_pml_ob1_max_rdma_per_request=0")
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), j, j
	if cmd.SysProcAttr == nil {
		// In a session of its own the command misses a Ctrl-C, so it is told of the tests' end.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Pdeathsig goes by the end of the thread that has started the command.
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait()
		close(j.ended)
	}()
	require.NoError(t, <-started)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%q printed:\n%s", cmd.Args, ends(j.Text()))
		}
	})
	return j
}

// ends keeps the start and the end of a long output.
func ends(text string) string {
	const kept = 3000
	if len(text) <= 2*kept {
		return text
	}
	return text[:kept] + "\n...\n" + text[len(text)-kept:]
}

// Await returns the first match of pattern in the output. The job's deadline bounds it.
func (j *Job) Await(pattern string) []string {
	j.T.Helper()
	for expression, over := regexp.MustCompile(pattern), false; ; {
		if match := expression.FindStringSubmatch(j.Text()); match != nil {
			return match
		}
		require.False(j.T, over, "the job has ended without printing %q", pattern)
		select {
		case <-j.ended:
			over = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Ready tells the test that this rank is there, and which process it is.
func Ready(world *comm.Comm) { fmt.Printf("rank %d is process %d.\n", world.Rank(), os.Getpid()) }

// PID waits until the rank has called Ready, and returns its process.
func (j *Job) PID(rank int) int {
	j.T.Helper()
	return Get(strconv.Atoi(j.Await(fmt.Sprintf(`rank %d is process (\d+)\.`, rank))[1]))
}

// Signal sends a signal to one rank.
func (j *Job) Signal(rank int, sig syscall.Signal) {
	j.T.Helper()
	require.NoError(j.T, syscall.Kill(j.PID(rank), sig))
}

// SignalCommand waits until so many ranks have called Ready, and sends a signal to the job's command.
func (j *Job) SignalCommand(ranks int, sig syscall.Signal) *Job {
	j.T.Helper()
	for rank := range ranks {
		j.PID(rank)
	}
	Must(j.Cmd.Process.Signal(sig))
	return j
}

// Wait waits for the end of the job.
func (j *Job) Wait() Result {
	<-j.ended
	status := j.Cmd.ProcessState.ExitCode()
	// On a busy machine Open MPI's launcher can deadlock after an abort under ULFM, and a sentinel then kills it.
	if status < 0 && slices.Contains(j.Cmd.Args, "--with-ft") {
		if reported := reportedStatus.FindAllStringSubmatch(j.Text(), -1); reported != nil {
			status = Get(strconv.Atoi(reported[len(reported)-1][1]))
		}
	}
	return Result{j.T, status, j.Text()}
}

var reportedStatus = regexp.MustCompile(`mpiguard: .*\(status ([1-9]\d*)\)`)

// Launch runs a program under the launcher to its end.
func Launch(t *testing.T, ranks int, p Program, env ...string) Result {
	t.Helper()
	return Start(t, ranks, p, env...).Wait()
}
