package tests

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// These must open in every release. Each holds the squares of trials(4).
const (
	journalOne = "../testdata/version1.journal"
	journalTwo = "../testdata/version2.journal"
)

const journalHeaderBytes = 52

type trial struct {
	N       int
	Weights map[string]float64
	When    *time.Time
}

func trials(n int) []trial {
	return harness.Sequence(n, func(i int) trial {
		return trial{i, map[string]float64{"a": 1, "b": 2, "c": 3}, new(time.Unix(9, 0).UTC())}
	})
}

func squareTrial(_ context.Context, in trial) (int, error) { return in.N * in.N, nil }
func negateTrial(_ context.Context, in trial) (int, error) { return -in.N, nil }

// journalAt runs Maps with one journal on one rank.
type journalAt struct {
	t    *testing.T
	path string
}

func newJournal(t *testing.T, content []byte) journalAt {
	j := journalAt{t, t.TempDir() + "/journal"}
	harness.Must(os.WriteFile(j.path, content, 0o666))
	return j
}

// doneAnew checks that Map gives what fn does, and returns how often it has called fn.
func doneAnew[In, Out any](j journalAt, key string, inputs []In, fn func(In) Out) int {
	j.t.Helper()
	var calls atomic.Int64
	results, err := tasks.Map(context.Background(), mpi.Self(), inputs, func(_ context.Context, in In) (Out, error) {
		calls.Add(1)
		return fn(in), nil
	}, tasks.WithJournal(j.path), tasks.WithKey(key))
	require.NoError(j.t, err)
	for i, r := range results {
		require.NoError(j.t, r.Err)
		require.Equal(j.t, fn(inputs[i]), r.Value)
	}
	return int(calls.Load())
}

func (j journalAt) squaresAnew(inputs []trial) int {
	j.t.Helper()
	return doneAnew(j, "square", inputs, func(in trial) int { return in.N * in.N })
}

func TestJournalAmongRanks(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		journal := harness.SharedDir(t, world) + "/journal"
		// The second round runs on rank 0 alone, so a result from rank 1 has come from the journal.
		for _, c := range []*comm.Comm{world, mpi.Self()}[:2-world.Rank()] {
			squared := harness.Get(tasks.Map(context.Background(), c, trials(4), squareTrial, tasks.WithJournal(journal)))
			negated := harness.Get(tasks.Map(context.Background(), c, trials(4), negateTrial, tasks.WithJournal(journal)))
			if world.Rank() == 0 {
				assert.Equal(t, []int{0, 1, 4, 9, 0, -1, -2, -3}, valuesOf(t, slices.Concat(squared, negated)))
				assert.Equal(t, []int{1, 1}, []int{squared[3].Rank, negated[3].Rank})
			}
		}
		old := harness.Get(os.ReadFile(journalOne))
		for _, content := range [][]byte{[]byte("my thesis"), slices.Concat(old[:8], []byte{3}, old[9:])} {
			if world.Rank() == 0 {
				harness.Must(os.WriteFile(journal, content, 0o666))
			}
			assert.ErrorIs(t, harness.Second(tasks.Map(context.Background(), world, trials(4), squareTrial, tasks.WithJournal(journal))), errhandler.ErrBadFile)
			if world.Rank() == 0 {
				assert.Equal(t, content, harness.Get(os.ReadFile(journal)), "what is refused is left as it was")
			}
		}
	})
}

// All these share one job, since each needs only one rank.
func TestJournal(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, _ *comm.Comm) {
		checkJournalIdentity(t)
		checkJournalOfClosures(t)
		checkTornJournal(t)
		checkOldJournal(t)
	})
}

