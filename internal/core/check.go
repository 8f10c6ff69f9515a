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

// Sets of element types.
const (
	integers = 1<<(native.Uint64+1) - 1
	reals    = integers | 1<<native.Float32 | 1<<native.Float64
	numbers  = reals | 1<<native.Complex64 | 1<<native.Complex128
	truths   = integers | 1<<native.Bool
)

var reducible = [...]uint16{
	native.Sum: numbers, native.Prod: numbers, native.Min: reals, native.Max: reals,
	native.LogicalAnd: truths, native.LogicalOr: truths, native.LogicalXor: truths,
	native.BitAnd: integers, native.BitOr: integers, native.BitXor: integers,
}

// Reduces tells whether MPI defines the reduction op for the type.
func Reduces(op native.Op, element native.Type) bool {
	return uint(op) < uint(len(reducible)) && reducible[op]>>element&1 != 0
}

// RefuseReduction says why Reduces is false.
func RefuseReduction(op native.Op, element native.Type) error {
	if op == native.Replace || op == native.NoOp {
		return Refuse(errhandler.ErrOp, "%v is not a reduction", op)
	}
	return Refuse(errhandler.ErrOp, "%v is not defined for %v", op, element)
}
