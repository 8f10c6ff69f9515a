package campaign

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// The kinds of log and of start, as the lines of a shell script. The launcher's command is "$@".
const (
	toPipe     = `exec 2>&1`
	toFile     = `exec >log 2>&1`
	throughTee = `exec > >(tee log && touch tee-finished) 2>&1`

	// The bystander repeats what the test says to it. Where the shell becomes the launcher, it is no child of that.
	direct     = `(cat <&3 >&3 2>&3 &); exec "$@" 3>&-`
	inScript   = `cat <&3 >&3 2>&3 & "$@" 3>&-; exit $?`
	supervised = `cat <&3 >&3 2>&3 & exec mpiguard run -restarts 1 -- "$@" 3>&-`
)

// surroundings is how a program is built and started, and where its output goes.
type surroundings struct {
	log, start string
	// stripped builds it with -trimpath and without symbols.
	stripped bool
}

// surroundingsStream is none of a plan's or a fault's. With it, the seeds of a plain "go test" need no stripped build.
const surroundingsStream = 127

func newSurroundings(seed uint64) surroundings {
	random := rand.New(rand.NewPCG(seed, surroundingsStream))
	return surroundings{pick(random, toPipe, toFile, throughTee), pick(random, direct, inScript, supervised), random.IntN(3) == 0}
}

func (s surroundings) script() string { return s.log + "; " + s.start }

func (s surroundings) String() string { return fmt.Sprintf("stripped %v: %s", s.stripped, s.script()) }

// builds is the folder of what the campaign has built.
var builds string

// builtOnce returns a function that gives the path of a build, and makes it at the first call.
func builtOnce(name, compiler string, args ...string) func(*testing.T) string {
	build := sync.OnceValues(func() ([]byte, error) {
		// The output's flag comes before the sources, which are the last word.
		return exec.Command(compiler, slices.Insert(args, len(args)-1, "-o", filepath.Join(builds, name))...).CombinedOutput()
	})
	return func(t *testing.T) string {
		output, err := build()
		require.NoError(t, err, "%s", output)
		return filepath.Join(builds, name)
	}
}

var (
	strippedProgram = builtOnce("stripped", "go", "test", "-c", "-vet=off", "-trimpath", "-ldflags=-s -w", ".")
	supervisor      = builtOnce("mpiguard", "go", "build", "../../cmd/mpiguard")
	slowDiskLibrary = builtOnce("slow_disk.so", "cc", "-shared", "-fPIC", "-pthread", fmt.Sprint("-DSTALL_SECONDS=", slowSeconds), "testdata/slow_disk.c")
)

// command returns the script that starts the program with the given arguments.
func (s surroundings) command(t *testing.T, p *plan, args ...string) *exec.Cmd {
	binary, err := os.Executable()
	require.NoError(t, err)
	if s.stripped {
		binary = strippedProgram(t)
	}
	args = slices.Insert(args, 0, binary)
	if p.slow != nil && p.slow.kind == &slowDisk {
		args = slices.Insert(args, 0, "env", "LD_PRELOAD="+slowDiskLibrary(t)+" "+os.Getenv("LD_PRELOAD"))
	}
	if p.tolerant {
		args = slices.Insert(args, 0, "--with-ft", "ulfm")
	}
	path := os.Getenv("PATH")
	if s.start == supervised {
		path = filepath.Dir(supervisor(t)) + ":" + path
	}
	cmd := mpitest.Command(t, p.ranks, args...)
	cmd.Args, cmd.Env = append([]string{"bash", "-c", s.script(), "job"}, cmd.Args...), append(cmd.Env, "PATH="+path)
	cmd.Path, err = exec.LookPath("bash")
	require.NoError(t, err)
	return cmd
}

// run returns the job's status and its log, and checks that the processes around it are unharmed.
func (s surroundings) run(t *testing.T, cmd *exec.Cmd) (status int, text string) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	bystander, itsEnd := os.NewFile(uintptr(ends[0]), "bystander"), os.NewFile(uintptr(ends[1]), "test")
	cmd.ExtraFiles = []*os.File{itsEnd}
	output, err := cmd.CombinedOutput()
	assert.NotErrorIs(t, err, exec.ErrWaitDelay, "nothing holds the output open after the job")
	require.NoError(t, itsEnd.Close())

	assert.NoError(t, inOrder(
		func() error { return harness.Second(bystander.WriteString("?")) },
		func() error { return harness.Second(bystander.Read(make([]byte, 1))) },
	), "the bystander must survive")
	require.NoError(t, bystander.Close())
	if s.log == throughTee {
		assert.FileExists(t, filepath.Join(cmd.Dir, "tee-finished"), "tee must reach the end of its input")
	}
	if s.log != toPipe {
		output, err = os.ReadFile(filepath.Join(cmd.Dir, "log"))
		require.NoError(t, err)
	}
	return cmd.ProcessState.ExitCode(), strings.ReplaceAll(string(output), "\x00", "")
}
