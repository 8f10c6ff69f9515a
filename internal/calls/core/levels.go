package core

import (
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// HostSteps is how many of [native.StepsAtAnyLevel] a blocking collective may use up, in a job of one host and of several.
type HostSteps struct{ OneHost, Several uint8 }

// StepsOfAllreduce is what a call uses up that consists of one Allreduce.
var StepsOfAllreduce = HostSteps{1, 2}

// mostSteps is what any one collective may take.
const mostSteps = 2

// levelGuard counts the steps that the collectives on one communicator have used up.
type levelGuard struct {
	// exposed says that a member's thread level is unknown, once the members have been searched.
	searched, exposed bool
	steps             uint64
}

// CheckLevels refuses a blocking collective that the library would get wrong if a member had another thread level.
func (b *Base) CheckLevels(s HostSteps) error {
	if config.UnknownLevels == nil || s.Several == 0 {
		return nil
	}
	return b.takeSteps(s)
}

func (b *Base) takeSteps(s HostSteps) error {
	g := &b.levels
	if !g.searched {
		g.searched, g.exposed = true, slices.ContainsFunc(b.Members, func(member int32) bool { return config.UnknownLevels.Has(int(member)) })
	}
	steps := g.steps + uint64(s.Several)
	if config.OneHost {
		steps = g.steps + uint64(s.OneHost)
	}
	// Nobody has counted the calls on a communicator before it was adopted.
	if !g.exposed || !b.Adopted && steps+mostSteps*b.FromForeign() <= native.StepsAtAnyLevel {
		g.steps = steps
		return nil
	}
	return Refuse(errhandler.ErrUnsupportedOperation,
		"a member is another program, and this library would now give wrong results if its thread level differs; give mpirun -genv %s none, or if no program asks for another level, -genv %s %s",
		native.DeviceVariable, native.LevelVariable, native.ThreadLevel())
}
