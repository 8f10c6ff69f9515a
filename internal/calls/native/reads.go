package native

// #include "overrun.h"
import "C"

import (
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"
)

// This file decides whether a job on Open MPI keeps single copy, under the check of reads in package interpose.
// The check begins before MPI starts, and stays only if Init then sees on every rank that it works and that nothing goes around it.

const selfFlagsVariable = mcaPrefix + "btl_self_flags"

// overridesOpenMPI tells whether package interpose stands before the library.
var overridesOpenMPI = sync.OnceValue(func() bool { return C.mpiguard_overrides_open_mpi() != 0 })

// canCheckReads admits only the releases whose source the check was held against. Under ULFM, a send that
// has failed gives its buffer back to the program while the receiver may still read it.
func canCheckReads() bool {
	l := Linked()
	return l.atLeast(OpenMPI, 4, 1) && l.before(OpenMPI, 5, 1) && overridesOpenMPI() && !ULFM()
}

func checksReads() bool      { return atomic.LoadInt32((*int32)(&C.mpiguard_checks_reads)) != 0 }
func setChecksReads(on bool) { atomic.StoreInt32((*int32)(&C.mpiguard_checks_reads), int32(flag(on))) }

// allCheckReads tells whether the check protects every rank. It is collective over everyone, unless that is zero.
func allCheckReads(everyone Handle) (bool, error) {
	if everyone == 0 {
		return false, nil
	}
	vote := []bool{checksReads() && !avoidsOB1() && readsOnlySharedMemory()}
	err := Combine(everyone, vote, LogicalAnd)
	if err != nil || !vote[0] {
		return false, err
	}
	if err := exchangeLongMessages(everyone); err != nil {
		return false, err
	}
	vote[0] = atomic.LoadInt32((*int32)(&C.mpiguard_has_checked_read)) != 0
	err = Combine(everyone, vote, LogicalAnd)
	return vote[0] && err == nil, err
}

// exchangeLongMessages makes the library read from the two ranks next to this one. No such read passes the check if both are on
// other hosts, the kernel forbids it, the library copies by XPMEM or KNEM, or it was linked so that it never calls our overrides.
func exchangeLongMessages(everyone Handle) error {
	const length, tag = 64 << 10, math.MaxInt16
	rank, size, err := KindComm.Place(everyone)
	if err != nil {
		return err
	}
	out, in := make([]byte, length), make([]byte, length)
	for _, step := range []int{1, size - 1} {
		to, from := (rank+step)%size, (rank+size-step)%size
		code := C.mpiguard_exchange_unguarded(everyone.c(), BufferOf(out).chars(), BufferOf(in).chars(), length, C.int(to), C.int(from), tag)
		if err := check(code); err != nil {
			return err
		}
	}
	return nil
}

// readsOnlySharedMemory tells whether no other transport in use can read a message, and that one reads only long ones, in one piece.
func readsOnlySharedMemory() bool {
	const canGet = 4 // This is the flag "get" of a transport.
	if usesNetworkCard() {
		return false
	}
	for _, name := range []string{"self", "tcp"} {
		flags := (*uint32)(parameter(mcaPrefix + "btl_" + name + "_flags"))
		if flags != nil && *flags&canGet != 0 {
			return false
		}
	}
	// Open MPI 5 still knows the transport of shared memory by this name too.
	eager := (*uint)(parameter(mcaPrefix + "btl_vader_eager_limit"))
	piece := (*uint)(parameter(mcaPrefix + "btl_vader_get_limit")) // Open MPI 5 has no such limit.
	return eager != nil && *eager >= 2*C.MPIGUARD_SHORTEST_READ && (piece == nil || *piece == math.MaxUint)
}

// usesNetworkCard tells whether the running library has kept any transport but those of shared memory and TCP. Each shows by its parameters.
var usesNetworkCard = sync.OnceValue(func() bool {
	for index := range C.mpiguard_open_mpi_parameter_count() {
		text := C.mpiguard_describe_open_mpi_parameter(index)
		rest, isOfTransport := strings.CutPrefix(C.GoString(text), "btl_")
		C.free(unsafe.Pointer(text))
		component, _, _ := strings.Cut(rest, "_")
		if isOfTransport && !slices.Contains([]string{"base", "self", "sm", "vader", "tcp"}, component) {
			return true
		}
	}
	return false
})
