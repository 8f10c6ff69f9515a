package recorder

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// fetchPause is how far the record may lag behind foreign code that is busy.
const fetchPause = 10 * time.Millisecond

// foreignCalls is how far the recorder has copied the wrappers' log.
type foreignCalls struct {
	sync.Mutex
	fetched atomic.Uint64
	// open maps each thread to the log's number of its call that has not returned, and anyOpen says that there is one.
	open    map[uintptr]uint64
	anyOpen atomic.Bool
	// zero is the log's time at which the recorder has started.
	zero time.Duration
}

func (r *Recorder) followForeign() (stop func(), err error) {
	f := &r.foreign
	f.open, f.zero = map[uintptr]uint64{}, interpose.Now()-time.Since(r.clock.started)
	return interpose.StartLog(fetchPause, r.fetchForeign)
}

// catchUp copies any new foreign calls. It must come before any other entry, since the time account takes them in the order of time.
func (r *Recorder) catchUp() {
	if interpose.LogCount() != r.foreign.fetched.Load() || r.foreign.anyOpen.Load() {
		r.fetchForeign()
	}
}

func (r *Recorder) fetchForeign() {
	f := &r.foreign
	f.Lock()
	defer f.Unlock()
	maps.DeleteFunc(f.open, r.endForeign)
	last := interpose.LogCount()
	first := max(f.fetched.Load(), last-min(last, interpose.LogLength)) + 1
	r.lock.Lock()
	r.calls += first - 1 - f.fetched.Load() // The ring skips the calls that the log has replaced.
	r.lock.Unlock()
	interpose.TakeSums(r.addSum)
	for n := first; n <= last; n++ {
		logged, there := interpose.TakeLogged(n)
		if !there && interpose.LogCount()-n < interpose.LogLength { // It is being written, and its thread will call for us again.
			last = n - 1
		} else if there {
			r.addForeign(n, &logged)
		}
	}
	interpose.TakeSums(r.addSum) // More may have been replaced meanwhile.
	f.fetched.Store(last)
	f.anyOpen.Store(len(f.open) > 0)
}

// endForeign records the end of the thread's call if that is over, and tells whether it is.
func (r *Recorder) endForeign(thread uintptr, inLog uint64) bool {
	end := interpose.EndOfLogged(inLog)
	if end == 0 {
		return false
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	k := r.account.find(thread)
	if k != nil {
		r.end(k, int64(end-r.foreign.zero))
	}
	return true
}

// describeForeign translates a logged call, under the lock. The step that it returns is a wait's first request, or else the call itself.
func (r *Recorder) describeForeign(logged *interpose.Logged) (e entry, step *interpose.Step, kind flight.Kind) {
	step, e.bytes = &logged.Step, logged.Bytes
	switch {
	case logged.OnRequests:
		step, kind, e.whom = &logged.Request, flight.Wait, straggler.Unknown
	case step.Waits == hang.Collective:
		kind, e.whom, e.collective = flight.Collective, straggler.Group(step.ID), true
		r.account.History.Join(e.whom)
	case step.Waits != hang.Busy && step.Peer == hang.Any:
		kind, e.whom = flight.Message, straggler.AnyRank
	case step.Waits != hang.Busy:
		kind, e.whom = flight.Message, straggler.Named(step.Peer)
	}
	e.receives = step.Waits == hang.Receive
	e.row = r.sites.rowOf(place{logged.Symbol, logged.Code, logged.Caller}, logged.Stack[:])
	return e, step, kind
}

func (r *Recorder) addSum(sum *interpose.Sum) {
	r.lock.Lock()
	defer r.lock.Unlock()
	e := entry{row: flight.OverflowRow, whom: straggler.Unknown}
	if !sum.Mixed {
		e, _, _ = r.describeForeign(&sum.First)
	}
	e.bytes = sum.Bytes
	r.account.addSummedCalls(&e, sum.Count, int64(sum.Time), int64(sum.First.Start-r.foreign.zero), int64(sum.End-r.foreign.zero))
}

func (r *Recorder) addForeign(inLog uint64, logged *interpose.Logged) {
	f, start := &r.foreign, int64(logged.Start-r.foreign.zero)
	// The thread's last call may have ended since we looked.
	if earlier, isOpen := f.open[logged.Thread]; isOpen {
		r.endForeign(logged.Thread, earlier)
		delete(f.open, logged.Thread)
	}
	object := core.NameOfForeign(logged.Step)
	if logged.OnRequests {
		object = core.NameOfForeign(logged.Request)
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	e, step, kind := r.describeForeign(logged)
	k := r.account.find(logged.Thread)
	if k != nil {
		r.end(k, start)
	}
	k, _ = r.account.begin(k, logged.Thread, &e, start)
	name, _ := r.texts.add(logged.Symbol)
	slot := r.addToRing(k, name, r.texts.addName(object), kind, step.ID)
	slot.Turn = uint32(step.Sequence)
	if step.Waits == hang.Send || step.Waits == hang.Receive {
		slot.Peer, slot.Tag = int32(step.Peer), int32(step.Tag)
	}
	slot.Number = k.number
	if logged.End == 0 {
		f.open[logged.Thread] = inLog
	} else {
		r.end(k, int64(logged.End-f.zero))
	}
}
