package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// TwoHosts starts jobs with two slots on each of the hosts a and b.
type TwoHosts struct {
	t   *testing.T
	Ssh string
}

// newNamespaces returns the process that holds them.
func newNamespaces(t *testing.T) string {
	holder := exec.Command("unshare", "--net", "--uts", "--mount", "sleep", "1d")
	holder.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	j := StartCommand(t, holder)
	t.Cleanup(func() { _ = holder.Process.Kill(); <-j.ended })
	require.Eventually(t, func() bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", holder.Process.Pid))
		return strings.HasSuffix(program, "sleep")
	}, time.Minute, 5*time.Millisecond)
	return fmt.Sprint(holder.Process.Pid)
}

// NewTwoHosts makes the hosts a and b. The test must be in namespaces of its own, from InNamespaces.
func NewTwoHosts(t *testing.T) TwoHosts {
	dir := t.TempDir()
	Execute(t, ".", nil, "../testdata/two-hosts", newNamespaces(t), dir)
	return TwoHosts{t, dir + "/ssh"}
}

// Start starts a job with half of its ranks on each host.
func (h TwoHosts) Start(ranks int, p Program, env ...string) *Job {
	return Start(h.t, ranks, h.Spread(ranks, p), append(env, h.Settings()...)...)
}

// Spread adds the launcher's flags that put half of the ranks on each host.
func (h TwoHosts) Spread(ranks int, p Program) Program {
	return h.OnSlots(fmt.Sprintf("a:%d,b:%d", ranks/2, ranks-ranks/2), p)
}

// OnSlots adds the launcher's flags for slots such as "a:2,b:1".
func (h TwoHosts) OnSlots(slots string, p Program) Program {
	flags := []string{"-hosts", slots, "-launcher", "ssh", "-launcher-exec", h.Ssh, "-localhost", Get(os.Hostname()), "-genvnone"}
	if IsOpenMPI() {
		flags = []string{"--host", slots, "--bind-to", "none"}
	}
	return p.Flagged(flags...)
}

// Settings returns the environment in which a job reaches the hosts.
func (h TwoHosts) Settings() []string {
	return []string{
		"OMPI_MCA_plm_rsh_agent=" + h.Ssh, "PRTE_MCA_plm_ssh_agent=" + h.Ssh, "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=eth0",
		"OMPI_MCA_mpi_yield_when_idle=1", "UCX_TLS=self,tcp", "UCX_NET_DEVICES=eth0",
	}
}

// ThreeHosts starts jobs on the hosts a, b and c, from a fourth.
type ThreeHosts struct {
	TwoHosts
	// processes hold the hosts' namespaces.
	processes map[string]string
}

// NewThreeHosts makes the hosts a, b and c. The test must be in namespaces of its own, from InNamespaces.
func NewThreeHosts(t *testing.T) ThreeHosts {
	dir := t.TempDir()
	h := ThreeHosts{TwoHosts{t, dir + "/ssh"}, map[string]string{"a": newNamespaces(t), "b": newNamespaces(t), "c": newNamespaces(t)}}
	Execute(t, ".", nil, "../testdata/three-hosts", dir, h.processes["a"], h.processes["b"], h.processes["c"])
	return h
}

// ranksOn counts slots such as "a:2,b:1".
func ranksOn(slots string) (ranks int) {
	for host := range strings.SplitSeq(slots, ",") {
		ranks += int(host[2] - '0')
	}
	return ranks
}

// Launch runs a job on these slots to its end.
func (h ThreeHosts) Launch(t *testing.T, slots string, p Program) Result {
	return StartCommand(t, mpitest.Command(t, ranksOn(slots), h.OnSlots(slots, p)...), h.Settings()...).Wait()
}

// Supervise is Launch under mpiguard run.
func (h ThreeHosts) Supervise(t *testing.T, slots string, p Program) Result {
	return StartCommand(t, Supervised(t, ranksOn(slots), h.OnSlots(slots, p)), h.Settings()...).Wait()
}

// Files lists what a host has in its own folder for the job that shares dir.
func (h ThreeHosts) Files(host, dir string) []string {
	return Get(filepath.Glob(fmt.Sprintf("/proc/%s/root%s/*/*", h.processes[host], LocalOnHosts(dir))))
}

// LocalOnHosts is a folder of each host's own, for the job that shares dir.
func LocalOnHosts(dir string) string { return "/dev/shm/" + strings.ReplaceAll(dir, "/", "_") }
