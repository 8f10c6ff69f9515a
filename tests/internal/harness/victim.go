package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

// The milestones of a rank's life, beside its steps.
const (
	AtStart    = -1
	FaultSteps = 20
	AtFinalize = FaultSteps
)

// Blow kills a rank some time after a milestone.
type Blow struct {
	Rank, Attempt, Milestone int
	Delay                    time.Duration
	// Share adds that much of the time that the last step has taken, with its save.
	Share float64
	// Host says that the rank's whole host is lost, with its folder.
	Host bool
}

// victim is a rank's own view of a fault run.
type victim struct {
	dir   string
	blows []Blow
	// local is the Local of a series, or "" for plain checkpoints.
	local string
	// saves counts those that have returned in this process, and stepped is when the last step began.
	saves   atomic.Int32
	stepped time.Time
	// phase goes into the name of the file that it leaves if it is killed.
	phase atomic.Pointer[string]
}

func ownRankAndAttempt() (rank, attempt string) {
	return cmp.Or(os.Getenv("PMIX_RANK"), os.Getenv("PMI_RANK")), cmp.Or(AttemptNumber(), "1")
}

func (v *victim) reach(milestone int, phase string) {
	v.phase.Store(&phase)
	rank, attempt := ownRankAndAttempt()
	lastStep := min(time.Since(v.stepped), 100*time.Millisecond)
	v.stepped = time.Now()
	v.blows = slices.DeleteFunc(v.blows, func(b Blow) bool {
		due := fmt.Sprint(b.Rank) == rank && fmt.Sprint(b.Attempt) == attempt && b.Milestone <= milestone
		if due {
			time.AfterFunc(b.Delay+time.Duration(b.Share*float64(lastStep)), func() {
				// After the loss of one host, the parts have two copies again only once a generation is complete.
				if b.Host && (attempt == "1" || v.saves.Load() >= 2) {
					v.loseHost()
				}
				v.die()
			})
		}
		return due
	})
}

func (v *victim) die() {
	rank, attempt := ownRankAndAttempt()
	Must(os.WriteFile(fmt.Sprintf("%s/killed-%s-%s.%s", v.dir, rank, attempt, *v.phase.Load()), nil, 0o666))
	Die()
}

// lostHostMark is the file that tells a host's ranks to die.
func (v *victim) lostHostMark() string {
	_, attempt := ownRankAndAttempt()
	return fmt.Sprintf("%s/lost-%s-%s", v.dir, Get(os.Hostname()), attempt)
}

// loseHost takes the host's folder away at one stroke.
func (v *victim) loseHost() {
	_ = os.Rename(v.local, v.local+"-lost-in-"+AttemptNumber())
	Must(os.WriteFile(v.lostHostMark(), nil, 0o666))
	// Under ULFM and Slurm the host's daemon stays, since they do not go on without it.
	parent, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", os.Getppid()))
	if AttemptNumber() != "" && regexp.MustCompile(`^(orted|prted|hydra_pmi_proxy)`).Match(parent) {
		_ = syscall.Kill(os.Getppid(), syscall.SIGKILL)
	}
}

func (v *victim) dieWithHost() {
	for mark := v.lostHostMark(); !Exists(mark); {
		time.Sleep(2 * time.Millisecond)
	}
	v.die()
}

func (v *victim) open(c *comm.Comm) (Checkpoints, error) {
	if v.local == "" {
		return PlainFile{c, v.dir + "/state"}, nil
	}
	return checkpoint.Config{Local: v.local, Every: 7}.Open(c, v.dir+"/series")
}

// checkResumed fails if a step is lost whose generation any rank has known to be complete.
func (v *victim) checkResumed(step int) error {
	for _, mark := range Get(filepath.Glob(v.dir + "/complete-*")) {
		complete := Get(strconv.Atoi(strings.TrimPrefix(filepath.Base(mark), "complete-")))
		if complete > step {
			return fmt.Errorf("it has resumed at step %d, though step %d was complete", step, complete)
		}
	}
	return nil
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
	saved, err := v.open(c)
	if err != nil {
		return err
	}
	defer func() { _ = saved.Close() }()
	if err := saved.Load(state...); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := v.checkResumed(step); err != nil {
		return err
	}
	for step < FaultSteps {
		if err := field.Exchange(ctx); err != nil {
			return err
		}
		v.reach(step, "work")
		next := slices.Clone(field.Data)
		for _, i := range Indices(g.Block()) {
			x, y := int(i)/60, int(i)%60
			next[(x-g.Block().Start[0]+1)*field.Strides[0]+y-g.Block().Start[1]+1] = 3**field.At(x-1, y) + 5**field.At(x, y+1) + uint64(i)
		}
		field.Data, step = next, step+1
		if err := saved.Save(state...); err != nil {
			return err
		}
		v.saves.Add(1)
		Must(os.WriteFile(fmt.Sprintf("%s/complete-%d", v.dir, step-1), nil, 0o666)) // Save has waited for that one.
	}
	sum := []uint64{0}
	for _, i := range Indices(g.Block()) {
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
	results, err := tasks.Map(ctx, world, UpTo(3*FaultSteps), func(ctx context.Context, n int) (int, error) {
		v.reach(n/3, "work")
		time.Sleep(2 * time.Millisecond)
		if n >= 3*(FaultSteps-2) { // It may be this rank's last.
			v.phase.Store(new("end"))
		}
		return Square(ctx, n)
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

// isStruck takes a mode, which is "map", or the number of spares and then, for a series, where its Local is.
var isStruck = Define(func() {
	v := &victim{dir: Arg(1)}
	Must(json.Unmarshal([]byte(Arg(2)), &v.blows))
	spares, local, _ := strings.Cut(Arg(0), " ")
	v.local = map[string]string{"here": v.dir + "/local", "hosts": LocalOnHosts(v.dir)}[local]
	v.reach(AtStart, "Init")
	if local == "hosts" {
		go v.dieWithHost()
	}
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		defer v.reach(AtFinalize, "Finalize")
		v.phase.Store(new("start"))
		if Arg(0) == "map" {
			return v.sweep(ctx, world)
		}
		return ulfm.Config{Spares: Get(strconv.Atoi(spares))}.Run(ctx, world, v.solve)
	})
})

// Struck returns a solver whose ranks die of the blows. The mode is "map", or the number of spares and then, for a series, "here" or "hosts".
func Struck(mode, dir string, blows ...Blow) Program {
	return isStruck.With(mode, dir, string(Get(json.Marshal(blows))))
}

// FaultResults matches the line with the result of Struck.
var FaultResults = regexp.MustCompile(`result=\d+\.`)

// UndisturbedResult returns that line from a run without blows.
func UndisturbedResult(t *testing.T, mode string) string {
	if mode != "map" {
		mode = "0"
	}
	want := FaultResults.FindString(Launch(t, 1, Struck(mode, t.TempDir())).Text)
	require.NotEmpty(t, want)
	return want
}
