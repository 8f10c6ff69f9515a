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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first program")
	programs  = flag.Uint64("programs", 4, "the number of programs, each of which gives four jobs")
	library   = flag.String("library", "default", "the library, for the command that replays a seed")

	asRank     = flag.String("rank-in", "", "be a rank of the program, with its files in this folder")
	whichFault = flag.Int("fault", 0, "the failure of that program, or 0 for none")
)

const finished = "campaign: finished"

func hasULFM() bool { return mpi.Library().Vendor == "Open MPI" && mpi.Library().Version >= "5" }

func TestMain(m *testing.M) {
	if flag.Parse(); *asRank == "" {
		m.Run()
		return
	}
	p := newPlan(*firstSeed, hasULFM())
	f := newFault(p, *firstSeed, *whichFault)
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
	fmt.Println(finished)
}

func (p *plan) start(steps func(context.Context, *comm.Comm) error) {
	main := steps
	if p.recovers {
		main = func(ctx context.Context, world *comm.Comm) error { return ulfm.Run(ctx, world, steps) }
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

// outcomes counts the jobs by how they ended.
var outcomes = struct {
	sync.Mutex
	count map[string]int
}{count: map[string]int{}}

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
	p, dir := newPlan(seed, hasULFM()), t.TempDir()
	f := newFault(p, seed, which)
	require.NoError(t, os.WriteFile(dir+"/empty", nil, 0o666))
	binary, err := os.Executable()
	require.NoError(t, err)
	args := []string{binary, "-rank-in", dir, "-seed", fmt.Sprint(seed), "-fault", fmt.Sprint(which)}
	if p.tolerant {
		args = append([]string{"--with-ft", "ulfm"}, args...)
	}
	cmd := mpitest.Command(t, p.ranks, args...)
	if cmd.Env = append(cmd.Env, "MPIGUARD_CHECK="+check); f != nil {
		cmd.Env = append(cmd.Env, "MPIGUARD_HANG_TIMEOUT=10s")
	}
	output, _ := cmd.CombinedOutput()
	text, status := strings.ReplaceAll(string(output), "\x00", ""), cmd.ProcessState.ExitCode()

	outcome := judge(t, p, f, status, text)
	if t.Failed() {
		outcome = "broken promises"
		text = regexp.MustCompile(`(?m)^(goroutine \d+ .*\n|.*\n\t/.*\n|\n)+`).ReplaceAllString(text, "") // Go's stacks hide the rest.
		t.Logf("%v\n%v, check=%s, status %d\nreplay: make campaign MPI=%s SEED=%d PROGRAMS=1\n%s", p, f, check, status, *library, seed, text[:min(len(text), 5000)])
	}
	outcomes.Lock()
	defer outcomes.Unlock()
	outcomes.count[outcome]++
}

func judge(t *testing.T, p *plan, f *fault, status int, text string) (outcome string) {
	says := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	switch {
	case f == nil, status == 0 && !says(struck):
		assert.Zero(t, status, "the status of a correct job")
		assert.Equal(t, p.ranks, strings.Count(text, finished), "the ranks that finished")
		assert.False(t, says(`(?m)^mpiguard:`), "a correct job gets no report")
		return "correct"
	case status == 0 && f.fail == nil:
		assert.True(t, f.name != "skipped step" && says("warning: leak"), "only a skipped Free or Wait may end in a warning")
		return "leaks listed"
	case status == 0:
		assert.True(t, p.tolerant && p.recovers && f.kills, "status 0 takes a recovery")
		assert.GreaterOrEqual(t, strings.Count(text, finished), max(p.ranks-len(f.victims), 1), "the ranks that finished")
		return "recovered"
	}
	// Outside MPI a silent end is the launcher's to tell of.
	assert.True(t, says(f.says) || f.outsideMPI() && f.says != cause, "the output should match %q", f.says)
	assert.False(t, f.fail != nil && says(errWrongData.Error()), "a failure must not turn into wrong data")
	launcherKilled := p.tolerant && status == -1 // It had deadlocked.
	if f.status != 0 && !launcherKilled && p.usesRun && !f.outsideMPI() && (!p.tolerant || !p.recovers || !f.kills) {
		assert.Equal(t, f.status, status, "the status")
	}
	return "ended with the cause"
}
