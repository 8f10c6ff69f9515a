package native

// #include "shim.h"
import "C"

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Quirk is a fault of an MPI library, and its cure.
type Quirk struct {
	Fault string
	// Variable and Value are the cure, if that is a setting read by MPI_Init.
	Variable, Value string

	applies func(Library) bool
	// flag selects the cure, if that takes code which not every library gets.
	flag fault
	// alike lists other values of Variable that cure it too.
	alike []string
	// mustMatch says that ranks with and without the value can crash or hang each other.
	mustMatch bool
}

// fault is one of the flags of quirks.h.
type fault uint32

// A library has a fault unless it is known not to, so one that we have never met has all of its family's.

func openMPI(l Library) bool  { return l.Vendor == OpenMPI }
func openMPI4(l Library) bool { return openMPI(l) && !l.atLeast(OpenMPI, 5, 0) }
func openMPI5(l Library) bool { return openMPI(l) && !l.before(OpenMPI, 5, 0) }
func mpich(l Library) bool    { return !openMPI(l) }
func intel(l Library) bool    { return l.Vendor == Intel }
func every(Library) bool      { return true }

func mpichUntil(major, minor int) func(Library) bool {
	return func(l Library) bool { return mpich(l) && !l.atLeast(MPICH, major, minor) }
}

func mpichFrom(major, minor int) func(Library) bool {
	return func(l Library) bool { return mpich(l) && !l.before(MPICH, major, minor) }
}

// mpich40 is the exception, since its cure speaks version 1 of the launcher's protocol.
func mpich40(l Library) bool {
	return l.atLeast(MPICH, 4, 0) && l.before(MPICH, 4, 1) && !strings.Contains(l.Details, "--with-pmi")
}

// withOwnSharedMemory leaves out the older device, and the releases that let UCX do all the work on a host.
func withOwnSharedMemory(l Library) bool {
	onlyUCX := l.before(MPICH, 4, 1) && strings.Contains(l.Details, "ch4:ucx")
	return mpich(l) && !onlyUCX && !strings.Contains(l.Details, "ch3:")
}

func withULFM(Library) bool { return ULFM() }

func openMPI5WithoutULFM(l Library) bool { return openMPI5(l) && !ULFM() }

// withVerbs keeps UCX from warning of a variable that none of its modules reads.
func withVerbs(Library) bool {
	devices, _ := filepath.Glob("/sys/class/infiniband/*")
	return devices != nil
}

