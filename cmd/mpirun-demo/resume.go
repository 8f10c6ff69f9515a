package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
)

// checkpoints is a checkpoint.Series, or one file.
type checkpoints interface {
	Save(items ...checkpoint.Item) error
	Load(items ...checkpoint.Item) error
	Wait() error
	Close() error
}

type oneFile struct {
	comm *comm.Comm
	path string
}

func (f oneFile) Save(items ...checkpoint.Item) error {
	return checkpoint.Save(f.comm, f.path, items...)
}
func (f oneFile) Load(items ...checkpoint.Item) error {
	return checkpoint.Load(f.comm, f.path, items...)
}
func (oneFile) Wait() error  { return nil }
func (oneFile) Close() error { return nil }

func (h *heat) saves() bool { return h.checkpoint != "" || h.series != "" }

func (h *heat) openCheckpoints(c *comm.Comm) (checkpoints, error) {
	if h.series == "" {
		return oneFile{c, h.checkpoint}, nil
	}
	return checkpoint.Config{}.Open(c, h.series)
}

func state(p *plate, step *int) []checkpoint.Item {
	return []checkpoint.Item{checkpoint.Value("step", step), checkpoint.Array("grid", p.grid())}
}

func (h *heat) resume(p *plate, saved checkpoints) (step int, err error) {
	if !h.saves() {
		return 0, nil
	}
	err = saved.Load(state(p, &step)...)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil:
		return 0, fmt.Errorf("cannot resume a grid of size %d: %w", h.size, err)
	case step < 0 || step > h.steps:
		return 0, fmt.Errorf("checkpoint %q is at step %d, outside -steps %d", h.checkpoint+h.series, step, h.steps)
	}
	say(p.comm, "resumed at step %d", step)
	return step, nil
}

func (h *heat) saveIfDue(p *plate, saved checkpoints, step int) (stopped bool, err error) {
	if !h.saves() {
		return false, nil
	}
	stop, err := mpi.WindingDown(p.comm)
	if err != nil || !stop && step%h.every != 0 {
		return false, err
	}
	err = saved.Save(state(p, &step)...)
	if err != nil || !stop {
		return false, err
	}
	if err := saved.Wait(); err != nil {
		return false, err
	}
	say(p.comm, "saved and stopped at step %d", step)
	return true, nil
}
