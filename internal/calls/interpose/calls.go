package interpose

// #include "interpose.h"
import "C"

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// Step is a foreign call, or the one that has made a request.
type Step struct {
	// Name is MPI's, without its prefix, and Caller the address to which the call returns.
	Name   string
	Caller uintptr
	// Waits is hang.Busy for a call that waits for no rank that we could name.
	Waits hang.Kind
	// Peer is a world rank or hang.Any, and Tag may be that too.
	Peer, Tag int
	Bytes     int64
	// Long says that the call may go on by itself, and Closes that it frees a window or file.
	Long, Closes bool
	// OnRequests says that the call is a wait for requests.
	OnRequests bool

	// The rest is zero if we do not know the object.
	Kind         native.Kind
	Handle       native.Handle
	ID, Sequence uint64
	Size         int
	// Object is its name, or says what has made it.
	Object string
}

var names = sync.OnceValue(func() (names []string) {
	for _, row := range unsafe.Slice(C.mpiguard_row_table(), C.mpiguard_row_count) {
		names = append(names, C.GoString(row.name))
	}
	return names
})

func stepOf(c *C.mpiguard_step) Step {
	s := Step{Name: names()[c.row], Caller: uintptr(c.caller), Waits: hang.Busy, Peer: hang.Any, Tag: int(c.tag), Bytes: int64(c.bytes), Long: c.is_long != 0}
	s.OnRequests = c.role == C.MPIGUARD_WAITS_FOR_ALL || c.role == C.MPIGUARD_WAITS_FOR_ANY
	o := c.object
	if o == nil || o.id != c.id { // If the IDs differ, the memory holds another object by now.
		return s
	}
	s.Kind, s.Handle, s.ID, s.Sequence, s.Size = native.Kind(o.kind), native.Handle(o.handle), uint64(c.id), uint64(c.sequence), int(o.size)
	s.Object = nameOf(o)
	switch {
	case c.role == C.MPIGUARD_COLLECTS, c.role == C.MPIGUARD_FREES && o.kind != C.MPIGUARD_COMM:
		s.Waits, s.Closes = hang.Collective, c.role == C.MPIGUARD_FREES
	case c.peer == C.MPIGUARD_NOBODY:
	case c.role == C.MPIGUARD_SENDS:
		s.Waits, s.Peer = hang.Send, int(c.peer)
	default:
		s.Waits, s.Peer = hang.Receive, int(c.peer)
	}
	return s
}

func nameOf(o *C.mpiguard_object) string {
	name, _, _ := strings.Cut(C.GoStringN(&o.name[0], C.MPIGUARD_NAME), "\x00")
	if name != "" || o.made_by < 0 {
		return name
	}
	return "MPI_" + names()[o.made_by] + " in " + SiteOf(uintptr(o.maker)).Library
}

// Op spells the name as the same call from Go has it.
func (s Step) Op() string {
	words := strings.Split(s.Name, "_")
	if slices.Contains([]string{"Comm", "Win", "File"}, words[0]) {
		words = words[1:]
	}
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

// Call is a foreign call in progress.
type Call struct {
	Step
	// Parts are the requests that it is given, or the halves of an exchange. The library does not tell which of them are over.
	Parts []Step
	// HasUnknownParts says that it is given further requests, which may be anything.
	HasUnknownParts bool
	// InGo says that a goroutine has called the foreign code. Its Stack is known on amd64.
	InGo  bool
	Stack []uintptr
	// Age is the time since Calls first found it.
	Age time.Duration
}

type firstSeen struct {
	version C.uint64_t
	first   time.Time
}

var firstSeenCalls = struct {
	sync.Mutex
	last map[*C.mpiguard_caller]firstSeen
}{last: map[*C.mpiguard_caller]firstSeen{}}

// ageOf returns the time since Calls first found the thread in this call. The wrappers read no clock for it.
func ageOf(caller *C.mpiguard_caller, version C.uint64_t) time.Duration {
	firstSeenCalls.Lock()
	defer firstSeenCalls.Unlock()
	if firstSeenCalls.last[caller].version != version {
		firstSeenCalls.last[caller] = firstSeen{version, time.Now()}
		return 0
	}
	return time.Since(firstSeenCalls.last[caller].first)
}

// Calls lists the foreign calls in progress.
func Calls() (calls []Call) {
	for caller := C.mpiguard_callers(); caller != nil; caller = caller.next {
		var seen C.mpiguard_call_copy
		requests := list(func(room *C.mpiguard_step, fit C.int) C.int { return C.mpiguard_copy_call(caller, &seen, room, fit) })
		if requests == nil {
			continue
		}
		call := Call{Step: stepOf(&seen.step), Parts: stepsOf(requests), HasUnknownParts: seen.unknown > 0, InGo: seen.in_go != 0}
		call.Stack, call.Age = stackOf(seen.frames[:]), ageOf(caller, seen.version)
		if seen.step.role == C.MPIGUARD_EXCHANGES {
			call.Parts = slices.DeleteFunc([]Step{call.Step, stepOf(&seen.send_half)}, func(half Step) bool { return half.Waits == hang.Busy })
		}
		calls = append(calls, call)
	}
	return calls
}

// InFlight lists the requests that foreign code has posted, and has not yet seen to be complete.
func InFlight() []Step {
	return stepsOf(list(func(room *C.mpiguard_step, fit C.int) C.int { return C.mpiguard_list_requests(nil, room, fit, nil) }))
}

func stepsOf(list []C.mpiguard_step) (steps []Step) {
	for i := range list {
		steps = append(steps, stepOf(&list[i]))
	}
	return steps
}

// stackOf gives return addresses in the form of runtime.Callers, which ends with one more.
func stackOf(frames []C.uintptr_t) (stack []uintptr) {
	for _, address := range frames {
		if address != 0 {
			stack = append(stack, uintptr(address))
		}
	}
	return append(stack, 0)
}
