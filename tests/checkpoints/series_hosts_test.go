//go:build full

package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// resumesOnHosts checks the generation that it finds, makes so many more, and ends with no Close.
var resumesOnHosts = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	series := harness.Get(checkpoint.Config{Local: harness.LocalOnHosts(harness.Arg(0)), Every: 3}.Open(world, harness.Arg(0)+"/series"))
	state := newSeriesState(world, 0)
	if series.Load(state.items()...) == nil && !assert.ObjectsAreEqual(newSeriesState(world, state.step), state) {
		return fmt.Errorf("step %d has other data", state.step)
	}
	if harness.Arg(1) == "close" {
		return series.Close()
	}
	for i := range int(harness.Arg(1)[0] - '0') {
		harness.Must(series.Save(newSeriesState(world, state.step+i+1).items()...))
	}
	harness.Must(series.Wait())
	return harness.ErrDiverged
})

// Marks: vendor.
func TestSeriesOnThreeHosts(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts, dir := harness.NewThreeHosts(t), t.TempDir()
	run := func(slots, saves string) harness.Result {
		return hosts.Launch(t, slots, resumesOnHosts.With(dir, saves)).Times(0, "other data")
	}
	run("a:2,b:1,c:3", "4").Says(harness.ErrDiverged.Error())
	for host, files := range map[string]int{"a": 2 + 3, "b": 1 + 2, "c": 3 + 1} {
		assert.Len(t, hosts.Files(host, dir), files, "%s has its own parts, and copies of the previous host's", host)
	}
	// Host b is missing, and keeps its files of generation 4.
	run("c:2,a:1", "1").Says(harness.LoadedFromHosts + "0*4")
	// One host is not enough, for generation 5 or for 4.
	run("b:2", "0").Says(`loaded generation-0*3.checkpoint, and passed over as damaged: the hosts' copy of generation-0*4.checkpoint \(.*no host has`)
	run("b:1,c:1,a:2", "close").Exits(0).Says(harness.LoadedFromHosts + "0*5")
	assert.Equal(t, []string{generationName(3), generationName(5)}, namesIn(dir+"/series"))
	assert.Empty(t, append(append(hosts.Files("a", dir), hosts.Files("b", dir)...), hosts.Files("c", dir)...))

	want := harness.UndisturbedResult(t, "0")
	loses := func(mode string, rank int) harness.Program {
		return harness.Struck(mode, t.TempDir(), harness.Blow{Rank: rank, Attempt: 1, Milestone: 11, Host: true})
	}
	hosts.Supervise(t, "a:2,b:2,c:2", loses("0 hosts", 0)).Exits(0).Times(1, harness.StartsAgain).Says(harness.LoadedFromHosts, want)
	if harness.HasULFM() {
		hosts.Launch(t, "a:2,b:2,c:2", harness.Tolerant(loses("0 hosts", 0))).Exits(0).Says(harness.LoadedFromHosts, want)
		hosts.Launch(t, "a:1,b:2,c:3", harness.Tolerant(loses("2 hosts", 2))).Exits(0).Says(harness.LoadedFromHosts, "with the spare 5 as rank 2", want)
	}
}

// The first rank's disk has room for the first generation, and not for the second beside it.
var fillsItsDisk = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	series := harness.Get(checkpoint.Config{Local: fmt.Sprint(harness.Arg(0), "/local", world.Rank()), Every: 100}.Open(world, harness.Arg(0)+"/series"))
	step, cells := 0, make([]byte, 300<<10)
	for step = 1; step <= 4; step++ {
		harness.Must(series.Save(checkpoint.Value("step", &step), checkpoint.Array("cells", cells)))
	}
	harness.Must(series.Wait())
	if world.Rank() == 0 {
		fmt.Println(namesIn(harness.Arg(0) + "/series")[1:3], len(harness.Get(filepath.Glob(harness.Arg(0)+"/local*/*/*"))), "local files")
	}
	return series.Close()
})

// Marks: logic.
func TestSeriesOnAFullLocalDisk(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--mount") {
		return
	}
	for _, limit := range []string{"size=1m", "nr_inodes=1"} {
		dir := t.TempDir()
		require.NoError(t, os.Mkdir(dir+"/local0", 0o777))
		require.NoError(t, syscall.Mount("small", dir+"/local0", "tmpfs", 0, limit))
		harness.Launch(t, 3, fillsItsDisk.With(dir)).Exits(0).Times(1, "(?m)^mpiguard:").
			Says("warning: .* every generation goes to the shared one: rank 0: .*no space", `\[generation-0*3.checkpoint generation-0*4.checkpoint\] 0 local files`)
		require.NoError(t, syscall.Unmount(dir+"/local0", syscall.MNT_DETACH))
	}
}
