// A Go library for owner.c and host.py.
package main

import "C"

import (
	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/mpi"
)

//export count_ranks
func count_ranks(fint C.int) C.int {
	if err := mpi.Init(); err != nil {
		mpi.Abort(1, err)
	}
	c, _ := comm.FromFortran(f2c.Fint(fint))
	count := []C.int{1}
	_ = comm.Allreduce(c, count, count, comm.Sum)
	return count[0]
}

var nowhere *C.int

//export recovers_from_nil
func recovers_from_nil() (yes C.int) {
	defer func() {
		if recover() != nil {
			yes = 1
		}
	}()
	return *nowhere
}

//export finalize
func finalize() {
	if err := mpi.Finalize(); err != nil {
		mpi.Abort(1, err)
	}
}

func main() {}
