package campaign

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// The jobs of a restart, in their order. The first makes an undisturbed run without
// checkpoints, and then one that is killed. Both others resume from what that has left.
const (
	firstJob      = "first"
	otherRanksJob = "other-ranks"
	sameRanksJob  = "same-ranks"
)

// struckFile says that the first job has come to its kill. A launcher could lose a line of output.
const struckFile = "struck"

// solverResult is how a solver has ended. Rank 0 writes them all to a file that has the job's name.
type solverResult struct {
	// Resumed is the step that was loaded, or -1.
	Resumed int
	// Bits has a number for each item.
	Bits    []uint64
	Refusal string
	Class   errhandler.Class
}

// restartRank is one rank of one of the jobs.
type restartRank struct {
	plan  *restartPlan
	ctx   context.Context
	world *comm.Comm
	grids []*grid.Grid
}

type solver struct {
	step   int
	states []state
	items  []checkpoint.Item
	result solverResult
}

func (p *restartPlan) runAsRank(ctx context.Context, world *comm.Comm) error {
	for _, goType := range p.dynamic {
		gob.Register(reflect.Zero(goType).Interface())
	}
	r := &restartRank{plan: p, ctx: ctx, world: world}
	solvers := r.newSolvers()
	if *restartJob == firstJob {
		r.solve(solvers, func(int, *solver) {})
		r.writeResults(solvers)
		harness.Must(world.Barrier()) // No rank may die before the results are written.
		r.solve(r.newSolvers(), r.saveUntilKilled)
		return errors.New("the job has outlived its kill")
	}
	for i, s := range solvers {
		err := checkpoint.Load(world, checkpointPath(firstJob, i), s.items...)
		if err == nil {
			s.result.Resumed = s.step
		} else if !errors.Is(err, fs.ErrNotExist) {
			s.refuse(err)
		}
	}
	r.solve(solvers, r.save)
	r.writeResults(solvers)
	for _, g := range r.grids {
		harness.Must(g.Free())
	}
	return nil
}

// checkpointPath keeps the job on other ranks from replacing the files, which the last job needs too.
func checkpointPath(job string, solver int) string {
	if job == sameRanksJob {
		job = firstJob
	}
	return filepath.Join(*asRank, fmt.Sprint(job, solver, ".checkpoint"))
}

func (r *restartRank) newSolvers() (solvers []*solver) {
	for _, plan := range r.plan.solvers {
		s := &solver{step: -1, result: solverResult{Resumed: -1}}
		s.items = []checkpoint.Item{checkpoint.Value("step", &s.step)}
		for _, item := range plan.items {
			create := item.resumed
			if *restartJob == firstJob {
				create = item.first
			}
			made := create(item, r)
			s.states, s.items = append(s.states, made), append(s.items, made.item)
		}
		solvers = append(solvers, s)
	}
	return solvers
}

// solve calls afterStep for every solver that is due, even one that has been refused.
func (r *restartRank) solve(solvers []*solver, afterStep func(index int, s *solver)) {
	for step := range r.plan.steps + 1 {
		for i, s := range solvers {
			if s.step >= step {
				continue
			}
			for _, state := range s.states {
				state.advance(step)
			}
			s.step = step
			afterStep(i, s)
		}
	}
}

func (r *restartRank) save(index int, s *solver) {
	if s.result.Refusal == "" {
		s.refuse(checkpoint.Save(r.world, checkpointPath(*restartJob, index), s.items...))
	}
}

func (s *solver) refuse(err error) {
	if err != nil {
		errors.As(err, &s.result.Class)
		s.result.Refusal = err.Error()
	}
}

func (r *restartRank) saveUntilKilled(index int, s *solver) {
	kill := r.plan.kill
	if r.world.Rank() != kill.rank || s.step != kill.step || index != kill.solver {
		r.save(index, s)
		return
	}
	harness.Must(os.WriteFile(filepath.Join(*asRank, struckFile), nil, 0o666))
	time.AfterFunc(kill.delay, func() { _ = unix.Kill(os.Getpid(), unix.SIGKILL) })
	if kill.delay > 0 {
		r.save(index, s)
	}
	time.Sleep(time.Hour) // However late the timer is, no further Save can succeed.
}

