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
)

const discardedFive = `: discarded the hosts' copies up to generation-0*5.checkpoint, since `

// changesByHand are made in the folder of a job that has died with generations 2 and 4 there, and 5 on the hosts.
// The folder ../backup is from the time of generation 2.
var changesByHand = []struct {
	name, command string
	step          int
	line          string
}{
	{"unlocked", "rm " + lockName, 5, ": " + loadedFromHosts},
	{"damaged", ": >" + generationName(4), 5, ": " + loadedFromHosts},
	{"thinned", "rm " + generationName(2), 5, ": " + loadedFromHosts},
	{"unrecorded", "rm " + generationName(2) + "; sed -i 's/InFolder\":4/InFolder\":2/' " + claimName, 5, ": " + loadedFromHosts},
	{"unclaimed", "rm " + claimName, 4, discardedFive + ".*claim.mpiguard was removed"},
	{"shortened", "rm " + generationName(4), 2, discardedFive + "the folder no longer has generation-0*4"},
	{"refilled", "rm gen*; cp ../backup/gen* .", 2, discardedFive + "the folder no longer has generation-0*4"},
	{"restored", "rm *; cp ../backup/* .", 2, discardedFive + "the folder has been put back"},
	{"moved", "rm -r ../host*", 4, ": loaded generation-0*4.checkpoint; the newer generation-0*5.checkpoint was on the hosts alone"},
	{"unlocal", "true", 4, ": loaded generation-0*4.checkpoint; the newer generation-0*5.checkpoint was on the hosts alone"},
}

var resumesAfterChangesByHand = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(os.Chdir(arg(0)))
	shell := func(script string) { onFirstRank(world, func() { must(exec.Command("sh", "-ec", script).Run()) }) }
	config := checkpoint.Config{Local: fmt.Sprint("job/host", world.Rank()), Every: 2}
	series, step := get(config.Open(world, "job/series")), 0
	for step = 1; step <= 5; step++ {
		must(errors.Join(series.Save(checkpoint.Value("step", &step)), series.Wait()))
		if step == 2 {
			shell("cp -a job/series job/backup")
		}
	}
	shell("cp -a job died")
	must(series.Close())
	for _, change := range changesByHand {
		// The link puts the case's name into the lines.
		shell("rm -r job; cp -a died job; ln -s job/series " + change.name + "; cd job/series; " + change.command)
		config := config
		if change.name == "unlocal" {
			config.Local = ""
		}
		series := get(config.Open(world, change.name))
		must(errors.Join(series.Load(checkpoint.Value("step", &step)), series.Close()))
		if step != change.step {
			return fmt.Errorf("%s: loaded step %d", change.name, step)
		}
	}
	return nil
})

func TestSeriesChangedByHand(t *testing.T) {
	t.Parallel()
	ended := launch(t, 2, resumesAfterChangesByHand.with(t.TempDir())).exits(0).times(4, "discarded").times(2, "the newer")
	for _, change := range changesByHand {
		ended.times(1, `series "`+change.name+`"`+change.line)
	}
}
