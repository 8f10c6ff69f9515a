// Package leak deals with what a program leaves behind at Finalize: requests,
// objects and messages. It lists them, and ends those with which MPI_Finalize could fail.
package leak

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

const (
	// Beyond smallObject members, only the first lists a leak.
	smallObject = 8
	leaksShown  = 20
)

// List is the leaks of one job.
type List struct {
	mu sync.Mutex
	// order has each text once, as it was first found, and times tells how often.
	order []string
	times map[string]int
	// requests holds those that EndRequests has ended.
	requests map[core.Request]bool
}

// current serves the calls of package comm. It is nil before Init.
var current atomic.Pointer[List]

// NewList makes the job's list.
func NewList() *List {
	l := &List{times: map[string]int{}, requests: map[core.Request]bool{}}
	current.Store(l)
	return l
}

func (l *List) add(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times[text]++
	if l.times[text] == 1 {
		l.order = append(l.order, text)
	}
}

// EndRequests notes the requests that were left, withdraws the receives, and raises their failures.
func (l *List) EndRequests() {
	for _, r := range core.Requests() {
		p := r.Describe()
		if p.Base.Lost() {
			continue
		}
		if !r.Freed() {
			l.add(fmt.Sprintf("%s on %q at %s was never completed or freed", p.Call.Op().Name, p.Base.Name(), p.Place()))
		}
		l.mu.Lock()
		l.requests[r] = true
		l.mu.Unlock()
		core.RaiseUnattended(r.End)
	}
}

// Ended tells whether EndRequests has found r.
func Ended(r core.Request) bool {
	l := current.Load()
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests[r]
}

// Report prints the leaks. The gate must be closed.
func (l *List) Report() {
	for _, r := range core.Requests() {
		r.Abandon()
	}
	for _, b := range core.Objects() {
		if b.Adopted || b.Lost() {
			continue
		}
		origin := b.Origin()
		if origin != "" && (b.Rank == 0 || b.Size <= smallObject) {
			l.add(origin + ", was never freed or closed")
		}
		if b.Kind() == native.KindComm && b.AmongPeers() {
			l.drainMessages(b)
		}
	}
	l.printAll()
}

// NoteMessages lists the messages that have arrived on a communicator that is being freed, and that nothing can receive.
func NoteMessages(b *core.Base) {
	if !b.AmongPeers() || b.Shared() || b.Scope != nil || b.Broken() {
		return
	}
	hasMessage := func() bool {
		_, there := native.Peek(b.Handle, native.AnySource, native.AnyTag)
		return there
	}
	// A persistent receive can still be started.
	couldReceive := func(r core.Request) bool {
		p := r.Describe()
		return p.Base == b && p.Call.Op().Role == call.Receives
	}
	arrived := hasMessage()
	if !arrived {
		arrived = hasMessage() // The first look may have brought one in.
	}
	if arrived && !slices.ContainsFunc(core.Requests(), couldReceive) {
		current.Load().drainMessages(b)
	}
}

// drainMessages receives and lists the messages that wait on b. That also completes their sends,
// since MPI_Finalize may not survive one that is pending.
func (l *List) drainMessages(b *core.Base) {
	_ = native.Drain(b.Handle, native.AnyTag, func(from int, _ []byte) {
		l.add(fmt.Sprintf("a message from %d on %q was never received", from, b.Name()))
	})
}

func (l *List) printAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, text := range l.order[:min(len(l.order), leaksShown)] {
		if l.times[text] > 1 {
			text = fmt.Sprintf("%s (%d times)", text, l.times[text])
		}
		report.Warn("leak: " + text)
	}
	if len(l.order) > leaksShown {
		report.Warn(fmt.Sprintf("leak: and %d more", len(l.order)-leaksShown))
	}
}

// FreeWindows frees the leaked windows, if the library needs that. It goes by ID, which gives all ranks one order.
func FreeWindows() {
	if !native.MustFreeWindows() {
		return
	}
	objects := core.Objects()
	slices.SortFunc(objects, func(a, b *core.Base) int { return cmp.Compare(a.ID, b.ID) })
	for _, b := range objects {
		if b.EndEpochs != nil {
			b.EndEpochs()
			_ = b.FreeHandle()
		}
	}
}
