package recorder

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const solverSteps = 60

// solver is a rank of a job in which some ranks are 20% slow from some step on. Its work is a sleep.
type solver struct {
	ctx      context.Context
	world    *comm.Comm
	unit     time.Duration
	slowFrom int
}

func (s solver) work(step int) {
	if step >= s.slowFrom {
		time.Sleep(s.unit * 12 / 10)
	} else {
		time.Sleep(s.unit)
	}
}

func (s solver) each(communicate func()) {
	for step := range solverSteps {
		s.work(step)
		communicate()
	}
}

func (s solver) allreduce() { harness.Must(comm.Allreduce(s.world, []int{0}, []int{0}, comm.Sum)) }

var solvers = map[string]func(solver){
	"grid": func(s solver) {
		g := harness.Get(grid.New(s.world, []int{8, 8}, nil))
		field := harness.Get(grid.NewField[float64](g, grid.Stencil{Width: 1}))
		s.each(func() { harness.Must(field.Exchange(s.ctx)) }) // at: halo
		harness.Must(g.Free())
	},
	"chain": func(s solver) {
		s.each(func() {
			var requests []*comm.Request
			for _, peer := range []int{s.world.Rank() - 1, s.world.Rank() + 1} {
				if peer >= 0 && peer < s.world.Size() {
					requests = append(requests, harness.Get(comm.Irecv(s.world, []int{0}, peer, 0)), harness.Get(comm.Isend(s.world, []int{0}, peer, 0)))
				}
			}
			harness.Must(comm.WaitAll(s.ctx, requests...))
		})
	},
	"collective": func(s solver) { s.each(s.allreduce) },
	"ring in C": func(s solver) {
		previous, next := harness.Neighbours(s.world)
		ring := foreign.Ring{Comm: foreign.Comm(harness.Get(s.world.Fortran())), To: next, From: previous}
		s.each(func() { harness.Get(harness.Get(ring.Post([]int{0}))()) })
	},
	"pipeline": func(s solver) {
		for step := range solverSteps {
			if s.world.Rank() > 0 {
				harness.Get(comm.Recv(s.world, []int{0}, s.world.Rank()-1, 0))
			}
			s.work(step)
			if s.world.Rank()+1 < s.world.Size() {
				harness.Must(comm.Send(s.world, []int{0}, s.world.Rank()+1, 0))
			}
		}
	},
	// Each rank's listener gets a message in every step.
	"listeners": func(s solver) {
		_, next := harness.Neighbours(s.world)
		heard := make(chan struct{})
		go func() {
			for range solverSteps {
				harness.Must(harness.Third(comm.RecvValue[int](s.ctx, s.world, comm.AnySource, 0)))
			}
			close(heard)
		}()
		s.each(func() { harness.Must(comm.SendValue(s.world, 1, next, 0)); s.allreduce() })
		<-heard
	},
	"noise": func(s solver) {
		random := rand.New(rand.NewPCG(1, uint64(s.world.Rank())))
		for range solverSteps {
			time.Sleep(time.Duration(float64(s.unit) * (0.7 + 0.6*random.Float64())))
			s.allreduce()
		}
	},
	"rank 0 waits": func(s solver) {
		if s.world.Rank() == 0 {
			s.unit = 0
		}
		s.each(s.allreduce)
	},
	"Map": func(s solver) {
		harness.Get(tasks.Map(s.ctx, s.world, append(slices.Repeat([]int{1, 2}, solverSteps/2), solverSteps/2), func(_ context.Context, units int) (int, error) {
			time.Sleep(time.Duration(units) * s.unit)
			return 0, nil
		}))
	},
	"dealer": func(s solver) {
		more := []bool{true}
		for s.world.Rank() > 0 && more[0] {
			s.work(0)
			harness.Get(comm.Sendrecv(s.world, []bool{true}, 0, 0, more, 0, 0))
		}
		for left, workers := solverSteps*(s.world.Size()-1), s.world.Size()-1; s.world.Rank() == 0 && workers > 0; left-- {
			asker := harness.Get(comm.Recv(s.world, more, comm.AnySource, 0)).Source
			harness.Must(comm.Send(s.world, []bool{left > 0}, asker, 0))
			if left <= 0 {
				workers--
			}
		}
	},
}

// Its arguments are the solver, the milliseconds of a step, the step from which ranks are slow, and those ranks.
var solves = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	s := solver{ctx, world, time.Duration(harness.Get(strconv.Atoi(harness.Arg(1)))) * time.Millisecond, solverSteps}
	if slices.Contains([]rune(harness.Arg(3)), rune('0'+world.Rank())) {
		s.slowFrom = harness.Get(strconv.Atoi(harness.Arg(2)))
	}
	harness.Must(world.Barrier())
	solvers[harness.Arg(0)](s)
	return nil
})

// untilClear runs a job with ever longer steps until it is judged rightly. On a crowded machine, a short sleep is as long as the scheduler makes it.
func untilClear(t *testing.T, run func(milliseconds, dir string) (clear bool)) {
	for _, milliseconds := range []string{"20", "80", "320"} {
		dir := t.TempDir()
		if run(milliseconds, dir) {
			return
		}
		t.Logf("with steps of %s ms:\n%s%s", milliseconds, harness.Tool(t, "profile", dir).Text, harness.Tool(t, "report", dir).Text)
	}
	t.Error("the job was never judged rightly")
}

// Marks: long, logic.
func TestStragglers(t *testing.T) {
	for _, c := range []struct {
		solver      string
		ranks, from int
		// slow is the rank that is, and innocent says that it holds nobody up.
		slow     string
		innocent bool
	}{
		{solver: "grid", ranks: 4, slow: "3"}, {solver: "chain", ranks: 6, slow: "4"}, {solver: "collective", ranks: 3, slow: "0", from: solverSteps / 2},
		{solver: "ring in C", ranks: 3, slow: "2"}, {solver: "pipeline", ranks: 4, slow: "2"}, {solver: "listeners", ranks: 3, slow: "1"},
		{solver: "noise", ranks: 3}, {solver: "rank 0 waits", ranks: 3}, {solver: "Map", ranks: 3}, {solver: "dealer", ranks: 3, slow: "2", innocent: true},
	} {
		t.Run(c.solver, func(t *testing.T) {
			t.Parallel()
			untilClear(t, func(milliseconds, dir string) bool {
				harness.Launch(t, c.ranks, solves.With(c.solver, milliseconds, fmt.Sprint(c.from), c.slow), "MPIGUARD_REPORT_DIR="+dir).Succeeds()
				p := harness.ProfileOf(t, dir)
				p.AddsUp(t)
				assert.False(t, slices.ContainsFunc(p.Lines, func(l harness.ProfileLine) bool { return l.File == "" }), "every call has its Go line")
				if c.slow == "" || c.innocent {
					return p.Blamed() == ""
				}
				if p.Blamed() != c.slow {
					return false
				}
				assert.False(t, p.Stragglers[0].WholeHost)
				began := p.Stragglers[0].From/p.Ranks[0].Seconds - float64(c.from)/solverSteps
				text := harness.Tool(t, "report", dir).Says(`Rank ` + c.slow + ` \(.*\) held the others up from `).Text
				if c.solver == "grid" {
					harness.Result{T: t, Status: 0, Text: text}.Says(`It worked \d+% longer than they did, .* mostly before Exchange .*` + harness.Place("halo"))
				}
				// The last calls tell the same, through the chain of waits.
				chained := c.solver != "grid" && c.solver != "chain" || matches(`waited most for rank `+c.slow, text)
				return chained && began > -0.2 && began < 0.2
			})
		})
	}
}
