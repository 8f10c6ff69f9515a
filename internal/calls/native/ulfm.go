package native

// #include "ulfm.h"
import "C"

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// HasULFM tells whether the library has fault tolerance.
const HasULFM = C.MPIGUARD_ULFM == 1

// ULFM tells whether the library has fault tolerance and the launcher switched it on.
var ULFM = sync.OnceValue(AsksForULFM)

// AsksForULFM is ULFM for before Init, when the program may yet change its environment.
func AsksForULFM() bool {
	return HasULFM && isTrue(cmp.Or(os.Getenv(mcaPrefix+ftParameter), readParameterFiles()[ftParameter]))
}

// endsReceives says that a blocking collective that fails waits for the messages that are arriving.
var endsReceives atomic.Bool

// CureReceives puts in place the cures of cancel.c and failed_collective.c, which change tables that MPI_Init fills.
func CureReceives() {
	C.mpiguard_guard_matches()
	endsReceives.Store(ULFM() && openMPI50(Linked()) && C.mpiguard_end_receives_of_collectives() != 0)
}

// Revoke is MPIX_Comm_revoke.
func Revoke(comm Handle) error { return check(C.mpiguard_revoke(comm.c())) }

// Revoked is MPIX_Comm_is_revoked.
func Revoked(comm Handle) bool { return C.mpiguard_revoked(comm.c()) != 0 }

// Shrink is MPIX_Comm_shrink.
func Shrink(comm Handle) (Handle, error) {
	defer beginAgreement()()
	return handleOf(C.mpiguard_shrink(comm.c()))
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

// AgreeOnDead gives all live ranks of comm, which has the peers, the same list of the dead among them, as world ranks.
func AgreeOnDead(comm Handle) ([]int, error) {
	survivors, err := Shrink(comm)
	if err != nil {
		return nil, err
	}
	defer func() { _ = KindComm.Free(survivors) }()
	err = AwaitShrunk(comm)
	if err != nil && !errors.Is(err, errhandler.ErrProcFailed) {
		return nil, err
	}
	_, size, _ := KindComm.Place(comm)
	_, left, err := KindComm.Place(survivors)
	if err != nil || left == size {
		return nil, err
	}
	alive, err := KindComm.Members(survivors, left)
	var dead []int
	for index := range size {
		rank := peerlist.Peers().Rank(index)
		_, found := slices.BinarySearch(alive, int32(rank))
		if !found {
			dead = append(dead, rank)
		}
	}
	return dead, err
}
