package comm

import (
	"cmp"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// compose runs a collective that is more than one plain call of MPI, and that reads send. It checks the type, the
// root and the buffer, and announces the call to the other members. The signature s gets its Op from what.
func (c *Comm) compose(what call.Call, s audit.Signature, send native.Buffer, work func(*core.Base) error) error {
	s.Op = what.Op()
	return c.object().Move(what, send.Size(), func(b *core.Base) error {
		if err := cmp.Or(send.Type.Check(), b.CheckRank(errhandler.ErrRoot, "root", s.Root), checkUse(audit.Use{Reads: send})); err != nil {
			return err
		}
		if err := b.AnnounceOwn(&s); err != nil {
			return err
		}
		return work(b)
	})
}

// inSteps is a call of op that runs Go code between its steps. Hang reports must allow it a long time, however few its elements.
func inSteps(op *call.Op) call.Call { return op.Over(call.LongCollective) }

// refuse raises a mistake that was found before the call began. A failure of c itself, such as ErrFreed, comes first.
func (c *Comm) refuse(op *call.Op, mistake error) error {
	return c.object().Do(op.Plain(), func(*core.Base) error { return mistake })
}

// launch makes one step of a composed collective.
func (r *row) launch(b *core.Base, k *native.Collective) error {
	k.Pattern = r.pattern
	if !r.isCounted() {
		return k.Run(b.Handle)
	}
	return k.Launch(b.Handle, native.Blocking, b.ListsFor(k), new(native.Request))
}
