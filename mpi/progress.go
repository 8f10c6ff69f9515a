package mpi

import (
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
)

// Progress says that this rank has done so many steps of total, which is 0 if it is not known. With a report_dir,
// "mpiguard report" then shows the step, the rate and the time left, or the step at which the job has ended. If done
// differs from the last call's, that also counts as progress for hang_timeout, so a long stretch of computing can
// show that it is no hang. Any ranks and goroutines may call it, at any time, and it is nearly free. Local; no MPI call.
func Progress(done, total int) {
	call.NoteStep(done)
	core.NoteStep(done, total, false)
}
