package native

// #include "comm.h"
import "C"

// World is MPI_COMM_WORLD.
func World() Handle { return Handle(C.mpiguard_world()) }

// Self is MPI_COMM_SELF.
func Self() Handle { return Handle(C.mpiguard_self()) }

// Dup is MPI_Comm_dup. Like every communicator made here, the copy returns its errors.
func Dup(comm Handle) (Handle, error) {
	var made C.mpiguard_handle
	err := check(C.mpiguard_dup(comm.c(), &made))
	return Handle(made), err
}

// Split is MPI_Comm_split. It returns zero for the color Undefined.
func Split(comm Handle, color, key int) (Handle, error) {
	var made C.mpiguard_handle
	err := check(C.mpiguard_split(comm.c(), 0, C.int(color), C.int(key), &made))
	return Handle(made), err
}

// SplitShared is MPI_Comm_split_type with MPI_COMM_TYPE_SHARED.
func SplitShared(comm Handle) (Handle, error) {
	var made C.mpiguard_handle
	err := check(C.mpiguard_split(comm.c(), 1, 0, 0, &made))
	return Handle(made), err
}

// Cart is MPI_Cart_create, with the ranks in their order.
func Cart(comm Handle, ranks []int, periodic []bool) (Handle, error) {
	var made C.mpiguard_handle
	counts, flags := make([]C.int, len(ranks)), make([]C.int, len(ranks))
	for axis := range ranks {
		counts[axis], flags[axis] = C.int(ranks[axis]), flag(periodic[axis])
	}
	err := check(C.mpiguard_cart(comm.c(), C.int(len(ranks)), &counts[0], &flags[0], &made))
	return Handle(made), err
}

// CartSub is MPI_Cart_sub.
func CartSub(comm Handle, kept []bool) (Handle, error) {
	var made C.mpiguard_handle
	flags := make([]C.int, len(kept))
	for axis := range kept {
		flags[axis] = flag(kept[axis])
	}
	err := check(C.mpiguard_cart_sub(comm.c(), &flags[0], &made))
	return Handle(made), err
}

// Create is MPI_Comm_create. A rank that is no member gives no ranks, and gets zero.
func Create(comm Handle, ranks []int) (Handle, error) {
	var made C.mpiguard_handle
	members := make([]int32, len(ranks))
	for i, rank := range ranks {
		members[i] = int32(rank)
	}
	err := check(C.mpiguard_create(comm.c(), C.int(len(members)), ints(members), &made))
	return Handle(made), err
}

// Purpose keeps calls of CreateGroup apart that must not match each other.
type Purpose int

// The purposes.
const (
	AllPeers Purpose = iota
	TwoPeers
)

// CreateGroup is MPI_Comm_create_group of the world ranks in the runs, each from its first to its last.
// Only those call it, and no other call of any rank can match its messages.
func CreateGroup(runs [][2]int, purpose Purpose) (Handle, error) {
	var made C.mpiguard_handle
	var ranges []int32
	for _, run := range runs {
		ranges = append(ranges, int32(run[0]), int32(run[1]), 1)
	}
	err := check(C.mpiguard_create_group(C.int(len(runs)), ints(ranges), C.int(purpose), &made))
	return Handle(made), err
}

// AppNum is MPI_APPNUM, or 0.
func AppNum() int { return int(C.mpiguard_app_num()) }
