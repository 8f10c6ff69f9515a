//go:build full

package tests

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

var (
	faultKills = flag.Int("kills", 3, "the least number of ranks that each fault run kills")
	faultSeed  = flag.Uint64("seed", 1, "the seed of the fault runs")
)

// The milestones of a rank's life, beside its steps.
const (
	atStart    = -1
	faultSteps = 20
	atFinalize = faultSteps
)

// blow kills a rank some time after a milestone.
type blow struct {
	Rank, Attempt, Milestone int
	Delay                    time.Duration
}

// victim is a rank's own view of a fault run.
type victim struct {
	dir   string
	blows []blow
	// phase goes into the name of the file that it leaves if it is killed.
	phase atomic.Pointer[string]
}

func (v *victim) reach(milestone int, phase string) {
	v.phase.Store(&phase)
	rank, attempt := cmp.Or(os.Getenv("PMIX_RANK"), os.Getenv("PMI_RANK")), cmp.Or(attemptNumber(), "1")
	v.blows = slices.DeleteFunc(v.blows, func(b blow) bool {
		due := fmt.Sprint(b.Rank) == rank && fmt.Sprint(b.Attempt) == attempt && b.Milestone <= milestone
		if due {
			time.AfterFunc(b.Delay, func() {
				must(os.WriteFile(fmt.Sprintf("%s/killed-%s-%s.%s", v.dir, rank, attempt, *v.phase.Load()), nil, 0o666))
				die()
			})
		}
		return due
	})
}

// solve spends most of its time saving.
func (v *victim) solve(ctx context.Context, c *comm.Comm) error {
	g, err := grid.New(c, []int{60, 60}, []bool{true, true})
	if err != nil {
		return err
	}
	field, err := grid.NewField[uint64](g, grid.Stencil{Width: 1})
	if err != nil {
		return err
	}
	step := 0
	state := []checkpoint.Item{checkpoint.Value("step", &step), field.Item("cells")}
	if err := checkpoint.Load(c, v.dir+"/state", state...); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for step < faultSteps {
		if err := field.Exchange(ctx); err != nil {
			return err
		}
		v.reach(step, "work")
		next := slices.Clone(field.Data)
		for _, i := range indices(g.Block()) {
			x, y := int(i)/60, int(i)%60
			next[(x-g.Block().Start[0]+1)*field.Strides[0]+y-g.Block().Start[1]+1] = 3**field.At(x-1, y) + 5**field.At(x, y+1) + uint64(i)
		}
		field.Data, step = next, step+1
		if err := checkpoint.Save(c, v.dir+"/state", state...); err != nil {
			return err
		}
	}
	sum := []uint64{0}
	for _, i := range indices(g.Block()) {
		sum[0] += *field.At(int(i)/60, int(i)%60) * uint64(i)
	}
	if err := comm.Allreduce(c, sum, sum, comm.Sum); err != nil {
		return err
	}
	v.phase.Store(new("end"))
	fmt.Printf("result=%d.\n", sum[0])
	return g.Free()
}

func (v *victim) sweep(ctx context.Context, world *comm.Comm) error {
	results, err := tasks.Map(ctx, world, upTo(3*faultSteps), func(ctx context.Context, n int) (int, error) {
		v.reach(n/3, "work")
		time.Sleep(2 * time.Millisecond)
		if n >= 3*(faultSteps-2) { // It may be this rank's last.
			v.phase.Store(new("end"))
		}
		return square(ctx, n)
	}, tasks.WithJournal(v.dir+"/journal"))
	if err == nil && results != nil {
		sum := 0
		for i, r := range results {
			sum += i * r.Value
		}
		fmt.Printf("result=%d.\n", sum)
	}
	return err
}

var isStruck = define(func() {
	v := &victim{dir: arg(1)}
	must(json.Unmarshal([]byte(arg(2)), &v.blows))
	v.reach(atStart, "Init")
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		defer v.reach(atFinalize, "Finalize")
		if v.phase.Store(new("start")); arg(0) == "map" {
			return v.sweep(ctx, world)
		}
		return ulfm.Config{Spares: get(strconv.Atoi(arg(0)))}.Run(ctx, world, v.solve)
	})
})

