package event

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// WatchForeignEnds ends the job if a foreign rank ends badly while this one waits in MPI_Finalize, which under ULFM
// the launcher does not. It is too late for an event. Call check when MPI_Finalize has returned.
func (j *Job) WatchForeignEnds() (check func()) {
	knownDead := j.Dead()
	newEnds := func() map[int]launcher.End {
		ends := launcher.EndedAmong(peerlist.Foreign())
		maps.DeleteFunc(ends, func(rank int, _ launcher.End) bool { return slices.Contains(knownDead, rank) })
		return ends
	}
	returned, stopped := make(chan struct{}), make(chan struct{})
	returnsWithin := func(d time.Duration) bool {
		select {
		case <-returned:
			return true
		case <-time.After(d):
			return false
		}
	}
	go func() {
		defer close(stopped)
		for !returnsWithin(deadline.News) {
			// A rank that has exited after its own MPI_Finalize has let ours return too, though in a large job not at once.
			ends := newEnds()
			if len(ends) > 0 && !returnsWithin(deadline.Unwind+deadline.ForSize(whoami.Size())) {
				j.abortForLateEnd(ends)
			}
		}
	}()
	return func() {
		close(returned)
		<-stopped
		ends := newEnds()
		maps.DeleteFunc(ends, func(_ int, end launcher.End) bool { return end == launcher.Exited })
		if len(ends) > 0 {
			j.abortForLateEnd(ends)
		}
	}
}

func (j *Job) abortForLateEnd(ends map[int]launcher.End) {
	rank := slices.Min(slices.Collect(maps.Keys(ends)))
	status, how := launcher.StatusOfDead(rank), "has died"
	if ends[rank] == launcher.Exited {
		how = "has exited without Finalize"
	}
	if !j.IsLowestAlive() {
		time.Sleep(deadline.Unwind) // The lowest peer gives the report.
		launcher.EndJob(status)
	}
	text := report.Format(fmt.Sprintf("the foreign rank %d %s, while the peers were waiting for it in MPI_Finalize", rank, how), nil)
	ending.Abort(exit.ByDeath.WithStatus(status), text, "mpi.Finalize")
}
