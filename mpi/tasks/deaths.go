package tasks

import (
	"slices"

	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/process/event"
)

func (d *dealer[In, Out]) noteDeaths() error {
	if !ulfm.Available() {
		return nil
	}
	ranks, err := ulfm.Failed(d.comm.Comm)
	dead := map[int]bool{}
	for _, rank := range ranks {
		dead[rank] = true
		event.Forgive(int(d.comm.members[d.comm.ranks[rank]]))
		if task, held := d.assigned[rank]; held {
			d.progress.warnOfTask("rank %d has died in task %d", d.comm.ranks[rank], task)
			d.deaths[task]++
			d.log.add(kindDied, task)
			d.retry(task, true)
		}
		delete(d.assigned, rank)
		d.endOverrun(rank, true)
	}
	d.idle = slices.DeleteFunc(d.idle, func(rank int) bool { return dead[rank] })
	return err
}

// retry queues a task again after a death. It gives up a task that has used all its tries, but only if it is certain that the task's own rank has died first.
func (d *dealer[In, Out]) retry(task int, certain bool) {
	if certain && d.deaths[task] > d.retries {
		d.giveUp(task)
		return
	}
	d.requeue(task, &d.waiting.late)
}

// requeue adds the task to list, or on its last try to those that run alone.
func (d *dealer[In, Out]) requeue(task int, list *[]int) {
	if d.deaths[task] >= max(d.retries, 1) {
		list = &d.waiting.alone
	}
	*list = append(*list, task)
}

func (d *dealer[In, Out]) giveUp(task int) {
	d.progress.warnOfTask("task %d is given up, since its rank has died under it in %d of %d tries", task, d.deaths[task], d.results[task].Tries)
	d.finish(task, core.Refuse(errhandler.ErrProcFailed, "the task was given up, since its rank has died under it %d times", d.deaths[task]))
}
