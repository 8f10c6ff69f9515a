// Package mpi is a stand-in for github.com/sbromberger/gompi, written from a
// description of its behaviour: it calls the C library on MPI_COMM_WORLD, and
// discards the return codes. Its name is that of the real one, which clashes with ours.
package mpi

/*
#cgo mpiabi CFLAGS: -DMPI_ABI
#if __has_include(<mpi.h>)
#include <mpi.h>
#else
#include <mpi/mpi.h>
#endif

MPI_Comm World = MPI_COMM_WORLD;

static void start(int threaded) {
	int provided;
	if (threaded) MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &provided);
	else MPI_Init(0, 0);
}
static void barrier(void) { MPI_Barrier(World); }
static void send_doubles(double *values, int n, int to, int tag) { MPI_Send(values, n, MPI_DOUBLE, to, tag, World); }
static void recv_doubles(double *values, int n, int from, int tag) { MPI_Recv(values, n, MPI_DOUBLE, from, tag, World, MPI_STATUS_IGNORE); }
*/
import "C"

// Start starts MPI.
func Start(threaded bool) { C.start(map[bool]C.int{true: 1}[threaded]) }

// Stop ends MPI.
func Stop() { C.MPI_Finalize() }

// Barrier waits for all ranks.
func Barrier() { C.barrier() }

// SendFloat64s sends values.
func SendFloat64s(values []float64, to, tag int) {
	C.send_doubles((*C.double)(&values[0]), C.int(len(values)), C.int(to), C.int(tag))
}

// RecvPreallocFloat64s receives into values.
func RecvPreallocFloat64s(values []float64, from, tag int) {
	C.recv_doubles((*C.double)(&values[0]), C.int(len(values)), C.int(from), C.int(tag))
}