func drawBlow(random *rand.Rand, rank, attempt int) blow {
	within := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	switch random.IntN(10) {
	case 0:
		return blow{rank, attempt, atStart, within(within(time.Second) + 1)}
	case 1:
		return blow{rank, attempt, atFinalize, within(within(50*time.Millisecond) + 1)}
	}
	return blow{rank, attempt, random.IntN(faultSteps), within(10 * time.Millisecond)}
}

// faultRun starts seeded jobs until enough ranks have been killed. A job must end with an undisturbed
// run's result. It may fail instead only if a kill was hopeless, and never by its deadline.
func faultRun(t *testing.T, mode string, draw func(*rand.Rand) []blow, run func(*testing.T, program) result, hopeless func(killed string) bool) {
	t.Parallel()
	results := regexp.MustCompile(`result=\d+\.`)
	want := results.FindString(launch(t, 1, isStruck.with(strings.ReplaceAll(mode, "2", "0"), t.TempDir(), "[]")).text)
	require.NotEmpty(t, want)
	var kills, jobs, right int
	phases := map[string]int{}
	for ; kills < *faultKills && jobs < 20+*faultKills; jobs++ {
		t.Run(fmt.Sprint(jobs), func(t *testing.T) {
			dir, blows := t.TempDir(), draw(rand.New(rand.NewPCG(*faultSeed, uint64(jobs))))
			ended := run(t, isStruck.with(mode, dir, string(get(json.Marshal(blows)))))
			killed := get(filepath.Glob(dir + "/killed-*"))
			for i, path := range killed {
				killed[i] = filepath.Base(path)
				kills, phases[filepath.Ext(path)[1:]] = kills+1, phases[filepath.Ext(path)[1:]]+1
			}
			if printed := results.FindAllString(ended.text, -1); ended.status == 0 || printed != nil {
				assert.Equal(t, []string{want}, slices.Compact(printed), "after %v", killed)
			}
			right += truth[int](ended.status == 0)
			assert.True(t, ended.status == 0 || slices.ContainsFunc(killed, hopeless), "the status is %d after %v", ended.status, killed)
		})
	}
	assert.GreaterOrEqual(t, kills, *faultKills)
	t.Logf("%d jobs, of which %d ended well; %d ranks killed, in %v", jobs, right, kills, phases)
}

// oneOrTwo may strike a second rank during the recovery from the first.
func oneOrTwo(ranks int) func(*rand.Rand) []blow {
	return func(random *rand.Rand) []blow {
		victims := random.Perm(ranks)
		blows := []blow{drawBlow(random, victims[0], 1), drawBlow(random, victims[1], 1)}
		if random.IntN(2) == 0 {
			blows[1].Milestone = blows[0].Milestone
		}
		return blows[:1+min(random.IntN(4), 1)]
	}
}

func outsideTheWork(killed string) bool { return !strings.HasSuffix(killed, ".work") }

func underULFM(ranks int) func(*testing.T, program) result {
	return func(t *testing.T, p program) result { return launch(t, ranks, tolerant(p)) }
}

func TestFaultsWithShrinking(t *testing.T) {
	needULFM(t)
	faultRun(t, "0", oneOrTwo(4), underULFM(4), outsideTheWork)
}

func TestFaultsWithSpares(t *testing.T) {
	needULFM(t)
	faultRun(t, "2", oneOrTwo(5), underULFM(5), outsideTheWork)
}

func TestFaultsWithMap(t *testing.T) {
	needULFM(t)
	faultRun(t, "map", oneOrTwo(4), underULFM(4), outsideTheWork)
}

func TestFaultsWithRestart(t *testing.T) {
	faultRun(t, "0", func(random *rand.Rand) []blow {
		blows := sequence(3, func(i int) blow { return drawBlow(random, random.IntN(3), i+1) })
		for i := 1; i < len(blows) && blows[i].Milestone >= 0; i++ { // The next attempt starts further on.
			blows[i].Milestone = max(blows[i].Milestone, blows[i-1].Milestone)
		}
		return blows
	}, func(t *testing.T, p program) result {
		return startCommand(t, supervised(t, 3, p)).wait()
	}, func(killed string) bool {
		return strings.HasSuffix(killed, ".Init") // Before its sentinel is there, the launcher may give 1, as for a mistake in the flags.
	})
}
