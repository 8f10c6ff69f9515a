package comm

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// The public constants are passed on as they are, but are written out so that their documentation names nothing internal.
func TestConstantsAreThoseOfNative(t *testing.T) {
	assert.Equal(t, []int{native.AnySource, native.ProcNull, native.AnyTag, native.Undefined}, []int{AnySource, ProcNull, AnyTag, Undefined})
	theirs := []native.Op{
		native.Sum, native.Prod, native.Min, native.Max, native.LogicalAnd, native.LogicalOr, native.LogicalXor,
		native.BitAnd, native.BitOr, native.BitXor, native.Replace, native.NoOp,
	}
	for i, op := range []Op{Sum, Prod, Min, Max, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, Replace, NoOp} {
		assert.Equal(t, theirs[i], native.Op(op))
	}
}
