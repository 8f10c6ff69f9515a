package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

func extraBcast(c *comm.Comm) error {
	if c.Rank() != 0 {
		return nil
	}
	return comm.Bcast(c, []int{1}, 0)
}

var mistakes = map[string]func(*comm.Comm) error{"short": harness.ShortGatherv, "extra": extraBcast}

// savesAfterMistake saves step 1, makes a mistake on "mesh", and ignores that step 2 is refused.
var savesAfterMistake = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	mesh, saver, step := harness.NamedDup(world, "mesh"), world, 1
	save := func() error { return checkpoint.Save(saver, harness.Arg(1), checkpoint.Value("step", &step)) }
	harness.Must(save())
	if world.Rank() == 0 {
		harness.Must(os.WriteFile(harness.Arg(1)+".first", harness.Get(os.ReadFile(harness.Arg(1))), 0o666))
	}
	harness.Must(world.Barrier())
	switch harness.Arg(0) {
	case "own":
		saver = mesh
		harness.Must(harness.ShortGatherv(mesh))
	case "extra":
		saver = mesh
		harness.Must(extraBcast(mesh))
	case "extra beside":
		harness.Must(extraBcast(mesh))
	case "extra request":
		if world.Rank() == 0 {
			harness.Must(comm.WaitAll(ctx, harness.Get(comm.Ibcast(mesh, []int{1}, 0))))
		}
	case "extra round":
		request := harness.Get(comm.BcastInit(mesh, []int{1}, 0))
		for range 2 - min(world.Rank(), 1) {
			harness.Must(request.Start())
			harness.Get(request.Wait(ctx))
		}
	case "part":
		// The first rank takes no part, and the others are in reverse order.
		saver = harness.Get(world.Split(min(world.Rank(), 1), -world.Rank()))
		if world.Rank() == 0 {
			return nil
		}
		harness.Must(harness.ShortGatherv(harness.NamedDup(saver, "mesh")))
	case "busy":
		harness.Must(harness.ShortGatherv(mesh))
		for range 5 * world.Rank() {
			harness.Get(mesh.Ibarrier())
		}
	case "freed on one":
		harness.Must(harness.ShortGatherv(mesh))
		if world.Rank() == 1 {
			harness.Must(mesh.Free())
		}
	case "freed in an attempt":
		_ = ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			inner := harness.NamedDup(c, "mesh")
			harness.Must(errors.Join(extraBcast(inner), inner.Free()))
			saver, step = c, 2
			err := save()
			fmt.Println("refused:", errors.Is(err, errhandler.ErrNotSame))
			harness.Must(c.Barrier())
			return err
		})
		return nil
	}
	step = 2
	first, again := save(), save()
	fmt.Println("refused:", errors.Is(first, errhandler.ErrNotSame) && errors.Is(again, errhandler.ErrNotSame))
	return nil
})

// Marks: long, logic.
func TestSaveRefusesAfterADisagreement(t *testing.T) {
	for name, refusals := range map[string]int{
		"own": 3, "extra": 3, "extra beside": 3, "extra request": 3, "extra round": 3, "part": 2, "busy": 3, "freed on one": 3, "freed in an attempt": 3,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "state")
			harness.Launch(t, 3, savesAfterMistake.With(name, path)).Exits(1).Times(refusals, "refused: true").Times(1, `ranks disagree on "mesh"`)
			assert.Equal(t, harness.Get(os.ReadFile(path+".first")), harness.Get(os.ReadFile(path)))
		})
	}
}

// Marks: race.
func TestSaveBesideOtherCollectives(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		dir, step := harness.SharedDir(t, world), 0
		half := harness.Get(world.Split(world.Rank()%2, 0))
		save := func() {
			assert.NoError(t, checkpoint.Save(world, filepath.Join(dir, "all"), checkpoint.Value("step", &step)))
			assert.NoError(t, checkpoint.Save(half, filepath.Join(dir, fmt.Sprint(world.Rank()%2)), checkpoint.Value("step", &step)))
		}
		ones := slices.Repeat([]int{1}, world.Size())

		// The ranks are at different positions, and have freed different communicators.
		uneven, freed := harness.Get(world.Dup()), harness.Get(world.Dup())
		require.NoError(t, comm.Gatherv(freed, []int{1}, make([]int, 4), ones, 0))
		persistent := harness.Get(comm.BcastInit(uneven, []int{1}, 0))
		var requests []*comm.Request
		for i := range 60 {
			if i == 15*world.Rank() {
				save()
			}
			requests = append(requests, harness.Get(comm.Igatherv(uneven, []int{i}, make([]int, 4), ones, i%4)))
			if i == 20 {
				require.NoError(t, errors.Join(freed.Free(), persistent.Start()))
			}
		}
		require.NoError(t, comm.WaitAll(context.Background(), append(requests, persistent)...))
		require.NoError(t, persistent.Free())

		// A request that a Test has found complete makes nothing due.
		late := func() *comm.Request { return harness.Get(comm.Ibcast(uneven, []int{1}, 0)) }
		if world.Rank() == 0 {
			request := late()
			if _, done, _ := request.Test(); done {
				harness.Get(request.Wait(context.Background()))
			}
			save()
			harness.Get(request.Wait(context.Background()))
		} else {
			save()
			harness.Get(late().Wait(context.Background()))
		}

		// The root has left its Bcast before the Save, and the others make theirs beside it.
		var busy sync.WaitGroup
		busy.Go(func() {
			if world.Rank() > 0 {
				time.Sleep(100 * time.Millisecond)
				assert.NoError(t, comm.Bcast(uneven, []int{1}, 0))
			}
		})
		if world.Rank() == 0 {
			require.NoError(t, comm.Bcast(uneven, []int{1}, 0))
		}
		save()
		busy.Wait()

		busy.Go(func() {
			for range 10 {
				c := harness.Get(uneven.Dup())
				assert.NoError(t, errors.Join(comm.Alltoallv(c, ones, ones, make([]int, 4), ones), c.Barrier(), c.Free()))
			}
		})
		for range 3 {
			save()
		}
		busy.Wait()
		require.NoError(t, errors.Join(uneven.Free(), half.Free()))
	})
}

