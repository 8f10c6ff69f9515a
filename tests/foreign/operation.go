package foreign

// void foreign_start_sum(int comm, int value);
// int foreign_finish_sum(void);
import "C"

import (
	"unsafe"

	"github.com/mpiguard/mpiguard/f2c"
)

//export foreign_add
func foreign_add(in, inout *C.int, n *C.int, _ unsafe.Pointer) {
	for i, value := range unsafe.Slice(in, *n) {
		unsafe.Slice(inout, *n)[i] += value
	}
}

// StartSumInGo starts an MPI_Iallreduce whose operation is written in Go.
func StartSumInGo(comm f2c.Fint, value int) { C.foreign_start_sum(C.int(comm), C.int(value)) }

// FinishSum waits for it.
func FinishSum() int { return int(C.foreign_finish_sum()) }
