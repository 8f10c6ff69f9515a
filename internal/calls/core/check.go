package core

import (
	"fmt"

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
