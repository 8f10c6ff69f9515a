//go:build full

package recovery

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var (
	faultKills = flag.Int("kills", 3, "the least number of ranks that each fault run kills")
	faultSeed  = flag.Uint64("seed", 1, "the seed of the fault runs")
)

func drawBlow(random *rand.Rand, rank, attempt int) harness.Blow {
	within := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	switch random.IntN(10) {
	case 0:
		return harness.Blow{Rank: rank, Attempt: attempt, Milestone: harness.AtStart, Delay: within(within(time.Second) + 1)}
	case 1:
		return harness.Blow{Rank: rank, Attempt: attempt, Milestone: harness.AtFinalize, Delay: within(within(50*time.Millisecond) + 1)}
	}
	return harness.Blow{Rank: rank, Attempt: attempt, Milestone: random.IntN(harness.FaultSteps), Delay: within(10 * time.Millisecond)}
}

// faultRun starts seeded jobs until enough ranks have been killed. A job must end with an undisturbed
// run's result. It may fail instead only if a kill was hopeless, and never by its deadline.
func faultRun(t *testing.T, mode string, draw func(*rand.Rand) []harness.Blow, run func(*testing.T, harness.Program) harness.Result, hopeless func(killed string) bool) {
	want := harness.UndisturbedResult(t, mode)
	var kills, jobs, right, hosts int
	phases := map[string]int{}
	for ; kills < *faultKills && jobs < 20+*faultKills; jobs++ {
		t.Run(fmt.Sprint(jobs), func(t *testing.T) {
			dir, blows := t.TempDir(), draw(rand.New(rand.NewPCG(*faultSeed, uint64(jobs))))
			ended := run(t, harness.Struck(mode, dir, blows...))
			killed := harness.Get(filepath.Glob(dir + "/killed-*"))
			for i, path := range killed {
				killed[i] = filepath.Base(path)
				kills, phases[filepath.Ext(path)[1:]] = kills+1, phases[filepath.Ext(path)[1:]]+1
			}
			if printed := harness.FaultResults.FindAllString(ended.Text, -1); ended.Status == 0 || printed != nil {
				assert.Equal(t, []string{want}, slices.Compact(printed), "after %v", killed)
			}
			hosts += len(harness.Get(filepath.Glob(dir + "/lost-*")))
			right += harness.Truth[int](ended.Status == 0)
			assert.True(t, ended.Status == 0 || slices.ContainsFunc(killed, hopeless), "the status is %d after %v", ended.Status, killed)
		})
	}
	assert.GreaterOrEqual(t, kills, *faultKills)
	t.Logf("%d jobs, of which %d ended well; %d ranks killed, in %v; %d hosts lost", jobs, right, kills, phases, hosts)
}

// oneOrTwo may strike a second rank during the recovery from the first.
func oneOrTwo(ranks int) func(*rand.Rand) []harness.Blow {
	return func(random *rand.Rand) []harness.Blow {
		victims := random.Perm(ranks)
		blows := []harness.Blow{drawBlow(random, victims[0], 1), drawBlow(random, victims[1], 1)}
		if random.IntN(2) == 0 {
			blows[1].Milestone = blows[0].Milestone
		}
		return blows[:1+min(random.IntN(4), 1)]
	}
}

func outsideTheWork(killed string) bool { return !strings.HasSuffix(killed, ".work") }

func underULFM(ranks int) func(*testing.T, harness.Program) harness.Result {
	return func(t *testing.T, p harness.Program) harness.Result {
		return harness.Launch(t, ranks, harness.Tolerant(p))
	}
}

// Marks: vendor.
func TestFaultsWithShrinking(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	faultRun(t, "0", oneOrTwo(4), underULFM(4), outsideTheWork)
}

// Marks: vendor.
func TestFaultsWithSpares(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	faultRun(t, "2", oneOrTwo(5), underULFM(5), outsideTheWork)
}

// Marks: vendor.
func TestFaultsWithMap(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	faultRun(t, "map", oneOrTwo(4), underULFM(4), outsideTheWork)
}

