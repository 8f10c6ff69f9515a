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
