package native

/*
#include "collective.h"

static int locate_as_in_c(mpiguard_handle comm, void *mine, void *best, int element, int greatest) {
	MPI_Datatype value = mpiguard_type(element);
	MPI_Datatype pair = value == MPI_INT16_T ? MPI_SHORT_INT : value == MPI_INT32_T ? MPI_2INT : value == MPI_INT64_T ? MPI_LONG_INT
		: value == MPI_FLOAT ? MPI_FLOAT_INT : MPI_DOUBLE_INT;
	return mpiguard_unless_lost(OURS(MPI_Allreduce(mine, best, 1, pair, greatest ? MPI_MAXLOC : MPI_MINLOC, (MPI_Comm)comm)), (MPI_Comm)comm);
}
*/
import "C"

import (
	"encoding/binary"
	"unsafe"
)

// These are the forms of reductions that match the calls of a C program.

// ReductionPiece is the most elements that a blocking reduction gives to the library in one call.
const ReductionPiece = 1 << 30

// AsInC returns the form of op that is the library's own for the type, with its faults.
func (o Op) AsInC(element Type) Op {
	if o == 0 || element.IsRecord() || element.Code() >= C.MPIGUARD_INTEGER_TYPES {
		return o
	}
	return o + C.MPIGUARD_AS_IN_C
}

// Miscombines tells whether the library's own op can give a wrong result for so many elements.
func (o Op) Miscombines(element Type, count int) bool {
	const vectorBytes = 16 // Fewer never reach the code that saturates.
	if o == Sum {
		return element.Size() <= 2 && count*element.Size() >= vectorBytes && has(C.MPIGUARD_SATURATES)
	}
	return count > 0 && MiscombinesInWindows(o, element)
}

// HasPair tells whether MPI has a type for a value of this one and its rank.
func (t Type) HasPair() bool {
	return t == Int16 || t == Int32 || t == Int64 || t == Float32 || t == Float64
}

// LocateAsInC is MPI_Allreduce with MPI_MINLOC or MPI_MAXLOC, for a type that HasPair. It replaces the one value in buf.
func LocateAsInC(comm Handle, buf Buffer, extreme Op, rank int) (holder int, err error) {
	var mine, best [2]uint64
	bytesOf := func(pair *[2]uint64) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(pair)), unsafe.Sizeof(*pair)) }
	rankAt := max(buf.Type.Size(), 4)
	copy(bytesOf(&mine), buf.Bytes())
	binary.NativeEndian.PutUint32(bytesOf(&mine)[rankAt:], uint32(rank))
	if err := check(C.locate_as_in_c(comm.c(), unsafe.Pointer(&mine), unsafe.Pointer(&best), C.int(buf.Type.Code()), flag(extreme == Max))); err != nil {
		return Undefined, err
	}
	copy(buf.Bytes(), bytesOf(&best))
	return int(binary.NativeEndian.Uint32(bytesOf(&best)[rankAt:])), nil
}
