// Package leak deals with what a program leaves behind at Finalize: requests,
// objects and messages. It lists them, and puts them where the library can bear them.
package leak

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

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

var found = struct {
	sync.Mutex
	order    []string
	times    map[string]int
	requests map[core.Request]bool
}{times: map[string]int{}, requests: map[core.Request]bool{}}

func add(text string) {
	found.Lock()
	defer found.Unlock()
	if found.times[text]++; found.times[text] == 1 {
		found.order = append(found.order, text)
	}
}

// EndRequests notes the requests that were left, withdraws the receives, and raises their failures.
func EndRequests() {
	for _, r := range core.Requests() {
		p := r.Describe()
		if p.Base.Lost() {
			continue
		}
		if !r.Freed() {
			add(fmt.Sprintf("%s on %q at %s was never completed or freed", p.Call.Op().Name, p.Base.Name(), p.Place()))
		}
		found.Lock()
		found.requests[r] = true
		found.Unlock()
		core.RaiseUnattended(r.End)
	}
}

// Ended tells whether EndRequests has found r.
func Ended(r core.Request) bool {
	found.Lock()
	defer found.Unlock()
	return found.requests[r]
}

// Report prints the leaks. The gate must be closed.
func Report() {
	for _, r := range core.Requests() {
		r.Abandon()
	}
	for _, b := range core.Objects() {
		if b.Adopted || b.Lost() {
			continue
		}
		if origin := b.Origin(); origin != "" && (b.Rank == 0 || b.Size <= smallObject) {
			add(origin + ", was never freed or closed")
		}
		if b.Kind() == native.KindComm && b.AmongPeers() {
			drainMessages(b)
		}
	}
	printAll()
}

// NoteMessages lists those that have arrived on a communicator that is being freed, and that nothing can receive.
func NoteMessages(b *core.Base) {
	if !b.AmongPeers() || b.Shared() || b.Scope != nil || b.Broken() {
		return
	}
	if _, there := native.Peek(b.Handle, native.AnySource, native.AnyTag); !there {
		if _, there = native.Peek(b.Handle, native.AnySource, native.AnyTag); !there { // The first may have brought one in.
			return
		}
	}
	// A persistent receive can still be started.
	if !slices.ContainsFunc(core.Requests(), func(r core.Request) bool { p := r.Describe(); return p.Base == b && p.Call.Op().Role == call.Receives }) {
		drainMessages(b)
	}
}

// drainMessages also completes their sends, which MPI_Finalize may not survive.
func drainMessages(b *core.Base) {
	_ = native.Drain(b.Handle, native.AnyTag, func(from int, _ []byte) {
		add(fmt.Sprintf("a message from %d on %q was never received", from, b.Name()))
	})
}

func printAll() {
	found.Lock()
	defer found.Unlock()
	for _, text := range found.order[:min(len(found.order), leaksShown)] {
		if found.times[text] > 1 {
			text = fmt.Sprintf("%s (%d times)", text, found.times[text])
		}
		report.Warn("leak: " + text)
	}
	if len(found.order) > leaksShown {
		report.Warn(fmt.Sprintf("leak: and %d more", len(found.order)-leaksShown))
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