func (r *restartRank) writeResults(solvers []*solver) {
	var results []solverResult
	for _, s := range solvers {
		for _, state := range s.states {
			s.result.Bits = append(s.result.Bits, state.bits())
		}
		results = append(results, s.result)
	}
	if r.world.Rank() == 0 {
		harness.Must(os.WriteFile(filepath.Join(*asRank, *restartJob), harness.Get(json.Marshal(results)), 0o666))
	}
}

// TestRestarts demands that each solver ends with an undisturbed run's bits, or with the refusal that its plan predicts.
//
// Marks: long, vendor.
func TestRestarts(t *testing.T) {
	t.Parallel()
	counts := &tally{count: map[string]int{}}
	t.Cleanup(func() { t.Log(counts.count) })
	for seed := *firstSeed; seed < *firstSeed+*programs; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			p, dir := newRestartPlan(seed), t.TempDir()
			defer func() {
				if t.Failed() {
					t.Logf("%v\nreplay: make campaign MPI=%s SEED=%d PROGRAMS=1 TESTFLAGS='-run Restarts'", p, *library, seed)
				}
			}()
			undisturbed := p.runJob(t, dir, firstJob, p.ranks)
			onOthers, onSame := p.runJob(t, dir, otherRanksJob, p.otherRanks), p.runJob(t, dir, sameRanksJob, p.ranks)
			for i := range p.solvers {
				counts.add(p.checkSolver(t, i, p.otherRanks, undisturbed[i], onOthers[i]))
				counts.add(p.checkSolver(t, i, p.ranks, undisturbed[i], onSame[i]))
			}
		})
	}
}

func (p *restartPlan) runJob(t *testing.T, dir, job string, ranks int) (results []solverResult) {
	cmd := mpitest.Command(t, ranks, harness.Get(os.Executable()), "-rank-in", dir, "-restart-job", job, "-seed", fmt.Sprint(p.seed))
	output, err := cmd.CombinedOutput()
	if job == firstJob {
		require.Error(t, err, "the first job is killed:\n%s", output)
		require.FileExists(t, filepath.Join(dir, struckFile), "the first job comes to its kill:\n%s", output)
	} else {
		require.NoError(t, err, "the job on %d ranks:\n%s", ranks, output)
		assert.NotContains(t, string(output), "mpiguard:", "a job that resumes gets no report")
	}
	data, err := os.ReadFile(filepath.Join(dir, job))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &results))
	return results
}

// checkSolver names the outcome.
func (p *restartPlan) checkSolver(t *testing.T, index, ranks int, undisturbed, got solverResult) string {
	s := p.solvers[index]
	refusals, broken := p.refusals(s, ranks), ""
	switch {
	case got.Resumed >= 0 && !slices.Contains(p.savedSteps(index), got.Resumed), got.Resumed < 0 && got.Refusal == "":
		broken = fmt.Sprintf("it has resumed at step %d, not at one of %v", got.Resumed, p.savedSteps(index))
	case got.Refusal != "" && slices.Contains(refusals, got.Class):
		return "refused: " + got.Class.Error()
	case got.Refusal != "":
		broken = fmt.Sprintf("the plan predicts the refusals %q, not %s", refusals, got.Refusal)
	case refusals != nil:
		broken = fmt.Sprintf("it was not refused with one of %q", refusals)
	case slices.Equal(undisturbed.Bits, got.Bits):
		return "same bits"
	default:
		broken = fmt.Sprintf("its items end with the bits %x, not %x", got.Bits, undisturbed.Bits)
	}
	t.Errorf("solver %d on %d ranks: %s\n%v", index, ranks, broken, s)
	return "broken promises"
}