// shrinksUntilAllAreGone does nothing but agree, so that every death falls into an agreement. It takes each rank's time to live, where zero is for good.
var shrinksUntilAllAreGone = harness.Define(func() {
	var lives []time.Duration
	harness.Must(json.Unmarshal([]byte(harness.Arg(0)), &lives))
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		life, lasting := lives[world.Rank()], len(slices.DeleteFunc(slices.Clone(lives), func(d time.Duration) bool { return d > 0 }))
		harness.Must(harness.Get(ulfm.Shrink(world)).Free()) // Every rank is past Init by now.
		if life > 0 {
			time.AfterFunc(life, harness.Die)
		}
		for left := world.Size(); left > lasting || life > 0; {
			survivors := harness.Get(ulfm.Shrink(world))
			left = survivors.Size()
			harness.Must(survivors.Free())
		}
		fmt.Println("survived")
		return nil
	})
})

// Marks: vendor.
func TestFaultsInAgreements(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	var kills, jobs int
	for ; kills < *faultKills; jobs++ {
		lives := make([]time.Duration, 4+random.IntN(4))
		victims := random.Perm(len(lives))[:1+random.IntN(len(lives)-2)]
		for _, rank := range victims {
			lives[rank] = 3*time.Millisecond + time.Duration(random.Int64N(int64(3*time.Millisecond)))
		}
		kills += len(victims)
		t.Run(fmt.Sprint(jobs), func(t *testing.T) {
			t.Parallel()
			program := shrinksUntilAllAreGone.With(string(harness.Get(json.Marshal(lives))))
			ended := harness.Launch(t, len(lives), harness.Tolerant(program)).Exits(0)
			blocked := strings.Count(ended.Text, "can receive no more") // Such a rank dies too, before or after its last shrink.
			assert.GreaterOrEqual(t, strings.Count(ended.Text, "survived"), len(lives)-len(victims)-blocked)
		})
	}
	t.Logf("%d jobs; %d ranks killed", jobs, kills)
}

// Marks: vendor.
func TestFaultsWithRestart(t *testing.T) {
	t.Parallel()
	faultRun(t, "0", func(random *rand.Rand) []harness.Blow {
		blows := harness.Sequence(3, func(i int) harness.Blow { return drawBlow(random, random.IntN(3), i+1) })
		for i := 1; i < len(blows) && blows[i].Milestone >= 0; i++ { // The next attempt starts further on.
			blows[i].Milestone = max(blows[i].Milestone, blows[i-1].Milestone)
		}
		return blows
	}, func(t *testing.T, p harness.Program) harness.Result {
		return harness.StartCommand(t, harness.Supervised(t, 3, p)).Wait()
	}, func(killed string) bool {
		return strings.HasSuffix(killed, ".Init") // Before its sentinel is there, the launcher may give 1, as for a mistake in the flags.
	})
}

// duringASave strikes while the save that follows a step is written, copied, committed or pruned. Every other blow takes the whole host.
func duringASave(random *rand.Rand, attempt, firstStep, steps int) harness.Blow {
	return harness.Blow{
		Rank: random.IntN(6), Attempt: attempt, Milestone: firstStep + random.IntN(steps),
		Share: 1.5 * random.Float64(), Host: random.IntN(2) == 0,
	}
}

func TestFaultsOfASeriesUnderULFM(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewThreeHosts(t)
	jobs := 0
	faultRun(t, "0 hosts", func(random *rand.Rand) []harness.Blow {
		first := duringASave(random, 1, 0, harness.FaultSteps-4)
		second := duringASave(random, 1, first.Milestone, 2) // It may fall into the recovery.
		second.Host = false
		return []harness.Blow{first, second}
	}, func(t *testing.T, p harness.Program) harness.Result {
		jobs++
		p[slices.Index(p, "0 hosts")] = fmt.Sprint(jobs%2, " hosts") // Every other job has a spare.
		return hosts.Launch(t, "a:2,b:2,c:2", harness.Tolerant(p))
	}, outsideTheWork)
}

// Marks: logic.
func TestFaultsOfASeriesWithRestart(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewThreeHosts(t)
	faultRun(t, "0 hosts", func(random *rand.Rand) []harness.Blow {
		return harness.Sequence(3, func(i int) harness.Blow { return duringASave(random, i+1, 7*i, 4) })
	}, func(t *testing.T, p harness.Program) harness.Result {
		return hosts.Supervise(t, "a:2,b:2,c:2", p)
	}, func(string) bool { return false })
}
