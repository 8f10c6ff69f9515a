package core

import (
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// CheckRank refuses anything but a member's rank. The noun is the argument's name.
func (b *Base) CheckRank(class errhandler.Class, noun string, rank int) error {
	if uint(rank) < uint(b.Size) {
		return nil
	}
	return b.noSuchRank(class, noun, rank)
}

func (b *Base) noSuchRank(class errhandler.Class, noun string, rank int) error {
	return Refuse(class, "%s %s is outside 0..%d", noun, FormatRankOrTag(rank), b.Size-1)
}

// FormatRankOrTag shows a number, or the name of the constant that has its value.
func FormatRankOrTag(n int) string {
	names := map[int]string{native.AnySource: "AnySource", native.ProcNull: "ProcNull", native.AnyTag: "AnyTag", native.Undefined: "Undefined"}
	if name, ok := names[n]; ok {
		return name
	}
	return fmt.Sprint(n)
}

// RefuseReduction says why op does not reduce the type.
func RefuseReduction(op native.Op, element native.Type) error {
	if op == native.Replace || op == native.NoOp {
		return Refuse(errhandler.ErrOp, "%v is not a reduction", op)
	}
	return Refuse(errhandler.ErrOp, "%v is not defined for %v", op, element)
}

// Checking tells whether check is on.
func Checking() bool { return config.Check }

// Strict tells whether check is strict.
func Strict() bool { return config.Strict }

// CheckValueLimit refuses an encoded value that is beyond the setting value_limit.
func CheckValueLimit(bytes int) error {
	if bytes > config.ValueLimit {
		return Refuse(errhandler.ErrValueTooLarge, "it has %d bytes, and the setting value_limit allows %d", bytes, config.ValueLimit)
	}
	return nil
}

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
