package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/mpiguard/mpiguard/file/checkpoint"
)

func (s *system) state(length *float64) []checkpoint.Item {
	return []checkpoint.Item{checkpoint.Value("length", length), checkpoint.Value("steps", &s.steps), checkpoint.Share("atoms", &s.atoms)}
}

func (s *system) save(path string) error {
	return checkpoint.Save(s.grid.Comm(), path, s.state(&s.length)...)
}

// resume loads the checkpoint. If there is no such file, it leaves the system as it is.
func (s *system) resume(path string) error {
	var length float64
	err := checkpoint.Load(s.grid.Comm(), path, s.state(&length)...)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case length != s.length:
		return fmt.Errorf("%q is of a box with %.0f atoms along each side", path, length/spacing)
	}
	return s.migrate() // Load has shared the atoms out evenly, wherever in the box they are.
}