func checkJournalIdentity(t *testing.T) {
	j, double := newJournal(t, nil), func(n int) int { return 2 * n }
	assert.Equal(t, 3, doneAnew(j, "a", []int{1, 2, 2}, double))
	assert.Equal(t, 0, doneAnew(j, "a", []int{2, 1, 2}, double), "in another order")
	assert.Equal(t, 2, doneAnew(j, "a", []int{2, 5, 2, 2}, double), "with a new input, and one more of an old one")
	assert.Equal(t, 2, doneAnew(j, "b", []int{1, 2}, func(n int) int { return -n }), "under another key")
	assert.Equal(t, 1, doneAnew(j, "a", []int{1}, func(int) int64 { return 7 }), "with another type of result")
	assert.Equal(t, 1, doneAnew(j, "a", []uint{1}, func(uint) int { return 7 }), "with another type of input")
	assert.Equal(t, 0, doneAnew(j, "a", []int{1, 5}, double), "the others have left these alone")

	type ring struct {
		hidden int
		Next   *ring
	}
	for _, c := range []struct{ hidden, anew int }{{1, 1}, {2, 1}, {1, 0}} {
		in := &ring{hidden: c.hidden}
		in.Next = in
		assert.Equal(t, c.anew, doneAnew(j, "a", []*ring{in}, func(r *ring) int { return r.Next.hidden }))
	}

	// These types have one name, as in three builds of a program.
	{
		type energy struct{ Kinetic int }
		assert.Equal(t, 1, doneAnew(j, "a", harness.UpTo(1), func(int) energy { return energy{1} }))
	}
	{
		type energy struct{ Total int }
		assert.Equal(t, 1, doneAnew(j, "a", harness.UpTo(1), func(int) energy { return energy{2} }), "with a renamed field")
	}
	{
		type energy struct{ Kinetic, Total int }
		assert.Equal(t, 1, doneAnew(j, "a", harness.UpTo(1), func(int) energy { return energy{1, 2} }), "with a new field")
	}
	{
		type reading struct{ time.Time }
		assert.Equal(t, 1, doneAnew(j, "a", harness.UpTo(1), func(int) reading { return reading{} }))
	}
	{
		type reading struct {
			time.Time
			Level int
		}
		assert.Equal(t, 1, doneAnew(j, "a", harness.UpTo(1), func(int) reading { return reading{Level: 2} }), "with a new field beside an inherited encoding")
	}
}

type scaler struct{ factor int }

func (s *scaler) scale(_ context.Context, n int) (int, error) { return s.factor * n, nil }

func checkJournalOfClosures(t *testing.T) {
	journal := tasks.WithJournal(newJournal(t, nil).path)
	for _, factor := range []int{2, 3, 2} {
		closure := func(_ context.Context, n int) (int, error) { return factor * n, nil }
		for _, fn := range []func(context.Context, int) (int, error){closure, (&scaler{factor}).scale} {
			assert.Equal(t, []int{0, factor, 2 * factor}, valuesOf(t, harness.Get(tasks.Map(context.Background(), mpi.Self(), harness.UpTo(3), fn, journal))))
		}
	}
	calls := 0
	counted := func(_ context.Context, n int) (int, error) { calls++; return n, nil }
	harness.Get(tasks.Map(context.Background(), mpi.Self(), harness.UpTo(3), counted, journal))
	harness.Get(tasks.Map(context.Background(), mpi.Self(), harness.UpTo(4), counted, journal))
	assert.Equal(t, 4, calls, "one closure has its own results")
}

func checkTornJournal(t *testing.T) {
	good, j := harness.Get(os.ReadFile(journalTwo)), newJournal(t, nil)
	var counts []int
	for length := range len(good) + 1 {
		if length > journalHeaderBytes && length%7 != len(good)%7 {
			continue // Each Map waits for the disk.
		}
		harness.Must(os.WriteFile(j.path, good[:length], 0o666))
		counts = append(counts, j.squaresAnew(trials(4)))
		require.Zero(t, j.squaresAnew(trials(4)), "after %d bytes", length)
	}
	assert.Equal(t, []int{4, 3, 2, 1, 0}, slices.Compact(counts))
	for _, at := range []int{len(good) - 1, len(good) - 50} {
		damaged := slices.Concat(good, good[journalHeaderBytes:journalHeaderBytes+10])
		damaged[at]++
		assert.Equal(t, 1, newJournal(t, damaged).squaresAnew(trials(4)))
	}
}

