package deadline

import "time"

// ForSize is what a job's size adds to a wait for all ranks to get through MPI_Init or MPI_Finalize,
// in which the launcher has work for each of them. It is five minutes for 100,000 ranks.
func ForSize(ranks int) time.Duration { return time.Duration(ranks) * 3 * time.Millisecond }
