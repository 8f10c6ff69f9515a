//go:build full

package tests

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
)

func TestCachesOnHostsWithACard(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--mount") {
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
	launch(t, 3, uncured(showsCures), quiet).exits(0).times(1, "mpiguard:").says(cost, "FI_MR_CACHE_MAX_COUNT=0 cured true").times(0, "unused|cured false")
	launch(t, 2, uncured(showsCures, kept), quiet).succeeds().times(0, "CACHE|leave_pinned|REG_METHODS")
	launch(t, 1, uncured(showsCures, kept).with(":", "-n", "2").with(uncured(showsCures)...), quiet).exits(0).times(1, cost)

	plugIn("infiniband/rdmap0s6", "efa")
	launch(t, 1, uncured(showsCures), quiet).exits(0).says(cost, "FI_EFA_MR_CACHE_ENABLE=0 cured true").times(0, "MAX_COUNT")

	plugIn("cxi/cxi0", "cxi_ss1")
	launch(t, 1, uncured(showsCures, "FI_MR_CACHE_MONITOR=memhooks"), quiet).exits(0).times(1, "mpiguard:").says("MAX_COUNT= cured false", "would fail with it.*"+kept)
	monitored := launch(t, 1, uncured(showsCures, "FI_MR_CACHE_MONITOR=userfaultfd"), quiet).exits(0)
	require.Equal(t, isOpenMPI(), strings.Contains(monitored.text, "MAX_COUNT= cured false"))
}

var showsGODEBUG = defineRun(func(context.Context, *comm.Comm) error {
	fmt.Printf("%s has %s.\n", get(os.Hostname()), os.Getenv("GODEBUG"))
	return nil
})

func TestRunGivesGODEBUGToEveryHost(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := newTwoHosts(t)
	write(t, hosts.ssh, strings.Replace(string(get(os.ReadFile(hosts.ssh))), " env ", " env -u GODEBUG ", 1))
	job := hosts.spread(2, showsGODEBUG)
	if isOpenMPI() {
		job = job.flagged("-x", "HOME")
	} else {
		job = append(job[:len(job)-len(showsGODEBUG)-1], showsGODEBUG...) // Without -genvnone.
	}
	startCommand(t, supervised(t, 2, job), append(hosts.settings(), "GODEBUG=panicnil=1")...).wait().succeeds().times(2, "[ab] has panicnil=1,madvdontneed=0.").says("b has")
}
