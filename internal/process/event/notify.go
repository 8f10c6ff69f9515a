package event

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// backlog bounds the notices that wait to be sent, and those that wait for a
// rank's handlers before senders hold back.
const backlog = 1024

// batch is the notices that one rank sends at a time.
type batch struct {
	Origin   int
	Serial   uint64
	Prefix   string
	Failures []wire.Failure
}

// A survey for each batch would take 2P² messages if all P ranks called Notify, so batches are first brought together.
var (
	outgoing = peer.NewFunnel("events", deliver)
	// Without any batch, the survey only asks how long the queues are.
	batches = peer.NewSurvey("events", true, func(_ int, all []batch) int { return current.Load().accept(all) }, slices.Max[[]int])
)

// noticeOutbox holds the errors that this rank has given to Notify, and has yet to send.
type noticeOutbox struct {
	sync.Mutex
	// room wakes the calls of Notify that wait because there are too many.
	room     *sync.Cond
	failures []wire.Failure
	sending  bool
	// serial counts the batches so far, and total the errors.
	serial uint64
	total  uint64
}

// Notify raises err on every rank. It waits while the handlers are far behind.
func Notify(err error) {
	j, failure := current.Load(), wire.FailureOf(err)
	j.outbox.Lock()
	defer j.outbox.Unlock()
	// A handler that waited would wait for itself.
	for len(j.outbox.failures) >= backlog && !ending.InHook() {
		j.outbox.room.Wait()
	}
	j.outbox.failures = append(j.outbox.failures, failure)
	j.outbox.total++
	if !j.outbox.sending {
		j.outbox.sending = true
		go j.sendBatches()
	}
}

func (j *Job) takeBatch() (b batch, more bool) {
	j.outbox.Lock()
	defer j.outbox.Unlock()
	j.outbox.sending = len(j.outbox.failures) > 0
	if !j.outbox.sending {
		return b, false
	}
	b = batch{whoami.Rank(), j.outbox.serial, report.Prefix(), j.outbox.failures}
	j.outbox.failures = nil
	j.outbox.serial++
	j.outbox.room.Broadcast()
	return b, true
}

func (j *Job) sendBatches() {
	for b, more := j.takeBatch(); more; b, more = j.takeBatch() {
		outgoing.Pass(b)
	}
}

// deliver returns once every rank has the batches, and no rank's handlers are far behind.
func deliver(all []batch) {
	began := time.Now()
	for longest, _ := batches.Ask(all); longest > backlog; longest, _ = batches.Ask(nil) {
		peer.Pause(began)
	}
}

// AwaitIdle waits until this rank's notices have reached every rank and its
// handlers are idle. It returns how many notices it has ever sent.
func (j *Job) AwaitIdle() uint64 {
	for began := time.Now(); ; peer.Pause(began) {
		if total, isIdle := j.ownNotices(); isIdle {
			return total
		}
	}
}

func (j *Job) ownNotices() (total uint64, isIdle bool) {
	// Idle handlers cannot fill the outbox, and an idle outbox cannot wake them.
	idle := !j.Dispatching()
	j.outbox.Lock()
	total, sending := j.outbox.total, j.outbox.sending
	j.outbox.Unlock()
	return total, idle && !sending && !j.Dispatching()
}

// arrivals is the batches seen from one rank: all below next, and those in early.
type arrivals struct {
	next  uint64
	early map[uint64]bool
}

// isNew drops the second copy that a detour around a slow rank can bring.
func (j *Job) isNew(origin int, serial uint64) bool {
	if j.seen[origin] == nil {
		j.seen[origin] = &arrivals{early: map[uint64]bool{}}
	}
	a := j.seen[origin]
	if serial < a.next || a.early[serial] {
		return false
	}
	for a.early[serial] = true; a.early[a.next]; a.next++ {
		delete(a.early, a.next)
	}
	return true
}

func (j *Job) accept(all []batch) int {
	var events []Event
	for _, b := range all {
		if j.isNew(b.Origin, b.Serial) {
			events = append(events, b.events()...)
		}
	}
	return j.raise(events...)
}

func (b batch) events() []Event {
	events := make([]Event, len(b.Failures))
	for i, failure := range b.Failures {
		err := &errhandler.Error{Class: failure.Class(), Rank: b.Origin, Err: failure}
		events[i] = Event{Kind: Notified, Source: b.Origin, Err: err, unhandled: func() {
			text := fmt.Sprintf("%s: unhandled event from Notify: %s\n", b.Prefix, report.OneLine(failure.Text))
			ending.AbortTogether(exit.Error, text, defaultHandler())
		}}
	}
	return events
}

func defaultHandler() string {
	return fmt.Sprintf("the default event handler of rank %d", whoami.Rank())
}

// AwaitOwn waits a moment for the handlers to get through the notices that this rank has sent.
func (j *Job) AwaitOwn() {
	const moment = 200 * time.Millisecond
	for began := time.Now(); time.Since(began) < moment; peer.Pause(began) {
		if _, isIdle := j.ownNotices(); isIdle {
			return
		}
	}
}
