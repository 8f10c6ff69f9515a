// A profiling library that counts each rank's calls and their bytes, in a file that all ranks map. scale_counting_test.go has its layout.
//
// No count may depend on time. So tests, probes and receives are left out, and a sender books a message for both
// its ends. A vote that repeats the rank's last call is a poll, and is left out too.
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum { FEATURES = 64, INIT = 0, COMPARISONS = 1 };
// These are the tags of the poller and of the comparisons, on mpiguard's private communicator.
enum { POLLER_TAG = 1, TALLY_TAG = 2 };

typedef struct {
	int64_t feature;
	struct {
		int64_t calls, bytes, poller_messages;
	} of[FEATURES];
} counters;

static counters *ranks;
static MPI_Comm private = MPI_COMM_NULL;
static __thread int inside;

static int rank_in(MPI_Comm comm) {
	int rank;
	PMPI_Comm_rank(comm, &rank);
	return rank;
}

static int size_of(MPI_Comm comm) {
	int size;
	PMPI_Comm_size(comm, &size);
	return size;
}

static int64_t bytes(int64_t count, MPI_Datatype type) {
	int size = 0;
	if (count > 0) PMPI_Type_size(type, &size);
	return count * size;
}

// The list of counts is work too.
static int64_t bytes_of_all(const int *counts, MPI_Datatype type, MPI_Comm comm) {
	int64_t total = 0;
	for (int i = 0; i < size_of(comm); i++) total += sizeof *counts + bytes(counts[i], type);
	return total;
}

static void add(int64_t *counter, int64_t n) { __atomic_add_fetch(counter, n, __ATOMIC_RELAXED); }

static int feature(void) { return __atomic_load_n(&ranks[rank_in(MPI_COMM_WORLD)].feature, __ATOMIC_RELAXED); }

static void book(int rank, int feature, int64_t moved) {
	add(&ranks[rank].of[feature].calls, 1);
	add(&ranks[rank].of[feature].bytes, moved);
}

static void count_call(int64_t moved) { book(rank_in(MPI_COMM_WORLD), feature(), moved); }

// This is the communicator of the rank's last collective, if that was a vote, and the feature that it was for.
static MPI_Comm voted = MPI_COMM_NULL;
static int voted_for;

static void count_collective(int64_t moved) {
	voted = MPI_COMM_NULL;
	count_call(moved);
}

static void count_reduction(int count, MPI_Datatype type, MPI_Comm comm) {
	if (count == 1 && comm == voted && voted_for == feature()) return;
	count_collective(bytes(count, type));
	if (count == 1) voted = comm, voted_for = feature();
}

static void count_message(int64_t moved, int dest, int tag, MPI_Comm comm) {
	if (dest == MPI_PROC_NULL) return;
	MPI_Group group, world;
	int ends[2] = {rank_in(MPI_COMM_WORLD)};
	PMPI_Comm_group(comm, &group);
	PMPI_Comm_group(MPI_COMM_WORLD, &world);
	PMPI_Group_translate_ranks(group, 1, &dest, world, &ends[1]);
	PMPI_Group_free(&group);
	PMPI_Group_free(&world);
	// A tally travels in the background, while its rank may be at any feature.
	int charged = comm == private && tag == TALLY_TAG ? COMPARISONS : feature();
	if (comm == private && tag == POLLER_TAG) add(&ranks[ends[0]].of[charged].poller_messages, 1);
	else book(ends[0], charged, moved), book(ends[1], charged, moved);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
	int code = PMPI_Init_thread(argc, argv, required, provided);
	ranks = mmap(NULL, size_of(MPI_COMM_WORLD) * sizeof *ranks, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("COUNTERS"), O_RDWR | O_CLOEXEC), 0);
	if (ranks == MAP_FAILED) abort();
	return code;
}

// The private communicator is made unseen. It is the first of all ranks, beside the world, on which Init broadcasts.
static void count_broadcast(int64_t moved, MPI_Comm comm) {
	if (private == MPI_COMM_NULL && feature() == INIT && comm != MPI_COMM_WORLD && size_of(comm) == size_of(MPI_COMM_WORLD)) private = comm;
	count_collective(moved);
}

