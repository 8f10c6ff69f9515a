package native

// #include "ulfm.h"
import "C"

import (
	"os"
	"slices"
	"strconv"
	"sync"
)

// ULFM tells whether the library has fault tolerance and the launcher switched it on.
var ULFM = sync.OnceValue(func() bool {
	on, _ := strconv.ParseBool(os.Getenv("OMPI_MCA_mpi_ft_enable"))
	return C.MPIGUARD_ULFM == 1 && on
})

// Revoke is MPIX_Comm_revoke.
func Revoke(comm Handle) error { return check(C.mpiguard_revoke(comm.c())) }

// Revoked is MPIX_Comm_is_revoked.
func Revoked(comm Handle) bool { return C.mpiguard_revoked(comm.c()) != 0 }

// Shrink is MPIX_Comm_shrink.
func Shrink(comm Handle) (Handle, error) {
	var made C.mpiguard_handle
	err := check(C.mpiguard_shrink(comm.c(), &made))
	return Handle(made), err
}

// Agree is MPIX_Comm_agree: the bitwise and of the live ranks' flags.
func Agree(comm Handle, flags int32) (int32, error) {
	err := check(C.mpiguard_agree(comm.c(), (*C.int)(&flags), nil))
	return flags, err
}

// Iagree is MPIX_Comm_iagree. The caller keeps flags pinned until it is done.
func Iagree(comm Handle, flags *int32) (Request, error) {
	var handle C.mpiguard_handle
	err := check(C.mpiguard_agree(comm.c(), (*C.int)(flags), &handle))
	return Request{handle: handle}, err
}

// Failed is MPIX_Comm_get_failed, in order. Acknowledging the deaths lets
// receives from any source work again.
func Failed(comm Handle, acknowledge bool) ([]int, error) {
	for room := 0; ; {
		var n C.int
		dead := make([]int32, room)
		if err := check(C.mpiguard_failed(comm.c(), flag(acknowledge), ints(dead), C.int(room), &n)); err != nil {
			return nil, err
		}
		if int(n) <= room {
			var ranks []int
			for _, rank := range dead[:n] {
				ranks = append(ranks, int(rank))
			}
			slices.Sort(ranks)
			return ranks, nil
		}
		room = int(n)
	}
}
