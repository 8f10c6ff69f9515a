package tasks

// queue holds the tasks that wait for a rank, in the order in which they get one.
type queue struct {
	// again holds those that have come back from a rank, and fresh those that have not been handed out.
	again, fresh []int
	// late holds those that were running at a death, or when an earlier job ended. If one
	// of them kills its next rank too, the fresh ones have had the use of that rank.
	late []int
	// alone holds those that are on their last try. Each runs while no other task does, so that a death can only be its own.
	alone []int
}

func (q *queue) isEmpty() bool { return len(q.again)+len(q.fresh)+len(q.late)+len(q.alone) == 0 }

// take returns the next task. One that is to run alone comes only if no task is running.
func (q *queue) take(anyRunning bool) (task int, found bool) {
	for _, list := range []*[]int{&q.again, &q.fresh, &q.late, &q.alone} {
		if len(*list) > 0 && (list != &q.alone || !anyRunning) {
			task, *list = (*list)[0], (*list)[1:]
			return task, true
		}
	}
	return 0, false
}