#define SPREAD(...) __VA_ARGS__

// What the library calls from inside a call is its own affair.
#define WRAP(name, counting, parameters, arguments) \
	int name parameters { \
		if (!inside++) counting; \
		int code = P##name arguments; \
		inside--; \
		return code; \
	}

#define BOTH_FORMS(name, nonblocking, counting, parameters, arguments) \
	WRAP(name, counting, parameters, arguments) \
	WRAP(nonblocking, counting, (SPREAD parameters, MPI_Request *request), (SPREAD arguments, request))

#define IN const void *in, int sent, MPI_Datatype sent_type
#define IN_V const void *in, const int *sents, const int *from, MPI_Datatype sent_type
#define OUT void *out, int count, MPI_Datatype type
#define OUT_V void *out, const int *counts, const int *to, MPI_Datatype type
#define SENT bytes(sent, sent_type)
#define AT_ROOT(there, elsewhere) count_collective(rank_in(comm) == root ? (there) : (elsewhere))

#define MESSAGE count_message(SENT, dest, tag, comm), (IN, int dest, int tag, MPI_Comm comm), (in, sent, sent_type, dest, tag, comm)
#define REDUCTION count_reduction(count, type, comm), (const void *in, OUT, MPI_Op op, MPI_Comm comm), (in, out, count, type, op, comm)
#define TO_ALL count_collective(size_of(comm) * bytes(count, type)), (IN, OUT, MPI_Comm comm), (in, sent, sent_type, out, count, type, comm)
#define ALIKE(name, nonblocking, row) BOTH_FORMS(name, nonblocking, row)

ALIKE(MPI_Send, MPI_Isend, MESSAGE)
ALIKE(MPI_Ssend, MPI_Issend, MESSAGE)
WRAP(MPI_Send_init, count_message(SENT, dest, tag, comm), (IN, int dest, int tag, MPI_Comm comm, MPI_Request *request), (in, sent, sent_type, dest, tag, comm, request))
WRAP(MPI_Start, count_call(0), (MPI_Request *request), (request))
WRAP(MPI_Sendrecv, count_message(SENT, dest, tag, comm), (IN, int dest, int tag, OUT, int source, int wanted, MPI_Comm comm, MPI_Status *status),
	(in, sent, sent_type, dest, tag, out, count, type, source, wanted, comm, status))

ALIKE(MPI_Allreduce, MPI_Iallreduce, REDUCTION)
ALIKE(MPI_Scan, MPI_Iscan, REDUCTION)
ALIKE(MPI_Exscan, MPI_Iexscan, REDUCTION)
ALIKE(MPI_Allgather, MPI_Iallgather, TO_ALL)
ALIKE(MPI_Alltoall, MPI_Ialltoall, TO_ALL)
BOTH_FORMS(MPI_Barrier, MPI_Ibarrier, count_collective(0), (MPI_Comm comm), (comm))
BOTH_FORMS(MPI_Bcast, MPI_Ibcast, count_broadcast(bytes(count, type), comm), (OUT, int root, MPI_Comm comm), (out, count, type, root, comm))
BOTH_FORMS(MPI_Reduce, MPI_Ireduce, count_collective(bytes(count, type)), (const void *in, OUT, MPI_Op op, int root, MPI_Comm comm), (in, out, count, type, op, root, comm))
BOTH_FORMS(MPI_Gather, MPI_Igather, AT_ROOT(size_of(comm) * bytes(count, type), SENT), (IN, OUT, int root, MPI_Comm comm), (in, sent, sent_type, out, count, type, root, comm))
BOTH_FORMS(MPI_Scatter, MPI_Iscatter, AT_ROOT(size_of(comm) * SENT, bytes(count, type)), (IN, OUT, int root, MPI_Comm comm), (in, sent, sent_type, out, count, type, root, comm))
BOTH_FORMS(MPI_Gatherv, MPI_Igatherv, AT_ROOT(bytes_of_all(counts, type, comm), SENT), (IN, OUT_V, int root, MPI_Comm comm), (in, sent, sent_type, out, counts, to, type, root, comm))
BOTH_FORMS(MPI_Scatterv, MPI_Iscatterv, AT_ROOT(bytes_of_all(sents, sent_type, comm), bytes(count, type)), (IN_V, OUT, int root, MPI_Comm comm),
	(in, sents, from, sent_type, out, count, type, root, comm))
