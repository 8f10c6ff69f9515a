#pragma once
#include "shim.h"

int mpiguard_revoke(mpiguard_handle comm);
int mpiguard_revoked(mpiguard_handle comm);
mpiguard_made mpiguard_shrink(mpiguard_handle comm);
int mpiguard_agree(mpiguard_handle comm, int *flags);
int mpiguard_failed(mpiguard_handle comm, int acknowledge, int *ranks, int room, int *n);

// This is in failed_collective.c. It must follow MPI_Init, and tells whether the cure is in force.
int mpiguard_end_receives_of_collectives(void);

// These are in wakeup.c.
void mpiguard_wake_waiters(void (*library_wakeup)(int), int status);
int mpiguard_wait_until_woken(int (*library_wait)(void *), void *sync);
void mpiguard_repeat_wakeup(void);

// These are in turns.c. The library does not call the overrides if it is linked statically, or was loaded before us.
extern int mpiguard_polls_overridden;
int mpiguard_poll_in_turn(int (*library_progress)(void));
int mpiguard_wait_without_turn(int (*library_wait)(void *), void *sync);
// Under ULFM no other thread polls between these two. The second takes the result of the first.
int mpiguard_hold_polls(void);
void mpiguard_release_polls(int held);
int mpiguard_threads_take_turns(void);

// An agreement or a shrink that is under way. Only agreement.c uses the members.
typedef struct mpiguard_agreement {
	struct mpiguard_agreement *next;
	MPI_Comm comm;
	int has_turn;
	// The dead members are counted again when that is due. The time last_death is zero until their number has risen.
	int dead;
	int64_t due, last_death, last_vote;
} mpiguard_agreement;

// These are in agreement.c. The first two enclose the library's call, and may be nested. Each poll calls the third.
void mpiguard_begin_agreement(mpiguard_agreement *agreement, MPI_Comm comm);
void mpiguard_end_agreement(mpiguard_agreement *agreement);
void mpiguard_repeat_votes(void);
