package core

import (
	"cmp"
	"slices"
)

// Background is work on a communicator of ours that goes on between the program's calls.
type Background interface {
	// Finish ends it, and returns a failure that the program has not heard of. It is collective.
	Finish() error
	// ReleaseIfInterrupted lets go of what it holds, if a death or ulfm.Run has made it useless. It is local.
	ReleaseIfInterrupted()
}

// SetBackground gives the object its background work.
func (b *Base) SetBackground(work Background) { b.background.Store(&work) }

// Background returns the object's background work, or nil.
func (b *Base) Background() Background {
	if work := b.background.Load(); work != nil {
		return *work
	}
	return nil
}

// FinishBackground ends the background work of all objects, once all ranks have come to Finalize.
// It goes by ID, which gives the ranks one order.
func (j *Job) FinishBackground() (failure error) {
	objects := j.registry.list()
	slices.SortStableFunc(objects, func(a, b *Base) int { return cmp.Compare(a.ID, b.ID) })
	for _, b := range objects {
		if work := b.Background(); work != nil {
			failure = cmp.Or(failure, work.Finish())
		}
	}
	return failure
}
