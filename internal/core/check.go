package core

import (
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
)

// CheckRank refuses anything but a member's rank. The noun is the argument's name.
func (b *Base) CheckRank(class errhandler.Class, noun string, rank int) error {
	if uint(rank) < uint(b.Size) {
		return nil
	}
	return b.noSuchRank(class, noun, rank)
}

func (b *Base) noSuchRank(class errhandler.Class, noun string, rank int) error {
	return Refuse(class, "%s %s is outside 0..%d", noun, Spell(rank), b.Size-1)
}

// Spell shows a number, or the name of the constant that has its value.
func Spell(n int) string {
	names := map[int]string{native.AnySource: "AnySource", native.ProcNull: "ProcNull", native.AnyTag: "AnyTag", native.Undefined: "Undefined"}
	if name, ok := names[n]; ok {
		return name
	}
	return fmt.Sprint(n)
}

// CheckReduction refuses an operation that MPI does not define for the type.
func CheckReduction(op native.Op, element native.Type) error {
	integer := element <= native.Uint64
	var fits bool
	switch op {
	case native.Sum, native.Prod:
		fits = element != native.Bool
	case native.Min, native.Max:
		fits = element <= native.Float64
	case native.LogicalAnd, native.LogicalOr, native.LogicalXor:
		fits = integer || element == native.Bool
	case native.BitAnd, native.BitOr, native.BitXor:
		fits = integer
	case native.Replace, native.NoOp:
		return Refuse(errhandler.ErrOp, "%v is not a reduction", op)
	}
	if !fits {
		return Refuse(errhandler.ErrOp, "%v is not defined for %v", op, element)
	}
	return nil
}
