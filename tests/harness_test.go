package tests

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// A program is a main function that the test binary runs in place of its tests,
// for tests of a job's status and output.
type program []string

const programFlag = "-program"

var programs = map[string]func(){}

// define makes a program. Call it from a package-level variable, so that the ranks have it too.
func define(main func()) program {
	name := strconv.Itoa(len(programs))
	programs[name] = main
	self, err := os.Executable()
	must(err)
	return program{self, programFlag, name}
}

// defineRun makes a program that is one call of mpi.Run.
func defineRun(fn func(context.Context, *comm.Comm) error, opts ...mpi.Option) program {
	return define(func() { mpi.Run(fn, opts...) })
}

func (p program) with(args ...string) program { return append(p[:len(p):len(p)], args...) }

// flagged puts the launcher's flags in front.
func (p program) flagged(flags ...string) program { return program(flags).with(p...) }

// arg returns what was given to with.
func arg(i int) string { return os.Args[3+i] }

var binaries string

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == programFlag {
		programs[os.Args[2]]()
		return
	}
	must(flag.Set("rapid.seed", "1"))
	must(flag.Set("rapid.nofailfile", "true"))
	binaries = filepath.Join(os.TempDir(), fmt.Sprint("mpiguard-tests-", os.Getpid()))
	m.Run()
	must(os.RemoveAll(binaries))
}

var buildDemo = sync.OnceValues(func() ([]byte, error) {
	return command(".", nil, "go", "build", "-o", binaries+"/demo", "../cmd/mpirun-demo").CombinedOutput()
})

func demo(t *testing.T, args ...string) program {
	output, err := buildDemo()
	require.NoError(t, err, "%s", output)
	return program{binaries + "/demo"}.with(args...)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

// job is a program under its launcher.
type job struct {
	t      *testing.T
	cmd    *exec.Cmd
	mu     sync.Mutex
	output bytes.Buffer
	ended  chan struct{}
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.Write(bytes.ReplaceAll(p, []byte{0}, []byte{' '}))
}

func (j *job) text() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.String()
}

func start(t *testing.T, ranks int, p program, env ...string) *job {
	t.Helper()
	return startCommand(t, mpitest.Command(t, ranks, p...), env...)
}

