// With check=strict, a seed decides among the senders that a receive from any source could match.
#include "message.h"

#include <unistd.h>

int mpiguard_chooses;
static uint64_t seed, matches;
static MPI_Comm exempt;

void mpiguard_choose_senders(uint64_t given, mpiguard_handle our_own) {
	mpiguard_chooses = 1;
	seed = given;
	exempt = (MPI_Comm)our_own;
}

static uint64_t mix(uint64_t digest, uint64_t word) {
	digest = (digest + word + 1) * 0x9e3779b97f4a7c15;
	return (digest ^ digest >> 32) * 0xd6e8feb86659fd93;
}

// Each sender's messages stay in order, since only its first is ever taken.
static int choose(MPI_Comm comm, int tag, int found) {
	int size;
	MPI_Comm_size(comm, &size);
	uint64_t draw = mix(mix(0, seed), __atomic_load_n(&matches, __ATOMIC_RELAXED));
	for (int source = 0; source < size; source++) {
		int there = 0;
		if (mix(draw, source) < mix(draw, found) && OURS(MPI_Iprobe(source, tag, comm, &there, MPI_STATUS_IGNORE)) == MPI_SUCCESS && there) found = source;
	}
	return found;
}

mpiguard_status mpiguard_probe(mpiguard_handle comm, int source, int tag, int *found, mpiguard_handle *message) {
	enum { STRAGGLER_MICROSECONDS = 100, LOOKS = 8 };
	if (!mpiguard_chooses || source != MPIGUARD_ANY_SOURCE || (MPI_Comm)comm == exempt) return mpiguard_probe_once(comm, source, tag, found, message);
	for (int there = 0;;) {
		mpiguard_status status = mpiguard_probe_once(comm, source, tag, found, NULL);
		if (status.code != MPI_SUCCESS || (found && !*found)) return status;
		usleep(STRAGGLER_MICROSECONDS);
		// Only a probe that finds nothing is sure to bring in what has arrived.
		for (int i = 0; i < LOOKS; i++) OURS(MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &there, MPI_STATUS_IGNORE));
		status = mpiguard_probe_once(comm, choose((MPI_Comm)comm, mpiguard_tag(tag), status.source), tag, &there, message);
		if (there && message) __atomic_add_fetch(&matches, 1, __ATOMIC_RELAXED);
		if (there || status.code != MPI_SUCCESS) return status; // Otherwise another thread has taken it.
	}
}
