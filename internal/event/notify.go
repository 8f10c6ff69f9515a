package event

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/report"
	"github.com/mpiguard/mpiguard/internal/wire"
)

// backlog bounds the notices that wait to be sent, and those that wait for a
// rank's handlers before senders hold back.
const backlog = 1024

// batch is the notices that one rank sends at a time. Without any, it only asks
// how long the queues are.
type batch struct {
	Serial   uint64
	Prefix   string
	Failures []wire.Failure
}

var batches = peer.NewSurvey("events", true, accept, slices.Max[[]int])

var outbox struct {
	sync.Mutex
	failures []wire.Failure
	sending  bool
	serial   uint64
	total    uint64
}

var outboxRoom = sync.NewCond(&outbox)

// Notify raises err on every rank. It waits while the handlers are far behind.
func Notify(err error) {
	failure := wire.FailureOf(err)
	outbox.Lock()
	defer outbox.Unlock()
	// A handler that waited would wait for itself.
	for len(outbox.failures) >= backlog && !ending.InAwaited() {
		outboxRoom.Wait()
	}
	outbox.failures = append(outbox.failures, failure)
	outbox.total++
	if !outbox.sending {
		outbox.sending = true
		go send()
	}
}

func takeBatch() (b batch, more bool) {
	outbox.Lock()
	defer outbox.Unlock()
	if outbox.sending = len(outbox.failures) > 0; !outbox.sending {
		return b, false
	}
	b = batch{outbox.serial, report.Prefix(), outbox.failures}
	outbox.failures = nil
	outbox.serial++
	outboxRoom.Broadcast()
	return b, true
}

func send() {
	for b, more := takeBatch(); more; b, more = takeBatch() {
		began := time.Now()
		for longest, _ := batches.Ask(b); longest > backlog; longest, _ = batches.Ask(batch{}) {
			peer.Pause(began)
		}
	}
}

// AwaitCalm waits until this rank's notices have reached every rank and its
// handlers are idle. It returns how many notices it has ever sent.
func AwaitCalm() uint64 {
	for began := time.Now(); ; peer.Pause(began) {
		if total, calm := ownNotices(); calm {
			return total
		}
	}
}

func ownNotices() (total uint64, calm bool) {
	// Idle handlers cannot fill the outbox, and an idle outbox cannot wake them.
	idle := !Dispatching()
	outbox.Lock()
	total, sending := outbox.total, outbox.sending
	outbox.Unlock()
	return total, idle && !sending && !Dispatching()
}

// arrivals is the batches seen from one rank: all below next, and those in early.
type arrivals struct {
	next  uint64
	early map[uint64]bool
}

var seen = map[int]*arrivals{}

// isNew drops the second copy that a detour around a slow rank can bring.
func isNew(origin int, serial uint64) bool {
	if seen[origin] == nil {
		seen[origin] = &arrivals{early: map[uint64]bool{}}
	}
	a := seen[origin]
	if serial < a.next || a.early[serial] {
		return false
	}
	for a.early[serial] = true; a.early[a.next]; a.next++ {
		delete(a.early, a.next)
	}
	return true
}

func accept(origin int, b batch) int {
	if len(b.Failures) == 0 || !isNew(origin, b.Serial) {
		return raise()
	}
	events := make([]Event, len(b.Failures))
	for i, failure := range b.Failures {
		err := &errhandler.Error{Class: failure.Class(), Rank: origin, Err: failure}
		events[i] = Event{Kind: Notified, Source: origin, Err: err, unhandled: func() {
			text := fmt.Sprintf("%s: unhandled event from Notify: %s\n", b.Prefix, report.OneLine(failure.Text))
			ending.AbortTogether(exit.Error, text, defaultHandler())
		}}
	}
	return raise(events...)
}

func defaultHandler() string {
	return fmt.Sprintf("the default event handler of rank %d", report.Rank())
}

// AwaitOwn waits a moment for the handlers to get through the notices that this rank has sent.
func AwaitOwn() {
	const moment = 200 * time.Millisecond
	for began := time.Now(); time.Since(began) < moment; peer.Pause(began) {
		if _, calm := ownNotices(); calm {
			return
		}
	}
}
