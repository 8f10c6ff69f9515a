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
	"github.com/mpiguard/mpiguard/win"
)

// shortGatherv succeeds on every library, although the last rank sends less than the first expects.
func shortGatherv(c *comm.Comm) error {
	counts := slices.Repeat([]int{1}, c.Size())
	counts[c.Size()-1] = 2
	return comm.Gatherv(c, []int{1}, make([]int, c.Size()+1), counts, 0)
}

func extraBcast(c *comm.Comm) error {
	if c.Rank() != 0 {
		return nil
	}
	return comm.Bcast(c, []int{1}, 0)
}

var mistakes = map[string]func(*comm.Comm) error{"short": shortGatherv, "extra": extraBcast}

func namedDup(c *comm.Comm, name string) *comm.Comm {
	dup := get(c.Dup())
	must(dup.SetName(name))
	return dup
}

// savesAfterMistake saves step 1, makes a mistake on "mesh", and ignores that step 2 is refused.
var savesAfterMistake = defineRun(func(ctx context.Context, world *comm.Comm) error {
	mesh, saver, step := namedDup(world, "mesh"), world, 1
	save := func() error { return checkpoint.Save(saver, arg(1), checkpoint.Value("step", &step)) }
	must(save())
	if world.Rank() == 0 {
		must(os.WriteFile(arg(1)+".first", get(os.ReadFile(arg(1))), 0o666))
	}
	must(world.Barrier())
	switch arg(0) {
	case "own":
		saver = mesh
		must(shortGatherv(mesh))
	case "extra":
		saver = mesh
		must(extraBcast(mesh))
	case "extra beside":
		must(extraBcast(mesh))
	case "extra request":
		if world.Rank() == 0 {
			must(comm.WaitAll(ctx, get(comm.Ibcast(mesh, []int{1}, 0))))
		}
	case "extra round":
		request := get(comm.BcastInit(mesh, []int{1}, 0))
		for range 2 - min(world.Rank(), 1) {
			must(request.Start())
			get(request.Wait(ctx))
		}
	case "part":
		// The first rank takes no part, and the others are in reverse order.
		saver = get(world.Split(min(world.Rank(), 1), -world.Rank()))
		if world.Rank() == 0 {
			return nil
		}
		must(shortGatherv(namedDup(saver, "mesh")))
	case "busy":
		must(shortGatherv(mesh))
		for range 5 * world.Rank() {
			get(mesh.Ibarrier())
		}
	case "freed on one":
		must(shortGatherv(mesh))
		if world.Rank() == 1 {
			must(mesh.Free())
		}
	case "freed in an attempt":
		_ = ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			inner := namedDup(c, "mesh")
			must(errors.Join(extraBcast(inner), inner.Free()))
			saver, step = c, 2
			err := save()
			fmt.Println("refused:", errors.Is(err, errhandler.ErrNotSame))
			must(c.Barrier())
			return err
		})
		return nil
	}
	step = 2
	first, again := save(), save()
	fmt.Println("refused:", errors.Is(first, errhandler.ErrNotSame) && errors.Is(again, errhandler.ErrNotSame))
	return nil
})

func TestSaveRefusesAfterADisagreement(t *testing.T) {
	for name, refusals := range map[string]int{
		"own": 3, "extra": 3, "extra beside": 3, "extra request": 3, "extra round": 3, "part": 2, "busy": 3, "freed on one": 3, "freed in an attempt": 3,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "state")
			launch(t, 3, savesAfterMistake.with(name, path)).exits(1).times(refusals, "refused: true").times(1, `ranks disagree on "mesh"`)
			assert.Equal(t, get(os.ReadFile(path+".first")), get(os.ReadFile(path)))
		})
	}
}

