package comm

import (
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
)

// drive takes a collective of any form through its checks and the ranks' comparison.
// Launch then makes the call. It is a closure, so that only the forms that keep
// their buffers move them to the heap.
func (r *row) drive(c *Comm, k *native.Collective, form native.Form, launch func(*core.Base, *audit.Comparison) error) error {
	op, longest := r.ops[form], max(k.Send.Len, k.Recv.Len)
	return c.object().Move(op.Over(longest), longest*k.Recv.Type.Size(), func(b *core.Base) error {
		err := r.plan(b, k, form)
		if err == nil && form != native.Repeated && (k.Op == native.Min || k.Op == native.Max) {
			err = core.CheckNaN(b.Operation(k.Op, k.Send.Type), k.Send)
		}
		if err == nil && core.Checking() && form != native.Repeated {
			err = r.use(b, k).Check()
		}
		if err != nil {
			return err
		}
		signature := audit.Signature{Op: op, Root: k.Root, Reduction: k.Op}
		if !r.isCounted() {
			signature.Count = k.Count
		} else if r.sharesCounts() && k.Send.Len+k.Recv.Len > 0 {
			signature.Count = audit.HashOf(k.SendCounts) ^ audit.HashOf(k.RecvCounts) ^ audit.HashOf(nil)
		}
		if signature.Count != 0 { // MPI lets the types of empty buffers differ.
			signature.Type = k.Recv.Type
		}
		var flows *audit.Flows
		own := [1]int{k.Count}
		if r.isCounted() && !r.sharesCounts() {
			sends, expects := audit.Counts{Each: k.SendCounts}, audit.Counts{Each: k.RecvCounts}
			if r.send == block {
				sends = audit.Counts{First: k.Root, Each: own[:]}
			} else if r.recv == block {
				expects = audit.Counts{First: k.Root, Each: own[:]}
			}
			flows = &audit.Flows{Type: k.Recv.Type, Sends: sends, Expects: expects}
		}
		var comparison *audit.Comparison
		if form == native.Nonblocking {
			comparison = b.AnnounceLater(&signature, flows)
		} else {
			err = b.AnnounceFlows(&signature, flows)
		}
		if err != nil {
			return err
		}
		k.Pattern = r.pattern
		return launch(b, comparison)
	})
}

// use tells which of a planned collective's buffers this rank reads, and which it writes.
func (r *row) use(b *core.Base, k *native.Collective) audit.Use {
	switch {
	case r.send == unused && k.Root == b.Rank:
		return audit.Use{Reads: k.Recv}
	case k.Placement == native.RecvInPlace:
		return audit.Use{Reads: k.Send}
	}
	return audit.Use{Reads: k.Send, Writes: k.Recv}
}

// run makes the blocking form of the collective.
func (r *row) run(c *Comm, k *native.Collective) error {
	return r.drive(c, k, native.Blocking, func(b *core.Base, _ *audit.Comparison) error {
		var lists []int32
		if r.isCounted() {
			lists = b.ListsFor(k)
		}
		op := k.Op
		k.Op = b.Operation(op, k.Recv.Type)
		err := k.Launch(b.Handle, native.Blocking, lists, new(native.Request))
		if err == nil && r.exclusive && b.Rank == 0 {
			op.FillIdentity(k.Recv)
		}
		return err
	})
}

// start makes the nonblocking or the persistent form. It is never inlined, since caller.Read counts frames to find the user's line.
//
//go:noinline
func (r *row) start(c *Comm, k *native.Collective, form native.Form) (*Request, error) {
	request := newWithExtras(form == native.Repeated)
	caller.Read(&request.pending.Made)
	err := r.drive(c, k, form, func(b *core.Base, comparison *audit.Comparison) (err error) {
		p, x := &request.pending, request.extras
		p.Base, p.Len, p.Type = b, max(k.Send.Len, k.Recv.Len), k.Recv.Type
		p.Call, x.use, x.comparison = r.ops[form].Over(p.Len), r.use(b, k), comparison
		if r.exclusive && b.Rank == 0 {
			x.identityOf = k.Op
		}
		var lists []int32
		if r.isCounted() {
			lists = make([]int32, native.ListsPerRank*max(len(k.SendCounts), len(k.RecvCounts), 1))
		}
		if core.Strict() {
			var standIn native.Buffer
			x.watch, standIn = audit.NewWatch(x.use)
			if standIn.Len > 0 {
				k.Recv = standIn
			}
		}
		if b.Shared() {
			x.anchor = b.AnchorHandle()
		}
		if form == native.Repeated || x.watch != nil {
			request.pin, x.pins[0] = k.Recv.Pin(), k.Send.Pin()
		} else {
			request.pin, k.Recv = k.Recv.PinOrCopy()
			x.pins[0], k.Send = k.Send.PinOrCopy()
		}
		x.pins[1] = native.ScalarsOf(lists).Pin()
		k.Op = b.Operation(k.Op, k.Recv.Type)
		if form == native.Repeated {
			x.reduction = k.Op
			x.position = position{id: b.ChildID(^b.Entered())}
			err = request.initCollective(k)
		} else {
			x.position = position{b.ID, b.Entered()}
			err = k.Launch(b.Handle, form, lists, &request.own)
		}
		return request.register(err)
	})
	if err != nil {
		return nil, err
	}
	return request, nil
}