var disagreesSomewhere = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	mistake := mistakes[harness.Arg(1)]
	harness.Must(world.SetName("mesh"))
	switch harness.Arg(0) {
	case "in an attempt":
		return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error { return mistake(c) })
	case "freed in an attempt":
		return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			inner := harness.NamedDup(c, "mesh")
			return errors.Join(mistake(inner), inner.Free())
		})
	case "beside a shared one":
		shared := harness.NamedDup(world, "shared")
		harness.Get(shared.Fortran())
		harness.Must(errors.Join(comm.Gatherv(shared, []int{1}, make([]int, 3), []int{1, 1, 1}, 0), shared.Free()))
	case "before a death":
		harness.Must(mistake(world))
		return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			if c.Rank() == 2 {
				harness.Die()
			}
			return c.Barrier()
		})
	case "persistent":
		r := harness.Get(comm.BcastInit(world, []int{1}, 0))
		if world.Rank() == 0 {
			harness.Must(r.Start())
			harness.Get(r.Wait(ctx))
		}
		return r.Free()
	}
	return mistake(world)
})

// Marks: long, logic.
func TestNoDisagreementIsExcusedWithoutReason(t *testing.T) {
	for _, args := range [][]string{
		{"in an attempt", "short"}, {"freed in an attempt", "extra"}, {"beside a shared one", "short"}, {"persistent", ""},
		{"in an attempt", "extra", "ulfm"}, {"freed in an attempt", "short", "ulfm"}, {"plain", "short", "ulfm"}, {"before a death", "short", "ulfm"},
	} {
		t.Run(fmt.Sprint(args), func(t *testing.T) {
			p := disagreesSomewhere.With(args...)
			if len(args) == 3 {
				harness.NeedULFM(t)
				p = harness.Tolerant(p)
			}
			t.Parallel()
			harness.Launch(t, 3, p).Exits(1).Says(`ranks disagree on "mesh"`).Times(0, "cannot be compared")
		})
	}
}

var cannotBeCompared = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if harness.Arg(0) == "strict" {
		w, _, err := win.Allocate[int](world, 1)
		harness.Must(err)
		harness.Get(w.Fortran())
		harness.Get(w.Fortran())
		return w.Free()
	}
	for range 2 {
		c := harness.Get(comm.FromFortran(foreign.Dup(harness.Get(world.Fortran()), false)))
		switch {
		case world.Rank() == 1:
			harness.Must(comm.Bcast(c, []int32{0}, 0))
		case harness.Arg(0) == "types":
			harness.Must(comm.Bcast(c, []float32{0}, 0))
		default:
			foreign.Do("Bcast", harness.Get(c.Fortran()), 0, 1)
		}
		harness.Must(c.Free())
	}
	return nil
})

func TestAnExcusedComparisonWarnsOnce(t *testing.T) {
	for name, c := range map[string]struct{ check, warning string }{
		"types":  {"off", `on a communicator from FromFortran cannot be compared`},
		"strict": {"strict", `check=strict does not check the accesses to the window`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, cannotBeCompared.With(name), "MPIGUARD_CHECK="+c.check).Exits(0).Says(c.warning).Times(1, `(?m)^mpiguard:`)
		})
	}
	t.Run("none for two languages", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 2, cannotBeCompared.With("languages")).Succeeds()
	})
}

func TestOpenOfOneNameInDifferentFolders(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		shared, own := harness.SharedDir(t, world), t.TempDir()
		require.NoError(t, os.Chdir(own))
		harness.Write(t, "data", "mine")
		for _, mode := range []file.Mode{file.ReadOnly, file.WriteOnly | file.Create | file.Trunc} {
			assert.ErrorIs(t, harness.Second(file.Open(world, "data", mode)), errhandler.ErrNotSame)
		}
		assert.Equal(t, "mine", string(harness.Get(os.ReadFile("data"))))
		assert.ErrorIs(t, harness.Second(file.Open(world, "new", file.WriteOnly|file.Create)), errhandler.ErrNotSame)
		assert.NoFileExists(t, "new")

		require.NoError(t, os.Symlink(shared, "link"))
		require.NoError(t, harness.Get(file.Open(world, "link/data", file.WriteOnly|file.Create)).Close())
	})
}