func TestSaveBesideOtherCollectives(t *testing.T) {
	t.Parallel()
	onRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		dir, step := sharedDir(t, world), 0
		half := get(world.Split(world.Rank()%2, 0))
		save := func() {
			assert.NoError(t, checkpoint.Save(world, filepath.Join(dir, "all"), checkpoint.Value("step", &step)))
			assert.NoError(t, checkpoint.Save(half, filepath.Join(dir, fmt.Sprint(world.Rank()%2)), checkpoint.Value("step", &step)))
		}
		ones := slices.Repeat([]int{1}, world.Size())

		// The ranks are at different positions, and have freed different communicators.
		uneven, freed := get(world.Dup()), get(world.Dup())
		require.NoError(t, comm.Gatherv(freed, []int{1}, make([]int, 4), ones, 0))
		persistent := get(comm.BcastInit(uneven, []int{1}, 0))
		var requests []*comm.Request
		for i := range 60 {
			if i == 15*world.Rank() {
				save()
			}
			requests = append(requests, get(comm.Igatherv(uneven, []int{i}, make([]int, 4), ones, i%4)))
			if i == 20 {
				require.NoError(t, errors.Join(freed.Free(), persistent.Start()))
			}
		}
		require.NoError(t, comm.WaitAll(background, append(requests, persistent)...))
		require.NoError(t, persistent.Free())

		// A request that a Test has found complete makes nothing due.
		late := func() *comm.Request { return get(comm.Ibcast(uneven, []int{1}, 0)) }
		if world.Rank() == 0 {
			request := late()
			if _, done, _ := request.Test(); done {
				get(request.Wait(background))
			}
			save()
			get(request.Wait(background))
		} else {
			save()
			get(late().Wait(background))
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
				c := get(uneven.Dup())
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

var disagreesSomewhere = defineRun(func(ctx context.Context, world *comm.Comm) error {
	mistake := mistakes[arg(1)]
	must(world.SetName("mesh"))
	switch arg(0) {
	case "in an attempt":
		return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error { return mistake(c) })
	case "freed in an attempt":
		return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			inner := namedDup(c, "mesh")
			return errors.Join(mistake(inner), inner.Free())
		})
	case "beside a shared one":
		shared := namedDup(world, "shared")
		get(shared.Fortran())
		must(errors.Join(comm.Gatherv(shared, []int{1}, make([]int, 3), []int{1, 1, 1}, 0), shared.Free()))
	case "before a death":
		must(mistake(world))
		return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			if c.Rank() == 2 {
				die()
			}
			return c.Barrier()
		})
	case "persistent":
		r := get(comm.BcastInit(world, []int{1}, 0))
		if world.Rank() == 0 {
			must(r.Start())
			get(r.Wait(ctx))
		}
		return r.Free()
	}
	return mistake(world)
})

func TestNoDisagreementIsExcusedWithoutReason(t *testing.T) {
	for _, args := range [][]string{
		{"in an attempt", "short"}, {"freed in an attempt", "extra"}, {"beside a shared one", "short"}, {"persistent", ""},
		{"in an attempt", "extra", "ulfm"}, {"freed in an attempt", "short", "ulfm"}, {"plain", "short", "ulfm"}, {"before a death", "short", "ulfm"},
	} {
		t.Run(fmt.Sprint(args), func(t *testing.T) {
			p := disagreesSomewhere.with(args...)
			if len(args) == 3 {
				needULFM(t)
				p = tolerant(p)
			}
			t.Parallel()
			launch(t, 3, p).exits(1).says(`ranks disagree on "mesh"`).times(0, "cannot be compared")
		})
	}
}

var cannotBeCompared = defineRun(func(_ context.Context, world *comm.Comm) error {
	if arg(0) == "strict" {
		w, _, err := win.Allocate[int](world, 1)
		must(err)
		get(w.Fortran())
		get(w.Fortran())
		return w.Free()
	}
	for range 2 {
		c := get(comm.FromFortran(foreign.Dup(get(world.Fortran()), false)))
		switch {
		case world.Rank() == 1:
			must(comm.Bcast(c, []int32{0}, 0))
		case arg(0) == "types":
			must(comm.Bcast(c, []float32{0}, 0))
		default:
			foreign.Do("Bcast", get(c.Fortran()), 0, 1)
		}
		must(c.Free())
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
			launch(t, 2, cannotBeCompared.with(name), "MPIGUARD_CHECK="+c.check).exits(0).says(c.warning).times(1, `(?m)^mpiguard:`)
		})
	}
	t.Run("none for two languages", func(t *testing.T) {
		t.Parallel()
		launch(t, 2, cannotBeCompared.with("languages")).succeeds()
	})
}

func TestOpenOfOneNameInDifferentFolders(t *testing.T) {
	t.Parallel()
	onRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		shared, own := sharedDir(t, world), t.TempDir()
		require.NoError(t, os.Chdir(own))
		write(t, "data", "mine")
		for _, mode := range []file.Mode{file.ReadOnly, file.WriteOnly | file.Create | file.Trunc} {
			assert.ErrorIs(t, second(file.Open(world, "data", mode)), errhandler.ErrNotSame)
		}
		assert.Equal(t, "mine", string(get(os.ReadFile("data"))))
		assert.ErrorIs(t, second(file.Open(world, "new", file.WriteOnly|file.Create)), errhandler.ErrNotSame)
		assert.NoFileExists(t, "new")

		require.NoError(t, os.Symlink(shared, "link"))
		require.NoError(t, get(file.Open(world, "link/data", file.WriteOnly|file.Create)).Close())
	})
}
