package recorder

import (
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// opFacts is what the recorder has worked out about a kind of call.
type opFacts struct {
	// name is the offset of its text.
	name uint16
	kind flight.Kind
	// Every call that communicates is counted, and those that can wait are in the ring too.
	counted, inRing bool
	// prepares says that it makes a persistent request, whose bytes count at each start.
	prepares bool
}

var kinds = [...]flight.Kind{
	call.Local: flight.Wait, call.Sends: flight.Message, call.Receives: flight.Message, call.Collective: flight.Collective, call.Closes: flight.Collective,
}

func (r *Recorder) describeOps() {
	for _, op := range call.Defined() {
		name, _ := r.texts.add(op.Name)
		r.ops[op.Plain().Number()] = opFacts{
			name: name, kind: kinds[op.Role], counted: op.Communicates(), inRing: op.Role != call.Local || op.Waits, prepares: strings.HasSuffix(op.Name, "Init"),
		}
	}
}

// nameStored is added to the offset of an object's name in Base.Recorded, since the offset itself may be 0.
const nameStored = 1 << 16

// Begin records a call, and returns its ticket, or 0. Whatever the goroutine calls until End is a part of it, and is not recorded.
//
//go:noinline
func (r *Recorder) Begin(b *core.Base, c, request call.Call, bytes int) (ticket uint64) {
	facts, op := &r.ops[c.Number()], c.Op()
	if !facts.counted {
		return 0
	}
	site := place{name: op.Name, code: op.Code}
	hash := caller.HashDeep(site.seed())
	r.catchUp()
	e := entry{op: op, bytes: int64(bytes), collective: c.IsCollective(), receives: request.Op().Role == call.Receives && !op.Drives}
	if op.Waits && !op.Drives && request == c { // RecvValue waits for a message as if for a request.
		e.receives = true
	}
	if facts.prepares {
		e.bytes = 0
	}
	peer := peerOf(b, c)
	e.whom = whomOf(b, request, peer)
	if op.Waits && (op.Drives || request != c) && !b.HandsOutTasks { // NoteAwaited will tell, if the wait lasts.
		e.whom = straggler.Unknown
	}
	id := caller.Goroutine()

	r.lock.Lock()
	k := r.account.find(id)
	if k != nil && k.open {
		r.lock.Unlock()
		return 0
	}
	answer, isKnown := r.sites.recall(hash)
	if !isKnown {
		var stack caller.Deep
		caller.ReadDeep(&stack)
		answer = r.sites.find(site, stack[:], hash)
	}
	e.row, e.background = answer&^ownGoroutine, answer&ownGoroutine != 0
	if e.collective {
		r.account.History.Join(straggler.Group(b.ID))
	}
	k, ticket = r.account.begin(k, id, &e, r.clock.now())
	if facts.inRing && !op.Unlisted {
		if b.Recorded.Load() == 0 {
			b.Recorded.Store(nameStored | uint32(r.texts.addName(b.Name())))
		}
		slot := r.addToRing(k, facts.name, uint16(b.Recorded.Load()), facts.kind, b.ID)
		if e.collective {
			slot.Turn = uint32(b.Turn() + 1)
		} else if peer != flight.NoPeer {
			slot.Peer, slot.Tag = peer, int32(max(c.Tag(), flight.AnyTag))
		}
		slot.Number = k.number
	}
	r.lock.Unlock()
	return ticket
}

// addToRing fills the ring's next entry for the call. Whoever calls it sets the entry's Number last, which tells a reader that it is whole.
func (r *Recorder) addToRing(k *callerState, name, object uint16, kind flight.Kind, id uint64) *flight.Call {
	r.calls++
	k.number = r.calls
	slot := &r.region.Ring[k.number%flight.Calls]
	slot.Number = 0
	slot.Start, slot.End, slot.Bytes, slot.ID = k.start, 0, k.bytes, id
	slot.Turn, slot.Peer, slot.Tag = 0, flight.NoPeer, flight.AnyTag
	slot.Name, slot.Object, slot.Line, slot.Kind, slot.Listens = name, object, r.account.Rows[k.row].Line, kind, 0
	if k.background {
		slot.Listens = 1
	}
	return slot
}

// inRing returns the ring's entry for a call. It gives nil if the call has none, or if a later one has taken its place.
func (r *Recorder) inRing(k *callerState) *flight.Call {
	slot := &r.region.Ring[k.number%flight.Calls]
	if k.number != 0 && slot.Number == k.number {
		return slot
	}
	return nil
}

// peerOf returns the call's peer as a world rank, AnyPeer or NoPeer.
func peerOf(b *core.Base, c call.Call) int32 {
	peer := c.Peer()
	switch {
	case peer == native.AnySource:
		return flight.AnyPeer
	case uint(peer) < uint(len(b.Members)) && b.Members[peer] >= 0:
		return b.Members[peer]
	}
	return flight.NoPeer
}

// whomOf says whom the call waits for, as the search for stragglers needs it.
func whomOf(b *core.Base, c call.Call, peer int32) straggler.Whom {
	switch {
	case b.HandsOutTasks || b.Size == 1:
		return straggler.Nobody
	case peer >= 0:
		return straggler.Named(int(peer))
	case peer == flight.AnyPeer:
		return straggler.AnyRank
	case c.IsCollective():
		return straggler.Group(b.ID)
	}
	return straggler.Nobody
}

// End records that the call has returned.
func (r *Recorder) End(ticket uint64) {
	if ticket == 0 {
		return
	}
	r.catchUp()
	r.lock.Lock()
	r.end(&r.account.callers[ticket-1], r.clock.now())
	r.lock.Unlock()
}

func (r *Recorder) end(k *callerState, now int64) {
	if !k.open {
		return
	}
	r.account.end(k, now)
	slot := r.inRing(k)
	if slot != nil {
		slot.End = k.ended
		if k.background {
			slot.Listens = 1
		}
	}
}

// current returns the goroutine's call, or nil. What happens within a collective says nothing of it.
func (r *Recorder) current() *callerState {
	k := r.account.find(caller.Goroutine())
	if k != nil && k.open && !k.collective {
		return k
	}
	return nil
}

// NoteBytes replaces the bytes of the goroutine's call.
func (r *Recorder) NoteBytes(bytes int) {
	r.lock.Lock()
	defer r.lock.Unlock()
	k := r.current()
	if k != nil {
		r.setBytes(k, bytes)
	}
}

// NoteBytesOf replaces the bytes of the goroutine's call, if that is one of op.
func (r *Recorder) NoteBytesOf(op *call.Op, bytes int) {
	r.lock.Lock()
	defer r.lock.Unlock()
	k := r.account.find(caller.Goroutine())
	if k != nil && k.open && k.op == op {
		r.setBytes(k, bytes)
	}
}

func (r *Recorder) setBytes(k *callerState, bytes int) {
	r.account.Rows[k.row].Bytes += int64(bytes) - k.bytes
	k.bytes = int64(bytes)
	slot := r.inRing(k)
	if slot != nil {
		slot.Bytes = int64(bytes)
	}
}

// NoteAwaited says what the goroutine's call is waiting for by now. Source is the rank in b that has answered a receive from any, if one has.
func (r *Recorder) NoteAwaited(b *core.Base, c call.Call, source int) {
	peer := peerOf(b, c)
	whom := whomOf(b, c, peer)
	if whom == straggler.AnyRank && uint(source) < uint(len(b.Members)) {
		whom = straggler.First(int(b.Members[source]))
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	k := r.current()
	if k != nil {
		k.whom = whom
		slot := r.inRing(k)
		if slot != nil {
			slot.Peer, slot.Tag = peer, int32(max(c.Tag(), flight.AnyTag))
			if c.Op().Planned {
				slot.Tag = flight.AnyTag
			}
		}
	}
}
