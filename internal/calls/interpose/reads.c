//go:build !nointerpose

// With single copy, Open MPI's ob1 layer reads a whole message from the sender's memory, whatever the length of the buffer.
// If such a read fails, ob1 has the message sent in fragments instead, and those stop at the buffer's end. So we note the
// buffer of every receive, and fail each read that is not known to fit. A missing note costs time, and never data.
#define _GNU_SOURCE
#include "../native/overrun.h"
#include "next.h"

#if MPIGUARD_ABI == MPIGUARD_ABI_OPEN_MPI

#include <errno.h>
#include <sys/uio.h>

// There is one word for each cell of the address space. It tells where the latest long buffer began in that cell, and its
// length. A long buffer is no shorter than a cell, so two that begin in one overlap, and cannot be in use together.
// The words come in leaves, whose pages take memory only once they are written.
enum { CELL = MPIGUARD_SHORTEST_READ, CELLS_PER_LEAF = 1 << 19, LEAVES = (UINT64_C(1) << 48) / CELL / CELLS_PER_LEAF };

static uint64_t *leaves[LEAVES];

// It gives null if there is no such word.
static inline uint64_t *word_of(uintptr_t address) {
	uintptr_t cell = address / CELL;
	uint64_t *leaf = cell / CELLS_PER_LEAF < LEAVES ? MPIGUARD_LOAD(leaves[cell / CELLS_PER_LEAF]) : NULL;
	return leaf ? &leaf[cell % CELLS_PER_LEAF] : NULL;
}

static __attribute__((cold)) void add_leaf(uintptr_t address) {
	uintptr_t index = address / CELL / CELLS_PER_LEAF;
	if (index >= LEAVES) return;
	uint64_t *leaf = calloc(CELLS_PER_LEAF, sizeof *leaf), *none = NULL;
	if (!__atomic_compare_exchange_n(&leaves[index], &none, leaf, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) free(leaf);
}

static size_t room_at(uintptr_t first) {
	uint64_t *word = word_of(first), note = word ? MPIGUARD_LOAD(*word) : 0;
	return note % CELL == first % CELL ? note / CELL : 0;
}

static void note_room(uintptr_t first, size_t room) {
	if (room >= CELL && !word_of(first)) add_leaf(first);
	uint64_t *word = word_of(first);
	if (!word) return;
	uint64_t note = MPIGUARD_LOAD(*word);
	if (room >= CELL) MPIGUARD_STORE(*word, room * CELL + first % CELL);
	// A short buffer withdraws an old note of its own address, and leaves one that a neighbour is making.
	else if (note && note % CELL == first % CELL) __atomic_compare_exchange_n(word, &note, 0, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

// Where the data of a receive begins in its buffer, and how long it is. ob1 reads into it only if it has no gaps.
typedef struct {
	MPI_Count offset, bytes;
	int has_gaps;
} shape;

static __attribute__((noinline)) shape ask_for_shape(MPI_Datatype type, size_t count) {
	int initialized, finalized;
	PMPI_Initialized(&initialized);
	PMPI_Finalized(&finalized);
	if (!initialized || finalized) return (shape){0, -1, 1}; // A question would abort the job.
	MPI_Count size, offset, span, lower, extent;
	PMPI_Type_size_x(type, &size);
	PMPI_Type_get_true_extent_x(type, &offset, &span);
	PMPI_Type_get_extent_x(type, &lower, &extent);
	return (shape){offset, size * count, span != size || (count > 1 && extent != size)};
}

// The sizes of our scalars are remembered, since every short message comes this way.
static shape shape_of(MPI_Datatype type, size_t count) {
	static MPI_Count sizes[MPIGUARD_BOOL + 1];
	for (int i = 0; i <= MPIGUARD_BOOL; i++) {
		if (type != mpiguard_type(i)) continue;
		if (MPIGUARD_LOAD(sizes[i]) <= 0) MPIGUARD_STORE(sizes[i], ask_for_shape(type, 1).bytes);
		MPI_Count size = MPIGUARD_LOAD(sizes[i]);
		if (size > 0) return (shape){0, size * count, 0};
	}
	return ask_for_shape(type, count);
}

// Every receive describes its buffer by this call, also one that a collective makes into memory of the library's own.
__attribute__((weak)) int32_t opal_convertor_prepare_for_recv(void *convertor, MPI_Datatype type, size_t count, const void *buf) {
	__auto_type next = NEXT(opal_convertor_prepare_for_recv);
	if (!MPIGUARD_LOAD(mpiguard_checks_reads)) return next(convertor, type, count, buf);
	shape s = shape_of(type, count);
	// An empty buffer may share its address with one that is in use, so it gets an address that has no word.
	if (s.bytes == 0) buf = (void *)(UINT64_C(1) << 62);
	else note_room((uintptr_t)buf + s.offset, s.has_gaps ? 0 : s.bytes);
	return next(convertor, type, count, buf);
}

// It says that this thread's next read is a message's. Windows and other libraries read too, and are left alone.
static __thread int reads_message;

__attribute__((weak)) int mca_pml_ob1_recv_request_get_frag(void *fragment) {
	static void *found;
	int (*next)(void *) = function_of_plugin(&found, "mca_pml_ob1_recv_request_get_frag", __builtin_return_address(0));
	reads_message = MPIGUARD_LOAD(mpiguard_checks_reads);
	int code = next(fragment);
	reads_message = 0;
	return code;
}

__attribute__((weak)) ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long locals, const struct iovec *remote, unsigned long remotes, unsigned long flags) {
	__auto_type next = NEXT(process_vm_readv);
	if (!reads_message) return next(pid, local, locals, remote, remotes, flags);
	// The first read asks for the whole message. If the kernel gives less, the library asks again for the rest.
	reads_message = 0;
	if (locals != 1 || local->iov_len > room_at((uintptr_t)local->iov_base)) {
		errno = EMSGSIZE;
		return -1;
	}
	ssize_t bytes = next(pid, local, locals, remote, remotes, flags);
	if (bytes > 0 && !MPIGUARD_LOAD(mpiguard_has_checked_read)) MPIGUARD_STORE(mpiguard_has_checked_read, 1);
	return bytes;
}

// If this counts any transport, the receiver may ask the sender to write into the buffer, which nobody could check.
__attribute__((weak)) size_t mca_pml_ob1_rdma_pipeline_btls_count(void *endpoint) {
	static void *found;
	size_t (*next)(void *) = function_of_plugin(&found, "mca_pml_ob1_rdma_pipeline_btls_count", __builtin_return_address(0));
	return MPIGUARD_LOAD(mpiguard_checks_reads) ? 0 : next(endpoint);
}

#endif
