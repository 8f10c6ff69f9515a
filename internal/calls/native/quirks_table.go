package native

// #include "shim.h"
import "C"

import "slices"

// quirks is the table of docs/libraries.md, which "go test ./internal/calls/native -run Manual -update" rewrites.
// A cure that takes code is in quirks_cure.go or quirks*.c, unless every library gets it. The registration caches are in caches.go.
var quirks = slices.Concat(
	on("All", every, []Quirk{
		{Fault: "Min and Max lose a NaN, or give each rank another result: reductions of floats use our own operation",
			manual: "Reductions of floats use [our own operation](calls.md#conventions)."},
		{Fault: "a collective transfer that fails on one rank can hang the others: it is used for blocks only, with room reserved",
			manual: "A file's collective reads and writes are used only for [blocks of an array](windows-and-files.md#files), and room on the disk is reserved before a write."},
	}),
	on("Open MPI", openMPI, []Quirk{
		{flag: C.MPIGUARD_OVERRUNS, corrupts: true,
			Fault:  "a long message is written past the buffer of a truncated receive: the receive guards itself, unless all ranks check reads or have turned single copy off",
			manual: "The receive [guards itself](#truncation-on-open-mpi), unless all ranks check reads or have turned single copy off."},
		{flag: C.MPIGUARD_LOSES_WRITE_ERRORS, Fault: "a collective write drops the count of a short write: without reserved room, each rank writes by itself",
			manual: "Where room on the disk cannot be reserved first, each rank writes its part by itself."},
		{flag: C.MPIGUARD_CLIPS_TO_SELF, Fault: "a short message to self is truncated without an error: it is sent synchronously, from a copy"},
		{flag: C.MPIGUARD_SATURATES,
			Fault:  "vector sums of 8- and 16-bit integers saturate: reductions use our own operation, and Accumulate goes in short pieces",
			manual: "Reductions use our own operation. A window takes none, so Accumulate goes in pieces of 8 bytes, which the library adds correctly."},
		{flag: C.MPIGUARD_SHORT_PATHS, Fault: "a long path overflows a buffer in MPI_File_open: its folder is passed by descriptor",
			manual: "The library gets a short path that leads through the folder's descriptor in `/proc/self/fd`."},
		{flag: C.MPIGUARD_MAKES_ONE_WINDOW_AT_A_TIME,
			Fault:  "two threads that make windows at once corrupt the heap: they take turns",
			manual: "They take turns, in an order on which the ranks agree."},
		{Fault: "freeing a communicator under a nonblocking or persistent collective crashes: the native free waits for its requests",
			manual: "The library's communicator is freed only once those requests are over. If foreign code may free it, each such collective also holds an idle persistent receive, which makes the library keep the communicator."},
		{Variable: mcaPrefix + "osc_rdma_acc_use_amo", Value: "0", alike: []string{"false", "no", "disabled"}, corrupts: true,
			Fault: "in a window of the component rdma, logical operations can do nothing, and Min and Max ignore that a type is unsigned"},
	}),
	on("Open MPI, with checked reads", withCheckedReads, []Quirk{
		{corrupts: true,
			Fault:  "single copy ignores the length of a buffer, also in a collective: a message that is not known to fit is copied twice",
			manual: "A message that is [not known to fit](#checked-reads) is copied twice."},
		{Variable: selfFlagsVariable, Value: "send,put,inplace", corrupts: true, Fault: "single copy from a rank to itself cannot be checked"},
	}),
	on("Open MPI, without checked reads", withUncheckedReads, []Quirk{
		{Variable: rdmaVariable, Value: "0", corrupts: true,
			Fault:  "a collective in which the ranks give unequal lengths can write past its buffers",
			manual: "Long messages are then [copied twice](#without-checked-reads)."},
	}),
	on("Open MPI 4", openMPI4, []Quirk{
		{flag: C.MPIGUARD_SHARES_WINDOW_FILES,
			Fault:  "with single copy, MPI_Win_allocate can fail when the parts of a split communicator call it at once: on one host, a shared window stands in",
			manual: "If all its ranks are on one host, the window is made by `MPI_Win_allocate_shared` instead."},
		{flag: C.MPIGUARD_SHARES_SESSION_FOLDER,
			Fault:  "jobs that start or end together can remove each other's temporary folder, and MPI_Init fails: a process without a launcher gets its own",
			manual: "A process without a launcher, such as a [rank's child](goroutines-and-children.md#child-processes), gets its own, and so does each job of `mpitest`. If you start several `mpirun` at once, give each its own `TMPDIR`."},
		{Fault: "a file name of one character fails: ./ is put in front",
			manual: "The library gets the name with `./` in front."},
		{Fault: "a write to a full disk succeeds with a short count: counts are checked",
			manual: "Every write's count is checked, and a short one is an error."},
		{Fault: "MPI_Waitall hangs if a request has already failed: requests are tested one by one"},
	}),
	on("Open MPI 4, with our overrides", openMPI4Overridden, []Quirk{
		{Fault: "the parts of a split communicator can give their windows the same file: its name gets the process ID",
			manual: "Its name gets the process ID. For this the program overrides Open MPI's `opal_shmem_segment_create`."},
	}),
	on("Open MPI 4, without our overrides", openMPI4NotOverridden, []Quirk{
		{Variable: mechanismVariable, Value: "none", mustMatch: true,
			Fault:  "with single copy, MPI_Win_create can fail when the parts of a split communicator call it at once",
			manual: "With that value the library cannot make a window for `win.Create`."},
	}),
	on("Open MPI 4, with single copy", withEmulatedAtomics, []Quirk{
		{Variable: mcaPrefix + "osc_rdma_priority", Value: "20", mustMatch: true,
			Fault:  "foreign code's MPI_Win_allocate gets the component rdma even on one host, where its atomic accesses can crash",
			manual: "That component then serves only windows that no other can make."},
	}),
	on("Open MPI before 4.1.5", openMPIUntil415, []Quirk{
		{flag: C.MPIGUARD_CRASHES_IN_OWN_SWAP,
			Fault:  "in a window of the component rdma, a compare-and-swap of 8 bytes on the caller's own part crashes: the processor's instruction stands in",
			manual: "In a window that mpiguard has made, the rank carries out the swap with the processor's own instruction."},
	}),
	on("Open MPI 5", openMPI5, []Quirk{
		{Variable: "PMIX_MCA_gds", Value: "^shmem2,shmem3",
			Fault:  "MPI_Init fails now and then, if the address that PMIx wants for its shared memory is taken",
			manual: "Each rank then keeps its own copy of the job's description."},
	}),
	on("Open MPI 5, no ULFM", openMPI5WithoutULFM, []Quirk{
		{flag: C.MPIGUARD_LEAKS_PERSISTENT, Fault: "a persistent collective keeps its work space when it is freed: nonblocking ones stand in among peers",
			manual: "On a communicator whose members are all peers, each start makes a nonblocking collective instead. That call could not match a foreign rank's, and under ULFM it would miss a revocation."},
	}),
	on("Open MPI 5.0, with our overrides", seesSchedules, []Quirk{
		{flag: C.MPIGUARD_KEEPS_SCHEDULES,
			Fault:  "a persistent collective also keeps its work space where no nonblocking one can stand in: it is freed by another function of the library's",
			manual: "It is freed by Open MPI's `NBC_Return_handle`, and for this the program overrides `NBC_Schedule_request`. The leak, which for an Allreduce is its buffer's size, remains for a request that has failed, and where `mpi.Library` lacks this quirk."},
	}),
	on("Open MPI 5, ULFM", withULFM, []Quirk{
		{Variable: "OMPI_MCA_coll", Value: "^han", mustMatch: true, Fault: "after a death, the han collectives give wrong sums across hosts"},
		{Variable: "OMPI_MCA_async_mpi_finalize", Value: "1", mustMatch: true, Fault: "after a death, MPI_Finalize can hang"},
		{Fault: "a collective can report a death as MPI_ERR_OTHER: the communicator is asked for the cause",
			manual: "The error becomes `ErrProcFailed` if the communicator has lost a member, or `ErrRevoked` if it is revoked."},
		{Fault: "revoking a communicator crashes a rank that is still making it: all ranks meet first",
			manual: "All ranks wait for each other after making a communicator, so that none can revoke it too early."},
		{corrupts: true,
			Fault:  "the news of a death crashes a rank that is making a communicator: it is kept from that communicator",
			manual: "The library is kept from telling the unfinished communicator, which then behaves as if it had been made just after the death. For this the program overrides Open MPI's `ompi_comm_revoke_local`, and the two functions that give and take a communicator's collectives."},
		{Fault: "an abort or an exit leaves the other ranks running: each ends when the launcher tells it of the exit",
			manual: "Each ends when the launcher tells it of the exit, through PMIx."},
		{Fault: "MPI_Init waits for good for a rank that has ended before it: the others end when the launcher tells them",
			manual: "The other ranks end when the launcher tells them. To hear of it in time, the program overrides `PMIx_Init`."},
		{Fault: "the launcher can deadlock after an abort or a stop: a sentinel on its host kills it after ten seconds",
			manual: "A sentinel on its host kills it after ten seconds. The status is then 137."},
		{Fault: "the launcher returns 0 if every rank dies: the last ones abort instead",
			manual: "The last ranks to fail abort the job instead of dying. If all are killed on one host, the last sentinel stops the launcher, so that its status is not 0."},
		{flag: C.MPIGUARD_HIDES_REVOCATION, Fault: "a collective or Ssend that a revocation cuts short can claim success: it is ErrRevoked",
			manual: "The call returns `ErrRevoked` if the communicator is revoked by the time it ends."},
		{corrupts: true, Fault: "a collective can claim success without the data of a dead rank: it is ErrProcFailed once a member is known to be dead"},
		{Fault: "a grid makes Open MPI warn that its topology module is untested after a failure: that module only numbers the ranks, and an exchange does not use it",
			manual: "The warning can be ignored. That module only numbers the ranks, and an exchange does not use it."},
		{Fault: "no revocation ends a long send to a rank that has freed the communicator: ulfm.Run puts off the library's free",
			manual: "Inside `ulfm.Run`, the library's communicator is freed only when the rank makes its next one, or the attempt ends. When you recover by hand, call `Shrink` before `Free`."},
		{flag: C.MPIGUARD_ABORTS_AFTER_FREE, Fault: "a request that fails after it was freed aborts the job: one that is still open is left to the library"},
		{Fault: "a nonblocking agreement can crash after a death: Finalize uses the blocking one"},
	}),
	on("Open MPI 5.0, ULFM", withEndedReceives, []Quirk{
		{corrupts: true,
			Fault:  "a blocking collective that fails leaves long messages arriving, in its buffer or in freed memory: it waits for them",
			manual: "The collective waits for them before it returns. For this, Init replaces the two functions that make a receive in Open MPI's table `mca_pml`. If the library hides those symbols, `mpi.Library` lacks this quirk."},
	}),
	on("Open MPI 5, ULFM", threadsTakeTurns, []Quirk{
		{corrupts: true,
			Fault:  "an agreement can crash, hang or go wrong if another thread polls the library as it starts: threads take turns to poll",
			manual: "Threads take turns to poll, and an agreement or shrink of ours has the turn except while it waits. Other goroutines may make any call meanwhile, blocking ones too. For this the program overrides Open MPI's `opal_progress` and `ompi_sync_wait_mt`; without ULFM they only pass the call on."},
		{corrupts: true,
			Fault:  "a poll that takes in a revocation or a death can use a communicator that another thread is freeing: the free has the turn",
			manual: "The free takes the turn to poll, and for this the program also overrides `ompi_comm_free`."},
		{Fault: "a call that is about to wait can miss a death or a revocation that another thread takes in: the news is repeated",
			manual: "The polls wake the waiting threads again, until each has checked its communicator. For this the program also overrides `opal_threads_base_wait_sync_global_wakeup_mt`."},
	}),
	on("Open MPI 5, ULFM", withULFM, []Quirk{
		{Fault: "a background poll can meet the start of an agreement where threads do not take turns: ours stay out for its first 600 ms, and a wrong one is ErrIntern",
			manual: "mpiguard's own background polls pause for the first 600 ms of an agreement. Threads cannot take turns if Open MPI is linked statically, or was loaded before a shared library that holds the Go code; `mpi.Library` then lacks the quirk above. In such a program, your own goroutines should make no MPI call during `ulfm.Agree` and `ulfm.Shrink`, or while `ulfm.Run` begins, recovers or ends. A corrupted agreement is detected and returns `ErrIntern`, unless a member may be foreign code."},
	}),
	on("MPICH", mpich, []Quirk{
		{Fault: "a failed write through a view keeps its lock on the file: the lock is dropped"},
		{Fault: "a failed wait goes to another object's handler: each request raises on its own communicator",
			manual: "A request's failure goes to the handler of its own communicator."},
		{Fault: "some new communicators do not inherit the handler: it is set on each",
			manual: "The handler is set on every new communicator."},
		{Fault: "an error's text expires: it is read at once",
			manual: "The text is read as soon as the call returns."},
		{flag: C.MPIGUARD_CRASHES_ON_LEAKS, Fault: "MPI_Finalize crashes if a window is left: leaked windows are freed first"},
		{flag: C.MPIGUARD_ABORTS_UNDER_LOCK, Fault: "MPI_Abort asserts inside a native handler: the rank exits, and its sentinel tells the launcher"},
		{flag: C.MPIGUARD_ABORTS_BY_ITSELF,
			Fault:  "some errors end the job whatever the handler: the call and its Go line are printed first",
			manual: "The call and its Go line are printed first, from a wrapper of `fflush`. The status is the library's. A long Allreduce of unequal lengths is such an error, and on MVAPICH so is a message that ends within an element of the buffer."},
		{Fault: "the launcher can overlook a rank that exits without Finalize, or fails before Init: the rank's sentinel tells it",
			manual: "The rank's [sentinel](architecture.md#the-sentinel-and-the-writer) tells it."},
		{Fault: "MPI_Finalize stops locking before it runs callbacks: our Finalize runs ahead of a foreign one",
			manual: "Our Finalize runs ahead of a foreign one, from a wrapper. A host that [does not get our wrappers](other-languages.md#limits) bypasses that: call `mpi.Finalize` first there."},
		{Fault: "MPI_Init and UCX take signals from Go: their handlers are removed"},
		{flag: C.MPIGUARD_HAS_ONE_RECEIVE_LIST,
			Fault:  "a message without a receive is compared with the receives of all communicators: those for the messages of check=on are posted early",
			manual: "With `check=on`, each message's type travels in a second message, which would be slow to match. So once 128 receives are pending, each new one first posts a receive for that second message."},
		{flag: C.MPIGUARD_READS_PREFIXES,
			Fault:  "a colon in a file name is taken for a file system's prefix: the file is passed by descriptor",
			manual: "The file is passed by descriptor, and gets its file system's own driver. If the colon is after the last slash, hints that act at creation may be lost."},
	}),
	on("MPICH, except 4.0 on UCX", withOwnSharedMemory, []Quirk{
		{flag: C.MPIGUARD_NEEDS_EQUAL_LEVELS,
			Fault:  "collectives go wrong after a few calls if only some ranks have MPI_THREAD_MULTIPLE: peers choose one algorithm, and beside other programs such calls are refused",
			manual: "All peers are made to use the same algorithms. In a job with other programs such calls are refused, unless the job is started with [a variable that makes them safe](coupled.md#thread-levels-on-mpich)."},
	}),
	on("MPICH 4.0", mpich40, []Quirk{
		{flag: C.MPIGUARD_HANGS_IN_DISCONNECT,
			Fault:  "MPI_Finalize can hang over TCP: the ranks meet in the launcher, and close their connections without waiting",
			manual: "The ranks meet in the launcher, and then close their connections without waiting for each other. The fault remains with `peers=off` or foreign ranks, and can still strike if other code calls `MPI_Finalize` after `mpi.Finalize`."},
	}),
	on("MPICH before 4.1", mpichUntil(4, 1), []Quirk{
		{flag: C.MPIGUARD_SIGNS_UNSIGNED,
			Fault:  "Min and Max take unsigned integers for signed: reductions use our own operation, and windows refuse them",
			manual: "Reductions use our own operation. A window takes none, so there these two return `ErrUnsupportedOperation` for unsigned types."},
	}),
	on("MPICH before 5", mpichUntil(5, 0), []Quirk{
		{flag: C.MPIGUARD_MISALIGNS_WINDOWS,
			Fault:  "an access lands too low in a window that does not start at a multiple of 16 bytes: windows are padded",
			manual: "Windows are padded. Foreign code that shares one from `win.Create` sees the padding."},
		{flag: C.MPIGUARD_CRASHES_IN_PLACE, Fault: "a long Reduce in place crashes unless the root is 0: it works from a copy",
			manual: "The root sends from a copy of its buffer."},
		{Fault: "a collective read past the end claims the full count: reads are cut to the file's size"},
	}),
	on("MPICH from 4.1", mpichFrom(4, 1), []Quirk{
		{Fault: "MPI_Finalize crashes if a long message was never received: such messages are drained and listed",
			manual: "Finalize receives and discards such messages first, except on freed or adopted communicators."},
		{Fault: "a failed call returns success after a native handler: the handler records the code",
			manual: "Our handler records the error's code, and the call returns that."},
		{flag: C.MPIGUARD_CLIPS_WILDCARDS,
			Fault:  "a receive from any source misses the truncation of a message that came first, or hangs: it probes first",
			manual: "It probes first, and the length is checked. Between hosts, a persistent one that is too short can still hang, with a report."},
	}),
	on("MPICH from 4.2", mpichFrom(4, 2), []Quirk{
		{flag: C.MPIGUARD_LEAVES_AT_EXIT,
			Fault:  "the launcher is told of Finalize in an exit handler that Go skips: the library's own are run after MPI_Finalize",
			manual: "The library's own exit handlers are run after `MPI_Finalize`."},
	}),
	on("Intel MPI", intel, []Quirk{
		{flag: C.MPIGUARD_CLIPS_EARLY_MESSAGES, corrupts: true,
			Fault:  "a long message that came before its receive is truncated without an error: the receive probes first",
			manual: "The receive probes first. A persistent one cannot, so there the fault remains."},
		{flag: C.MPIGUARD_MIXES_UP_PERSISTENT, Fault: "persistent collectives hang if ranks start them in different orders: nonblocking ones stand in",
			manual: "Each start makes a nonblocking collective instead."},
		{Fault: "a receive into an empty buffer reports no truncation: it is given room for one byte"},
	}),
)

// on gives quirks to the libraries that applies picks, and that the manual calls so.
func on(libraries string, applies func(Library) bool, quirks []Quirk) []Quirk {
	for i := range quirks {
		quirks[i].libraries, quirks[i].applies = libraries, applies
	}
	return quirks
}
