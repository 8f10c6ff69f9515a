package tasks

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
)

type runningOverrun struct {
	overrun
	done <-chan struct{}
}

// overruns holds this rank's tasks that have outlasted their contexts. It outlives a Map,
// because such a task would disturb the next Map's tasks as much as its own Map's.
var overruns struct {
	sync.Mutex
	list []runningOverrun
}

func addOverrun(o overrun, done <-chan struct{}) {
	overruns.Lock()
	defer overruns.Unlock()
	overruns.list = append(overruns.list, runningOverrun{o, done})
}

// firstOverrun returns one that is still running, or nil.
func firstOverrun() *runningOverrun {
	overruns.Lock()
	defer overruns.Unlock()
	overruns.list = slices.DeleteFunc(overruns.list, func(o runningOverrun) bool {
		select {
		case <-o.done:
			return true
		default:
			return false
		}
	})
	if len(overruns.list) == 0 {
		return nil
	}
	return new(overruns.list[0])
}

// awaitOverruns returns once none is left, or ctx has ended, or mustStop is true. A wait that has a limit counts as progress, since it is no hang.
func awaitOverruns(ctx context.Context, limited bool, mustStop func() bool) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for o := firstOverrun(); o != nil && stopOf(ctx) == running && !mustStop(); o = firstOverrun() {
		select {
		case <-o.done:
		case <-ticker.C:
		}
		if limited {
			call.NoteProgress()
		}
	}
}
