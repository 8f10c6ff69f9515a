// Package interpose holds every symbol of another library that the program overrides. Through those of MPI's
// profiling interface, it sees the calls that C, C++ and Fortran code makes in this process.
//
// Each override goes on to the next definition, so a preloaded tool keeps its place. The build tag
// nointerpose leaves them all out.
//
//	Symbols                           File         Reason
//	MPI_X and PMPI_X, as in calls.h   wrappers.c   Foreign calls are progress, and appear in reports, digests and scopes.
//	pthread_create                    threads.c    A rank with a thread of C's own must not be taken for stuck.
//	MPI_Op_create                     operation.c  An operation in Go must not run inside a call that has promised not to call back.
//	MPI_Finalize (MPICH)              library.c    MPICH stops locking before it runs callbacks, and leaves its launcher in an exit handler.
//	ucp_disconnect_nb (MPICH)         library.c    MPI_Finalize of a correct job can hang over TCP.
//	fflush (MPICH)                    library.c    It is the only sign that the library is about to end the job, whatever the handler.
//	MPI_Cancel (Open MPI)             library.c    A receive that another thread is matching would lose its message.
//	opal_progress, ompi_sync_wait_mt  library.c    Under ULFM, a correct job's agreement can crash if another thread polls.
//	ompi_comm_free                    library.c    Under ULFM, a poll that takes in a revocation crashes if another thread frees the communicator.
//	ompi_comm_shrink_internal         library.c    Under ULFM, a death inside MPI_Finalize can leave other ranks waiting for good.
//	opal_threads_base_wait_sync_...   library.c    Under ULFM, a call that is about to wait can miss a death or a revocation, and never return.
//	PMIx_Init                         library.c    Under ULFM, MPI_Init waits for good for a rank that has ended before it.
//	ompi_comm_revoke_local, and more  halfmade.c   Under ULFM, the news of a death crashes a rank that is making a communicator.
//	NBC_Schedule_request              library.c    Open MPI 5 keeps the work space of each persistent collective that is freed.
//	ompi_rte_abort                    library.c    On Open MPI 5, a rank that loses its connection to a failed one can give the job its status.
//	opal_shmem_segment_create         library.c    On Open MPI 4, two windows of a correct job can get the same file.
//	process_vm_readv, and three more  reads.c      Open MPI's single copy overruns a short buffer, and without it a correct job's long messages take up to 3 times as long.
//	sigaction, signal and the like    signals.c    A library's handler would take the signals that Go needs, or run on a goroutine's stack.
package interpose

// // A library that is loaded later must find the overrides too.
// #cgo !nointerpose LDFLAGS: -rdynamic -L${SRCDIR} -l:versions.ld
// // An error handler in C++ may throw through a wrapper.
// #cgo CFLAGS: -fexceptions
// #cgo mpiabi CFLAGS: -DMPI_ABI
// #cgo LDFLAGS: -ldl -lpthread
import "C"
