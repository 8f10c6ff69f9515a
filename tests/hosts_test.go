//go:build full

package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/foreign"
)

// twoHosts starts jobs with two slots on each of the hosts a and b.
type twoHosts struct {
	t   *testing.T
	ssh string
}

// newNamespaces returns the process that holds them.
func newNamespaces(t *testing.T) string {
	holder := exec.Command("unshare", "--net", "--uts", "--mount", "sleep", "1d")
	holder.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	j := startCommand(t, holder)
	t.Cleanup(func() { _ = holder.Process.Kill(); <-j.ended })
	require.Eventually(t, func() bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", holder.Process.Pid))
		return strings.HasSuffix(program, "sleep")
	}, time.Minute, 5*time.Millisecond)
	return fmt.Sprint(holder.Process.Pid)
}

func newTwoHosts(t *testing.T) twoHosts {
	dir := t.TempDir()
	execute(t, ".", nil, "testdata/two-hosts", newNamespaces(t), dir)
	return twoHosts{t, dir + "/ssh"}
}

func (h twoHosts) start(ranks int, p program, env ...string) *job {
	return start(h.t, ranks, h.spread(ranks, p), append(env, h.settings()...)...)
}

func (h twoHosts) spread(ranks int, p program) program {
	return h.onSlots(fmt.Sprintf("a:%d,b:%d", ranks/2, ranks-ranks/2), p)
}

func (h twoHosts) onSlots(slots string, p program) program {
	flags := []string{"-hosts", slots, "-launcher", "ssh", "-launcher-exec", h.ssh, "-localhost", get(os.Hostname()), "-genvnone"}
	if isOpenMPI() {
		flags = []string{"--host", slots, "--bind-to", "none"}
	}
	return p.flagged(flags...)
}

func (h twoHosts) settings() []string {
	return []string{
		"OMPI_MCA_plm_rsh_agent=" + h.ssh, "PRTE_MCA_plm_ssh_agent=" + h.ssh, "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=eth0",
		"OMPI_MCA_mpi_yield_when_idle=1", "UCX_TLS=self,tcp", "UCX_NET_DEVICES=eth0",
	}
}

// On the throttled link this takes longer than a proof, and the sender finishes before the receiver.
var longTransfer = defineRun(func(_ context.Context, world *comm.Comm) error {
	buf := make([]byte, 8<<20)
	if world.Rank() == 0 {
		return comm.Send(world, buf, 1, 0)
	}
	return second(comm.Recv(world, buf, 0, 0))
})

// Rank 1 closes its connections last, and one of them was used in one direction only.
var finalizesLate = defineRun(func(_ context.Context, world *comm.Comm) error {
	switch world.Rank() {
	case 1:
		foreign.LingerInFinalize()
		return comm.Send(world, []int{1}, 2, 0)
	case 2:
		return second(comm.Recv(world, []int{0}, 1, 0))
	}
	return nil
})

func TestAcrossTwoHosts(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := newTwoHosts(t)
	hosts.start(4, stopsCleanly).wait().succeeds().times(4, "stopped by step 9")
	hosts.start(4, finalizesLate).wait().succeeds()
	hosts.start(2, showsSettings, "MPIGUARD_HANG_REPORT=7s").wait().succeeds().says("1: hang_report=7s from rank 0")
	hosts.start(2, endsEarly.with("abort", "7")).wait().exits(7).says(`mpiguard: rank 1 of 2 \(b\): enough`)
	hosts.start(2, twoReceivers.program, "MPIGUARD_HANG_TIMEOUT=1s").wait().exits(3).says(`rank 1 +Recv from 0, tag 2`)

	doctor := demo(t, "doctor", t.TempDir())
	hosts.start(4, doctor).wait().says("hosts +several", "truncation +ok", "window +(ok|FAULT: .*OMPI_MCA_osc=sm,ucx)")
	if isOpenMPI() {
		hosts.start(2, doctor, "OMPI_MCA_pml_ob1_max_rdma_per_request=4").wait().exits(1).says("truncation +ok", "max_rdma_per_request.*NOT in force")
	}

	hosts.start(4, skipsFinalize.with("exit 0", "3")).wait().fails().says("rank 3 .*without Finalize")
	if hasULFM() {
		hosts.start(4, tolerant(abortsAlone.with("abort"))).wait().exits(7)
		hosts.start(4, tolerant(failsInRun.with("panic", "all"))).wait().exits(2)
		plain := demo(t, "heat", "-size", "50", "-steps", "40")
		killed := tolerant(plain.with("-checkpoint", t.TempDir()+"/state", "-every", "10", "-kill", "2@25"))
		assert.Equal(t, checksumOf(launch(t, 1, plain)), checksumOf(hosts.start(4, killed).wait().says("resumed at step 20")))
	}

	execute(t, ".", nil, "tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "16mbit", "burst", "32k", "latency", "50ms")
	hosts.start(2, longTransfer, "MPIGUARD_HANG_REPORT=10s").wait().succeeds()

	cut := hosts.start(2, twoReceivers.program, "MPIGUARD_HANG_REPORT=2s")
	cut.pid(0)
	cut.pid(1)
	execute(t, ".", nil, "tc", "qdisc", "replace", "dev", "eth0", "root", "pfifo", "limit", "0")
	cut.await(`rank 0 +Recv .*\n +rank 1 +did not answer`)
}

// endsUnderFire has the last rank end the first attempt with unread messages, so that its connections are reset.
var endsUnderFire = defineRun(func(_ context.Context, world *comm.Comm) error {
	last := world.Size() - 1
	if must(world.Barrier()); attemptNumber() != "1" {
		return nil
	}
	if world.Rank() == last {
		time.Sleep(150 * time.Millisecond)
		if arg(0) == "exit" {
			os.Exit(5)
		}
		failBy(arg(0), world)
	}
	for arg(1) == "sends" {
		must(comm.Send(world, []int{1}, last, 0))
		time.Sleep(time.Millisecond)
	}
	return comm.Send(world, make([]byte, 1<<20), last, 0)
})

// The library ends a rank that loses a connection, or gives it an error, sooner than the hosts' records can put in order.
func TestRunFindsTheFirstCauseOnAnotherHost(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := newTwoHosts(t)
	// Open MPI 4's launcher would wait two seconds, and on a busy machine be ended for lingering.
	settings := append(hosts.settings(), "OMPI_MCA_odls_base_sigkill_timeout=0")
	for _, others := range []string{"sends", "waits"} {
		for how, restarts := range map[string]int{"kill": 1, "crash": 1, "exit": 0, "abort": 0} {
			cmd := supervised(t, 2, hosts.spread(2, endsUnderFire.with(how, others)))
			ended := startCommand(t, cmd, settings...).wait().says(`Rank 1 \(b\) (died|failed) first`)
			// Open MPI's launcher may collect the status before the sentinel looks, and then give the survivor's.
			if how != "exit" || !isOpenMPI() || strings.Contains(ended.text, "with status 5") {
				assert.Equal(t, restarts == 1, ended.times(restarts, again).status == 0, "%s while rank 0 %s", how, others)
			}
		}
	}
}
