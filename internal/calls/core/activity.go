package core

import (
	"fmt"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

// Observation is something that this rank waits for.
type Observation struct {
	hang.Activity
	// Peer is a world rank, or hang.Any.
	Peer   int
	Recent []string
	// StackArguments are the arguments by which a blocking call's goroutine can be found in
	// a stack dump. A request has none: it knows its Go line.
	StackArguments []string
	// Age is at most how long the wait has lasted.
	Age time.Duration
	// Stack is that of a wait for requests.
	Stack []uintptr
	// Waiter is the same for all requests of one wait, and 0 for a blocking call.
	Waiter int
	// EndsWithRun says that the wait ends when Run's function returns on another goroutine.
	EndsWithRun bool
	// Foreign is the call in which foreign code waits. All that it waits for have the same one.
	Foreign *interpose.Call

	base *Base
	call call.Call
}

// IsOnRequest tells whether the wait is for a request, which another goroutine could cancel.
func (o *Observation) IsOnRequest() bool {
	return o.Waiter != 0 || o.Foreign != nil && o.Foreign.OnRequests
}

// Mismatch words a message that is there, and that a waiting receive does not take. It may be empty.
func (o *Observation) Mismatch() (text string) {
	b := o.base
	if o.Kind != hang.Receive || o.Planned || b == nil || b.Shared() || !isOpen() {
		return ""
	}
	b.handleLock.Lock()
	defer b.handleLock.Unlock()
	_ = UseMPI(func() error {
		for _, source := range []int{o.call.Peer(), native.AnySource} {
			if b.state.Load() != live || text != "" {
				break
			}
			got, there := native.Peek(b.Handle, source, native.AnyTag)
			if there && source == o.call.Peer() {
				text = fmt.Sprintf("a message with tag %d is there", got.Tag)
			} else if there && got.Tag == o.call.Tag() {
				text = "a message with that tag is there from another rank"
			}
		}
		return nil
	})
	return text
}

func (b *Base) observe(c call.Call, sequence uint64) Observation {
	activity, peer := c.Activity()
	activity.Object, activity.ID, activity.Size, activity.Firm = b.Name(), b.CommonID(), b.Size, true
	activity.Shared, activity.Interruptible = b.hasUnseenCalls(), native.ULFM()
	if c.IsCollective() {
		activity.Sequence = sequence
		activity.Long = activity.Long || b.kind != native.KindComm
		// Freeing a communicator need not wait for its members, and runs foreign code's callbacks.
		activity.Firm = b.kind != native.KindComm || b.state.Load() != freeing
	}
	if peer != hang.Any && peer < b.Size {
		peer = int(b.Members[peer])
	}
	return Observation{Activity: activity, Peer: peer, Recent: b.calls.Recent(), base: b, call: c}
}

// NotePartialFailure tells hang reports that this rank has left the library's collective
// with err, which the other ranks may never do. Nil ends that.
func (b *Base) NotePartialFailure(err error) {
	if err == nil {
		b.partialFailure.Store(nil)
		return
	}
	b.partialFailure.Store(new("has failed inside the library, which leaves the others waiting: " + report.OneLine(err.Error())))
}

// reached counts the collectives entered, with one in progress.
func (b *Base) reached() uint64 { return (b.turn.Load()+1)>>1 + b.FromForeign() }

// Observe lists this rank's calls in progress, and the requests that it waits for.
func Observe() (seen []Observation) {
	for _, b := range Objects() {
		if failure := b.partialFailure.Load(); failure != nil {
			seen = append(seen, Observation{Activity: hang.Activity{Kind: hang.Idle, Op: *failure, Failing: true}, Peer: hang.Any})
		}
		for c, age := range b.calls.Ages() {
			role := c.Op().Role
			if role != call.Local && (c.Peer() != native.ProcNull || role > call.Receives) {
				o := b.observe(c, b.reached())
				o.Age, o.StackArguments = age, []string{fmt.Sprintf("%p", b), fmt.Sprintf("%#x", uint64(c))}
				seen = append(seen, o)
			}
		}
	}
	for i, w := range current().waits.Values() {
		for _, o := range observeRequests(w.requests, w.firm(), false) {
			o.Age, o.Stack, o.Waiter, o.EndsWithRun = time.Since(w.began), w.stack, i+1, w.endsWithRun
			seen = append(seen, o)
		}
	}
	seen = append(seen, observeForeign()...)
	if len(seen) > 0 && MayActInC() {
		for i := range seen {
			seen[i].Shared = true
		}
	}
	return seen
}

// HasOverdue tells whether a Free or Close goes on without its caller, which is then free to do anything.
func HasOverdue() bool { return current().overdue.Load() > 0 }

// InFlight lists the requests that the library is working on, whether or not anybody waits for them.
func InFlight() []Observation {
	return append(observeRequests(Requests(), false, true), foreignInFlight()...)
}

func observeRequests[R Awaitable](requests []R, firm, background bool) (seen []Observation) {
	for _, r := range requests {
		p := r.Describe()
		if r.InFlight(background && isOpen()) {
			turn := r.Turn()
			o := p.Base.observe(p.Call, turn.Entered)
			o.Firm, o.Background = firm, background
			if turn.ID != p.Base.ID {
				o.ID = turn.ID
			}
			seen = append(seen, o)
		}
	}
	return seen
}

// Positions tells how far this rank is in each object's collectives.
func Positions() []hang.Position {
	positions, mayActInC := interpose.Positions(), MayActInC()
	for _, r := range Requests() {
		p := r.Describe()
		if p.Call.IsCollective() && p.Base.Agreed() && r.Turn().ID != p.Base.ID {
			positions = append(positions, r.Turn())
		}
	}
	return append(positions, current().registry.positions(mayActInC)...)
}

// RecentCalls returns the last calls on the world.
func RecentCalls() []string {
	if world := lookup(native.KindComm, native.World()); world != nil {
		return world.calls.Recent()
	}
	return nil
}
