package native

// #include "shim.h"
import "C"

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// Op is a way to combine elements. Zero is none.
type Op int

// The predefined operations, as shim.h lists them.
const (
	Sum        Op = C.MPIGUARD_Sum
	Prod       Op = C.MPIGUARD_Prod
	Min        Op = C.MPIGUARD_Min
	Max        Op = C.MPIGUARD_Max
	LogicalAnd Op = C.MPIGUARD_LogicalAnd
	LogicalOr  Op = C.MPIGUARD_LogicalOr
	LogicalXor Op = C.MPIGUARD_LogicalXor
	BitAnd     Op = C.MPIGUARD_BitAnd
	BitOr      Op = C.MPIGUARD_BitOr
	BitXor     Op = C.MPIGUARD_BitXor
	Replace    Op = C.MPIGUARD_Replace
	NoOp       Op = C.MPIGUARD_NoOp
)

func (o Op) String() string {
	if o < Sum || o > NoOp {
		return fmt.Sprintf("Op(%d)", int(o))
	}
	return C.GoString(C.mpiguard_operations[o].name)
}

// Reduces tells whether MPI defines the reduction for the type.
func (o Op) Reduces(element Type) bool {
	return uint(o) <= uint(NoOp) && C.mpiguard_operations[o].scalars>>element.Code()&1 != 0 && !element.IsRecord()
}

// KeepingNaN returns our own form of op if the library's would lose a NaN, and else op.
func (o Op) KeepingNaN(element Type) Op {
	if (o == Min || o == Max) && (element == Float32 || element == Float64) {
		return o - Min + C.MPIGUARD_FLOAT_MIN
	}
	return o
}

// MayLoseNaN tells whether op is the library's Min or Max, and buf holds a NaN.
func (o Op) MayLoseNaN(buf Buffer) bool {
	switch {
	case o.KeepingNaN(buf.Type) == o:
		return false
	case buf.Type == Float32:
		return holdsNaN[float32](buf)
	}
	return holdsNaN[float64](buf)
}

func holdsNaN[T float32 | float64](buf Buffer) bool {
	return slices.ContainsFunc(unsafe.Slice((*T)(buf.Ptr), buf.Len), func(x T) bool { return math.IsNaN(float64(x)) })
}

// FillIdentity fills buf with the value that, combined with any other, gives that other.
func (o Op) FillIdentity(buf Buffer) {
	bits := 8 * buf.Type.Size()
	var sign, one, infinity uint64 = 1 << (bits - 1), 1, 0
	switch buf.Type {
	case Float32, Complex64:
		one, infinity = uint64(math.Float32bits(1)), uint64(math.Float32bits(float32(math.Inf(1))))
	case Float64, Complex128:
		one, infinity = math.Float64bits(1), math.Float64bits(math.Inf(1))
	}
	if buf.Type.IsUnsigned() {
		sign = 0
	}
	var value uint64
	switch o {
	case Prod, LogicalAnd:
		value = one
	case BitAnd:
		value = math.MaxUint64
	case Min:
		value = cmp.Or(infinity, ^sign)
	case Max:
		value = infinity | sign
	}
	var element [16]byte
	binary.LittleEndian.PutUint64(element[:], value)
	for data := buf.Bytes(); len(data) > 0; {
		data = data[copy(data, element[:bits/8]):]
	}
}
