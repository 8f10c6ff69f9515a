package native

// #include "comm.h"
import "C"

// World is MPI_COMM_WORLD.
func World() Handle { return Handle(C.mpiguard_world()) }

// Self is MPI_COMM_SELF.
func Self() Handle { return Handle(C.mpiguard_self()) }

// Dup is MPI_Comm_dup. Like every communicator made here, the copy returns its errors.
func Dup(comm Handle) (Handle, error) { return handleOf(C.mpiguard_dup(comm.c())) }

// Split is MPI_Comm_split. It returns zero for the color Undefined.
func Split(comm Handle, color, key int) (Handle, error) {
	return handleOf(C.mpiguard_split(comm.c(), C.int(color), C.int(key)))
}

// SplitShared is MPI_Comm_split_type with MPI_COMM_TYPE_SHARED.
func SplitShared(comm Handle) (Handle, error) { return handleOf(C.mpiguard_split_shared(comm.c())) }

// Cart is MPI_Cart_create, with the ranks in their order.
func Cart(comm Handle, ranks []int, periodic []bool) (Handle, error) {
	return handleOf(C.mpiguard_cart(comm.c(), C.int(len(ranks)), cInts(ranks), cFlags(periodic)))
}

// CartSub is MPI_Cart_sub.
func CartSub(comm Handle, kept []bool) (Handle, error) {
	return handleOf(C.mpiguard_cart_sub(comm.c(), cFlags(kept)))
}

// Create is MPI_Comm_create. A rank that is no member gives no ranks, and gets zero.
func Create(comm Handle, ranks []int) (Handle, error) {
	return handleOf(C.mpiguard_create(comm.c(), C.int(len(ranks)), cInts(ranks)))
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
	var ranges []int
	for _, run := range runs {
		ranges = append(ranges, run[0], run[1], 1)
	}
	return handleOf(C.mpiguard_create_group(C.int(len(runs)), cInts(ranges), C.int(purpose)))
}

func cInts(values []int) *C.int {
	converted := make([]int32, len(values))
	for i, value := range values {
		converted[i] = int32(value)
	}
	return ints(converted)
}

func cFlags(values []bool) *C.int {
	converted := make([]int32, len(values))
	for i, value := range values {
		converted[i] = int32(flag(value))
	}
	return ints(converted)
}

// AppNum is MPI_APPNUM, or 0.
func AppNum() int { return int(C.mpiguard_app_num()) }
