//go:build full

package calls

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestCachesOnHostsWithACard(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--mount") {
		return
	}
	require.NoError(t, syscall.Mount("mock", "/sys/class", "tmpfs", 0, ""))
	require.NoError(t, os.Mkdir("/sys/class/net", 0o777))
	plugIn := func(device, driver string) {
		require.NoError(t, os.RemoveAll("/sys/class/infiniband"))
		require.NoError(t, os.MkdirAll("/sys/class/"+device+"/device", 0o777))
		require.NoError(t, os.Symlink("../drivers/"+driver, "/sys/class/"+device+"/device/driver"))
	}
	const cost, kept = "caches are off, .*6 times slower.*GODEBUG=madvdontneed=0", "GODEBUG=madvdontneed=0"
	// The mocks leave UCX no network to find.
	const quiet = "UCX_TLS=self,sm"
	plugIn("infiniband/mlx5_0", "mlx5_core")
	harness.Launch(t, 3, harness.Uncured(showsCures), quiet).Exits(0).Times(1, "mpiguard:").Says(cost, "FI_MR_CACHE_MAX_COUNT=0 cured true").Times(0, "unused|cured false")
	harness.Launch(t, 2, harness.Uncured(showsCures, kept), quiet).Succeeds().Times(0, "CACHE|leave_pinned|REG_METHODS")
	harness.Launch(t, 1, harness.Uncured(showsCures, kept).With(":", "-n", "2").With(harness.Uncured(showsCures)...), quiet).Exits(0).Times(1, cost)

	plugIn("infiniband/rdmap0s6", "efa")
	harness.Launch(t, 1, harness.Uncured(showsCures), quiet).Exits(0).Says(cost, "FI_EFA_MR_CACHE_ENABLE=0 cured true").Times(0, "MAX_COUNT")

	plugIn("cxi/cxi0", "cxi_ss1")
	harness.Launch(t, 1, harness.Uncured(showsCures, "FI_MR_CACHE_MONITOR=memhooks"), quiet).Exits(0).Times(1, "mpiguard:").Says("MAX_COUNT= cured false", "would fail with it.*"+kept)
	monitored := harness.Launch(t, 1, harness.Uncured(showsCures, "FI_MR_CACHE_MONITOR=userfaultfd"), quiet).Exits(0)
	require.Equal(t, harness.IsOpenMPI(), strings.Contains(monitored.Text, "MAX_COUNT= cured false"))
}

var showsGODEBUG = harness.DefineRun(func(context.Context, *comm.Comm) error {
	fmt.Printf("%s has %s.\n", harness.Get(os.Hostname()), os.Getenv("GODEBUG"))
	return nil
})

func TestRunGivesGODEBUGToEveryHost(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewTwoHosts(t)
	harness.Write(t, hosts.Ssh, strings.Replace(string(harness.Get(os.ReadFile(hosts.Ssh))), " env ", " env -u GODEBUG ", 1))
	job := hosts.Spread(2, showsGODEBUG)
	if harness.IsOpenMPI() {
		job = job.Flagged("-x", "HOME")
	} else {
		job = append(job[:len(job)-len(showsGODEBUG)-1], showsGODEBUG...) // Without -genvnone.
	}
	harness.StartCommand(t, harness.Supervised(t, 2, job), append(hosts.Settings(), "GODEBUG=panicnil=1")...).Wait().Succeeds().Times(2, "[ab] has panicnil=1,madvdontneed=0.").Says("b has")
}
