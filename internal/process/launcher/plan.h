// What Go has worked out about a rank's end, and the C that carries it out. It has to work
// without Go: in a signal handler, on a thread of PMIx, and in the sentinel.
#pragma once

#include <stdint.h>

// The stages of a rank's life. A sentinel has nothing to say of one that ends while IDLE.
// LOADED is the time before Init, in which the plan has a line only if the launcher would overlook a failure.
enum { MPIGUARD_IDLE, MPIGUARD_LOADED, MPIGUARD_STARTING, MPIGUARD_RUNNING, MPIGUARD_FINISHED };

// These are launcher.End.
enum {
	MPIGUARD_ABORTED = 1,
	MPIGUARD_CRASHED,
	MPIGUARD_OUT_OF_MEMORY,
	MPIGUARD_EXITED,
	MPIGUARD_COLLECTED,
	MPIGUARD_VANISHED,
	MPIGUARD_EXITED_LATER,
	MPIGUARD_KILLED_LATER,
};

enum { MPIGUARD_PATH = 4096, MPIGUARD_SCANCEL_VARIABLES = 4, MPIGUARD_RECORD = 192 << 10 };

// An order to the writer is followed by its path and its data. The answer is an errno or 0, in four bytes.
typedef struct {
	uint32_t kind, path_length;
	int64_t data_length;
} mpiguard_order;

enum { MPIGUARD_CREATE_FILE, MPIGUARD_CREATE_LINK, MPIGUARD_OPEN_RECORD, MPIGUARD_CLOSE_RECORD };

// These are package deadline's, in milliseconds.
typedef struct {
	int forward, news, drain, unwind, abort, stuck_launcher, crash, copy, flush;
} mpiguard_deadlines;

// The plan lies in memory that the rank shares with its sentinel, so a store is all it takes to tell it something.
typedef struct {
	// record is the flight recorder's, and takes memory only once it is used. The writer sets the two fields after it.
	uint64_t record[MPIGUARD_RECORD / sizeof(uint64_t)];
	uint32_t writer_rounds;
	int record_failure;

	mpiguard_deadlines deadlines;
	int stage, rank, size, utc_offset;
	// tolerant says that the launcher lets the job go on whatever becomes of a rank, as under ULFM.
	int tolerant;
	// guest says that the launcher's job is somebody else's, such as a shell's, and must hear of no abort.
	int guest;

	// status is the job's, once the rank has given its report. The end is ABORTED, CRASHED, OUT_OF_MEMORY or 0.
	int status, end;
	// dying says that the rank has announced its death to the others.
	int dying;

	// line is what the sentinel says, without its end.
	char line[1024];
	// An end is added to list, and within Init to early_list. The file deaths counts those under ULFM. Each may be empty.
	char list[MPIGUARD_PATH], early_list[MPIGUARD_PATH], deaths[MPIGUARD_PATH];

	// step is srun's, if it is the job's to cancel. Its sentinels agree through locks from step_locks on.
	char step[64], scancel[MPIGUARD_PATH], scancel_variables[MPIGUARD_SCANCEL_VARIABLES][MPIGUARD_PATH];
	int64_t step_locks;
} mpiguard_plan;

// The sentinel's descriptors, of which any but the first may be -1. It closes all others below limit.
typedef struct {
	int life;        // a pipe that ends with the rank
	int rank, pidfd; // the rank's folder in /proc, and its pidfd
	int orders;      // the socket on which the writer gets them
	int pmi;         // the launcher's socket
	// Open MPI's launcher, if it is on this host: its folder in /proc, and from version 5 on its standard error.
	int launcher, launcher_pid, log;
	// overwritten says that the launcher would write over what is added to log.
	int overwritten;
	int limit;
} mpiguard_descriptors;

// The ways in which a rank ends, for the C of other packages.
typedef struct {
	void (*abort)(int status); // ends the job
	void (*exit)(int status);  // ends the job without calling MPI
	void (*die)(int status);   // ends this rank alone, unless it is the last
	void (*crashed)(int end);  // lists a crash of Go's runtime
	mpiguard_deadlines *deadlines;
} mpiguard_endings;

extern mpiguard_plan *mpiguard_the_plan;
extern mpiguard_endings mpiguard_the_endings;
// mpiguard_life is the rank's end of the sentinel's pipe.
extern int mpiguard_life;
// mpiguard_library_abort is MPI_Abort, while that can be called. It returns 0 if it has not been.
extern int (*mpiguard_library_abort)(int status);

void mpiguard_make_plan(mpiguard_deadlines deadlines);
int mpiguard_start_sentinel(mpiguard_descriptors);
void mpiguard_sleep(int milliseconds);
void mpiguard_abort(int status);

void mpiguard_follow_exits(void);
void mpiguard_ignore_exits(void);
// Tells whether the other ranks would follow this one's exit, and makes them able to.
int mpiguard_exit_ends_job(void);
void mpiguard_note_foreign(int first, int last);
int mpiguard_status_of_dead(int rank);
int mpiguard_ended(void);
int mpiguard_end_of(int rank);
void mpiguard_die(int status);