BOTH_FORMS(MPI_Allgatherv, MPI_Iallgatherv, count_collective(bytes_of_all(counts, type, comm)), (IN, OUT_V, MPI_Comm comm), (in, sent, sent_type, out, counts, to, type, comm))
BOTH_FORMS(MPI_Alltoallv, MPI_Ialltoallv, count_collective(bytes_of_all(counts, type, comm)), (IN_V, OUT_V, MPI_Comm comm), (in, sents, from, sent_type, out, counts, to, type, comm))

WRAP(MPI_Comm_dup, count_collective(0), (MPI_Comm comm, MPI_Comm *made), (comm, made))
WRAP(MPI_Comm_split, count_collective(0), (MPI_Comm comm, int color, int key, MPI_Comm *made), (comm, color, key, made))
WRAP(MPI_Comm_split_type, count_collective(0), (MPI_Comm comm, int kind, int key, MPI_Info info, MPI_Comm *made), (comm, kind, key, info, made))
WRAP(MPI_Comm_free, count_collective(0), (MPI_Comm *comm), (comm))
WRAP(MPI_Cart_create, count_collective(0), (MPI_Comm comm, int n, const int *sizes, const int *periodic, int reorder, MPI_Comm *made), (comm, n, sizes, periodic, reorder, made))
WRAP(MPI_Cart_sub, count_collective(0), (MPI_Comm comm, const int *kept, MPI_Comm *made), (comm, kept, made))
WRAP(MPI_Group_translate_ranks, count_call(n * sizeof *in), (MPI_Group from, int n, const int *in, MPI_Group to, int *out), (from, n, in, to, out))
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
WRAP(MPIX_Comm_agree, count_reduction(1, MPI_INT, comm), (MPI_Comm comm, int *flags), (comm, flags))
WRAP(MPIX_Comm_shrink, count_collective(0), (MPI_Comm comm, MPI_Comm *made), (comm, made))
#endif

#define TARGET int rank, MPI_Aint at, int n, MPI_Datatype theirs
WRAP(MPI_Win_allocate, count_collective(0), (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), (size, unit, info, comm, base, win))
WRAP(MPI_Win_allocate_shared, count_collective(0), (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), (size, unit, info, comm, base, win))
WRAP(MPI_Win_fence, count_collective(0), (int mode, MPI_Win win), (mode, win))
WRAP(MPI_Win_lock, count_call(0), (int kind, int rank, int mode, MPI_Win win), (kind, rank, mode, win))
WRAP(MPI_Win_flush, count_call(0), (int rank, MPI_Win win), (rank, win))
WRAP(MPI_Put, count_call(SENT), (IN, TARGET, MPI_Win win), (in, sent, sent_type, rank, at, n, theirs, win))
WRAP(MPI_Get, count_call(bytes(count, type)), (OUT, TARGET, MPI_Win win), (out, count, type, rank, at, n, theirs, win))

#define WRITING count_call(SENT), (MPI_File file, MPI_Offset at, IN, MPI_Status *status), (file, at, in, sent, sent_type, status)
#define READING count_call(bytes(count, type)), (MPI_File file, MPI_Offset at, OUT, MPI_Status *status), (file, at, out, count, type, status)
#define ALONE_AND_ALL(name, row) WRAP(name, row) WRAP(name##_all, row)
ALONE_AND_ALL(MPI_File_write_at, WRITING)
ALONE_AND_ALL(MPI_File_read_at, READING)
WRAP(MPI_File_open, count_collective(0), (MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file), (comm, name, mode, info, file))
WRAP(MPI_File_get_size, count_call(0), (MPI_File file, MPI_Offset *size), (file, size))
WRAP(MPI_File_sync, count_collective(0), (MPI_File file), (file))
