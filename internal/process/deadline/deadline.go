// Package deadline lists every fixed wait on the way to a job's end, with its reason.
//
// None of them decides that a job has failed. Each one bounds a step that follows a failure
// which is already certain, or a request of the user's. docs/architecture.md has the same table,
// and the tests hold both the table and the order on which the steps rely.
package deadline

import "time"

// The deadlines of a rank and its sentinel, shortest first.
const (
	// Forward is the time for a launcher to pass on output that it has read, since it drops the rest at an abort.
	Forward = 100 * time.Millisecond
	// News is the time for one rank's end to show on the others, so that the first cause is the one named.
	News = 300 * time.Millisecond
	// Drain bounds the wait for the launcher to read a rank's last output.
	Drain = 500 * time.Millisecond
	// Unwind is how long a function gets to return its own error once the job is lost.
	Unwind = 2 * time.Second
	// RollCall bounds the search for a rank that has an earlier cause to report.
	RollCall = Unwind + time.Second
	// Abort bounds a step that may be stuck behind a lock: MPI_Abort, or Go's report of a crash in C.
	Abort = 5 * time.Second
	// Relay is how long a rank leaves a failure that many ranks see to the one that reports it.
	Relay = RollCall + Unwind + time.Second
	// Patience is how long a rank with a panic or an error in hand waits for the others in its cleanup.
	Patience = 8 * time.Second
	// StuckLauncher is when a sentinel kills Open MPI's launcher, which can deadlock as it ends a job.
	StuckLauncher = 10 * time.Second
	// Crash bounds the whole end of a rank that has crashed in C, and may hold any lock.
	Crash = 20 * time.Second
)

// The times of a rank's writer, which works in the report folder for it. They decide nothing about the job.
const (
	// Copy is how often the writer copies the rank's record to its file.
	Copy = 100 * time.Millisecond
	// Folder bounds the wait for that file in Init and in Finalize.
	Folder = 2 * time.Second
	// Flush is how often one writer of a host sends the file to its server, for readers on other hosts.
	Flush = 10 * time.Second
	// Stall is how long the writer may be stuck before a warning says so.
	Stall = 30 * time.Second
)

// The deadlines of mpiguard run, shortest first.
const (
	// Look is how often one rank looks for signals in the report folder.
	Look = 250 * time.Millisecond
	// Echo is the time within which a repeated signal is the same request, as when a scheduler signals every process.
	Echo = 2 * time.Second
	// Receipt is how long a job gets to take a signal from the folder, before real signals are sent.
	Receipt = 2 * time.Second
	// Linger is how long a launcher may outlast its doomed job. Open MPI's needs two seconds, and can crash on a TERM meanwhile.
	Linger = 2500 * time.Millisecond
	// Kill is the time from TERM to KILL, and then the wait for the killed processes to go.
	Kill = 4 * time.Second
	// Startup is the age from which a launcher gets warnings as real signals, which would kill it while it starts.
	Startup = 10 * time.Second
	// Grace is the default of -grace: how long a job may take to save and stop after INT or TERM.
	Grace = 30 * time.Second
)

// ForSize is what a job's size adds to a wait for all ranks to get through MPI_Init or MPI_Finalize,
// in which the launcher has work for each of them. It is five minutes for 100,000 ranks.
func ForSize(ranks int) time.Duration { return time.Duration(ranks) * 3 * time.Millisecond }
