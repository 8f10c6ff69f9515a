package campaign

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first program")
	programs  = flag.Uint64("programs", 4, "the number of programs, each of which gives four jobs, and of restarts, which give three")
	library   = flag.String("library", "default", "the library, for the command that replays a seed")

	asRank     = flag.String("rank-in", "", "be a rank of the program, with its files in this folder")
	whichFault = flag.Int("fault", 0, "the failure of that program, or 0 for none")
	restartJob = flag.String("restart-job", "", "be a rank of this job of the seed's restart, in place of its program")
)

// The lines by which a rank says how far it has come. Only mpiguard run makes a second attempt.
const (
	finished      = "campaign: finished the first attempt"
	startedAgain  = "campaign: started the second attempt"
	finishedAgain = "campaign: finished the second attempt"
)

func hasULFM() bool { return mpi.Library().Vendor == "Open MPI" && mpi.Library().Version >= "5" }

func TestMain(m *testing.M) {
	flag.Parse()
	if *asRank == "" {
		runTests(m)
		return
	}
	if *restartJob != "" {
		mpi.Run(newRestartPlan(*firstSeed).runAsRank)
		return
	}
	p := newPlan(*firstSeed, hasULFM())
	f, lastLine := newFault(p, *firstSeed, *whichFault), finished
	if strings.HasSuffix(os.Getenv("MPIGUARD_RUN"), ".2") {
		fmt.Println(startedAgain)
		f, lastLine = nil, finishedAgain
	}
	if f != nil {
		f.rank, _ = strconv.Atoi(os.Getenv("OMPI_COMM_WORLD_RANK") + os.Getenv("PMI_RANK"))
	}
	_ = f.strike(beforeInit, nil)
	mpi.OnFinalize(func() error { return f.strike(inAHook, mpi.World()) })
	p.start(func(ctx context.Context, c *comm.Comm) error {
		t := turn{ctx: ctx, c: c, fault: f, path: fmt.Sprint(*asRank, "/on", c.Size())}
		return inOrder(func() error { return t.perform(p.steps) }, func() error { return f.strike(atTheEnd, c) })
	})
	_ = f.strike(afterFinalize, nil)
	saveCalls(*asRank)
	fmt.Println(lastLine)
}

// runTests keeps the builds until the end, since each is made only once, however often -count repeats the campaign.
func runTests(m *testing.M) {
	folder, err := os.MkdirTemp("", "campaign")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	builds = folder
	m.Run()
}

func (p *plan) start(steps func(context.Context, *comm.Comm) error) {
	main := steps
	if p.recovers {
		main = func(ctx context.Context, world *comm.Comm) error { return ulfm.Run(ctx, world, steps) }
	}
	if p.listens {
		program := main
		main = func(ctx context.Context, world *comm.Comm) error { return p.besideListener(ctx, world, program) }
	}
	if p.usesRun {
		mpi.Run(main)
		return
	}
	check := func(err error) {
		if err != nil {
			mpi.Abort(1, err)
		}
	}
	check(mpi.Init())
	defer func() { check(mpi.Finalize()) }()
	check(main(context.Background(), mpi.World()))
}

// tally counts how often each outcome has come.
type tally struct {
	sync.Mutex
	count map[string]int
}

func (t *tally) add(outcome string) {
	t.Lock()
	defer t.Unlock()
	t.count[outcome]++
}

// outcomes counts the jobs by how they ended.
var outcomes = tally{count: map[string]int{}}

// Marks: long, vendor.
func TestCampaign(t *testing.T) {
	t.Cleanup(func() { t.Log(outcomes.count) })
	for seed := *firstSeed; seed < *firstSeed+*programs; seed++ {
		for job, check := range []string{"off", []string{"on", "strict"}[seed%2], "off", "on"} {
			t.Run(fmt.Sprint(seed, ".", job), func(t *testing.T) {
				t.Parallel()
				runJob(t, seed, max(job-1, 0), check)
			})
		}
	}
}

func runJob(t *testing.T, seed uint64, which int, check string) {
	p, s, dir := newPlan(seed, hasULFM()), newSurroundings(seed), harness.ReportFolder(t)
	f := newFault(p, seed, which)
	require.NoError(t, os.WriteFile(dir+"/empty", nil, 0o666))
	cmd := s.command(t, p, "-rank-in", dir, "-seed", fmt.Sprint(seed), "-fault", fmt.Sprint(which))
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "MPIGUARD_CHECK="+check)
	if f != nil {
		cmd.Env = append(cmd.Env, "MPIGUARD_HANG_TIMEOUT=10s")
	}
	// Of a seed's two correct jobs one is recorded, so both paths through a call are tried with each kind of check.
	counted := f == nil && (check == "off") == (seed/2%2 == 0)
	if counted {
		cmd.Env = append(cmd.Env, "MPIGUARD_REPORT_DIR="+dir+"/records")
	}
	j := job{plan: p, surroundings: s, fault: f}
	j.status, j.text = s.run(t, cmd)

	outcome := j.judge(t)
	if counted && !t.Failed() {
		t.Run("counts", func(t *testing.T) { checkCounts(t, p, dir) })
	}
	if t.Failed() {
		outcome = "broken promises"
		text := regexp.MustCompile(`(?m)^(goroutine \d+ .*\n|.*\n\t/.*\n|\n)+`).ReplaceAllString(j.text, "") // Go's stacks hide the rest.
		t.Logf("%v\n%v\n%v, check=%s, status %d\nreplay: make campaign MPI=%s SEED=%d PROGRAMS=1\n%s",
			p, s, f, check, j.status, *library, seed, text[:min(len(text), 5000)])
	}
	outcomes.add(outcome)
}
