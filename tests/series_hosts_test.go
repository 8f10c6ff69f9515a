//go:build full

package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// threeHosts starts jobs on the hosts a, b and c, from a fourth.
type threeHosts struct {
	twoHosts
	// processes hold the hosts' namespaces.
	processes map[string]string
}

func newThreeHosts(t *testing.T) threeHosts {
	dir := t.TempDir()
	h := threeHosts{twoHosts{t, dir + "/ssh"}, map[string]string{"a": newNamespaces(t), "b": newNamespaces(t), "c": newNamespaces(t)}}
	execute(t, ".", nil, "testdata/three-hosts", dir, h.processes["a"], h.processes["b"], h.processes["c"])
	return h
}

// ranksOn counts slots such as "a:2,b:1".
func ranksOn(slots string) (ranks int) {
	for host := range strings.SplitSeq(slots, ",") {
		ranks += int(host[2] - '0')
	}
	return ranks
}

func (h threeHosts) launch(t *testing.T, slots string, p program) result {
	return startCommand(t, mpitest.Command(t, ranksOn(slots), h.onSlots(slots, p)...), h.settings()...).wait()
}

func (h threeHosts) supervise(t *testing.T, slots string, p program) result {
	return startCommand(t, supervised(t, ranksOn(slots), h.onSlots(slots, p)), h.settings()...).wait()
}

// files lists what a host has in its own folder for the job that shares dir.
func (h threeHosts) files(host, dir string) []string {
	return get(filepath.Glob(fmt.Sprintf("/proc/%s/root%s/*/*", h.processes[host], localOnHosts(dir))))
}

// resumesOnHosts checks the generation that it finds, makes so many more, and ends with no Close.
var resumesOnHosts = defineRun(func(_ context.Context, world *comm.Comm) error {
	series := get(checkpoint.Config{Local: localOnHosts(arg(0)), Every: 3}.Open(world, arg(0)+"/series"))
	state := newSeriesState(world, 0)
	if series.Load(state.items()...) == nil && !assert.ObjectsAreEqual(newSeriesState(world, state.step), state) {
		return fmt.Errorf("step %d has other data", state.step)
	}
	if arg(1) == "close" {
		return series.Close()
	}
	for i := range int(arg(1)[0] - '0') {
		must(series.Save(newSeriesState(world, state.step+i+1).items()...))
	}
	must(series.Wait())
	return errDiverged
})

func TestSeriesOnThreeHosts(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts, dir := newThreeHosts(t), t.TempDir()
	run := func(slots, saves string) result {
		return hosts.launch(t, slots, resumesOnHosts.with(dir, saves)).times(0, "other data")
	}
	run("a:2,b:1,c:3", "4").says(errDiverged.Error())
	for host, files := range map[string]int{"a": 2 + 3, "b": 1 + 2, "c": 3 + 1} {
		assert.Len(t, hosts.files(host, dir), files, "%s has its own parts, and copies of the previous host's", host)
	}
	// Host b is missing, and keeps its files of generation 4.
	run("c:2,a:1", "1").says(loadedFromHosts + "0*4")
	// One host is not enough, for generation 5 or for 4.
	run("b:2", "0").says(`loaded generation-0*3.checkpoint, and passed over as damaged: the hosts' copy of generation-0*4.checkpoint \(.*no host has`)
	run("b:1,c:1,a:2", "close").exits(0).says(loadedFromHosts + "0*5")
	assert.Equal(t, []string{generationName(3), generationName(5)}, namesIn(dir+"/series"))
	assert.Empty(t, append(append(hosts.files("a", dir), hosts.files("b", dir)...), hosts.files("c", dir)...))

	want := undisturbedResult(t, "0")
	loses := func(mode string, rank int) program {
		return struck(mode, t.TempDir(), blow{Rank: rank, Attempt: 1, Milestone: 11, Host: true})
	}
	hosts.supervise(t, "a:2,b:2,c:2", loses("0 hosts", 0)).exits(0).times(1, again).says(loadedFromHosts, want)
	if hasULFM() {
		hosts.launch(t, "a:2,b:2,c:2", tolerant(loses("0 hosts", 0))).exits(0).says(loadedFromHosts, want)
		hosts.launch(t, "a:1,b:2,c:3", tolerant(loses("2 hosts", 2))).exits(0).says(loadedFromHosts, "with the spare 5 as rank 2", want)
	}
}

// The first rank's disk has room for the first generation, and not for the second beside it.
var fillsItsDisk = defineRun(func(_ context.Context, world *comm.Comm) error {
	series := get(checkpoint.Config{Local: fmt.Sprint(arg(0), "/local", world.Rank()), Every: 100}.Open(world, arg(0)+"/series"))
	step, cells := 0, make([]byte, 300<<10)
	for step = 1; step <= 4; step++ {
		must(series.Save(checkpoint.Value("step", &step), checkpoint.Array("cells", cells)))
	}
	must(series.Wait())
	if world.Rank() == 0 {
		fmt.Println(namesIn(arg(0) + "/series")[1:3], len(get(filepath.Glob(arg(0)+"/local*/*/*"))), "local files")
	}
	return series.Close()
})

func TestSeriesOnAFullLocalDisk(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--mount") {
		return
	}
	for _, limit := range []string{"size=1m", "nr_inodes=1"} {
		dir := t.TempDir()
		require.NoError(t, os.Mkdir(dir+"/local0", 0o777))
		require.NoError(t, syscall.Mount("small", dir+"/local0", "tmpfs", 0, limit))
		launch(t, 3, fillsItsDisk.with(dir)).exits(0).times(1, "(?m)^mpiguard:").
			says("warning: .* every generation goes to the shared one: rank 0: .*no space", `\[generation-0*3.checkpoint generation-0*4.checkpoint\] 0 local files`)
		require.NoError(t, syscall.Unmount(dir+"/local0", syscall.MNT_DETACH))
	}
}
