package mpitest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/param"
	"github.com/mpiguard/mpiguard/mpi"
)

// The environment variables that a user may set.
const (
	launcherVariable = "MPITEST_LAUNCHER"
	timeoutVariable  = "MPITEST_TIMEOUT"
)

// jobVariable marks every process of a job, and names its scratch folder.
const jobVariable = "MPITEST_JOB"

const defaultTimeout = 2 * time.Minute

// Command returns the launcher's command for a job of so many ranks on this
// machine, for tests of a whole program's status and output. The arguments are
// any further flags of the launcher, then the program and its own. The job has a
// session of its own. It is killed at its deadline, which fails the test, and when
// the test ends or is interrupted. Local; no MPI call.
func Command(t testing.TB, ranks int, args ...string) *exec.Cmd {
	t.Helper()
	return Config{}.command(t, ranks, args)
}

func (c Config) command(t testing.TB, ranks int, args []string) *exec.Cmd {
	t.Helper()
	if ranks < 1 {
		t.Fatalf("mpitest: a job needs at least one rank, not %d", ranks)
	}
	// Not t.TempDir: a long path does not fit the address of a launcher's socket.
	scratch, err := os.MkdirTemp("", "mpitest")
	if err != nil {
		t.Fatal(err)
	}
	limit := c.timeout(t)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	cmd := exec.CommandContext(ctx, findLauncher(t), append([]string{"-n", strconv.Itoa(ranks)}, args...)...)
	cmd.Env = slices.Concat(localSettings(scratch), environ(), []string{jobVariable + "=" + scratch})
	cmd.WaitDelay = 5 * time.Second
	// A launcher may signal a whole process group, which must not be that of the tests.
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error {
		if ctx.Err() == context.DeadlineExceeded {
			t.Errorf("mpitest: the job has not ended after %v; %s or Config.Timeout sets the limit", limit, timeoutVariable)
			askForReport(scratch)
		}
		killJob(scratch)
		return cmd.Process.Kill()
	}
	endWithTest(t, func() {
		cancel()
		killJob(scratch)
		_ = os.RemoveAll(scratch)
	})
	return cmd
}

// environ keeps the user's settings for the launcher, unless this process is a rank itself.
func environ() []string {
	if launcher.Current().Size > 0 || native.Initialized() {
		return mpi.Environ()
	}
	// Inside an allocation, the launcher would spread the job over its nodes.
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "SLURM_") })
}

func (c Config) timeout(t testing.TB) time.Duration {
	limit := defaultTimeout
	text := os.Getenv(timeoutVariable)
	if strings.TrimSpace(text) != "" {
		var err error
		limit, err = param.Duration(text)
		if err != nil || limit <= 0 {
			t.Fatalf("mpitest: %s is %q; use a duration with a unit, such as 90s", timeoutVariable, text)
		}
	}
	if c.Timeout > 0 {
		limit = c.Timeout
	}
	// The job must end before go test's own deadline, which would leave the ranks running.
	if test, ok := t.(*testing.T); ok {
		deadline, has := test.Deadline()
		if has {
			limit = min(limit, time.Until(deadline)*9/10-min(reportTime, time.Until(deadline)/4))
		}
	}
	return limit
}

// findLauncher prefers the mpirun that belongs to the linked library.
func findLauncher(t testing.TB) string {
	library := native.Linked()
	debians := map[string]string{native.OpenMPI: "mpirun.openmpi", native.MPICH: "mpirun.mpich"}
	candidates := []string{filepath.Join(filepath.Dir(library.Path), "../bin/mpirun"), debians[library.Vendor], "mpirun", "mpiexec"}
	chosen := strings.TrimSpace(os.Getenv(launcherVariable))
	if chosen != "" {
		candidates = []string{chosen}
	}
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err == nil {
			return path
		}
	}
	t.Fatalf("mpitest: there is no launcher for %s among %q; set %s", library.Vendor, candidates, launcherVariable)
	return ""
}

// localSettings lets a job run as root and on few cores, and keeps it and its
// files on this machine. The user's own variables win.
func localSettings(scratch string) []string {
	sharedMemory := "sm"
	if native.Linked().Vendor == native.OpenMPI && native.Linked().Major < 5 {
		sharedMemory = "vader"
	}
	return []string{
		"GORACE=atexit_sleep_ms=0", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
		"OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
		"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self," + sharedMemory, "UCX_TLS=self,sm",
		"OMPI_MCA_btl_" + sharedMemory + "_backing_directory=" + scratch, "OMPI_MCA_osc_sm_backing_directory=" + scratch,
		"OMPI_MCA_osc_rdma_backing_directory=" + scratch, "OMPI_MCA_orte_tmpdir_base=" + scratch, "PRTE_MCA_prte_tmpdir_base=" + scratch,
	}
}
