package native

// #include "launcher.h"
import "C"

import "os"

// toleratesExits tells whether the launcher lets the job go on whatever becomes of a rank.
func toleratesExits() bool { return ULFM() && os.Getenv("PRTE_LAUNCHED") != "" }

// FollowExits makes this rank end when another exits without Finalize, where the launcher would not end it.
func FollowExits(rank, size int) {
	if toleratesExits() {
		C.mpiguard_follow_exits(C.int(rank), C.int(size))
	}
}

// IgnoreExits undoes FollowExits.
func IgnoreExits() { C.mpiguard_ignore_exits() }

// Die ends this rank so that the others can go on, or aborts the job with status if none is left.
func Die(status int) { C.mpiguard_die(C.int(status)) }

// Fate returns the status that a dead world rank gave to Die, or else 1.
func Fate(rank int) int { return max(int(C.mpiguard_fate(C.int(rank))), 1) }
