//go:build full

package cluster

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// On the throttled link this takes longer than a proof, and the sender finishes before the receiver.
var longTransfer = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	buf := make([]byte, 8<<20)
	if world.Rank() == 0 {
		return comm.Send(world, buf, 1, 0)
	}
	return harness.Second(comm.Recv(world, buf, 0, 0))
})

// Rank 1 closes its connections last, and one of them was used in one direction only.
var finalizesLate = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	switch world.Rank() {
	case 1:
		foreign.LingerInFinalize()
		return comm.Send(world, []int{1}, 2, 0)
	case 2:
		return harness.Second(comm.Recv(world, []int{0}, 1, 0))
	}
	return nil
})

func TestAcrossTwoHosts(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewTwoHosts(t)
	hosts.Start(4, harness.StopsCleanly).Wait().Succeeds().Times(4, "stopped by step 9")
	hosts.Start(4, finalizesLate).Wait().Succeeds()
	hosts.Start(2, harness.ShowsSettings, "MPIGUARD_HANG_REPORT=7s").Wait().Succeeds().Says("1: hang_report=7s from rank 0")
	hosts.Start(2, harness.EndsEarly.With("abort", "7")).Wait().Exits(7).Says(`mpiguard: rank 1 of 2 \(b\): enough`)
	hosts.Start(2, harness.TwoReceivers, "MPIGUARD_HANG_TIMEOUT=1s").Wait().Exits(3).Says(`rank 1 +Recv from 0, tag 2`)

	doctor := harness.Demo(t, "doctor", t.TempDir())
	hosts.Start(4, doctor).Wait().Says("hosts +several", "truncation +ok", "window +(ok|FAULT: .*OMPI_MCA_osc=sm,ucx)")
	if harness.IsOpenMPI() {
		hosts.Start(2, doctor, "OMPI_MCA_pml_ob1_max_rdma_per_request=4").Wait().Exits(1).Says("truncation +ok", "max_rdma_per_request.*NOT in force")
	}

	hosts.Start(4, harness.SkipsFinalize.With("exit 0", "3")).Wait().Fails().Says("rank 3 .*without Finalize")
	if harness.HasULFM() {
		hosts.Start(4, harness.Tolerant(harness.AbortsAlone.With("abort"))).Wait().Exits(7)
		hosts.Start(4, harness.Tolerant(harness.FailsInRun.With("panic", "all"))).Wait().Exits(2)
		plain := harness.Demo(t, "heat", "-size", "50", "-steps", "40")
		killed := harness.Tolerant(plain.With("-checkpoint", t.TempDir()+"/state", "-every", "10", "-kill", "2@25"))
		assert.Equal(t, harness.ChecksumOf(harness.Launch(t, 1, plain)), harness.ChecksumOf(hosts.Start(4, killed).Wait().Says("resumed at step 20")))
	}

	harness.Execute(t, ".", nil, "tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "16mbit", "burst", "32k", "latency", "50ms")
	hosts.Start(2, longTransfer, "MPIGUARD_HANG_REPORT=10s").Wait().Succeeds()

	cut := hosts.Start(2, harness.TwoReceivers, "MPIGUARD_HANG_REPORT=2s")
	cut.PID(0)
	cut.PID(1)
	harness.Execute(t, ".", nil, "tc", "qdisc", "replace", "dev", "eth0", "root", "pfifo", "limit", "0")
	cut.Await(`rank 0 +Recv .*\n +rank 1 +did not answer`)
}

// endsUnderFire has the last rank end the first attempt with unread messages, so that its connections are reset.
var endsUnderFire = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	last := world.Size() - 1
	harness.Must(world.Barrier())
	if harness.AttemptNumber() > "1" {
		return nil
	}
	if world.Rank() == last {
		time.Sleep(150 * time.Millisecond)
		if harness.Arg(0) == "exit" {
			os.Exit(5)
		}
		harness.FailBy(harness.Arg(0), world)
	}
	for harness.Arg(1) == "sends" {
		harness.Must(comm.Send(world, []int{1}, last, 0))
		time.Sleep(time.Millisecond)
	}
	return comm.Send(world, make([]byte, 1<<20), last, 0)
})

// A script holds the failed rank's status back, as a busy daemon would, so the other rank learns of the end before the launcher does.
func TestALostConnectionDoesNotGiveTheStatus(t *testing.T) {
	t.Parallel()
	if !harness.HasQuirk("loses its TCP connection") {
		t.Skip("this library has no abort of its own for a lost connection")
	}
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewTwoHosts(t)
	for _, others := range []string{"sends", "waits"} {
		late := endsUnderFire.With("exit", others).Flagged("sh", "-c", `"$@"; status=$?; sleep 1; exit $status`, "sh")
		hosts.Start(2, late).Wait().Exits(5)
	}
	// If the launcher never hears of a cause, the library's abort still ends the job.
	hosts.Start(2, endsUnderFire.With("exit", "sends").Flagged("sh", "-c", `"$@"; [ $OMPI_COMM_WORLD_RANK = 0 ] || exec sleep 1h`, "sh")).Wait().Fails()
}

// The library ends a rank that loses a connection, or gives it an error, sooner than the hosts' records can put in order.
func TestRunFindsTheFirstCauseOnAnotherHost(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewTwoHosts(t)
	// Open MPI 4's launcher would wait two seconds, and on a busy machine be ended for lingering.
	settings := append(hosts.Settings(), "OMPI_MCA_odls_base_sigkill_timeout=0")
	for _, others := range []string{"sends", "waits"} {
		for how, restarts := range map[string]int{"kill": 1, "crash": 1, "exit": 0, "abort": 0} {
			cmd := harness.Supervised(t, 2, hosts.Spread(2, endsUnderFire.With(how, others)))
			ended := harness.StartCommand(t, cmd, settings...).Wait().Says(`Rank 1 \(b\) (died|failed) first`)
			// Open MPI's launcher may collect the status before the sentinel looks, and then give the survivor's.
			if how != "exit" || !harness.IsOpenMPI() || strings.Contains(ended.Text, "with status 5") {
				assert.Equal(t, restarts == 1, ended.Times(restarts, harness.StartsAgain).Status == 0, "%s while rank 0 %s", how, others)
			}
		}
	}
}
