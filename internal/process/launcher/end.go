package launcher

// SentinelName is the sentinel's name among the processes, cut as the kernel cuts it.
const SentinelName = "mpiguard-sentin"

// End is how a rank's process has ended, as its sentinel lists it. The numbers are stored, and plan.h repeats them.
type End int

// The ends.
const (
	Aborted     End = iota + 1 // it has ended the job on purpose
	Crashed                    // Go's runtime has reported a panic or a fatal error
	OutOfMemory                // Go's runtime has run out of memory
	Exited                     // it has exited without Finalize
	Collected                  // only the launcher knows its status
	Vanished                   // it was killed, or nobody knows
	ExitedLater                // it has exited after Finalize, with a status other than 0
	KilledLater                // it was killed after Finalize
)
