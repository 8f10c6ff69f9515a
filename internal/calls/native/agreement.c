// Keeps an agreement of Open MPI, and so a shrink, from leaving a rank without its answer.
//
// The votes go up a tree, and the decision comes down. A rank whose parent dies sends its vote again, to the next
// ancestor. If that one has the dead rank's vote already, and decides before it hears of the death, it answers
// only the dead rank. The other then waits for good.
//
// An ancestor that has decided answers any vote that it gets later. So a rank that has seen a member die during
// an agreement sends its vote again, after pauses that double, until the agreement is over.
#define _GNU_SOURCE
#include "ulfm.h"

#include <dlfcn.h>

// Nearly every agreement ends by itself within this time of a death.
enum { FIRST_PAUSE_NANOSECONDS = 100 * 1000 * 1000 };

// Only the thread that has the turn uses this list.
static mpiguard_agreement *under_way;

// mpiguard_failed would not do, since a poll may be inside another call's OURS, which cannot be nested.
static int count_dead(MPI_Comm comm) {
	int dead = 0;
#if MPIGUARD_ULFM
	MPI_Group failed;
	if (MPIX_Comm_get_failed(comm, &failed) != MPI_SUCCESS) return 0;
	MPI_Group_size(failed, &dead);
	if (failed != MPI_GROUP_EMPTY) MPI_Group_free(&failed);
#endif
	return dead;
}

// The library tells its agreements of each death through this hook, which marks no rank as dead. An agreement that hears
// the name of its parent sends its vote to its nearest live ancestor. We do not know the tree, so we name every member.
//
// The hook also gives the agreement the result MPI_ERR_PROC_FAILED, as the true death has done. A later agreement
// of the same shrink starts over on that result, and the longer pauses let it finish.
static void vote_again(MPI_Comm comm) {
	void (**hook)(MPI_Comm, int rank, _Bool remote) = dlsym(RTLD_DEFAULT, "ompi_rank_failure_cbfunc");
	int own, size;
	MPI_Comm_rank(comm, &own);
	MPI_Comm_size(comm, &size);
	for (int rank = 0; hook && *hook && rank < size; rank++)
		if (rank != own) (*hook)(comm, rank, 0);
}

void mpiguard_begin_agreement(mpiguard_agreement *a, MPI_Comm comm) {
	*a = (mpiguard_agreement){.comm = comm, .has_turn = mpiguard_threads_take_turns() && mpiguard_hold_polls()};
	if (!a->has_turn) return;
	a->dead = count_dead(comm);
	a->due = mpiguard_now() + FIRST_PAUSE_NANOSECONDS;
	a->next = under_way;
	under_way = a;
}

void mpiguard_end_agreement(mpiguard_agreement *a) {
	if (!a->has_turn) return;
	mpiguard_agreement **link = &under_way;
	while (*link != a) link = &(*link)->next;
	*link = a->next;
	mpiguard_release_polls(a->has_turn);
}

void mpiguard_repeat_votes(void) {
	for (mpiguard_agreement *a = under_way; a; a = a->next) {
		int64_t now = mpiguard_now();
		if (now < a->due) continue;
		a->due = now + FIRST_PAUSE_NANOSECONDS;
		int dead = count_dead(a->comm);
		if (dead > a->dead) {
			a->dead = dead;
			a->last_death = a->last_vote = now;
		} else if (a->last_death && now - a->last_vote >= a->last_vote - a->last_death) {
			a->last_vote = now;
			vote_again(a->comm);
		}
	}
}
