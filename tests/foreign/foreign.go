// Package foreign is C code that shares a job with mpiguard, for the tests.
package foreign

/*
#cgo LDFLAGS: -ldl
#cgo mpiabi CFLAGS: -DMPI_ABI
#include "fint.h"
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static int cells[4];

static int dup_comm(int comm, int returns) {
	MPI_Comm copy;
	MPI_Comm_dup(MPI_Comm_f2c(comm), &copy);
	if (returns) MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
	MPI_Comm_set_name(copy, "theirs");
	return MPI_Comm_c2f(copy);
}
static void free_comm(int fint) { MPI_Comm comm = MPI_Comm_f2c(fint); MPI_Comm_free(&comm); }
static int bad_send(int comm) { return MPI_Send(cells, 1, MPI_INT, 999, 0, MPI_Comm_f2c(comm)); }
static void max_of(int comm, double *values, int n) { MPI_Allreduce(MPI_IN_PLACE, values, n, MPI_DOUBLE, MPI_MAX, MPI_Comm_f2c(comm)); }
static void max_and_sum(int comm, unsigned *large, unsigned char *bytes, int n) {
	MPI_Allreduce(MPI_IN_PLACE, large, n, MPI_UNSIGNED, MPI_MAX, MPI_Comm_f2c(comm));
	MPI_Allreduce(MPI_IN_PLACE, bytes, n, MPI_UNSIGNED_CHAR, MPI_SUM, MPI_Comm_f2c(comm));
}
static void profiling_finalize(void) { PMPI_Finalize(); }
static int barrier(int comm) { return MPI_Barrier(MPI_Comm_f2c(comm)); }

void foreign_add(void *in, void *inout, int *n, MPI_Datatype *type);
static MPI_Request summing;
static int sum;
void foreign_start_sum(int comm, int value) {
	MPI_Op add;
	MPI_Op_create(foreign_add, 1, &add);
	sum = value;
	MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, add, MPI_Comm_f2c(comm), &summing);
}
int foreign_finish_sum(void) { MPI_Wait(&summing, MPI_STATUS_IGNORE); return sum; }

static int linger(MPI_Comm comm, int key, void *value, void *state) { usleep(300000); return MPI_SUCCESS; }
static void linger_in_finalize(void) {
	int key;
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, linger, &key, NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static int make_win(int comm) {
	MPI_Win win;
	void *base;
	MPI_Win_allocate(sizeof cells, sizeof cells[0], MPI_INFO_NULL, MPI_Comm_f2c(comm), &base, &win);
	return MPI_Win_c2f(win);
}
static void free_win(int fint) { MPI_Win win = MPI_Win_f2c(fint); MPI_Win_free(&win); }
static void fence(int win) { MPI_Win_fence(0, MPI_Win_f2c(win)); }
static int bad_lock(int win) { return MPI_Win_lock(MPI_LOCK_SHARED, 999, 0, MPI_Win_f2c(win)); }

static int open_file(int comm, char *path) {
	MPI_File file;
	MPI_File_open(MPI_Comm_f2c(comm), path, MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
	free(path);
	return MPI_File_c2f(file);
}
static int close_file(int fint) { MPI_File file = MPI_File_f2c(fint); return MPI_File_close(&file); }
static int bad_read(int file) { return MPI_File_read_at(MPI_File_f2c(file), 0, cells, -1, MPI_INT, MPI_STATUS_IGNORE); }

__attribute__((noinline)) void foreign_crash(int sig) {
	if (sig == SIGABRT) abort();
	*(volatile int *)8 = 1;
}
static void earlier(int sig) { if (write(2, "the earlier handler ran\n", 24) < 0) _exit(1); }
static void handle(int sig) {
	struct sigaction action = {.sa_handler = earlier, .sa_flags = SA_ONSTACK};
	sigaction(sig, &action, 0);
}
static size_t handler_of(int sig) {
	struct sigaction action;
	sigaction(sig, 0, &action);
	return (size_t)action.sa_handler;
}

static const char *call(char *library, char *name, int *argument) {
	void *loaded = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	void (*routine)(int *) = loaded ? (void (*)(int *))dlsym(loaded, name) : 0;
	free(library);
	free(name);
	if (!routine) return dlerror();
	routine(argument);
	return 0;
}
*/
import "C"

import (
	"errors"
	"syscall"

	"github.com/mpiguard/mpiguard/f2c"
)

// Dup makes a communicator named "theirs", with MPI_ERRORS_RETURN if asked.
func Dup(comm f2c.Fint, returns bool) f2c.Fint {
	return f2c.Fint(C.dup_comm(C.int(comm), map[bool]C.int{true: 1}[returns]))
}

// FreeComm is MPI_Comm_free.
func FreeComm(comm f2c.Fint) { C.free_comm(C.int(comm)) }

// BadSend sends to rank 999, and returns the library's code.
func BadSend(comm f2c.Fint) int { return int(C.bad_send(C.int(comm))) }

// Barrier is MPI_Barrier.
func Barrier(comm f2c.Fint) int { return int(C.barrier(C.int(comm))) }

// Max is MPI_Allreduce with MPI_MAX, in place.
func Max(comm f2c.Fint, values []float64) {
	C.max_of(C.int(comm), (*C.double)(&values[0]), C.int(len(values)))
}

// MaxAndSum is MPI_Allreduce in place, with MPI_MAX of large and then MPI_SUM of as many bytes.
func MaxAndSum(comm f2c.Fint, large []uint32, bytes []uint8) {
	C.max_and_sum(C.int(comm), (*C.uint)(&large[0]), (*C.uchar)(&bytes[0]), C.int(len(large)))
}

// FinalizeAsFortran is PMPI_Finalize, which Fortran's bindings call.
func FinalizeAsFortran() { C.profiling_finalize() }

// LingerInFinalize makes this rank sleep at the start of MPI_Finalize.
func LingerInFinalize() { C.linger_in_finalize() }

// MakeWin allocates a window of four int32.
func MakeWin(comm f2c.Fint) f2c.Fint { return f2c.Fint(C.make_win(C.int(comm))) }

// FreeWin is MPI_Win_free.
func FreeWin(win f2c.Fint) { C.free_win(C.int(win)) }

// Fence is MPI_Win_fence.
func Fence(win f2c.Fint) { C.fence(C.int(win)) }

// BadLock locks rank 999.
func BadLock(win f2c.Fint) int { return int(C.bad_lock(C.int(win))) }

// OpenFile is MPI_File_open.
func OpenFile(comm f2c.Fint, path string) f2c.Fint {
	return f2c.Fint(C.open_file(C.int(comm), C.CString(path)))
}

// CloseFile is MPI_File_close.
func CloseFile(file f2c.Fint) int { return int(C.close_file(C.int(file))) }

// BadRead reads a negative count.
func BadRead(file f2c.Fint) int { return int(C.bad_read(C.int(file))) }

// Crash raises ABRT, or else SEGV, inside C.
func Crash(sig syscall.Signal) { C.foreign_crash(C.int(sig)) }

// Handle installs a C handler that says that it ran.
func Handle(sig syscall.Signal) { C.handle(C.int(sig)) }

// HandlerOf returns the address of the signal's handler.
func HandlerOf(sig syscall.Signal) uintptr { return uintptr(C.handler_of(C.int(sig))) }

// Call passes an integer by reference to a routine of a shared library, and returns what it left there.
func Call(library, routine string, argument f2c.Fint) (int, error) {
	value := C.int(argument)
	if failure := C.call(C.CString(library), C.CString(routine), &value); failure != nil {
		return 0, errors.New(C.GoString(failure))
	}
	return int(value), nil
}