func checkOldJournal(t *testing.T) {
	old, negate := harness.Get(os.ReadFile(journalOne)), func(in trial) int { return -in.N }
	j, others := newJournal(t, old), trials(4)
	others[3].When = new(time.Unix(10, 0).UTC())
	assert.Equal(t, 4, doneAnew(j, "negate", others, negate), "other inputs")
	assert.Equal(t, 4, doneAnew(j, "text", trials(4), func(in trial) string { return fmt.Sprint(in.N) }), "another type")
	assert.Equal(t, 1, j.squaresAnew(trials(5)), "the first Map that fits has the entries, also with an added input")
	assert.Equal(t, 4, doneAnew(j, "other", trials(4), negate), "a second one has not")
	assert.Zero(t, j.squaresAnew(trials(4)[2:]), "they are carried forward")

	// A death may come at any moment of that.
	j = newJournal(t, old)
	require.Zero(t, j.squaresAnew(trials(4)))
	carried := harness.Get(os.ReadFile(j.path))
	for length := len(old); length < len(carried); length += 23 {
		harness.Must(os.WriteFile(j.path, carried[:length], 0o666))
		require.Zero(t, j.squaresAnew(trials(4)), "after %d bytes", length)
	}
	assert.Equal(t, 1, newJournal(t, old[:len(old)-1]).squaresAnew(trials(4)), "a torn end")

	// Version 1 knew inputs by their exported fields, and its tasks saw no others.
	type weighted struct {
		N       int
		Weights map[string]float64
		When    *time.Time
		extra   int
	}
	inputs := harness.Sequence(4, func(i int) weighted { return weighted{i, trials(1)[0].Weights, trials(1)[0].When, i % 2} })
	assert.Equal(t, 2, doneAnew(newJournal(t, old), "a", inputs, func(in weighted) int { return in.N*in.N + in.extra }))

	type ring struct{ Left, Right *ring }
	cycle := &ring{}
	cycle.Left, cycle.Right = cycle, cycle
	assert.Equal(t, 4, doneAnew(newJournal(t, old), "a", slices.Repeat([]*ring{cycle}, 4), func(*ring) int { return 7 }))
}

// scalesByItsArgument takes a journal, a factor and a number of inputs.
var scalesByItsArgument = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	s, count := &scaler{}, 0
	harness.Get(fmt.Sscan(harness.Arg(1), &s.factor, &count))
	results, err := tasks.Map(ctx, world, harness.UpTo(count), s.scale, tasks.WithJournal(harness.Arg(0)))
	fmt.Printf("the last is %d.\n", results[count-1].Value)
	return err
})

func TestJournalUnderOtherArguments(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/journal"
	harness.Launch(t, 1, scalesByItsArgument.With(path, "2 3")).Succeeds().Says(`the last is 4\.`).Times(0, "tasks:")
	harness.Launch(t, 1, scalesByItsArgument.With(path, "2 3")).Succeeds().Times(1, `tasks: 3 of 3 results are reused from "[^"]*"\n`)
	harness.Launch(t, 1, scalesByItsArgument.With(path, "2 4")).Succeeds().Says(`the last is 6\.`).Times(1, "tasks: 3 of 4 results are reused.*3 come from other arguments")
}

// inAnotherBuild returns p in a copy of its binary that has another build ID.
func inAnotherBuild(t *testing.T, p harness.Program) harness.Program {
	file, image, path := harness.Get(elf.Open(p[0])), harness.Get(os.ReadFile(p[0])), t.TempDir()+"/rebuilt"
	note := file.Section(".note.go.buildid")
	image[note.Offset+note.Size/2]++
	syscall.ForkLock.Lock() // A child that inherits the descriptor would make the file too busy to run.
	defer syscall.ForkLock.Unlock()
	harness.Must(errors.Join(file.Close(), os.WriteFile(path, image, 0o777)))
	return harness.Program{path}.With(p[1:]...)
}

func sizeTimes[T any](_ context.Context, n int) (int, error) {
	return n * int(reflect.TypeFor[T]().Size()), nil
}

// mapsEachInTurn takes a journal and the names of functions.
var mapsEachInTurn = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	functions := map[string]func(context.Context, int) (int, error){
		"lift": func(_ context.Context, n int) (int, error) { return 100 * n, nil },
		"drag": func(_ context.Context, n int) (int, error) { return -n, nil },
		"byte": sizeTimes[byte], "rune": sizeTimes[rune], "named": harness.Square,
	}
	for _, name := range os.Args[4:] {
		fmt.Println(name, "gives", harness.Get(tasks.Map(ctx, world, harness.UpTo(3), functions[name], tasks.WithJournal(harness.Arg(0))))[2].Value)
	}
	return nil
})

func TestJournalInAnotherBuild(t *testing.T) {
	t.Parallel()
	first := mapsEachInTurn.With(t.TempDir() + "/journal")
	second := inAnotherBuild(t, first)
	harness.Launch(t, 1, first.With("lift", "named", "byte")).Succeeds()
	harness.Launch(t, 1, first.With("rune", "byte")).Succeeds().Says("rune gives 8", "byte gives 2").Times(1, "3 of 3 results are reused")
	harness.Launch(t, 1, second.With("lift", "named", "drag", "byte")).Succeeds().Says("drag gives -2").Times(1, "3 of 3 results are reused").
		Times(2, "0 of 3 results .* 3 of another build may be another function literal's")
}
