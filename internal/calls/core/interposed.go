package core

import (
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// This file joins our objects and calls with those that the wrappers see foreign code make.

// showToWrappers leaves out an adopted window or file, on which our collectives need not be single calls of MPI.
func (b *Base) showToWrappers() {
	if b.Adopted && b.kind != native.KindComm {
		return
	}
	world := lookup(native.KindComm, native.World())
	b.Share(interpose.Hold(interpose.Description{
		Kind: b.kind, Handle: b.Handle, ID: b.ID, Rank: b.Rank, Size: b.Size, Compared: b.AmongPeers(),
		InWorldOrder: world != nil && b.Size == world.Size && &b.Members[0] == &world.Members[0],
	}))
	b.ShareScope()
	b.turn.Store(b.FromGo() << 1)
}

// hasUnseenCalls tells whether foreign code may make calls on the object that we cannot see or count.
func (b *Base) hasUnseenCalls() bool {
	return b.Shared() && (!interpose.Sees() || !group.IsUnique(b.CommonID()))
}

// MayActInC tells whether foreign code uses MPI, and has a thread that could do so at any moment.
func MayActInC() bool {
	return (interpose.Used() || slices.ContainsFunc(Objects(), (*Base).Shared)) && interpose.HasThreadInC()
}

// NameOfForeign returns the name that reports give to the object of a foreign call.
func NameOfForeign(step interpose.Step) string {
	b := lookup(step.Kind, step.Handle)
	if b != nil && step.Handle != 0 {
		return b.Name()
	}
	return step.Object
}

func observeStep(step interpose.Step) Observation {
	return Observation{Peer: step.Peer, Activity: hang.Activity{
		Kind: step.Waits, Op: step.Op(), Symbol: "MPI_" + step.Name, Library: interpose.SiteOf(step.Caller).String(),
		Object: NameOfForeign(step), ID: step.ID, Size: step.Size, Tag: step.Tag, Sequence: step.Sequence,
		Firm: true, Shared: !group.IsUnique(step.ID), Closing: step.Closes, Long: step.Long, Interruptible: native.ULFM(),
	}}
}

// observeForeign lists what the foreign calls in progress wait for.
func observeForeign() (seen []Observation) {
	for _, call := range interpose.Calls() {
		// Like a deferred Close, it may hold up the error that its function is returning.
		deferred := call.Age > 0 && caller.FindDeferral(call.Stack) != caller.NotDeferred
		for _, o := range observeCall(call) {
			o.Firm, o.Closing = o.Firm && call.InGo, o.Closing || deferred || interpose.InFinalCallbacks()
			o.Foreign, o.Stack, o.Age = &call, call.Stack, call.Age
			if !call.InGo {
				o.Function = "a thread in C"
			} else if interpose.InFinalCallbacks() {
				o.Library += ", during Finalize"
			}
			seen = append(seen, o)
		}
	}
	return seen
}

func observeCall(call interpose.Call) (seen []Observation) {
	whole := observeStep(call.Step)
	for _, part := range call.Parts {
		o := observeStep(part)
		o.Library, o.Maybe, o.Brief = whole.Library, len(call.Parts) > 1 || call.HasUnknownParts, isBrief(part)
		if call.OnRequests {
			o.Symbol = whole.Symbol + " for " + o.Symbol
		}
		seen = append(seen, o)
	}
	if seen == nil || call.HasUnknownParts {
		return append(seen, whole)
	}
	return seen
}

// isBrief tells whether a message arrives well within the time for which a proof must stand, once both ends are there.
func isBrief(step interpose.Step) bool { return step.Waits != hang.Collective && step.Bytes <= 256<<10 }

// foreignInFlight leaves out the brief messages, which are most likely over.
func foreignInFlight() (seen []Observation) {
	for _, step := range interpose.InFlight() {
		if step.Waits != hang.Busy && !isBrief(step) {
			o := observeStep(step)
			o.Firm, o.Background = false, true
			seen = append(seen, o)
		}
	}
	return seen
}

// interruptsAttempt tells whether a foreign call has met a death or a revocation inside a ulfm.Run.
// That is for Run to act on, so the caller only gets the code. The object is nil if Go has none.
func interruptsAttempt(comm native.Handle, b *Base, failure *errhandler.Error) bool {
	if !native.ULFM() || interpose.ScopeOf(comm) == 0 && (b == nil || b.Scope == nil) {
		return false
	}
	native.ExplainLoss(comm, failure)
	if b != nil && IsLoss(failure) {
		b.NoteFailure(failure)
	}
	return IsLoss(failure)
}