// A cure that takes code is in quirks_cure.go or quirks*.c, unless every library gets it.
var quirks = []Quirk{
	{applies: openMPI, flag: C.MPIGUARD_OVERRUNS,
		Fault: "a long message is written past the buffer of a truncated receive: the receive guards itself, unless all ranks have the next cure"},
	{applies: openMPI, Variable: rdmaVariable, Value: "0",
		Fault: "a collective in which the ranks give unequal lengths can write past its buffers"},
	{applies: openMPI4, Variable: "OMPI_MCA_btl_vader_single_copy_mechanism", Value: "none", mustMatch: true,
		Fault: "with single copy, MPI_Win_create can fail when the parts of a split communicator call it at once"},
	{applies: openMPI4, flag: C.MPIGUARD_SHARES_WINDOW_FILES,
		Fault: "with single copy, MPI_Win_allocate can fail in the same way: on one host, a shared window stands in"},
	{applies: openMPI5, Variable: "PMIX_MCA_gds", Value: "^shmem2",
		Fault: "MPI_Init fails now and then, if the address that PMIx wants for its shared memory is taken"},
	{applies: openMPI, Variable: "OMPI_MCA_mpi_leave_pinned", Value: "0", alike: []string{"false", "no", "disabled"},
		Fault: "Open MPI's registration cache is not told when Go releases memory"},
	{applies: every, Variable: "UCX_RCACHE_ENABLE", Value: "n", alike: []string{"no", "off", "0"},
		Fault: "UCX's registration cache is not told when Go releases memory"},
	{applies: withVerbs, Variable: "UCX_IB_REG_METHODS", Value: "direct", alike: []string{"odp"},
		Fault: "older versions of UCX have a second such cache for InfiniBand"},
	{applies: every, Variable: "FI_MR_CACHE_MONITOR", Value: "userfaultfd", alike: []string{"kdreg2", "disabled"},
		Fault: "libfabric's registration cache may not be told when Go releases memory"},
	{applies: every, Fault: "Min and Max lose a NaN, or give each rank another result: reductions of floats use our own operation"},
	{applies: every, Fault: "a collective transfer that fails on one rank can hang the others: it is used for blocks only, with room reserved"},
	{applies: openMPI, flag: C.MPIGUARD_LOSES_WRITE_ERRORS,
		Fault: "a collective write drops the count of a short write: without reserved room, each rank writes by itself"},
	{applies: openMPI, flag: C.MPIGUARD_CLIPS_TO_SELF, Fault: "a short message to self is truncated without an error: it is sent synchronously, from a copy"},
	{applies: openMPI, flag: C.MPIGUARD_SATURATES, Fault: "vector sums of 8- and 16-bit integers saturate: reductions use our own operation, and Accumulate goes in short pieces"},
	{applies: openMPI, flag: C.MPIGUARD_SHORT_PATHS, Fault: "a long path overflows a buffer in MPI_File_open: its folder is passed by descriptor"},
	{applies: openMPI, flag: C.MPIGUARD_MAKES_ONE_WINDOW_AT_A_TIME, Fault: "two threads that make windows at once corrupt the heap: they take turns"},
	{applies: openMPI, Fault: "freeing a communicator under a nonblocking or persistent collective crashes: the native free waits for its requests"},
	{applies: openMPI4, flag: C.MPIGUARD_SHARES_SESSION_FOLDER,
		Fault: "jobs that start or end together can remove each other's temporary folder, and MPI_Init fails: a process without a launcher gets its own"},
	{applies: openMPI4, Fault: "a file name of one character fails: ./ is put in front"},
	{applies: openMPI4, Fault: "a write to a full disk succeeds with a short count: counts are checked"},
	{applies: openMPI4, Fault: "MPI_Waitall hangs if a request has already failed: requests are tested one by one"},
	{applies: withULFM, Variable: "OMPI_MCA_coll", Value: "^han", mustMatch: true,
		Fault: "after a death, the han collectives give wrong sums across hosts"},
	{applies: withULFM, Variable: "OMPI_MCA_async_mpi_finalize", Value: "1", mustMatch: true,
		Fault: "after a death, MPI_Finalize can hang"},
	{applies: withULFM, Fault: "a collective can report a death as MPI_ERR_OTHER: the communicator is asked for the cause"},
	{applies: withULFM, Fault: "revoking a communicator crashes a rank that is still making it: all ranks meet first"},
	{applies: withULFM, Fault: "the news of a death crashes a rank that is making a communicator: it is kept from that communicator"},
	{applies: withULFM, Fault: "an abort or an exit leaves the other ranks running: each ends when the launcher tells it of the exit"},
	{applies: withULFM, Fault: "the launcher can deadlock after an abort: a sentinel on its host kills it after ten seconds"},
	{applies: threadsTakeTurns, Fault: "an agreement can crash, hang or go wrong if another thread polls the library as it starts: threads take turns to poll"},
	{applies: withULFM, Fault: "a background poll can meet the start of an agreement where threads do not take turns: ours stay out for its first 600 ms, and a wrong one is ErrIntern"},
	{applies: withULFM, Fault: "the launcher returns 0 if every rank dies: the last ones abort instead"},
	{applies: withULFM, flag: C.MPIGUARD_HIDES_REVOCATION, Fault: "a collective or Ssend that a revocation cuts short can claim success: it is ErrRevoked"},
	{applies: withULFM, Fault: "a collective can claim success without the data of a dead rank: it is ErrProcFailed once a member is known to be dead"},
	{applies: withULFM, Fault: "a grid makes Open MPI warn that its topology module is untested after a failure: that module only numbers the ranks, and an exchange does not use it"},
	{applies: withULFM, Fault: "a nonblocking agreement can crash after a death: Finalize uses the blocking one"},
	{applies: mpichUntil(5, 0), flag: C.MPIGUARD_MISALIGNS_WINDOWS, Fault: "an access lands too low in a window that does not start at a multiple of 16 bytes: windows are padded"},
	{applies: mpich40, flag: C.MPIGUARD_HANGS_IN_FAREWELL, Fault: "MPI_Finalize can hang over TCP: the ranks meet in the launcher, and close their connections without waiting"},
	{applies: mpichUntil(4, 1), flag: C.MPIGUARD_SIGNS_UNSIGNED, Fault: "Min and Max take unsigned integers for signed: reductions use our own operation, and windows refuse them"},
	{applies: mpichUntil(5, 0), flag: C.MPIGUARD_CRASHES_IN_PLACE, Fault: "a long Reduce in place crashes unless the root is 0: it works from a copy"},
	{applies: mpichUntil(5, 0), Fault: "a collective read past the end claims the full count: reads are cut to the file's size"},
	{applies: mpich, Fault: "a failed write through a view keeps its lock on the file: the lock is dropped"},
	{applies: mpich, Fault: "a failed wait goes to another object's handler: each request raises on its own communicator"},
	{applies: mpich, Fault: "some new communicators do not inherit the handler: it is set on each"},
	{applies: mpich, Fault: "an error's text expires: it is read at once"},
	{applies: mpich, flag: C.MPIGUARD_CRASHES_ON_LEAKS, Fault: "MPI_Finalize crashes if a window is left: leaked windows are freed first"},
	{applies: mpichFrom(4, 1), Fault: "MPI_Finalize crashes if a long message was never received: such messages are drained and listed"},
	{applies: mpichFrom(4, 2), flag: C.MPIGUARD_LEAVES_AT_EXIT, Fault: "the launcher is told of Finalize in an exit handler that Go skips: the library's own are run after MPI_Finalize"},
	{applies: mpichFrom(4, 1), Fault: "a failed call returns success after a native handler: the handler records the code"},
	{applies: mpich, flag: C.MPIGUARD_ABORTS_UNDER_LOCK, Fault: "MPI_Abort asserts inside a native handler: the rank exits, and its sentinel tells the launcher"},
	{applies: mpich, flag: C.MPIGUARD_ABORTS_BY_ITSELF, Fault: "some errors end the job whatever the handler: the call and its Go line are printed first"},
	{applies: mpichFrom(4, 1), flag: C.MPIGUARD_CLIPS_WILDCARDS,
		Fault: "a receive from any source misses the truncation of a message that came first, or hangs: it probes first"},
	{applies: withOwnSharedMemory, flag: C.MPIGUARD_NEEDS_EQUAL_LEVELS,
		Fault: "collectives go wrong after a few calls if only some ranks have MPI_THREAD_MULTIPLE: peers choose one algorithm, and beside other programs such calls are refused"},
	{applies: intel, flag: C.MPIGUARD_CLIPS_EARLY_MESSAGES, Fault: "a long message that came before its receive is truncated without an error: the receive probes first"},
	{applies: openMPI5WithoutULFM, flag: C.MPIGUARD_LEAKS_PERSISTENT,
		Fault: "a persistent collective keeps its work space when it is freed: nonblocking ones stand in among peers"},
	{applies: intel, flag: C.MPIGUARD_MIXES_UP_PERSISTENT, Fault: "persistent collectives hang if ranks start them in different orders: nonblocking ones stand in"},
	{applies: intel, Fault: "a receive into an empty buffer reports no truncation: it is given room for one byte"},
	{applies: mpich, Fault: "the launcher can overlook a rank that exits without Finalize: the rank's sentinel tells it"},
	{applies: mpich, Fault: "MPI_Finalize stops locking before it runs callbacks: our Finalize runs ahead of a foreign one"},
	{applies: mpich, Fault: "MPI_Init and UCX take signals from Go: their handlers are removed"},
	{applies: mpich, flag: C.MPIGUARD_HAS_ONE_RECEIVE_LIST,
		Fault: "a message without a receive is compared with the receives of all communicators: those for the messages of check=on are posted early"},
	{applies: mpich, flag: C.MPIGUARD_READS_PREFIXES, Fault: "a colon in a file name is taken for a file system's prefix: the file is passed by descriptor"},
}

// Quirks returns those of the linked library.
func Quirks() []Quirk {
	library := Linked()
	return slices.DeleteFunc(slices.Clone(quirks), func(q Quirk) bool { return !q.applies(library) })
}

var faults = sync.OnceValue(func() (all fault) {
	for _, q := range Quirks() {
		all |= q.flag
	}
	return all
})

func has(f fault) bool { return faults()&f != 0 }
