package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const discardedFive = `: discarded the hosts' copies up to generation-0*5.checkpoint, since `

// changesByHand are made in the folder of a job that has died with generations 2 and 4 there, and 5 on the hosts.
// The folder ../backup is from the time of generation 2.
var changesByHand = []struct {
	name, command string
	step          int
	line          string
}{
	{"unlocked", "rm " + lockName, 5, ": " + harness.LoadedFromHosts},
	{"damaged", ": >" + generationName(4), 5, ": " + harness.LoadedFromHosts},
	{"thinned", "rm " + generationName(2), 5, ": " + harness.LoadedFromHosts},
	{"unrecorded", "rm " + generationName(2) + "; sed -i 's/InFolder\":4/InFolder\":2/' " + claimName, 5, ": " + harness.LoadedFromHosts},
	{"unclaimed", "rm " + claimName, 4, discardedFive + ".*claim.mpiguard was removed"},
	{"shortened", "rm " + generationName(4), 2, discardedFive + "the folder no longer has generation-0*4"},
	{"refilled", "rm gen*; cp ../backup/gen* .", 2, discardedFive + "the folder no longer has generation-0*4"},
	{"restored", "rm *; cp ../backup/* .", 2, discardedFive + "the folder has been put back"},
	{"moved", "rm -r ../host*", 4, ": loaded generation-0*4.checkpoint; the newer generation-0*5.checkpoint was on the hosts alone"},
	{"unlocal", "true", 4, ": loaded generation-0*4.checkpoint; the newer generation-0*5.checkpoint was on the hosts alone"},
}

var resumesAfterChangesByHand = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(os.Chdir(harness.Arg(0)))
	shell := func(script string) {
		onFirstRank(world, func() { harness.Must(exec.Command("sh", "-ec", script).Run()) })
	}
	config := checkpoint.Config{Local: fmt.Sprint("job/host", world.Rank()), Every: 2}
	series, step := harness.Get(config.Open(world, "job/series")), 0
	for step = 1; step <= 5; step++ {
		harness.Must(errors.Join(series.Save(checkpoint.Value("step", &step)), series.Wait()))
		if step == 2 {
			shell("cp -a job/series job/backup")
		}
	}
	shell("cp -a job died")
	harness.Must(series.Close())
	for _, change := range changesByHand {
		// The link puts the case's name into the lines.
		shell("rm -r job; cp -a died job; ln -s job/series " + change.name + "; cd job/series; " + change.command)
		config := config
		if change.name == "unlocal" {
			config.Local = ""
		}
		series := harness.Get(config.Open(world, change.name))
		harness.Must(errors.Join(series.Load(checkpoint.Value("step", &step)), series.Close()))
		if step != change.step {
			return fmt.Errorf("%s: loaded step %d", change.name, step)
		}
	}
	return nil
})

// Marks: long, logic, race.
func TestSeriesChangedByHand(t *testing.T) {
	t.Parallel()
	ended := harness.Launch(t, 2, resumesAfterChangesByHand.With(t.TempDir())).Exits(0).Times(4, "discarded").Times(2, "the newer")
	for _, change := range changesByHand {
		ended.Times(1, `series "`+change.name+`"`+change.line)
	}
}
