package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi"
)

const (
	maxSize      = 32768
	defaultEvery = 100
)

// heat is one run of the solver.
type heat struct {
	size, steps, every           int
	png, out, checkpoint, series string
	kills                        []kill
}

type kill struct{ rank, step int }

func parseHeat(args []string) (job, error) {
	h := &heat{size: 256, steps: 500}
	flags := flag.NewFlagSet("heat", flag.ContinueOnError)
	flags.Func("size", "`N` cells along each side (default 256)", number(&h.size, 1, maxSize))
	flags.Func("steps", "`N` time steps (default 500)", number(&h.steps, 0, math.MaxInt32))
	flags.StringVar(&h.png, "png", "", "draw the final grid in `FILE`")
	flags.StringVar(&h.out, "out", "", "write the final grid to `FILE`, as rows of float64")
	flags.StringVar(&h.checkpoint, "checkpoint", "", "resume from `FILE` if it exists, and save to it; TERM or USR1 saves and stops")
	flags.StringVar(&h.series, "series", "", "as -checkpoint, but save generations to `FOLDER` in the background")
	flags.Func("every", "save every `N` steps (default 100)", number(&h.every, 1, math.MaxInt32))
	flags.Func("kill", "make a world rank die at a step, given as `RANK@STEP`; may be repeated", h.addKill)
	var help strings.Builder
	flags.SetOutput(&help)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return printing(help.String()), nil
	case err != nil:
		return job{}, usageError{err}
	case flags.NArg() > 0:
		return job{}, mistake("heat takes flags only, not %q", flags.Arg(0))
	case h.checkpoint != "" && h.series != "":
		return job{}, mistake("give -checkpoint or -series, and not both")
	case !h.saves() && h.every != 0:
		return job{}, mistake("-every needs -checkpoint or -series")
	case h.every == 0:
		h.every = defaultEvery
	}
	mpi.OnEvent(h.onEvent)
	return job{run: h.run}, nil
}

func number(into *int, least, most int) func(string) error {
	return func(text string) (err error) {
		*into, err = strconv.Atoi(strings.TrimSpace(text))
		if err != nil || *into < least || *into > most {
			return fmt.Errorf("use a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func (h *heat) addKill(text string) error {
	var k kill
	rank, step, _ := strings.Cut(text, "@")
	if number(&k.rank, 0, math.MaxInt32)(rank) != nil || number(&k.step, 0, math.MaxInt32)(step) != nil {
		return errors.New("use RANK@STEP, such as 1@250")
	}
	h.kills = append(h.kills, k)
	return nil
}

func (h *heat) onEvent(e mpi.Event) mpi.Action {
	switch {
	case e.Kind == mpi.Died:
		return mpi.Handled // Before ulfm.Run it will be found there, and after it the work is done.
	case h.saves() && (e.Signal == unix.SIGTERM || e.Signal == unix.SIGUSR1):
		return mpi.WindDown
	}
	return mpi.Pass
}

func (h *heat) run(ctx context.Context, world *comm.Comm) error {
	for _, k := range h.kills {
		if k.rank >= world.Size() || k.step > h.steps {
			return mistake("-kill %d@%d is outside the ranks 0..%d or the steps 0..%d", k.rank, k.step, world.Size()-1, h.steps)
		}
	}
	// A misspelled folder should not cost the whole run.
	for _, path := range []string{h.png, h.out, h.checkpoint} {
		_, err := os.Stat(filepath.Dir(path))
		if err != nil && world.Rank() == 0 {
			return fmt.Errorf("cannot write %q: %w", path, err)
		}
	}
	return ulfm.Run(ctx, world, func(ctx context.Context, c *comm.Comm) error {
		if c.Size() < world.Size() {
			say(c, "going on with %d of %d ranks", c.Size(), world.Size())
		}
		p, err := newPlate(c, h.size)
		if err != nil {
			return err
		}
		return errors.Join(h.solve(ctx, p), p.free())
	})
}

func (h *heat) solve(ctx context.Context, p *plate) error {
	saved, err := h.openCheckpoints(p.comm)
	if err != nil {
		return err
	}
	defer func() { _ = saved.Close() }() // A failure that only Close sees ends the job by itself.
	step, err := h.resume(p, saved)
	if err != nil {
		return err
	}
	h.dieIfDue(step)
	for step < h.steps {
		if err := p.step(ctx); err != nil {
			return err
		}
		step++
		mpi.Progress(step, h.steps)
		stopped, err := h.saveIfDue(p, saved, step)
		if stopped || err != nil {
			return err
		}
		if step%max(h.steps/10, 1) == 0 {
			peak, err := p.hottest()
			if err != nil {
				return err
			}
			say(p.comm, "step %d of %d: hottest %.6f", step, h.steps, peak)
		}
		h.dieIfDue(step)
	}
	return h.finish(p)
}

func (h *heat) dieIfDue(step int) {
	if slices.Contains(h.kills, kill{mpi.World().Rank(), step}) {
		_ = raise(unix.SIGKILL)
	}
}

func (h *heat) finish(p *plate) error {
	sum, err := p.checksum()
	if err == nil && h.out != "" {
		err = p.writeGrid(h.out)
	}
	if err == nil && h.png != "" {
		err = p.writePicture(h.png)
	}
	if err == nil {
		say(p.comm, "checksum=%016x", sum)
	}
	return err
}