func startCommand(t *testing.T, cmd *exec.Cmd, env ...string) *job {
	t.Helper()
	j := &job{t: t, cmd: cmd, ended: make(chan struct{})}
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
			t.Logf("%q printed:\n%s", cmd.Args, ends(j.text()))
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

// await returns the first match of pattern in the output. The job's deadline bounds it.
func (j *job) await(pattern string) []string {
	j.t.Helper()
	for expression, over := regexp.MustCompile(pattern), false; ; {
		if match := expression.FindStringSubmatch(j.text()); match != nil {
			return match
		}
		require.False(j.t, over, "the job has ended without printing %q", pattern)
		select {
		case <-j.ended:
			over = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// ready tells the test that this rank is there, and which process it is.
func ready(world *comm.Comm) { fmt.Printf("rank %d is process %d.\n", world.Rank(), os.Getpid()) }

func (j *job) pid(rank int) int {
	j.t.Helper()
	return get(strconv.Atoi(j.await(fmt.Sprintf(`rank %d is process (\d+)\.`, rank))[1]))
}

func (j *job) signal(rank int, sig syscall.Signal) {
	j.t.Helper()
	require.NoError(j.t, syscall.Kill(j.pid(rank), sig))
}

// result is how a job ended.
type result struct {
	t      *testing.T
	status int
	text   string
}

func (j *job) wait() result {
	<-j.ended
	status := j.cmd.ProcessState.ExitCode()
	// On a busy machine Open MPI's launcher can deadlock after an abort under ULFM, and a sentinel then kills it.
	if status < 0 && slices.Contains(j.cmd.Args, "--with-ft") {
		if reported := reportedStatus.FindAllStringSubmatch(j.text(), -1); reported != nil {
			status = get(strconv.Atoi(reported[len(reported)-1][1]))
		}
	}
	return result{j.t, status, j.text()}
}

var reportedStatus = regexp.MustCompile(`mpiguard: .*\(status ([1-9]\d*)\)`)

func launch(t *testing.T, ranks int, p program, env ...string) result {
	t.Helper()
	return start(t, ranks, p, env...).wait()
}

func (r result) exits(status int) result {
	r.t.Helper()
	assert.Equal(r.t, status, r.status, "the exit status")
	return r
}

func (r result) fails() result {
	r.t.Helper()
	assert.NotZero(r.t, r.status, "the exit status")
	return r
}

// succeeds also demands silence from mpiguard.
func (r result) succeeds() result {
	r.t.Helper()
	return r.exits(0).times(0, `(?m)^mpiguard:`)
}

// recovers allows the lines that tell of a death and of the recovery, and no others.
func (r result) recovers() result {
	r.t.Helper()
	told := regexp.MustCompile(`(?m)^mpiguard: .*(ended without Finalize|ulfm.Run has recovered)`).FindAllString(r.text, -1)
	return r.exits(0).times(len(told), `(?m)^mpiguard:`)
}

func (r result) says(patterns ...string) result {
	r.t.Helper()
	for _, pattern := range patterns {
		assert.True(r.t, regexp.MustCompile(pattern).MatchString(r.text), "the output should match %q", pattern)
	}
	return r
}

func (r result) times(n int, pattern string) result {
	r.t.Helper()
	assert.Len(r.t, regexp.MustCompile(pattern).FindAllString(r.text, -1), n, "the matches of %q", pattern)
	return r
}

// place returns a pattern for the Go line in the caller's file that ends in the comment "// at: mark".
func place(mark string) string {
	_, path, _, _ := runtime.Caller(1)
	before, _, found := strings.Cut(string(get(os.ReadFile(path))), "// at: "+mark+"\n")
	if !found {
		panic("no line is marked " + mark)
	}
	return fmt.Sprintf(`%s:%d\b`, filepath.Base(path), strings.Count(before, "\n")+1)
}

// onRanks is mpitest.Run with errors returned.
func onRanks(t *testing.T, ranks int, fn func(*testing.T, *comm.Comm)) {
	t.Helper()
	mpitest.Run(t, ranks, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, world.SetErrhandler(errhandler.Return))
		fn(t, world)
	})
}

func onOneToFourRanks(t *testing.T, fn func(*testing.T, *comm.Comm)) {
	t.Parallel()
	for ranks := 1; ranks <= 4; ranks++ {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) { onRanks(t, ranks, fn) })
	}
}

// sharedDir returns rank 0's temporary folder on all ranks.
func sharedDir(t *testing.T, world *comm.Comm) string {
	name := make([]byte, 1024)
	if world.Rank() == 0 {
		copy(name, t.TempDir())
	}
	require.NoError(t, comm.Bcast(world, name, 0))
	t.Cleanup(func() { assert.NoError(t, world.Barrier()) })
	return string(bytes.TrimRight(name, "\x00"))
}

func neighbours(c *comm.Comm) (previous, next int) {
	return (c.Rank() + c.Size() - 1) % c.Size(), (c.Rank() + 1) % c.Size()
}

func failureOf(t *testing.T, err error) *errhandler.Error {
	t.Helper()
	var failure *errhandler.Error
	require.ErrorAs(t, err, &failure)
	return failure
}

func second[T any](_ T, err error) error { return err }

func third[T, U any](_ T, _ U, err error) error { return err }

func isOpenMPI() bool { return mpi.Library().Vendor == "Open MPI" }

var background = context.Background()

// command runs in dir, with env added to this process's environment.
func command(dir string, env []string, words ...string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return cmd
}

// execute returns the output of a command that must succeed.
func execute(t *testing.T, dir string, env []string, words ...string) string {
	t.Helper()
	r := startCommand(t, command(dir, env, words...)).wait()
	require.Zero(t, r.status, "the exit status of %q", words)
	return r.text
}

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o777))
}

func hasQuirk(fault string) bool {
	return slices.ContainsFunc(mpi.Library().Quirks, func(q mpi.Quirk) bool { return strings.Contains(q.Fault, fault) })
}
